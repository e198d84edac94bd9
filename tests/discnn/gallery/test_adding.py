"""What a source's files mean to a gallery, and which model makes its embeddings."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from discnn.gallery.api import Gallery
from discnn.metrics.search import unit
from pairs.errors import InputError
from tests.discnn.gallery.shop import embeddings, label, photograph, state, studio, studio_folder
from tests.toys import film, save


def test_the_object_is_the_folder_or_else_the_file(blank, tmp_path):
    for seed, name in enumerate(["milk.png", "tea/front.png", "tea/back.png", "juice/apple/1.png"]):
        save(tmp_path / "in" / name, studio(seed))
    film(tmp_path / "in/mug.mp4", [photograph(7, shot) for shot in range(5)])
    assert blank.add(tmp_path / "in") == {
        "added": 9,
        "already_there": 0,
        "replaced": 0,
        "removed": 0,
        "new_objects": ["apple", "milk", "mug", "tea"],
        "extended_objects": [],
        "updated_objects": [],
    }
    assert blank.objects() == {"apple": "juice", "milk": None, "mug": None, "tea": None}
    answers = blank.identify([studio(3), photograph(7, 9)])
    assert [(one["object"], one["category"]) for one in answers] == [("apple", "juice"), ("mug", None)]


def test_a_manifest_gives_objects_and_boxes(blank, tmp_path):
    save(tmp_path / "shelf.png", np.hstack([studio(0), studio(1)]))
    boxes = {"path": "shelf.png", "object": ["007", "NA-1"], "x0": [0, 104], "y0": 0, "x1": [104, 208], "y1": 104}
    pd.DataFrame(boxes).to_csv(tmp_path / "shelf.csv", index=False)
    blank.add(tmp_path / "shelf.csv")
    assert [one["object"] for one in blank.identify([photograph(0), photograph(1)])] == ["007", "NA-1"]


def test_the_same_pixels_are_added_once_whatever_holds_them(shop, tmp_path):
    before = state(shop.folder)
    for source in (studio(0), Image.fromarray(studio(0)), save(tmp_path / "other.bmp", studio(0))):
        assert shop.add(source, "p0")["already_there"] == 1
    assert state(shop.folder) == before


@pytest.mark.parametrize("marked_by", ["alpha", "mask"])
def test_a_marked_object_is_cut_out_of_its_background(blank, tmp_path, marked_by):
    scene, mask = np.hstack([label(1), label(0), label(1)]), np.zeros((80, 240), np.uint8)
    mask[:, 80:160] = 255
    save(tmp_path / "in/p0.png", np.dstack([scene, mask]) if marked_by == "alpha" else scene)
    if marked_by == "mask":
        save(tmp_path / "in/p0_mask.png", mask)
    assert blank.add(tmp_path / "in")["added"] == 1
    blank.add(studio(0), "the same on white")
    first, second = embeddings(blank)[[view.row for view in blank.views()]]
    assert blank.views("p0")[0].is_cut_out and first @ second > 0.999


def test_an_unreadable_file_is_left_out_with_a_warning_and_alone_is_an_error(blank, tmp_path, capsys):
    (studio_folder(tmp_path / "in", [0]) / "bad.jpg").write_text("no image")
    assert blank.add(tmp_path / "in")["added"] == 1 and "bad.jpg" in "".join(capsys.readouterr())
    with pytest.raises(InputError, match=r"bad\.jpg"):
        blank.identify(tmp_path / "in/bad.jpg")


def test_a_change_that_fails_midway_changes_nothing(shop, tmp_path):
    shop.add(save(tmp_path / "a/juice/z/1.png", studio(4)).parents[2])
    before = state(shop.folder)
    for seed, name in enumerate(["milk/arla", "milk/z"], 5):
        save(tmp_path / "b" / name / "1.png", studio(seed))
    with pytest.raises(InputError, match="category"):
        shop.add(tmp_path / "b")
    with pytest.raises(InputError, match="Did you mean 'p1'"):
        shop.remove("p0", "p11")
    assert state(shop.folder) == before


@pytest.mark.parametrize("bad", [np.zeros((8, 8, 3)), np.zeros((0, 8, 3), np.uint8), np.zeros((3, 8, 8), np.uint8), 3])
def test_what_is_no_image_is_refused(shop, bad):
    with pytest.raises(InputError, match=r"uint8|Expected a path"):
        shop.identify(bad)


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3), (900, 1), (30, 30, 4)])
def test_images_of_odd_shapes_are_views_and_photographs(shop, tmp_path, shape):
    file = save(tmp_path / "odd.png", np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    shop.add(pd.DataFrame({"path": [file], "object": "odd", "azimuth": 0.0}))
    json.dumps(shop.identify([file, np.zeros(shape, np.uint8)]), allow_nan=False)


def test_the_commands_add_list_identify_and_remove(blank, tmp_path, command):
    name = "a'; drop table views; -- <b>é"
    shutil.move(studio_folder(tmp_path / "in", [0, 1]) / "p0.png", tmp_path / f"in/{name}.png")
    assert command("gallery", "add", blank.folder, tmp_path / "in")[0] == 0
    listed = json.loads(command("gallery", "list", blank.folder, "--json")[1])
    assert (listed["objects"], listed["views"], listed["names"]) == (2, 2, [name, "p1"])
    [answer] = json.loads(command("identify", blank.folder, save(tmp_path / "q.png", photograph(0)), "--json")[1])
    assert set(answer) == {"path", "object", "category", "fields", "known", "confidence", "candidates"}
    assert [one["object"] for one in answer["candidates"]] == [name, "p1"]
    assert command("gallery", "remove", blank.folder, name, "p1")[0] == 0
    code, _, said = command("identify", blank.folder, tmp_path / "q.png")
    assert code and "has no objects" in said


def test_a_run_gives_its_own_identity_embedding_and_is_not_needed_afterwards(trained, toys, tmp_path):
    import discnn

    run, image = shutil.copytree(trained.folder, tmp_path / "run"), toys / "red/red0/0.png"
    Gallery(tmp_path / "gallery", run).add(toys / "red")
    expected = discnn.load(run).embed([image]).identity[0]
    Gallery(tmp_path / "gallery", run.rename(tmp_path / "renamed")).add(toys / "blue")
    shutil.rmtree(tmp_path / "renamed")
    assert Gallery(tmp_path / "gallery").embed(image)[0] @ unit(expected) > 0.999
    assert Gallery(tmp_path / "gallery").identify(image)[0]["object"] == "red0"


def test_embeddings_of_two_models_are_not_mixed(shop, trained):
    for other in ("siglip", trained.folder):
        with pytest.raises(InputError, match="cannot mix"):
            Gallery(shop.folder, other)


def test_with_no_network_and_no_cached_model_the_message_says_what_to_do(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1"} | dict.fromkeys(("HF_HOME", "HF_HUB_CACHE", "DISCNN_CACHE"), str(tmp_path))
    arguments = ["gallery", "add", tmp_path / "gallery", studio_folder(tmp_path / "in", [0])]
    ended = subprocess.run(
        [sys.executable, "-m", "cli", *arguments], env=os.environ | offline, capture_output=True, text=True
    )
    said = " ".join(ended.stderr.split())
    assert ended.returncode and "connect to the internet once" in said and "Traceback" not in said
