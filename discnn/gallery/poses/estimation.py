"""From a box to the mesh's place in it: the pose head reads crops, and the viewpoints are searched for its answer."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit, softmax

from discnn.data.synthetic_scenes.layouts import MARGIN
from discnn.gallery.poses.viewpoints import GRID, Crop, Placed, Viewpoints, turns

_QUARTER_TURNS = np.arange(4) * np.pi / 2  # the head knows objects that are about upright


class Surface(NamedTuple):
    """What training learned of one mesh: the ``prototypes`` of its fragments, and its ``viewpoints``."""

    prototypes: np.ndarray
    viewpoints: Viewpoints


class Reading(NamedTuple):
    """What the pose head makes of some ``crops``, whichever mesh they show: each cell's embedding and visibility."""

    crops: list[Crop]
    embeddings: list[np.ndarray]
    visible: list[np.ndarray]

    def placings(self, surface: Surface, near: Placed | None = None) -> list[Placed]:
        """The likeliest ones of a mesh, best first."""
        shares = [softmax(own @ surface.prototypes.T, axis=1) for own in self.embeddings]
        return surface.viewpoints.search(self.crops, shares, self.visible, near)


class PoseReader(NamedTuple):
    """``head`` takes a crop of ``size`` pixels to each cell's embedding and its logit of showing the object."""

    head: Callable[[np.ndarray], list[np.ndarray]]
    size: int

    def first_look(self, pixels: np.ndarray, box: np.ndarray) -> Reading:
        """At a detector's box."""
        centre, side = (box[:2] + box[2:] - 1) / 2, MARGIN * (box[2:] - box[:2]).max()
        return self._read(pixels, [Crop(centre, side, roll) for roll in _QUARTER_TURNS])

    def second_look(self, pixels: np.ndarray, surface: Surface, placed: Placed) -> Reading:
        """At a crop that a first placing centres, scales and sets upright."""
        upright = surface.viewpoints.outline(placed) @ turns(placed.roll)
        centre = turns(placed.roll) @ (upright.min(axis=0) + upright.max(axis=0)) / 2
        return self._read(pixels, [Crop(centre, MARGIN * np.ptp(upright, axis=0).max(), placed.roll)])

    def _read(self, pixels: np.ndarray, crops: list[Crop]) -> Reading:
        answers = [[_on_grid(part) for part in self.head(self._cut(pixels, crop))] for crop in crops]
        return Reading(crops, [own for own, _ in answers], [expit(logits.ravel()) for _, logits in answers])

    def _cut(self, pixels: np.ndarray, crop: Crop) -> np.ndarray:
        size = self.size * max(int(crop.side / self.size), 1)  # a large object is averaged down, not sampled
        step = turns(crop.roll) * crop.side / size
        to_photograph = np.column_stack([step, crop.centre - step @ np.full(2, (size - 1) / 2)])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cut = cv2.warpAffine(pixels, to_photograph, (size, size), flags=flags, borderValue=(114, 114, 114))
        return cv2.resize(cut, (self.size, self.size), interpolation=cv2.INTER_AREA)


def _on_grid(cells: np.ndarray) -> np.ndarray:
    """(GRID * GRID, values) from a head's own grid, which is finer or coarser on some backbones."""
    return cv2.resize(cells, (GRID, GRID)).reshape(GRID * GRID, -1)
