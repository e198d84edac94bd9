"""``gallery train`` for a few steps: its input, stopping and resuming, and changes to the gallery meanwhile."""

import json
import os
import shutil
import signal
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import torch
import trimesh
from safetensors.numpy import load

from discnn.config.heads import HeadSettings
from discnn.gallery import boxes, labelled, locating, training
from discnn.gallery.answers import Answer, Detection
from discnn.gallery.api import Gallery
from discnn.gallery.cast import scene_maker
from discnn.gallery.heads import head_names
from discnn.gallery.storage import transaction
from discnn.training.heads.trainer import HeadTrainer
from eval.gallery import fresh_scenes
from pairs.errors import InputError
from pairs.io.files import exclusive
from tests.discnn.gallery.lessons import QUICK, QUICK_FLAGS, quick_trace
from tests.discnn.gallery.shelves import wall
from tests.discnn.gallery.shop import STORED, new_gallery, photograph, photograph_folder, records, studio
from tests.eval.gallery.test_pages import part, text
from tests.toys import contents, save

FORMATS = Path(__file__).parents[2] / "formats"
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(training, "trace", quick_trace)
    monkeypatch.setattr(fresh_scenes, "CLOSE_SCENES", 5)
    monkeypatch.setattr(fresh_scenes, "WIDE_SCENES", 1)
    monkeypatch.setattr("eval.gallery.training_page._SCENES", 1)
    monkeypatch.setattr("eval.gallery.scene_sheets._SCENES_TO_INSPECT", 2)


def learned(gallery):
    with transaction(gallery.folder) as store:
        return store.object_parts("prototypes")


def heads(gallery):
    return records(gallery.folder)["blobs"], learned(gallery)


def at_step(monkeypatch, when, act):
    """Do something once, as that step starts."""
    usual, waiting = HeadTrainer._train_step, [act]

    def step(trainer, step):
        if step == when and waiting:
            waiting.pop()()
        return usual(trainer, step)

    monkeypatch.setattr(HeadTrainer, "_train_step", step)


def test_the_command_trains_reports_and_encodes_nothing_twice(shop, command, tmp_path, monkeypatch):
    monkeypatch.setenv("DISCNN_CACHE", str(tmp_path / "cache"))
    assert "gallery train" in command("report", shop.folder)[2]
    code, out, _ = command("gallery", "train", shop.folder, *QUICK_FLAGS, "--seed", 3, "--json")
    first, page = heads(shop), Path(json.loads(out)["report"])
    assert code == 0 and [json.loads(out)[key] for key in ("objects", "scenes", "scenes_encoded")] == [4, 8, 8]
    assert page == shop.folder / "training/report.html" and "identity/main" in part(page, "losses")
    assert shop.train(recipe=shop.folder / "training/config.toml")["scenes_encoded"] == 0 and heads(shop) == first
    assert shop.train(**QUICK, seed=4)["scenes_encoded"] == 8 and heads(shop) != first and not page.exists()
    assert shop.undo() == "train" and heads(shop) == first
    assert command("report", shop.folder)[0] == 0 and "not at hand" in part(page, "losses")
    assert "wide_scenes" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_resuming_after_ctrl_c_or_a_kill_gives_the_same_heads(shop, tmp_path, monkeypatch, device):
    settings = QUICK | {"steps": 5, "wide_scenes": 2, "checkpoint_every": 2, "log_every": 1, "device": device}
    stopped, killed = Gallery(shutil.copytree(shop.folder, tmp_path / "stopped")), tmp_path / "killed"
    at_step(monkeypatch, 3, lambda: shutil.copytree(shop.folder, killed))  # what a kill would leave on the disk
    shop.train(**settings)
    at_step(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        stopped.train(**settings)
    for gallery in stopped, Gallery(killed):
        assert not learned(gallery)
        gallery.train(resume=True)
        for name, data in learned(gallery).items():
            for head, expected in load(learned(shop)[name]).items():
                np.testing.assert_allclose(load(data)[head], expected, rtol=0, atol=0 if device == "cpu" else 0.02)
        assert device != "cpu" or heads(gallery) == heads(shop)
    curves = json.loads((stopped.folder / "training/metrics.json").read_text())["curves"]
    assert [step for step, _ in curves["detector/box"]] == [1, 2, 3, 4, 5]


def test_resuming_refuses_other_settings_and_other_objects(shop):
    with pytest.raises(InputError, match="no training to resume"):
        shop.train(resume=True)
    shop.train(**QUICK)
    with pytest.raises(InputError, match="cannot change seed, lr"):
        shop.train(resume=True, lr=0.1, seed=1, log_every=3)
    shop.remove("p3")
    with pytest.raises(InputError, match=r"have changed .* without --resume"):
        shop.train(resume=True)


def test_a_kill_or_a_divergence_leaves_the_old_heads_and_their_metrics(shop, tmp_path, monkeypatch):
    shop.train(**QUICK)
    before, metrics = records(shop.folder), (shop.folder / "training/metrics.json").read_bytes()
    with pytest.raises(InputError, match="--set lr="):
        shop.train(**QUICK | {"lr": 1e30, "steps": 4})
    assert records(shop.folder) == before
    monkeypatch.setattr(labelled, "refit", lambda *_: shutil.copytree(shop.folder, tmp_path / "killed"))
    shop.train(**QUICK, seed=1)
    assert records(tmp_path / "killed") == before != records(shop.folder)
    assert (tmp_path / "killed/training/metrics.json").read_bytes() == metrics


def swap(gallery):
    for old, new in ("p0", "spare"), ("p1", "p0"), ("spare", "p1"):
        gallery.rename(old, new)


@pytest.mark.parametrize(
    ("change", "origins"),
    [
        (swap, {"p0": "p1", "p1": "p0", "p2": "p2"}),
        (lambda gallery: gallery.rename("p0", "p1"), {"p2": "p2"}),
        (lambda gallery: (gallery.remove("p0"), gallery.add(studio(5), "p0")), {"p1": "p1", "p2": "p2"}),
        (lambda gallery: gallery.add(studio(5), "p0"), {"p0": "p0", "p1": "p1", "p2": "p2"}),
        (lambda gallery: gallery.undo(), {"p0": "p0", "p1": "p1"}),  # which takes p2's second view
        (lambda gallery: gallery.remove("p0", "p1", "p2"), {}),
    ],
    ids=["rename", "merge", "name taken over", "add", "undo", "remove all"],
)
def test_what_was_learned_follows_the_changes_made_during_training(tmp_path, monkeypatch, change, origins):
    gallery = new_gallery(tmp_path / "shop", range(3))
    gallery.add(studio(4), "p2")
    (untouched := Gallery(shutil.copytree(gallery.folder, tmp_path / "untouched"))).train(**QUICK)
    at_step(monkeypatch, 1, lambda: change(Gallery(gallery.folder)))
    gallery.train(**QUICK)
    assert learned(gallery) == {now: learned(untouched)[then] for now, then in origins.items()}
    gallery.add(studio(6), "p6")
    assert gallery.identify(photograph(6))[0].object == "p6"


def test_the_calibration_is_refitted_to_the_answers_with_heads(shop, tmp_path, monkeypatch):
    shop.calibrate(photos := photograph_folder(tmp_path / "photos", range(4), range(5)), 0.8)
    seen, refit = [], labelled.calibration.refit
    monkeypatch.setattr(
        labelled.calibration, "refit", lambda answers, *rest: seen.append(answers) or (0.77, refit(answers, *rest)[1])
    )
    shop.train(**QUICK)
    now = shop.evaluate(photos).answers.set_index("digest")["confidence"]
    assert records(shop.folder)["calibration"]["threshold"] == 0.77
    assert abs(seen[0]["confidence"] - now[seen[0]["digest"]].to_numpy()).median() < 0.05


def test_photos_become_views_of_their_objects_and_others_are_unknown(shop, tmp_path, capsys):
    photos = photograph_folder(tmp_path / "photos", [1, 7], range(2))
    (photos / "p1/broken.png").write_bytes(b"no image")
    with transaction(shop.folder) as store:
        subjects = scene_maker(store, HeadSettings(photos=str(photos))).subjects
    counts = [(one.name, one.number, len(one.views)) for one in subjects]
    assert counts == [("p0", 0, 1), ("p1", 1, 3), ("p2", 2, 1), ("p3", 3, 1), ("p7", -2, 2)]
    assert np.array_equal(subjects[1].views[2]().pixels, photograph(1, 1))
    assert "broken.png" in (said := "".join(capsys.readouterr())) and "unknown: p7" in said
    assert shop.train(**QUICK, photos=photos)["objects"] == 4 and list(learned(shop)) == list(shop)


def test_a_whole_photograph_takes_its_outline_from_the_studio_view_and_adds_one_scene(blank):
    rng = np.random.default_rng(0)
    label = cv2.resize(rng.integers(0, 200, (24, 14, 3), np.uint8), (112, 192), interpolation=cv2.INTER_CUBIC)
    blank.add(np.pad(label, [(20, 20), (60, 60), (0, 0)], constant_values=255), "carton")
    blank.train(**QUICK)
    shop, truth = wall(320, 320), np.zeros((320, 320), bool)
    shop[40:232, 150:262], truth[40:232, 150:262] = label, True  # off the middle, where GrabCut would look
    blank.add([shop, wall(320, 320, seed=1)], "carton")
    with transaction(blank.folder) as store:
        [subject] = scene_maker(store, HeadSettings()).subjects
        found, missed = (read().mask for read in subject.photographs)
    assert len(subject.views) == 1 and missed is None and (found & truth).sum() > 0.93 * (found | truth).sum()
    assert blank.train(**QUICK)["scenes_encoded"] == 2


def test_backgrounds_of_any_shape_reach_the_scenes(shop, tmp_path, command):
    for name, shape in ("dot", (1, 1, 3)), ("line", (1, 900, 3)), ("grey", (30, 40)), ("clear", (30, 40, 4)):
        save(tmp_path / f"walls/{name}.png", np.full(shape, 200, np.uint8))
    (tmp_path / "walls/broken.jpg").write_bytes(b"no image")
    shop.train(**QUICK)
    code, out, said = command(
        "gallery", "train", shop.folder, *QUICK_FLAGS, "--backgrounds", tmp_path / "walls", "--json"
    )
    assert code == 0 and "broken.jpg" in said and json.loads(out)["scenes_encoded"] > 0
    shutil.rmtree(tmp_path / "walls")
    assert command("report", shop.folder)[0] == 0
    assert "are gone" in (shop.folder / "training/report.html").read_text(encoding="utf-8")


def test_bad_input_names_its_cause_and_changes_nothing(shop, blank, tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photograph_folder(Path("others"), [8, 9], [0])
    for folder in "empty", "broken/p0":
        Path(folder).mkdir(parents=True)
    Path("broken/p0/a.png").write_bytes(b"no image")
    Path("new.toml").write_text("format_version = 99")
    before = records(shop.folder)
    for arguments, cause in [
        *((f"--{flag} {name}", name) for flag in ("photos", "backgrounds") for name in ("absent", "empty", "broken")),
        ("--photos others", "none of the objects"),
        ("--set backgrounds=", "is empty"),
        ("--set stpes=3", "steps"),
        ("--set self=3", "self"),
        ("--set steps=0", "steps=0"),
        ("--set lr=nan", "lr=nan"),
        ("--set device=abacus", "abacus"),
        ("--seed 1 --set Seed=2", "own flag"),
        ("--recipe new.toml", "Upgrade"),
        ("--recipe absent.toml", "absent.toml"),
    ]:
        code, _, said = command("gallery", "train", shop.folder, *arguments.split())
        assert code == 2 and cause in said, arguments
    with exclusive(shop.folder / "training", "training"):
        assert "Another process is training" in command("gallery", "train", shop.folder)[2]
    assert "has no objects" in command("gallery", "train", blank.folder)[2] and records(shop.folder) == before


@pytest.mark.parametrize("closed", [".", "gallery.sqlite"])
def test_a_read_only_gallery_is_refused_before_any_work(shop, monkeypatch, closed):
    """Permissions do not bind root, so they are only pretended."""
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK or Path(path) != shop.folder / closed)
    with pytest.raises(InputError, match="Cannot write"):
        shop.train()
    assert not (shop.folder / "training").exists()


def test_a_gallery_of_one_object_trains_and_detects(tmp_path, command):
    gallery = new_gallery(tmp_path / "shop", [0])
    settings = ["--set", "wide_scenes=1", "--set", "tie_weight=1", "--set", "separate=true", "--set", "place_weight=1"]
    code, out, _ = command("gallery", "train", gallery.folder, *QUICK_FLAGS, *settings, "--json")
    assert code == 0 and json.loads(out)["losses"]["identity/place"] > 0
    assert gallery.identify(photograph(0))[0].object == "p0"
    for found in gallery.detect([photograph(0)[:24, :24], photograph(0)[:1], photograph(0)[:1, :1]]):
        assert all(0 <= one.box[1] <= one.box[3] <= found.size[1] for one in found.detections)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_a_mesh_gets_fragments_on_its_surface(tmp_path, monkeypatch, command, device):
    monkeypatch.setattr("discnn.gallery.meshes.VIEWS", 4)
    gallery = new_gallery(tmp_path / "shop", [0])
    trimesh.creation.box((2, 4, 4)).apply_translation((9, 0, 0)).export(tmp_path / "slab.stl")
    gallery.add(tmp_path / "slab.stl")
    monkeypatch.setattr("discnn.gallery.poses.viewpoints._VIEWPOINTS", 20)
    monkeypatch.setattr(training, "fragment_maps", maps := Mock(wraps=training.fragment_maps))
    settings = ["--set", "wide_scenes=1", "--set", "pose_scenes=4", "--set", f"device={device}"]
    assert command("gallery", "train", gallery.folder, *QUICK_FLAGS, *settings)[0] == 0
    with transaction(gallery.folder) as store:
        assert head_names(store) == ["identity", "detector", "pose"] and "pose" not in load(learned(gallery)["p0"])
    assert load(learned(gallery)["slab"]).keys() == {"identity", "detector", "pose", "fragment maps"}
    fragments = maps.call_args.args[1] * 3  # the box's radius
    np.testing.assert_allclose(abs(fragments / (1, 2, 2)).max(axis=1), 1, atol=0.02)
    page = gallery.folder / "training/report.html"
    assert "slab" in part(page, "posed") and "slab mesh" in text(part(page, "cutouts"))


def test_a_mesh_stays_trained_until_what_training_saw_changes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("discnn.gallery.meshes.VIEWS", 4)
    gallery = new_gallery(tmp_path / "shop", [0])
    trimesh.creation.box((2, 4, 4)).export(slab := tmp_path / "slab.stl")
    trimesh.creation.box((1, 2, 6)).export(rod := tmp_path / "rod.stl")
    gallery.add(slab)
    gallery.train(**QUICK | {"wide_scenes": 1, "pose_scenes": 0})
    gallery.add(slab)
    gallery.add(photograph(5), "slab")
    gallery.remove(views=[gallery.views()[-1].id])
    assert list(learned(gallery)) == ["p0", "slab"]
    for source, symmetry in (slab, "none"), (rod, "none"):
        gallery.add(source, "slab", symmetry=symmetry)
        assert list(learned(gallery)) == ["p0"]
        gallery.undo()
    assert "views of 2 meshes" in capsys.readouterr().err
    found = Detection(box=[1, 1, 9, 9], object="slab", known=True)
    monkeypatch.setattr("discnn.gallery.detection.detect", lambda *_: [found])
    gallery.detect([photograph(0)] * 2, (100, 100, 48, 48))
    assert capsys.readouterr().err.count("No pose is given for slab") == 1
    gallery.remove("p0")
    assert not gallery.identify(photograph(0), intrinsics=(100, 100, 48, 48))[0].pose
    assert "No pose is given for slab" in capsys.readouterr().err


@pytest.mark.parametrize("stored", [STORED, FORMATS / "5c26c82/gallery", FORMATS / "3827c48/gallery"])
def test_a_gallery_of_an_earlier_format_trains(stored, tmp_path):
    gallery = Gallery(shutil.copytree(stored, tmp_path / "old"))
    assert gallery.train(**QUICK)["objects"] == len(learned(gallery)) == len(gallery)
    assert [one.object for one in gallery.identify([photograph(seed) for seed in range(3)])] == ["p0", "p1", "p2"]


def test_inspect_draws_scenes_and_says_how_each_outline_was_found_with_no_model(blank, tmp_path, command):
    views = {"backdrop": studio(0), "crop": photograph(1)[:, 20:], "guess": photograph(2).repeat(3, 0).repeat(4, 1)}
    views["masked"] = np.dstack([photograph(3), np.pad(np.full((60, 60), 255, np.uint8), 18)])
    for name, pixels in views.items():
        blank.add(pixels, name)
    (blank.folder / "model.onnx").unlink()
    before, page = contents(blank.folder), tmp_path / "scenes.html"
    code, out, _ = command("inspect", blank.folder, "--out", page, "--json")
    assert code == 0 and json.loads(out)["guessed_outlines"] == ["guess"] and contents(blank.folder) == before
    assert "backdrop plain backdrop crop whole image guess guessed masked mask" in text(part(page, "cutouts"))
    assert all('class="instance' in part(page, kind) for kind in ("wide", "close"))
    page.write_text("mine")
    for flags, cause in ((), "--out"), (("--out", page), "Name another file"), (("--names-only",), "takes only"):
        code, _, said = command("inspect", blank.folder, *flags)
        assert code == 2 and cause in said and page.read_text() == "mine"


def test_training_again_keeps_the_backgrounds_unless_told_otherwise(tmp_path):
    gallery, places = new_gallery(tmp_path / "shop", [0, 1]), tmp_path / "places"
    save(places / "wall.png", photograph(9))
    gallery.train(backgrounds=places, **QUICK)
    first = heads(gallery)
    gallery.train(**QUICK)
    assert heads(gallery) == first
    shutil.rmtree(places)
    with pytest.raises(InputError, match="backgrounds=none"):
        gallery.train(**QUICK)
    gallery.train(backgrounds="none", **QUICK)
    assert heads(gallery) != first


def test_the_detector_names_a_mesh_only_while_the_gallery_is_as_it_was_trained(tmp_path, monkeypatch):
    monkeypatch.setattr("discnn.gallery.meshes.VIEWS", 4)
    monkeypatch.setattr("discnn.gallery.poses.viewpoints._VIEWPOINTS", 20)
    gallery = new_gallery(tmp_path / "shop", [0, 1])
    trimesh.creation.box((2, 4, 4)).export(tmp_path / "slab.stl")
    gallery.add(tmp_path / "slab.stl")
    gallery.train(**QUICK | {"wide_scenes": 1, "pose_scenes": 2})
    whole = np.array([0.0, 0, 96, 96])
    monkeypatch.setattr(boxes, "find", lambda *_: boxes.Boxes(whole[None], np.ones(1), np.ones((1, 32))))
    monkeypatch.setattr("discnn.gallery.heads.Heads.shares", lambda *_: {"slab": 0.95})
    monkeypatch.setattr(locating, "locate", lambda *_: {"slab": locating.Located(whole, 9, np.eye(4), 0.8)})

    def found(**options):
        return gallery.detect(photograph(0), **options)[0].detections[0]

    assert found().object == "slab" and found().known and "pose" not in found()
    assert (
        found(intrinsics=(99, 99, 48, 48)).pose == np.eye(4).tolist() and found(intrinsics=(9, 9, 4, 4)).symmetries == 8
    )
    with monkeypatch.context() as patch:  # the detector's "none" has nearly all
        patch.setattr("discnn.gallery.heads.Heads.shares", lambda *_: {"p0": 0.08, "slab": 1e-6})
        assert found().object == "p0"
    gallery.add(photograph(0, 1), "p0")
    assert found().object == "p0"
    gallery.undo()
    assert found().object == "slab"
    gallery.remove("p1")
    assert found().object == "p0"
    twin = Answer(object="slab", known=False, confidence=0.25, reason="like slab, but of another colour")
    monkeypatch.setattr("discnn.gallery.detection._identified", lambda *_, **__: twin)
    assert not found().known and found().reason == twin.reason
