"""The packed store: a source's images decoded once into one memory-mapped uint8 array.

It is a cache. Deleting it costs only the time to decode again.
"""

import hashlib
import io
import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
from filelock import FileLock
from platformdirs import user_cache_path

from pairs.decoding import addresses, decode_rows
from pairs.errors import InputError
from pairs.files import write_text
from pairs.images import Fit

# Raise this when decoding changes, so that no older store is served.
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Store:
    """``images`` is (rows, size, size, 3) RGB. ``failures`` says why a row is blank."""

    images: np.ndarray
    failures: dict[int, str]
    checksum: str
    path: Path | None = None

    @property
    def readable(self) -> np.ndarray:
        rows = np.ones(len(self.images), bool)
        rows[list(self.failures)] = False
        return rows


def cache_folder() -> Path:
    return Path(os.environ.get("DISCNN_CACHE") or user_cache_path("discnn"))


def pack(manifest: pd.DataFrame, size: int, fit: Fit = "pad") -> Store:
    """Open the store of these rows, and fill it first if it is missing or a file has changed."""
    table = addresses(manifest)
    folder = cache_folder() / _digest([FORMAT_VERSION, size, fit, *table["path"]])
    files = pd.concat([table["path"], table["mask"].dropna()]).unique()
    key = _digest([table.to_csv(index=False), *map(_stamp, files)])
    pixels, index = folder / f"{key}.pixels", folder / f"{key}.json"
    shape = (len(table), size, size, 3)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (index.exists() and pixels.exists() and pixels.stat().st_size == np.prod(shape)):
            for stale in [*folder.glob("*.json"), *folder.glob("*.pixels")]:
                stale.unlink()
            write_text(index, json.dumps(_fill(pixels, manifest, size, fit)))
        found = json.loads(index.read_text(encoding="utf-8"))
        images = np.memmap(pixels, np.uint8, "r", shape=shape)
    return Store(images, {int(row): why for row, why in found["failures"].items()}, found["checksum"], pixels)


def decode_now(manifest: pd.DataFrame, size: int, fit: Fit = "pad") -> Store:
    """A store in memory, for a few images that are not worth keeping."""
    buffer = io.BytesIO()
    failures, checksum = _write(buffer, manifest, size, fit)
    return Store(np.frombuffer(buffer.getvalue(), np.uint8).reshape(-1, size, size, 3), failures, checksum)


def _fill(target: Path, manifest: pd.DataFrame, size: int, fit: Fit) -> dict[str, object]:
    needed, free = len(manifest) * size * size * 3, shutil.disk_usage(target.parent).free
    if needed > free:
        raise InputError(
            f"The decoded images need {needed / 1e9:.1f} GB, and {cache_folder()} has {free / 1e9:.1f} GB free. "
            "Set DISCNN_CACHE to a folder on a larger disk, or lower --size."
        )
    with target.open("wb") as file:
        failures, checksum = _write(file, manifest, size, fit)
    return {"failures": failures, "checksum": checksum}


def _write(file: BinaryIO, manifest: pd.DataFrame, size: int, fit: Fit) -> tuple[dict[int, str], str]:
    failures, checksum = {}, hashlib.sha256()
    for row, image in enumerate(decode_rows(manifest, size, fit)):
        if isinstance(image, InputError):
            failures[row], image = str(image), np.zeros((size, size, 3), np.uint8)
        file.write(data := image.tobytes())
        checksum.update(data)
    return failures, checksum.hexdigest()


def _stamp(path: str) -> tuple[int, ...] | None:
    """The change time also catches a file that was replaced with its old modification time kept."""
    try:
        stat = Path(path).stat()
    except (OSError, ValueError):
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _digest(items: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(f"{item!a}\n".encode())
    return digest.hexdigest()[:24]
