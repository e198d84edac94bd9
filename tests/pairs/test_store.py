import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from pairs import store
from pairs.errors import InputError
from pairs.images import Framing
from pairs.store import pack
from tests.toys import save


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    """Twenty images, the third of them missing, and a cache of their own."""
    monkeypatch.setenv("DISCNN_CACHE", str(tmp_path / "cache"))
    paths = [save(tmp_path / f"photos/{number}.png", np.full((4, 4, 3), number, np.uint8)) for number in range(20)]
    paths[2].unlink()
    return pd.DataFrame({"path": map(str, paths)})


def decoded_rows(monkeypatch, dies_at=None):
    rows, real = [], store.decode_rows

    def counted(manifest, framing, start):
        for row, image in enumerate(real(manifest, framing, start), start):
            if row == dies_at:
                raise KeyboardInterrupt
            rows.append(row)
            yield image

    monkeypatch.setattr(store, "decode_rows", counted)
    return rows


def test_packing_goes_on_where_it_was_stopped(manifest, monkeypatch, tmp_path):
    monkeypatch.setattr(store, "_BYTES_BETWEEN_SAVES", 5 * 16 * 16 * 3)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        decoded_rows(patch, dies_at=13)
        pack(manifest, Framing(16))
    rows, resumed = decoded_rows(monkeypatch), pack(manifest, Framing(16))
    assert rows == list(range(10, 20)) and list(resumed.failures) == [2]
    assert resumed.images[:, 0, 0, 0].tolist() == [0, 1, 0, *range(3, 20)]
    monkeypatch.setenv("DISCNN_CACHE", str(tmp_path / "other"))
    assert pack(manifest, Framing(16)).checksum == resumed.checksum


def test_two_runs_at_once_decode_each_image_once(manifest, monkeypatch):
    rows = decoded_rows(monkeypatch)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(pack, [manifest] * 2, [Framing(16)] * 2)
    assert rows == list(range(20)) and first.path == second.path


def test_a_full_disk_is_named_before_anything_is_decoded(manifest, monkeypatch):
    rows, usage = decoded_rows(monkeypatch), shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=20 * 16 * 16 * 3 - 1))
    with pytest.raises(InputError, match="DISCNN_CACHE"):
        pack(manifest, Framing(16))
    assert not rows


def test_the_cache_command_lists_and_removes_its_own_entries_alone(manifest, command, tmp_path):
    small, large, busy = (pack(manifest, Framing(size)).path.parent for size in (16, 200, 17))
    mine = save(tmp_path / "cache/mine/a.png")
    listed = {entry["name"]: entry for entry in json.loads(command("cache", "--json")[1])["entries"]}
    assert [listed[large.name][key] for key in ("megabytes", "images", "source")] == [2.4, 20, f"{tmp_path}/photos"]
    assert command("cache", "--remove", "mine")[0] == 2
    assert command("cache", "--remove", small.name)[0] == 0 and not small.exists() and large.exists()
    with FileLock(busy / "lock"):
        assert busy.name in command("cache", "--clear")[2]
    assert [path.exists() for path in (large, busy, mine)] == [False, True, True]


def test_the_store_is_filled_once_and_never_stale(tmp_path):
    file = save(tmp_path / "a.bmp", np.full((4, 4, 3), 10, np.uint8))
    manifest = pd.DataFrame({"path": [str(file), str(tmp_path / "missing.png")]})
    first = pack(manifest, Framing(16))
    written = first.path.stat().st_mtime_ns
    assert isinstance(first.images, np.memmap) and list(first.readable) == [True, False]
    assert pack(manifest, Framing(16)).path.stat().st_mtime_ns == written
    before = file.stat()
    save(file, np.full((4, 4, 3), 99, np.uint8))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    second = pack(manifest, Framing(16))
    assert second.images[0].min() == 99 and not first.path.exists()
    second.path.write_bytes(b"cut short")
    assert pack(manifest, Framing(16)).images[0].min() == 99


def test_only_long_unused_entries_leave_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DISCNN_CACHE", str(tmp_path))
    manifest = pd.DataFrame({"path": [str(save(tmp_path / "mine/a.png"))]})
    old, recent = (pack(manifest, Framing(size)).path.parent for size in (16, 17))
    for folder in (old, tmp_path / "mine"):
        os.utime(folder, (0, 0))
    pack(manifest, Framing(18))
    assert [folder.exists() for folder in (old, recent, tmp_path / "mine")] == [False, True, True]
