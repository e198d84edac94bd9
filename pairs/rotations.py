"""The rotation between the two views of a pair, from their angles or from the file that ``motion`` writes.

It turns the object as the left camera sees it into the object as the right camera sees it. A camera's x axis
points right, y down and z forward.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from pairs.errors import InputError, some
from pairs.manifest import column, inner_frames
from pairs.progress import warn
from pairs.readers.listing import absolute
from pairs.readers.spreadsheet import numbers
from pairs.schemes import Pairs
from pairs.table import parse_table, read_text

FORMAT_VERSION = 1
AXIS = ["axis_x", "axis_y", "axis_z"]
_TRUTHS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def camera_axes(manifest: pd.DataFrame) -> np.ndarray:
    """(rows, 3, 3): an upright camera's axes as rows, in the object's frame. NaN without an azimuth."""
    around = np.radians(column(manifest, "azimuth").to_numpy(float))
    up = np.radians(column(manifest, "elevation").fillna(0).to_numpy(float)) + 0 * around
    right = np.stack([-np.sin(around), np.cos(around), 0 * around], axis=1)
    forward = -np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=1)
    return np.stack([right, np.cross(forward, right), forward], axis=1)


class PairRotations:
    """``rotations(left, right)`` gives (pairs, 3, 3) matrices for some of ``pairs``, NaN where unknown."""

    def __init__(self, manifest: pd.DataFrame, pairs: Pairs) -> None:
        self._axes, self._measured, self._rows = camera_axes(manifest), pairs.rotation, len(manifest)
        self._places = None if pairs.rotation is None else pd.Index(pairs.left * self._rows + pairs.right)

    def __call__(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if self._measured is None or self._places is None:
            return self._axes[right] @ self._axes[left].swapaxes(1, 2)
        vectors = self._measured[self._places.get_indexer(left * self._rows + right)]
        matrices, known = np.full((len(left), 3, 3), np.nan), ~np.isnan(vectors[:, 0])
        if known.any():
            matrices[known] = Rotation.from_rotvec(vectors[known]).as_matrix()
        return matrices


def degrees_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The angle of the rotation that takes each (3, 3) matrix of ``first`` to its partner."""
    return np.degrees(np.arccos((((first * second).sum(axis=(-2, -1)) - 1) / 2).clip(-1, 1)))


def read_motion(file: Path, manifest: pd.DataFrame) -> Pairs:
    """The file's pairs among the manifest's images. An unreliable pair has no rotation, and serves the tie alone."""
    file = file.expanduser().absolute()
    table = parse_table(read_text(file), file, "rotation_degrees")
    if absent := [name for name in ("left", "right", "reliable", *AXIS) if name not in table]:
        raise InputError(f"{file} has no column {some(absent, 6)}. Give the file that `discnn motion` wrote.")
    if (numbers(file, column(table, "format_version").rename("format_version")) > FORMAT_VERSION).any():
        raise InputError(f"{file} has a format version above {FORMAT_VERSION}. Upgrade discnn.")
    reliable = table["reliable"].map(lambda cell: _TRUTHS.get(str(cell).lower()))
    axis, degrees = (
        np.column_stack([numbers(file, table[name]) for name in AXIS]),
        numbers(file, table["rotation_degrees"]),
    )
    length = np.linalg.norm(axis, axis=1)
    if (bad := reliable.isna() | (reliable.eq(True) & ~(degrees.abs().le(180) & (abs(length - 1) < 0.1)))).any():
        raise InputError(
            f"{file}, row {some(table.index[bad])}: reliable must be true or false, and a reliable pair needs "
            "rotation_degrees up to 180 and an axis of length 1."
        )
    vectors = (
        axis * (np.radians(degrees.where(reliable.eq(True))) / np.where(length > 0, length, 1)).to_numpy()[:, None]
    )
    images = pd.MultiIndex.from_arrays([manifest["path"], inner_frames(manifest).fillna(-1).astype(int)])

    def rows(side: str) -> np.ndarray:
        paths = table[side].fillna("").map(lambda cell: absolute(cell, file.parent))
        frames = numbers(file, column(table, f"{side}_frame").rename("frame")).fillna(-1).astype(int)
        return images.get_indexer(pd.MultiIndex.from_arrays([paths, frames]))

    left, right = rows("left"), rows("right")
    found = (left >= 0) & (right >= 0) & (left != right)
    if not (found & reliable.eq(True)).any():
        raise InputError(f"{file} has no reliable pair among the source's images. Run `discnn motion` on this source.")
    if not found.all():
        warn(f"{file}, row {some(table.index[~found])}: left out, because the source does not have both images.")
    found &= ~pd.DataFrame({"low": np.minimum(left, right), "high": np.maximum(left, right)}).duplicated().to_numpy()
    return Pairs(left[found], right[found], np.full(found.sum(), -1), [], vectors[found])
