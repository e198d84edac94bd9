"""Adding to a gallery that has objects: what joins them, what stays apart, and what is refused."""

import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from discnn.gallery import meshes
from discnn.gallery.storage import transaction
from pairs.errors import InputError
from tests.discnn.gallery.shop import embeddings, label, photograph, state, studio
from tests.toys import film, save


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*files, first=0):
    for seed, file in enumerate(files, first):
        save(Path(file), studio(seed))


def held(gallery):
    return {name: len(gallery.views(name)) for name in gallery.objects()}


def test_product_folders_stay_apart_and_their_names_are_printed(blank, command):
    make("milk/front.png", "milk/back.png", "juice/front.png", "juice/back.png")
    for name in ("milk", "juice"):
        assert f"- {name}\n" in command("gallery", "add", blank.folder, name)[1]
    make("milk/side.png", first=4)
    assert blank.add("milk/side.png")["extended_objects"] == ["milk"]
    assert held(blank) == {"juice": 2, "milk": 3}


@pytest.mark.parametrize("first", ["studio", "studio/red", "studio/red/cup", "studio/red/cup/1.png"])
def test_adding_again_neither_renames_nor_doubles(blank, first):
    make("studio/red/cup/1.png")
    blank.add(first)
    make("studio/red/cup/0.png", "studio/blue/cup/1.png", first=1)
    assert blank.add("studio")["new_objects"] == ["blue/cup"]
    assert blank.add("studio")["already_there"] == 3 and held(blank) == {"blue/cup": 1, "cup": 2}
    assert blank.evaluate("studio").answers["object"].tolist() == ["blue/cup", "cup", "cup"]


def test_names_that_an_earlier_release_derived_stay(blank, capsys):
    make("milk/front.png", "milk/back.png", "tea/images/1.png")
    for file, name in [("milk/front.png", "front"), ("milk/back.png", "back"), ("tea/images/1.png", "images")]:
        blank.add(file, name)
    make("tea/images/0.png", first=3)
    assert blank.add("milk")["already_there"] == 2 and "'milk' as 'front'" in capsys.readouterr().err
    blank.add("tea")
    assert held(blank) == {"back": 1, "front": 1, "images": 2}
    make("milk/side.png", first=4)
    with pytest.raises(InputError, match="Merge them"):
        blank.add("milk")


def test_an_overwritten_file_does_not_inherit_a_name(blank):
    make("inbox/tea.png")
    blank.add("inbox", "milk")
    make("inbox/tea.png", first=1)
    assert blank.add("inbox")["new_objects"] == ["tea"]


@pytest.mark.parametrize("inside", [["cup/1.png"], ["vorne.png"], ["1/a.png", "2/a.png"]])
def test_a_name_that_may_be_shared_by_chance_is_refused_and_the_advice_settles_it(blank, inside):
    make(*(f"{folder}/{file}" for folder in ("red", "blue") for file in inside))
    blank.add("red")
    with pytest.raises(InputError, match="may be another object") as refused:
        blank.add("blue")
    assert blank.add("blue", format=re.search(r"--format (\w+)", str(refused.value))[1])["extended_objects"]


def test_photographs_join_studio_images_of_their_name(blank):
    make("studio/Milk.png", "monday/milk/1.png")
    blank.add("studio")
    assert blank.add("monday")["extended_objects"] == ["Milk"]


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ("Juice", "juice"),
        ("00123", "123"),
        ("7", "007"),
        ("Thé", unicodedata.normalize("NFD", "thé")),
        ("a b", " a  b "),
    ],
)
def test_near_misses_are_one_name(blank, stored, typed):
    blank.add(studio(0), stored)
    assert blank.add(studio(1), typed)["extended_objects"] == [stored] and len(blank.views(typed)) == 2
    save(Path(f"photos/{typed}/1.png"), photograph(0))
    assert blank.evaluate("photos").answers[["object", "in_gallery"]].to_numpy().tolist() == [[stored, True]]
    blank.remove(typed)
    assert not blank.objects()


def test_spellings_are_refused_only_where_both_exist(blank):
    make("studio/123.png", "studio/00123.png")
    with pytest.raises(InputError, match="both '00123' and '123'"):
        blank.add("studio")
    blank.add(pd.DataFrame({"path": ["studio/123.png", "studio/00123.png"], "object": ["Juice", "juice"]}))
    assert held(blank) == {"Juice": 2}
    make("in/red/cup/1.png", "in/blue/cup/1.png", first=2)
    blank.add("in")
    with pytest.raises(InputError, match="'blue/cup', 'red/cup'"):
        blank.remove("cup")
    blank.remove("Red/Cup")


def test_one_picture_is_not_two_objects(shop):
    before = state(shop.folder)
    make("studio/a.png", "studio/c.png", first=7)
    make("studio/b.bmp", first=7)
    with pytest.raises(InputError, match=r"b\.bmp would be 'b', and \S*a\.png is 'a'"):
        shop.add("studio")
    with pytest.raises(InputError, match=r"'other'.*'p0'"):
        shop.add(studio(0), "other")
    assert state(shop.folder) == before


def test_videos_may_share_a_dark_frame_and_masks_may_share_a_picture(blank):
    for seed, name in enumerate(["mug", "pan"]):
        film(Path(f"{name}.mp4"), [np.zeros((96, 96, 3), np.uint8), photograph(seed)])
        blank.add(f"{name}.mp4")
        save(Path(f"in/p{seed}.png"), np.hstack([label(0), label(1)]))
        save(Path(f"in/p{seed}_mask.png"), np.tile((np.arange(160) // 80 == seed) * np.uint8(255), (80, 1)))
    blank.add("in")
    assert held(blank) == {"mug": 2, "p0": 1, "p1": 1, "pan": 2}


def test_a_corrected_orientation_replaces_the_stored_one(blank, tmp_path):
    make("a.png", "b.png")
    views = pd.DataFrame({"path": ["a.png", "b.png"], "object": "part", "azimuth": [0.0, 180.0]})
    blank.add(views)
    first, second = (view.rotation for view in blank.views())
    assert blank.add(views.assign(azimuth=[180.0, 0.0]))["replaced"] == 2
    assert blank.add(views.drop(columns="azimuth"))["already_there"] == 2
    assert [view.rotation for view in blank.views()] == [second, first]
    assert abs(np.dot(blank.identify("a.png")[0]["rotation"], second)) > 0.99


def test_a_mask_that_is_supplied_or_corrected_later_counts(blank):
    save(Path("in/p.png"), np.hstack([label(0), label(1)]))
    blank.add("in")
    blank.add(studio(0), "left"), blank.add(studio(1), "right")
    for half, name in enumerate(["left", "right"]):
        save(Path("in/p_mask.png"), np.tile((np.arange(160) // 80 == half) * np.uint8(255), (80, 1)))
        assert blank.add("in")["replaced"] == 1 and blank.add("in/p.png")["already_there"] == 1
        [masked], [alone] = blank.views("p"), blank.views(name)
        assert embeddings(blank)[masked.row] @ embeddings(blank)[alone.row] > 0.999


def test_a_mesh_with_another_up_axis_loses_its_old_views(blank, monkeypatch):
    trimesh = pytest.importorskip("trimesh")
    monkeypatch.setattr(meshes, "VIEWS", 3)
    monkeypatch.setattr("pairs.mesh.symmetry.find", lambda _: "")  # which takes seconds
    trimesh.creation.box((1, 2, 4)).export("brick.stl")
    blank.add("brick.stl")
    assert blank.add("brick.stl")["already_there"] == 3
    assert blank.add("brick.stl", up="x")["replaced"] == 3 and held(blank) == {"brick": 3}
    with transaction(blank.folder) as store:
        assert store.object_parts("mesh") == {"brick": meshes.packed(*meshes.checked([Path("brick.stl")], "x"))}
    blank.remove("brick")
    blank.add("brick.stl", "old name")
    assert blank.add("brick.stl")["already_there"] == 3
    with pytest.raises(InputError, match="looks different now"):
        blank.add("brick.stl", up="x")


def test_every_command_takes_the_column_option_that_its_error_recommends(blank, command):
    make("a.png")
    save(Path("b.png"), photograph(0))
    mapping = ["--column", "path=Filename", "--column", "object=SKU", "--json"]
    Path("views.csv").write_text("Filename,SKU\na.png,00123\n")
    Path("photos.csv").write_text("Filename,SKU\nb.png,123\n")
    for words, table, expected in [
        (["gallery", "add"], "views.csv", '"00123"'),
        (["identify"], "photos.csv", '"00123"'),
        (["evaluate"], "photos.csv", '"object_accuracy": 1.0'),
        (["gallery", "calibrate"], "photos.csv", "too few"),
    ]:
        assert "--column path=Filename" in command(*words, blank.folder, table)[2]
        assert expected in "".join(command(*words, blank.folder, table, *mapping)[1:])


def test_a_failed_first_add_leaves_no_folder(shop, command):
    Path("empty").mkdir()
    before = state(shop.folder)
    for gallery in ("new/shop", "empty", shop.folder):
        assert "holds no images" in command("gallery", "add", gallery, "empty")[2]
    assert not Path("new").exists() and not list(Path("empty").iterdir()) and state(shop.folder) == before
