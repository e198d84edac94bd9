"""The packed store: a source's images decoded once into one memory-mapped uint8 array.

It is a cache. Deleting it costs only the time to decode again.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock
from platformdirs import user_cache_path

from pairs.decoding import addresses, decode_rows
from pairs.errors import InputError
from pairs.files import file_stamp, write_text
from pairs.images import Framing

# Raise this when decoding changes, so that no older store is served.
FORMAT_VERSION = 1
_DAYS_KEPT = 30


@dataclass(frozen=True)
class Store:
    """``images`` is (rows, size, size, 3) RGB. ``failures`` says why a row is blank."""

    images: np.ndarray
    failures: dict[int, str]
    checksum: str
    path: Path

    @property
    def readable(self) -> np.ndarray:
        rows = np.ones(len(self.images), bool)
        rows[list(self.failures)] = False
        return rows


def cache_folder() -> Path:
    return Path(os.environ.get("DISCNN_CACHE") or user_cache_path("discnn"))


@contextmanager
def cache_slot(manifest: pd.DataFrame, framing: Framing, purpose: str) -> Iterator[Path]:
    """Yield the stem for cache files made from these images, with other processes locked out.

    The stem changes when any file does, and what was made from the earlier files is then deleted.
    """
    table = addresses(manifest)
    folder = cache_folder() / _digest([FORMAT_VERSION, purpose, *framing, *table["path"]])
    files = pd.concat([table["path"], table["mask"].dropna()]).unique()
    key = _digest([table.to_csv(index=False), *map(file_stamp, files)])
    folder.mkdir(parents=True, exist_ok=True)
    os.utime(folder)
    _prune()
    with FileLock(folder / "lock"):
        for path in folder.iterdir():
            if path.name != "lock" and not path.name.startswith(key):
                path.unlink()
        yield folder / key


def pack(manifest: pd.DataFrame, framing: Framing) -> Store:
    """Open the store of these rows, and fill it first if it is missing or a file has changed."""
    shape = (len(manifest), framing.size, framing.size, 3)
    with cache_slot(manifest, framing, "pixels") as stem:
        pixels, index = stem.with_suffix(".pixels"), stem.with_suffix(".json")
        if not (index.exists() and pixels.exists() and pixels.stat().st_size == np.prod(shape)):
            index.unlink(missing_ok=True)
            write_text(index, json.dumps(_fill(pixels, manifest, framing)))
        found = json.loads(index.read_text(encoding="utf-8"))
        images = np.memmap(pixels, np.uint8, "r", shape=shape)
    return Store(images, {int(row): why for row, why in found["failures"].items()}, found["checksum"], pixels)


def _fill(target: Path, manifest: pd.DataFrame, framing: Framing) -> dict[str, object]:
    blank = np.zeros((framing.size, framing.size, 3), np.uint8)
    target.unlink(missing_ok=True)
    needed, free = len(manifest) * blank.nbytes, shutil.disk_usage(target.parent).free
    if needed > free:
        raise InputError(
            f"The decoded images need {needed / 1e9:.1f} GB, and {cache_folder()} has {free / 1e9:.1f} GB free. "
            "Set DISCNN_CACHE to a folder on a larger disk, or lower --size."
        )
    failures, checksum = {}, hashlib.sha256()
    with target.open("wb") as file:
        for row, image in enumerate(decode_rows(manifest, framing)):
            if isinstance(image, InputError):
                failures[row], image = str(image), blank
            file.write(data := image.tobytes())
            checksum.update(data)
    return {"failures": failures, "checksum": checksum.hexdigest()}


def _prune() -> None:
    """Delete the entries that nothing has used for a long time."""
    for lock in cache_folder().glob(f"{'[0-9a-f]' * 24}/lock"):
        with suppress(OSError):  # another process is pruning too
            if time.time() - lock.parent.stat().st_mtime > _DAYS_KEPT * 86_400:
                shutil.rmtree(lock.parent)


def _digest(items: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(f"{item!a}\n".encode())
    return digest.hexdigest()[:24]
