"""MNIST-Position and MNIST-Scale (Madan et al.), drawn from MNIST's IDX files.

The authors released no generator, so the geometry is ours. ``position`` shrinks a digit to a third of the
canvas and puts it into one cell of a 3 x 3 grid, numbered row by row. ``scale`` centres it at one of nine
evenly spaced sizes, from a third of the canvas to all of it.
"""

import gzip
import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from pairs.errors import InputError
from pairs.manifest import Source
from pairs.readers.listing import Listing

POSES = 9
POSE_NAMES = tuple(map(str, range(POSES)))
KINDS = ("position", "scale")
_NAME = re.compile(r".*/(train|t10k)-(images|labels)[-.]idx[13][-.]ubyte(\.gz)?", re.IGNORECASE)


def has_files(listing: Listing) -> bool:
    return any(map(_NAME.fullmatch, listing.files))


def read(listing: Listing, kind: str) -> Source:
    """Digits 0-8, each once, with poses dealt in turn. The grid split deals the training digits' poses anew."""
    files = {(m[1].lower(), m[2].lower()): m[0] for m in map(_NAME.fullmatch, listing.files) if m}
    if len(files) < 4:
        raise InputError(
            f"{listing.origin} lacks some of MNIST's four files: train-images-idx3-ubyte, train-labels-idx1-ubyte, "
            "t10k-images-idx3-ubyte and t10k-labels-idx1-ubyte, gzipped or not."
        )
    parts = []
    for name, split in (("train", "train"), ("t10k", "test")):
        digits = pd.Series(read_idx(files[name, "labels"], dimensions=1))
        digits = digits[digits < POSES]
        pose = digits.groupby(digits).cumcount() % POSES
        columns = {"frame": digits.index, "category": digits.astype(str), "pose": pose.astype(str)}
        parts.append(pd.DataFrame({"path": files[name, "images"], **columns, "draw": kind, "split": split}))
    return Source(f"mnist-{kind}", pd.concat(parts, ignore_index=True))


def read_idx(path: str, dimensions: int) -> np.ndarray:
    try:
        with (gzip.open if path.lower().endswith(".gz") else open)(path, "rb") as file:
            data = file.read()
        magic, *shape = np.frombuffer(data, ">u4", 1 + dimensions)
        if magic != 0x800 + dimensions:
            raise ValueError("not an IDX file of bytes")
        return np.frombuffer(data, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"Cannot read {Path(path)} ({error}). Download it again.") from None


def draw(digit: np.ndarray, kind: str, pose: int, size: int) -> np.ndarray:
    """uint8 (size, size, 3): a digit on black, at the position or scale that ``pose`` numbers from 0 to 8."""
    if kind == "position":
        side = size // 3
        top, left = (place * (size - side) // 2 for place in divmod(pose, 3))
    else:
        side = round(size * (1 / 3 + pose / 12))
        top = left = (size - side) // 2
    canvas = np.zeros((size, size, 3), np.uint8)
    resized = np.asarray(Image.fromarray(digit).resize((side, side), Image.Resampling.BILINEAR))
    canvas[top : top + side, left : left + side] = resized[..., None]
    return canvas
