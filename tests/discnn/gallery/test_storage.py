"""A gallery's folder through moves, kills, full disks, other processes and damage."""

import os
import shutil
import sqlite3
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from discnn.gallery import adding, storage
from discnn.gallery.api import Gallery
from discnn.gallery.incoming import Incoming
from pairs.errors import InputError
from tests.discnn.gallery import mishaps
from tests.discnn.gallery.shop import STORED, new_gallery, photograph, records, state, studio, studio_folder
from tests.toys import contents

FILES = [storage.DATABASE, storage.EMBEDDINGS, storage.MODEL]


def test_a_gallery_of_format_version_1_opens_answers_and_grows(tmp_path):
    """Never make this folder again: add the next version's beside it."""
    gallery = Gallery(shutil.copytree(STORED, tmp_path / "stored"), create=False)
    summary = {"objects": 3, "views": 3, "model": "tiny", "calibration": "stale", "names": ["p0", "p1", "p2"]}
    assert gallery.summary() == summary and gallery.objects()["p0"] == "cartons"
    answers = gallery.identify([photograph(seed) for seed in range(3)])
    assert [one["object"] for one in answers] == ["p0", "p1", "p2"]
    assert answers[2]["rotation"] == pytest.approx([0.5, 0.5, 0.5, 0.5], abs=0.05)
    assert np.abs(np.asarray(gallery.thumbnail(gallery.views("p1")[0].id), int) - studio(1)).mean() < 10
    assert (gallery.folder / storage.DATABASE).read_bytes() == (STORED / storage.DATABASE).read_bytes()
    gallery.add(studio(3), "p3")
    assert gallery.identify(photograph(3))[0]["object"] == "p3"
    with closing(sqlite3.connect(gallery.folder / storage.DATABASE)) as database:
        assert (
            database.execute("pragma user_version").fetchone() == (3,) and gallery.summary()["calibration"] == "stale"
        )


def test_an_object_keeps_its_parts_and_the_gallery_its_blobs_also_in_an_export(shop, tmp_path):
    with storage.transaction(shop.folder, write=True) as store:
        for name in ("p2", "p0", "p1"):
            store.set_object_part(name, "prototypes", b"old")
            store.set_object_part(name, "prototypes", name.encode())
        store.set_object_part("p0", "mesh", b"faces")
        store.set_blobs({"old": b"1"})
        store.set_blobs({"head": b"weights"})
        store.write_file(storage.DETECTOR_MODEL, b"detector")
    (shop.folder / "training").mkdir()
    shop.remove("p1")
    shop.add(studio(1), "p1")
    shop.export(tmp_path / "out")
    with storage.transaction(tmp_path / "out", write=True) as store:
        assert store.object_parts("prototypes") == {"p0": b"p0", "p2": b"p2"}
        assert store.blob_checksums() == {"head": zlib.crc32(b"weights")} and store.blob("head") == b"weights"
        assert store.read_file(storage.DETECTOR_MODEL) == b"detector" and not (store.folder / "training").exists()
        store.forget_object_parts("prototypes")
        assert store.object_part("p0", "prototypes") is None and store.object_part("p0", "mesh") == b"faces"
    file = shop.folder / storage.DATABASE
    file.write_bytes(file.read_bytes().replace(b"weights", b"weighty").replace(b"faces", b"facez"))
    with storage.transaction(shop.folder) as store:
        for read in (lambda: store.blob("head"), lambda: store.object_parts("mesh")):
            with pytest.raises(InputError, match="is damaged"):
                read()


@pytest.mark.parametrize("zoom", [1, 5])
def test_a_view_keeps_its_pixels_and_mask(blank, zoom):
    pixels = studio(0).repeat(zoom, 0).repeat(zoom, 1)[3:]
    mask = pixels.min(axis=2) < 255
    blank.add([np.dstack([pixels, mask * np.uint8(255)]), photograph(0)], "p0")
    with storage.transaction(blank.folder) as store:
        marked, plain = (store.picture(view.id) for view in store.views())
        assert store.has_part(store.views()[0].id, "pixels") == (zoom > 1)
    assert np.abs(marked.pixels.astype(int) - pixels)[mask].mean() < (2 if zoom > 1 else 15)
    assert np.array_equal(marked.mask, mask)
    assert plain.mask is None


def test_a_newer_format_is_refused(shop):
    with closing(sqlite3.connect(shop.folder / storage.DATABASE)) as database:
        database.execute("pragma user_version = 4")
    with pytest.raises(InputError, match="newer"):
        Gallery(shop.folder)


def test_it_works_after_it_is_moved_and_its_sources_are_deleted(blank, tmp_path):
    blank.add(source := studio_folder(tmp_path / "studio", range(4)))
    before = state(blank.folder)
    shutil.rmtree(source)
    assert state(blank.folder.rename(tmp_path / "moved #1 é?%20")) == before


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    before = contents(folder := studio_folder(tmp_path / "studio", range(2)))
    with pytest.raises(InputError, match="not a gallery"):
        Gallery(folder)
    with pytest.raises(InputError, match="not a gallery"):
        Gallery(tmp_path / "absent", create=False)
    assert contents(folder) == before and not (tmp_path / "absent").exists()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("mishap", ["kill", "fill"])
def test_a_kill_or_a_full_disk_leaves_the_old_gallery_or_the_new(shop, tmp_path, mishap):
    (source := studio_folder(tmp_path / "studio", [4, 5]) / "sheet.csv").write_text(
        "path,object,category,Price\np4.png,p0,juice,1.50\n"
    )
    arguments = [sys.executable, mishaps.__file__, mishap, shop.folder, source.parent, tmp_path / "copies"]
    subprocess.run(arguments, check=True, env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])})
    old = records(shop.folder)
    for name, change in mishaps.CHANGES.items():
        *stopped, finished = sorted((tmp_path / "copies" / name).iterdir())
        new, answers = records(finished), Gallery(finished).identify(studio(4), 1)
        unchanged = [folder for folder in stopped if records(folder) != new]
        assert len(unchanged) >= 2 and all(records(folder) == old for folder in unchanged), name
        change(Gallery(unchanged[-1]), source.parent)  # the most that is left behind does not spoil a second try
        assert records(unchanged[-1]) == new and Gallery(unchanged[-1]).identify(studio(4), 1) == answers, name
        for folder in stopped:
            with storage.transaction(folder) as store:
                store.embeddings(check=True)


def test_during_a_write_readers_see_the_old_gallery_and_a_second_writer_is_told(shop, monkeypatch):
    old, other = state(shop.folder), Gallery(shop.folder)
    monkeypatch.setattr("discnn.gallery.database.SECONDS_TO_WAIT", 0.05)
    monkeypatch.setattr(adding, "_VIEWS_A_BATCH", 1)

    def views(_, store, arrivals=Incoming.arrivals):
        yield from arrivals(Incoming(studio(4), "p4"), store)
        assert state(shop.folder) == old
        with pytest.raises(InputError, match="Another process is changing"):
            other.remove("p0")
        yield from arrivals(Incoming(studio(5), "p5"), store)

    monkeypatch.setattr(Incoming, "arrivals", views)
    assert shop.add(studio(4), "p4")["added"] == 2
    assert other.identify(photograph(5))[0]["object"] == "p5" and "p0" in other.objects()


def test_writers_take_turns_while_a_reader_asks(shop):
    with ThreadPoolExecutor(4) as pool:
        writes = [pool.submit(Gallery(shop.folder).add, studio(seed), f"p{seed}") for seed in range(4, 10)]
        assert {shop.identify(photograph(0))[0]["object"] for _ in range(10)} == {"p0"}
    assert [one.result()["added"] for one in writes] == [1] * 6
    assert [one["object"] for one in shop.identify(map(studio, range(10)))] == [f"p{seed}" for seed in range(10)]


@pytest.mark.parametrize("beside", [(), ("-wal",), ("-wal", "-shm")])
def test_a_read_only_copy_has_all_that_was_committed(shop, tmp_path, monkeypatch, beside):
    with closing(sqlite3.connect(shop.folder / storage.DATABASE)) as reader:
        reader.execute("select * from settings").fetchall()  # while it is open, changes stay in the log
        shop.add(studio(4), "p4")
        if not beside:
            reader.execute("pragma wal_checkpoint")
        (copy := tmp_path / "copy").mkdir()
        for name in (*FILES, *(storage.DATABASE + end for end in beside)):
            shutil.copy(shop.folder / name, copy)
    before = contents(copy)
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # permissions do not bind root
    assert state(copy) == state(shop.folder) and "p4" in shop.objects()
    assert beside[1:] or contents(copy) == before


def test_an_export_that_cannot_be_written_names_the_output(shop, tmp_path):
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    shop.add(studio_folder(tmp_path / "studio", range(4, 12)))
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, usual[1]))
    try:
        with pytest.raises(InputError, match=r"Cannot write \S*target \("):
            shop.export(tmp_path / "target")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not list(tmp_path.glob("*target*"))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("keep", [None, 0, 0.5], ids=["deleted", "emptied", "halved"])
def test_a_lost_or_cut_file_is_named(shop, name, keep):
    file = shop.folder / name
    file.unlink() if keep is None else os.truncate(file, int(keep * file.stat().st_size))
    with pytest.raises(InputError, match=rf"{name} is damaged"):
        Gallery(shop.folder).identify(photograph(0))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = shutil.copytree(STORED, tmp_path_factory.mktemp("whole") / "gallery")
    return folder, state(folder)


@pytest.mark.parametrize("name", FILES)
def test_changed_bytes_give_an_error_or_change_nothing(whole, tmp_path_factory, name):
    original, expected = whole
    data = (original / name).read_bytes()
    used = np.flatnonzero(np.frombuffer(data, np.uint8))

    @settings(max_examples=60 if name == storage.DATABASE else 10)
    @given(st.randoms(use_true_random=True), st.sampled_from([1, 1, 8, 512]))
    def check(random, length):
        folder, start = shutil.copytree(original, tmp_path_factory.mktemp("damaged") / "g"), random.choice(used)
        (folder / name).write_bytes(data[:start] + random.randbytes(length) + data[start + length :])
        try:
            assert state(folder) == expected
        except InputError as error:
            assert name in str(error)

    check()


@pytest.mark.parametrize("text", [b"cartons", b"p1.png", b"threshold", b"0.5, 0.5"])
def test_a_changed_name_or_number_is_not_passed_on(tmp_path, text):
    file = shutil.copytree(STORED, tmp_path / "gallery") / storage.DATABASE
    file.write_bytes(file.read_bytes().replace(text, text[:-1] + b"7"))
    with pytest.raises(InputError, match="is damaged"):
        state(file.parent)


@settings(max_examples=10)
@given(st.lists(st.integers(0, 5), max_size=10))
def test_any_history_answers_as_a_gallery_made_at_once(tmp_path_factory, toggled):
    folder = tmp_path_factory.mktemp("history")
    gallery, present = new_gallery(folder / "grown", [9]), {9}
    for seed in toggled:
        gallery.remove(f"p{seed}") if seed in present else gallery.add(studio(seed), f"p{seed}")
        present ^= {seed}
        gallery.identify(photograph(0))
    scores = [
        {one["object"]: one["score"] for one in asked.identify(photograph(1))[0]["candidates"]}
        for asked in (gallery, new_gallery(folder / "fresh", present))
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)
