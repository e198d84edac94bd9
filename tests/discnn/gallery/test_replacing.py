"""A long-lived ``Gallery`` answers as a fresh one does, whatever has taken its folder's place."""

import shutil

import pandas as pd
import pytest

from discnn.gallery import recognizer, search
from discnn.gallery.api import Gallery
from discnn.gallery.storage import Store
from pairs.errors import InputError
from tests.discnn.gallery.shop import new_gallery, photograph, studio
from tests.toys import save


@pytest.fixture(params=["exact", "approximate"])
def any_search(request, monkeypatch):
    if request.param == "approximate":
        monkeypatch.setattr(search, "MOST_EXACT", 1)
        monkeypatch.setattr(recognizer, "MOST_EXACT", 1)


def answers(gallery):
    return gallery.identify([photograph(seed) for seed in range(3)])


def built(folder, names):
    gallery = new_gallery(folder)
    for seed, name in names.items():
        gallery.add(studio(seed), name)
    return gallery


def move(other, gallery):
    gallery.folder.rename(gallery.folder.with_name("old"))
    other.folder.rename(gallery.folder)


REBUILT = {
    "in another order": {1: "p1", 2: "p2", 3: "p3", 0: "p0"},
    "in another order, with one more": {1: "p1", 2: "p2", 3: "p3", 0: "p0", 4: "p4"},
    "with two objects merged": {0: "p0", 1: "p0", 2: "p2", 3: "p3"},
}


@pytest.mark.parametrize("how", REBUILT)
def test_a_rebuilt_gallery_is_moved_into_place(any_search, shop, tmp_path, how):
    before = answers(shop)
    move(built(tmp_path / "next", REBUILT[how]), shop)
    assert answers(shop) == answers(Gallery(shop.folder)) != before


@pytest.mark.parametrize("how", REBUILT)
def test_it_is_moved_there_in_the_middle_of_a_request(shop, tmp_path, how):
    other = built(tmp_path / "next", REBUILT[how])
    old, new, own = answers(Gallery(shop.folder)), answers(other), Store.__init__

    def begin_and_move(store, *arguments):
        own(store, *arguments)
        move(other, shop)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Store, "__init__", begin_and_move)
        try:
            assert shop.identify(photograph(0)) == old[:1]
        except InputError as error:
            assert "checksum" in str(error) and "merged" not in how
    assert answers(shop) == new


CHANGES = {
    "removed": lambda gallery, seed: gallery.remove(f"p{seed}"),
    "added": lambda gallery, seed: gallery.add(studio(seed) // 8 * 8, "new"),
}


@pytest.mark.parametrize("how", CHANGES)
def test_a_copy_is_restored_and_then_changed_in_another_way(any_search, shop, tmp_path, how):
    copy = shutil.copytree(shop.folder, tmp_path / "copy")
    CHANGES[how](shop, 0)
    before = answers(shop)
    shutil.copytree(copy, shop.folder, dirs_exist_ok=True)
    CHANGES[how](Gallery(shop.folder), 1)
    assert answers(shop) == answers(Gallery(shop.folder)) != before


def test_orientations_come_from_the_gallery_that_is_there(tmp_path):
    save(view := tmp_path / "view.png", studio(0))
    first, second = new_gallery(tmp_path / "first"), new_gallery(tmp_path / "second")
    for gallery, (qw, qx) in {first: (1, 0), second: (0, 1)}.items():
        gallery.add(pd.DataFrame([{"path": view, "object": "p0", "qw": qw, "qx": qx, "qy": 0, "qz": 0}]))

    def turned():
        qw, qx, *_ = first.identify(photograph(0))[0].rotation
        return qw**2 - qx**2

    assert turned() > 0.9
    move(second, first)
    assert turned() < -0.9


def test_an_add_reads_only_the_new_embeddings(any_search, tmp_path, monkeypatch):
    answers(gallery := new_gallery(tmp_path / "shop", range(1, 11)))
    gallery.add(studio(0), "p0")
    monkeypatch.setattr(Store, "check_records", lambda _: pytest.fail("the whole gallery was read again"))
    assert answers(gallery)[0]["object"] == "p0"
