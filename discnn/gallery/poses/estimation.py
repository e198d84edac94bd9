"""A pose from a box: the pose head reads crops round it, and PnP fits its correspondences."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax

from discnn.data.synthetic_scenes.layouts import MARGIN
from discnn.gallery.poses.fitting import fit
from discnn.gallery.poses.geometry import placed, projected
from pairs.images import Intrinsics
from pairs.mesh import Mesh

_FIRST_ROLLS, _LATER_ROLLS = (0, 90, 180, 270), (-15, 15)  # degrees. The head knows objects that are about upright.
_NEAR = 2.5  # in fragment spacings: those so near the likeliest fragment share in its place
_LEAST_WEIGHT = 0.15


class Surface(NamedTuple):
    """A ``mesh``, with the ``prototypes`` of its fragments and their ``centres`` in its unit ball."""

    mesh: Mesh
    prototypes: np.ndarray
    centres: np.ndarray


class Reading(NamedTuple):
    """For each cell of a crop: its ``pixel`` in the photograph, and its ``point`` on the mesh.

    ``visible`` is the probability that it shows the object, and ``sure`` that the point is about right.
    """

    pixels: np.ndarray
    points: np.ndarray
    visible: np.ndarray
    sure: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return self.visible * self.sure

    @property
    def sureness(self) -> float:
        return float(self.weights.sum() / (self.visible.sum() + 0.02 * len(self.visible)))


class Estimate(NamedTuple):
    """A ``pose``, the share of the correspondences that are its ``inliers``, and the ``reading`` that gave them."""

    pose: np.ndarray
    inliers: float
    reading: Reading


class PoseReader(NamedTuple):
    """``head`` takes a crop of ``size`` pixels to each cell's embedding and its logit of showing the object."""

    head: Callable[[np.ndarray], list[np.ndarray]]
    size: int

    def read(self, pixels: np.ndarray, surface: Surface, centre: np.ndarray, side: float, roll: float) -> Reading:
        """Read a square of ``side`` pixels, in which an object that is rolled by ``roll`` degrees stands upright."""
        turn, larger = _turn(roll), max(int(side / self.size), 1)
        step = turn * side / self.size / larger
        to_photograph = np.column_stack([step, centre - step @ np.full(2, (larger * self.size - 1) / 2)])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        crop = cv2.warpAffine(pixels, to_photograph, (larger * self.size,) * 2, flags=flags, borderValue=(114,) * 3)
        embeddings, logits = self.head(cv2.resize(crop, (self.size,) * 2, interpolation=cv2.INTER_AREA))
        steps = (np.arange(len(logits)) + 0.5) / len(logits) - 0.5
        cells = centre + side * np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2) @ turn.T
        shares, apart = (
            softmax(embeddings.reshape(len(cells), -1) @ surface.prototypes.T, axis=1),
            cdist(*[surface.centres] * 2),
        )
        shares *= (apart <= _NEAR * np.sort(apart, axis=1)[:, 1].mean())[shares.argmax(axis=1)]
        points = (
            shares @ surface.centres / shares.sum(axis=1, keepdims=True) * surface.mesh.radius + surface.mesh.centre
        )
        is_inside = ((cells >= 0) & (cells < pixels.shape[1::-1])).all(axis=1)
        return Reading(cells, points, expit(logits.ravel()) * is_inside, shares.sum(axis=1))

    def first_look(self, pixels: np.ndarray, surface: Surface, box: np.ndarray) -> Reading:
        """The surest reading of a box, of those in each quarter turn."""
        centre, side = (box[:2] + box[2:] - 1) / 2, MARGIN * (box[2:] - box[:2]).max()
        return max(
            (self.read(pixels, surface, centre, side, roll) for roll in _FIRST_ROLLS), key=lambda one: one.sureness
        )

    def second_look(self, pixels: np.ndarray, surface: Surface, pose: np.ndarray, intrinsics: Intrinsics) -> Reading:
        """Readings of crops that a rough pose centres, scales and sets upright."""
        across, down, _ = pose[:3, :3] @ surface.mesh.upright[2]
        rim, readings = projected(placed(surface.mesh.extremes, pose), intrinsics), []
        for roll in np.degrees(np.arctan2(across, -down)) + np.array(_LATER_ROLLS):
            upright = rim @ _turn(roll)
            centre = _turn(roll) @ (upright.min(axis=0) + upright.max(axis=0)) / 2
            side = min(MARGIN * np.ptp(upright, axis=0).max(), 2 * max(pixels.shape))
            readings.append(self.read(pixels, surface, centre, side, roll))
        return Reading(*map(np.concatenate, zip(*readings, strict=True)))


def fitted(mesh: Mesh, reading: Reading, intrinsics: Intrinsics) -> Estimate | None:
    weights = reading.weights * (reading.weights >= _LEAST_WEIGHT)
    found = fit(mesh, reading.pixels, reading.points, weights, intrinsics)
    return found and Estimate(*found, reading)


def _turn(degrees: float) -> np.ndarray:
    return cv2.Rodrigues(np.radians([0, 0, degrees]))[0][:2, :2]
