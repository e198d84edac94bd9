"""Orientations of views, rotations between them, and the symmetries that make two rotations look alike.

An orientation turns the object's frame into the camera's, whose x axis points right, y down and z forward. A pair's
rotation turns the object as the left camera sees it into the object as the right camera sees it.

A crop does not show where in the image it lay, so the rotations given here are allocentric: z is the line of sight
through the row's box. A manifest keeps its quaternions as they were measured, with z along the optical axis if the row
has intrinsics, and they are converted each time that they are used.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from pairs.errors import InputError
from pairs.manifest import BOX, QUATERNION, column, has, quaternion_matrices

# A continuous symmetry is sampled every degree.
CONTINUOUS_ORDER = 360
_SAME_DEGREES = 5.0  # measured axes are a little off
_MOST_COSETS = 30  # an icosahedron's 60 rotations, two at a time
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)"
_AXIS_AND_ORDER = re.compile(rf"([xyz]|{_NUMBER} {_NUMBER} {_NUMBER}) ?: ?(inf|[1-9]\d{{0,2}})")


def orientations(manifest: pd.DataFrame) -> np.ndarray:
    """Each row's rotation from object to camera, (rows, 3, 3), NaN where unknown.

    It is relative to the line of sight, and comes from ``qw, qx, qy, qz``, or else from the three angles.

    >>> orientations(pd.DataFrame({"azimuth": [0.0]}))[0] @ [0, 0, 1]  # the object's up is the image's up
    array([ 0., -1.,  0.])
    """
    given = _allocentric(manifest)
    return np.where(np.isnan(given), camera_axes(manifest), given)


def _allocentric(manifest: pd.DataFrame) -> np.ndarray:
    return _facing_boxes(manifest) @ quaternion_matrices(manifest)


def facing(rays: np.ndarray) -> np.ndarray:
    """(count, 3, 3): the least rotation that brings each of (count, 3) rays from the camera onto its z axis.

    >>> (facing(np.array([[3.0, 0, 4]]))[0] @ [3, 0, 4]).round(6) + 0
    array([0., 0., 5.])
    """
    x, y, z = (rays / np.linalg.norm(rays, axis=1, keepdims=True)).T
    return Rotation.from_quat(np.column_stack([y, -x, 0 * z, 1 + z])).as_matrix()


def _facing_boxes(manifest: pd.DataFrame) -> np.ndarray:
    """``facing`` the middle of each row's box. It is the identity for a row that lacks a box or intrinsics."""
    turns = np.tile(np.eye(3), (len(manifest), 1, 1))
    if has(manifest, "fx", "cx", "cy", *BOX):
        x0, y0, x1, y1, fx, cx, cy = manifest[[*BOX, "fx", "cx", "cy"]].to_numpy(float).T
        fy = column(manifest, "fy").fillna(manifest["fx"]).to_numpy(float)
        # A box counts from the first pixel's corner, and the principal point from its middle.
        x, y = (x0 + x1 - 1) / 2 - cx, (y0 + y1 - 1) / 2 - cy
        if (known := np.isfinite(x + y) & (fx > 0) & (fy > 0)).any():
            turns[known] = facing(np.column_stack([x * fy, y * fx, fx * fy])[known])
    return turns


def view_angles(manifest: pd.DataFrame) -> np.ndarray:
    """Azimuth, elevation and roll in degrees, (rows, 3): the row's own, or else its orientation's.

    With neither, the azimuth is NaN. An empty elevation or roll is 0.
    """
    rest = [column(manifest, name).fillna(0) for name in ("elevation", "roll")]
    angles = np.column_stack([one.to_numpy(float) for one in (column(manifest, "azimuth"), *rest)])
    if has(manifest, *QUATERNION):
        right, down, forward = _allocentric(manifest).swapaxes(0, 1)
        around = np.arctan2(-forward[:, 1], -forward[:, 0])
        level = np.column_stack([-np.sin(around), np.cos(around), 0 * around])
        up = np.arctan2(-forward[:, 2], np.hypot(*forward[:, :2].T))
        roll = np.arctan2((down * level).sum(axis=1), (right * level).sum(axis=1))
        # Rounded, so that views from one height have one elevation.
        derived = np.degrees([around % (2 * np.pi), up, roll]).T.round(2)
        angles = np.where((np.isnan(angles[:, 0]) & ~np.isnan(around))[:, None], derived, angles)
    return angles


def directions(manifest: pd.DataFrame) -> np.ndarray:
    """Unit vectors from the object towards the camera, (rows, 3). NaN with neither an azimuth nor a quaternion."""
    azimuth, elevation, _ = np.radians(view_angles(manifest)).T
    flat = np.cos(elevation)
    return np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation) + 0 * azimuth], axis=1)


def camera_axes(manifest: pd.DataFrame) -> np.ndarray:
    """(rows, 3, 3): the camera's axes as rows, in the object's frame, from the angles or else the quaternion.

    With a positive roll, the object appears turned clockwise.
    """
    around, up, roll = np.radians(view_angles(manifest)).T
    right = np.stack([-np.sin(around), np.cos(around), 0 * around], axis=1)
    forward = -np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up) + 0 * around], axis=1)
    down, cos, sin = np.cross(forward, right), np.cos(roll)[:, None], np.sin(roll)[:, None]
    axes = np.stack([cos * right - sin * down, sin * right + cos * down, forward], axis=1)
    return np.where(column(manifest, "azimuth").isna().to_numpy()[:, None, None], _allocentric(manifest), axes)


def to_quaternions(matrices: np.ndarray) -> np.ndarray:
    """(rows, 3, 3) rotations as (rows, 4) in the order ``qw, qx, qy, qz``, with ``qw >= 0``. NaN stays NaN."""
    values, known = np.full((len(matrices), 4), np.nan), ~np.isnan(matrices).any(axis=(1, 2))
    if known.any():
        values[known] = np.roll(Rotation.from_matrix(matrices[known]).as_quat(canonical=True), 1, axis=1)
    return values


def nearest_rotations(matrices: np.ndarray) -> np.ndarray:
    """The rotation closest to each of (count, 3, 3) matrices, such as a head's raw outputs."""
    u, _, vt = np.linalg.svd(matrices.astype(float))
    u[:, :, 2] *= np.linalg.det(u @ vt)[:, None]
    return u @ vt


def with_orientations(manifest: pd.DataFrame, matrices: np.ndarray) -> pd.DataFrame:
    """The manifest with (rows, 3, 3) rotations from object to camera as its quaternion columns."""
    return manifest.assign(**dict(zip(QUATERNION, to_quaternions(matrices).round(8).T, strict=True)))


def symmetries(manifest: pd.DataFrame) -> list[np.ndarray]:
    """For each row, the ``symmetry_group`` of its ``symmetry`` column. Rows with one text share one array."""
    return [symmetry_group(text) for text in column(manifest, "symmetry").fillna("")]


@lru_cache(maxsize=1024)
def symmetry_group(text: str) -> np.ndarray:
    """The rotations, (count, 3, 3) with the identity first, that leave an object looking the same.

    ``text`` lists ``AXIS:ORDER`` with semicolons between. An axis is x, y, z or three numbers in the object's frame,
    and the order is a whole number, or ``inf`` for any angle. Orientation ``R`` looks like ``R @ S`` for each ``S``.

    >>> [len(symmetry_group(text)) for text in ("", "z:4", "z:4; x:4", "0 0.6 0.8:inf")]
    [1, 4, 24, 360]
    """
    turns = [_turn(part) for part in text.split(";") if part.strip()] or [(np.zeros(3), 1)]
    step, order = max(turns, key=lambda turn: turn[1])
    cycle = Rotation.from_rotvec(np.arange(order)[:, None] * step).as_matrix()
    # One step of a high-order symmetry is within _SAME_DEGREES of the identity, so a larger turn is a generator too.
    generators = Rotation.from_rotvec([step * n for step, order in turns for n in (1, order // 7)]).as_matrix()
    cosets = [cycle]
    for coset in cosets:  # grows until no product is new
        for product in coset[0] @ generators:
            if degrees_between(np.concatenate(cosets), product).min() > _SAME_DEGREES:
                cosets.append(cycle @ product)
        if len(cosets) > _MOST_COSETS:
            raise InputError(f"The symmetry '{text}' makes every orientation alike. Check its axes.")
    group = np.concatenate(cosets)
    group.flags.writeable = False
    return group


def _turn(text: str) -> tuple[np.ndarray, int]:
    """The smallest turn about one axis of symmetry, as a rotation vector, and how many make a circle."""
    if found := _AXIS_AND_ORDER.fullmatch(" ".join(text.lower().split())):
        axis = np.eye(3)["xyz".index(found[1])] if found[1].isalpha() else np.array(found[1].split(), float)
        order = CONTINUOUS_ORDER if found[2] == "inf" else int(found[2])
        if axis.any() and order <= CONTINUOUS_ORDER:
            return axis / np.linalg.norm(axis) * 2 * np.pi / order, order
    raise InputError(f"'{text.strip()}' is not a symmetry. Write an axis and an order, as in z:4, z:inf or 0 1 1:2.")


class _Pairs(Protocol):
    """What is needed here of ``pairs.schemes.Pairs``, whose module imports this one."""

    @property
    def left(self) -> np.ndarray: ...
    @property
    def right(self) -> np.ndarray: ...
    @property
    def rotation(self) -> np.ndarray | None: ...


class PairRotations:
    """``rotations(left, right)`` gives (pairs, 3, 3) matrices for some of ``pairs``, NaN where unknown.

    They are the pairs' own if they come from a motion file, and otherwise follow from ``camera_axes``.
    """

    def __init__(self, manifest: pd.DataFrame, pairs: _Pairs) -> None:
        self._axes, self._measured, self._rows = camera_axes(manifest), pairs.rotation, len(manifest)
        self._facing = _facing_boxes(manifest) if pairs.rotation is not None else np.empty(0)
        self._places = None if pairs.rotation is None else pd.Index(pairs.left * self._rows + pairs.right)

    def __call__(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if self._measured is None or self._places is None:
            return self._axes[right] @ self._axes[left].swapaxes(1, 2)
        vectors = self._measured[self._places.get_indexer(left * self._rows + right)]
        matrices, known = np.full((len(left), 3, 3), np.nan), ~np.isnan(vectors[:, 0])
        if known.any():
            matrices[known] = Rotation.from_rotvec(vectors[known]).as_matrix()
        return self._facing[right] @ matrices @ self._facing[left].swapaxes(1, 2)


def degrees_between(
    first: np.ndarray, second: np.ndarray, symmetry: np.ndarray | Sequence[np.ndarray] | None = None
) -> np.ndarray:
    """The geodesic angle between each (3, 3) rotation of ``first`` and its partner in ``second``.

    With ``symmetry``, it is the least angle over the object's symmetric equivalents. Give one ``symmetry_group``
    for all, or the list that ``symmetries`` returns, as in ``degrees_between(guesses, truth, symmetries(manifest))``.
    """
    if isinstance(symmetry, np.ndarray):
        return degrees_between(first[..., None, :, :], second[..., None, :, :] @ symmetry).min(axis=-1)
    if symmetry is not None:
        return np.array(
            [degrees_between(*row) for row in zip(*np.broadcast_arrays(first, second), symmetry, strict=True)]
        )
    return np.degrees(np.arccos((((first * second).sum(axis=(-2, -1)) - 1) / 2).clip(-1, 1)))
