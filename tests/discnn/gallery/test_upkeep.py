"""Listing, removing, renaming and merging, undoing, and moving to a new gallery."""

import json
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from discnn.gallery import meshes
from discnn.gallery.api import Gallery
from discnn.gallery.storage import DATABASE, transaction
from pairs.errors import InputError
from pairs.mesh import Mesh
from tests.discnn.gallery.shop import (
    new_gallery,
    photograph,
    photograph_folder,
    records,
    state,
    store_heads,
    studio,
    studio_folder,
)
from tests.toys import contents, save

FORMATS = Path(__file__).parents[2] / "formats"


def named(gallery, seed):
    return gallery.identify(photograph(seed))[0].object


def labels(gallery):
    with transaction(gallery.folder) as store:
        assert all(map(store.photograph, store.photographs()))
        return {(one.object, one.category) for one in store.photographs()}


def parts(gallery, kind):
    with transaction(gallery.folder) as store:
        return store.object_parts(kind)


def test_the_commands_list_remove_rename_and_undo(shop, tmp_path, command):
    def run(name, *arguments):
        code, out, said = command("gallery", name, shop.folder, *arguments, "--json")
        return said if code else json.loads(out)

    shop.add(wrong := save(tmp_path / "wrong.png", studio(7)), "p1")
    first, second = run("views", "P1")
    assert second == {"id": second["id"], "object": "p1", "source": str(wrong)} and first["id"] < second["id"]
    assert command("gallery", "views", shop.folder)[1].splitlines()[-1].split() == [*map(str, second.values())]
    assert "no object 'p9'" in run("views", "p9") and "--view ID" in run("remove")
    assert "no view 999" in run("remove", "p0", "--view", 999) and "no view" in run("remove", "--view", 10**30)
    assert "all its views" in run("remove", "p1", "--view", second["id"]) and named(shop, 7) == "p1"
    assert run("remove", "--view", second["id"])["views"] == 4 and run("views", "p1") == [first]
    assert run("remove", "--view", first["id"])["objects"] == 3
    assert run("undo")["undone"] == "remove" and run("views", "p1") == [first]
    assert "no change to undo" in run("undo")
    assert run("rename", "p1", "Milk")["merged"] is False and named(shop, 1) == "Milk"
    assert run("rename", "milk", "MILK")["object"] == "MILK" and "Did you mean 'p2'" in run("rename", "p22", "x")


def test_a_rename_keeps_all_that_the_object_has_and_a_merge_all_but_its_prototypes(blank, tmp_path):
    files = sorted(studio_folder(tmp_path / "in", range(3)).iterdir())
    sheet = {"path": files, "object": ["a", "b", "c"], "category": ["juice", None, None]}
    blank.add(pd.DataFrame(sheet | {"Price": [1, 2, 3], "EAN": ["07", None, None]}))
    blank.calibrate(_photos(tmp_path), 0.5)
    store_heads(blank)
    assert named(blank, 0) == "a"
    blank.rename("a", "apple")
    assert labels(blank) == {("apple", "juice"), ("b", None), ("c", None)} and named(blank, 0) == "apple"
    assert parts(blank, "prototypes") == {"apple": b"a1", "b": b"b1", "c": b"c1"}
    assert blank.rename("apple", "B") == {"object": "b", "merged": True}
    assert blank.objects() == {"b": "juice", "c": None} and blank.fields("b") == {"Price": "2", "EAN": "07"}
    assert [named(blank, 0), named(blank, 1)] == ["b", "b"] and parts(blank, "prototypes") == {"c": b"c1"}
    assert {name for name, _ in labels(blank)} == {"b", "c"} and blank.summary()["calibration"] == "current"
    blank.undo()
    assert ("apple", "juice") in labels(blank) and named(blank, 0) == "apple" and len(parts(blank, "prototypes")) == 3


def _photos(tmp_path):
    shots = [(seed, shot) for seed in range(3) for shot in range(4)]
    files = [save(tmp_path / f"photos/{seed}-{shot}.png", photograph(seed, shot)) for seed, shot in shots]
    return pd.DataFrame({"path": files, "object": ["abc"[seed] for seed, _ in shots]})


def test_a_name_that_only_another_category_has_is_no_merge(blank, tmp_path):
    for seed, name in enumerate(["red/cup", "blue/cup"]):
        save(tmp_path / "in" / name / "1.png", studio(seed))
    blank.add(tmp_path / "in")
    assert not blank.rename("red/cup", "cup")["merged"] and blank.objects() == {"blue/cup": "blue", "cup": "red"}


def test_a_view_without_an_embedding_gets_one_when_its_neighbour_goes(shop, tmp_path):
    files = [save(tmp_path / f"{n}.png", studio(7) | n) for n in (0, 16)]
    shop.add(pd.DataFrame({"path": files, "object": "part", "azimuth": [0.0, 5.0]}))
    first, second = shop.views("part")
    assert second.row is None
    shop.remove(views=[first.id])
    assert shop.identify(photograph(7))[0].candidates[0].view == second.id


def test_a_mesh_goes_with_its_last_render_and_into_a_new_gallery(blank, tmp_path, monkeypatch):
    monkeypatch.setattr(meshes, "VIEWS", 2)
    pytest.importorskip("trimesh").creation.box((1, 2, 4)).export(tmp_path / "brick.stl")
    blank.add(tmp_path / "brick.stl", "brick", symmetry="none")
    blank.add(studio(0), "brick")
    (copy := new_gallery(tmp_path / "copy")).add(blank)
    assert parts(copy, "mesh") == parts(blank, "mesh")
    assert [one.rotation for one in copy.views()] == [one.rotation for one in blank.views()]
    for view, left in zip(blank.views(), [["brick"], []], strict=False):
        blank.remove(views=[view.id])
        assert list(parts(blank, "mesh")) == left


def test_a_symmetry_from_the_command_or_the_sheet_is_kept_with_the_mesh(blank, tmp_path, monkeypatch, command):
    monkeypatch.setattr(meshes, "VIEWS", 2)
    pytest.importorskip("trimesh").creation.box((1, 1, 4)).export(tmp_path / "post.stl")
    (sheet := tmp_path / "sheet.csv").write_text("path,object,symmetry\npost.stl,post,z:4\n")
    for options, turns in [([], 4), (["--symmetry", "z:2"], 2), (["--symmetry", "none"], 1)]:
        assert not command("gallery", "add", blank.folder, sheet, *options)[0]
        assert len(Mesh.from_bytes(parts(blank, "mesh")["post"]).symmetries) == turns
    with pytest.raises(InputError, match="--symmetry is for meshes"):
        blank.add(studio(0), "p0", symmetry="z:2")


CHANGES = {
    "add": lambda gallery, n, _: gallery.add(studio(n + 10), f"p{n}"),
    "replace": lambda gallery, n, _: gallery.add(studio(n + 20), f"p{n}", replace=True),
    "remove": lambda gallery, n, _: gallery.remove(f"p{n}"),
    "remove a view": lambda gallery, n, _: gallery.remove(views=[one.id for one in gallery.views(f"p{n}")[:1]]),
    "rename": lambda gallery, n, _: gallery.rename(f"p{n}", f"p{(n + 1) % 5}"),
    "train": lambda gallery, n, _: store_heads(gallery, b"%d" % n),
    "calibrate": lambda gallery, n, photos: gallery.calibrate(photos, 0.5 + n / 100),
}


@settings(max_examples=4)
@given(st.lists(st.tuples(st.sampled_from(list(CHANGES)[:-1]), st.integers(1, 4)), min_size=2, max_size=5))
def test_undo_takes_back_the_last_of_any_changes(tmp_path_factory, changes):
    gallery, expected = new_gallery(tmp_path_factory.mktemp("undo") / "shop", range(4)), None
    for name, n in [("train", 0), *changes]:
        before = records(gallery.folder)
        with suppress(InputError):  # the object may have gone
            CHANGES[name](gallery, n, None)
        expected = before if records(gallery.folder) != before else expected
    gallery.undo()
    assert records(gallery.folder) == expected


def test_undo_takes_back_each_kind_of_change_with_its_effect_on_the_calibration(shop, tmp_path):
    shop.calibrate(photos := photograph_folder(tmp_path / "photos", [1], range(6)), 0.5)
    store_heads(shop)
    before = records(shop.folder), shop.identify(studio(1))
    for name, change in CHANGES.items():
        change(shop, 2 if name == "train" else 1, photos)
        assert (records(shop.folder), shop.identify(studio(1))) != before
        assert shop.add(studio(0), "p0")["already_there"] and shop.undo() == name.split()[0].replace("replace", "add")
        assert (records(shop.folder), shop.identify(studio(1))) == before, name


def test_undo_does_the_same_work_in_a_larger_gallery(tmp_path, monkeypatch):
    def steps_to_undo(gallery):
        gallery.remove("p1")
        steps, connect = [], sqlite3.connect

        def counting(*arguments, **options):
            (database := connect(*arguments, **options)).set_progress_handler(lambda: steps.append(1), 1)
            return database

        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            gallery.undo()
        return len(steps)

    small, large = (steps_to_undo(new_gallery(tmp_path / str(size), range(size))) for size in (3, 20))
    assert large == pytest.approx(small, abs=10)


def test_a_damaged_journal_undoes_nothing(shop):
    before = state(shop.folder)
    with closing(sqlite3.connect(shop.folder / DATABASE)) as database, database:
        database.execute("update journal set v0 = v0 - 1 where name = 'objects'")
    with pytest.raises(InputError, match="is damaged"):
        shop.undo()
    assert state(shop.folder) == before


def test_a_gallery_is_the_source_of_another_when_the_originals_are_gone(blank, tmp_path, command, capsys):
    large = studio(0).repeat(4, 0).repeat(4, 1)
    save(tmp_path / "in/a.png", np.dstack([large, (large.min(axis=2) < 255) * np.uint8(255)]))
    save(tmp_path / "in/b.png", photograph(1))
    (sheet := tmp_path / "in/sheet.csv").write_text("path,object,category,Price\na.png,007,juice,1.50\nb.png,b,,\n")
    blank.add(sheet)
    store_heads(blank)
    (tmp_path / "in").rename(tmp_path / "away")
    copy, before = new_gallery(tmp_path / "copy"), contents(blank.folder)
    code, _, said = command("gallery", "add", copy.folder, blank.folder)
    assert not code and "gallery train again" in said and "thumbnails" not in said and contents(blank.folder) == before
    assert copy.objects() == blank.objects() and copy.identify(photograph(0))[0].fields == {"Price": "1.50"}
    with transaction(blank.folder) as old, transaction(copy.folder) as new:
        for one, other in zip(old.views(), new.views(), strict=True):
            assert one[1:5] == other[1:5] and old.picture_parts(one.id) == new.picture_parts(other.id)
    assert not parts(copy, "prototypes")
    assert copy.add(blank)["already_there"] == copy.add(tmp_path / "away/sheet.csv")["already_there"] == 2
    with pytest.raises(InputError, match="added as it is"):
        copy.add(blank, "name")


@pytest.mark.parametrize(
    ("release", "warning"), [("5c26c82", "gallery calibrate"), ("3827c48", "thumbnails of 1 view")]
)
def test_an_old_gallery_is_a_source_and_its_first_change_can_be_undone(blank, tmp_path, capsys, release, warning):
    old = Gallery(shutil.copytree(FORMATS / release / "gallery", tmp_path / "old"))
    before = state(old.folder)
    blank.add(old)
    assert warning in capsys.readouterr().err and blank.objects() == old.objects()
    assert [named(blank, seed) for seed in range(3)] == ["p0", "p1", "p2"]
    assert blank.add(studio(0), "p0")["already_there"] == 1
    old.rename("p0", "p1")
    old.undo()
    assert state(old.folder) == before


def test_a_copy_says_which_views_have_lost_their_masks(blank, tmp_path, capsys):
    blank.add(np.dstack([photograph(0), np.pad(np.full((80, 80), 255, np.uint8), 8)]), "alpha")
    save(tmp_path / "in/milk.png", photograph(1))
    save(tmp_path / "in/milk_mask.png", np.pad(np.full((80, 80), 255, np.uint8), 8))
    blank.add(tmp_path / "in")
    with closing(sqlite3.connect(blank.folder / DATABASE)) as database, database:
        database.execute("delete from parts where kind = 'mask'")  # as in format 1
    new_gallery(tmp_path / "copy").add(blank)
    assert "outlines of 1 views, so their backgrounds now count: milk" in capsys.readouterr().err


@pytest.mark.parametrize("paths", [True, False])
def test_an_export_has_nothing_that_was_removed_and_on_request_no_folders(blank, tmp_path, paths):
    blank.add(studio_folder(tmp_path / "secret project", range(3)) / "p0.png")
    blank.add(studio(5), "withdrawn")
    blank.remove("withdrawn")
    blank.export(tmp_path / "out", paths=paths)
    data = b"".join(contents(tmp_path / "out").values())
    assert b"withdrawn" not in data and (b"secret project" in data) == paths
    assert Gallery(tmp_path / "out").identify(photograph(0))[0].candidates[0].source.endswith("p0.png")
