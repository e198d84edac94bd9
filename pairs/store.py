"""The packed store: a source's images decoded once into one memory-mapped uint8 array.

It is a cache. Deleting it costs only the time to decode again.
"""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from pairs.audit import depth_problems
from pairs.errors import InputError
from pairs.images import Framing
from pairs.io.cache import cache_slot, require_room
from pairs.io.checksums import is_intact, record_checksum, write_checked
from pairs.io.decoding import decode_rows
from pairs.io.files import naming
from pairs.io.progress import warn

_BYTES_BETWEEN_SAVES = 2**27


@dataclass(frozen=True)
class PackedImages:
    """Decoded images on disk: ``images`` is uint8 (rows, size, size, 3) RGB. ``failures`` says why a row is blank."""

    images: np.ndarray
    failures: dict[int, str]
    checksum: str
    path: Path

    @property
    def readable(self) -> np.ndarray:
        rows = np.ones(len(self.images), bool)
        rows[list(self.failures)] = False
        return rows


def pack(manifest: pd.DataFrame, framing: Framing) -> PackedImages:
    """Decode a manifest's images once into a memory-mapped array in the cache, or open the one that is there.

    Args:
        manifest: One row an image. If any of its files has changed, all are decoded again.
        framing: The side of the square images, and how they are made square.

    Example:
        >>> pack(read_source("photos").manifest, Framing(64)).images.shape  # (rows, 64, 64, 3)
    """
    shape = (len(manifest), framing.size, framing.size, 3)
    with cache_slot(manifest, framing, "pixels") as stem:
        pixels, index = stem.with_suffix(".pixels"), stem.with_suffix(".json")
        found = json.loads(index.read_bytes()) if is_intact(index) else {}
        if not ("checksum" in found and is_intact(pixels)):
            found = _fill(pixels, index, found, manifest, framing)
        images = np.memmap(pixels, np.uint8, "r", shape=shape)
    return PackedImages(images, {int(row): why for row, why in found["failures"].items()}, found["checksum"], pixels)


def _fill(target: Path, index: Path, found: dict, manifest: pd.DataFrame, framing: Framing) -> dict:
    """Decode into ``target``, resuming after the rows that ``found`` records. Progress is saved as ``index``."""
    blank, checksum = np.zeros((framing.size, framing.size, 3), np.uint8), hashlib.sha256()
    if "so_far" in found and target.exists():
        with target.open("rb+") as file:
            file.truncate(found["rows"] * blank.nbytes)
            checksum = hashlib.file_digest(file, "sha256")
    if found.get("so_far") != checksum.hexdigest():
        found, checksum = {"rows": 0, "failures": {}}, hashlib.sha256()
        target.unlink(missing_ok=True)  # not truncated, since another process may have it mapped
    start = found["rows"]
    warn(*depth_problems(manifest))
    require_room((len(manifest) - start) * blank.nbytes, "The decoded images", ", or train with a lower --size")
    with naming(target), target.open("ab") as file:
        for row, image in enumerate(decode_rows(manifest, framing, start), start):
            if isinstance(image, InputError):
                found["failures"][row], image = str(image), blank
            file.write(data := image.tobytes())
            checksum.update(data)
            if (row + 1 - found["rows"]) * blank.nbytes >= _BYTES_BETWEEN_SAVES:
                _flush(file)
                found |= {"rows": row + 1, "so_far": checksum.hexdigest()}
                write_checked(index, json.dumps(found))
        _flush(file)
    found = {"rows": len(manifest), "failures": found["failures"], "checksum": checksum.hexdigest()}
    record_checksum(target, found["checksum"])
    write_checked(index, json.dumps(found))
    return found


def _flush(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
