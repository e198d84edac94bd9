"""The pose that makes the pose head's answer likeliest, among renders of the mesh's fragments from all round.

Each cell's whole distribution over fragments counts, and so does the outline. PnP on each cell's best guess was tried
first, and lost: a cell's errors go with its neighbours', and pull the points towards the object's middle.
"""

from functools import cached_property
from itertools import compress, product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from discnn.data.synthetic_scenes.layouts import MARGIN
from discnn.gallery.poses.geometry import rays_through
from pairs.images import Intrinsics
from pairs.mesh import Mesh, render
from pairs.mesh.mesh import sphere_points
from pairs.rotations import degrees_between

_VIEWPOINTS, _SIDE, _DISTANCE = 400, 48, 12  # the renders' number, their pixels, and the camera's distance in radii
GRID = 24  # the cells along a crop that are compared
_OVERSIZE = 1.05  # the head's outlines bleed, so the likeliest placing is this much too large
_RADIUS = _SIDE / 2 - 1.5  # of the mesh in those pixels, which leaves their border empty
_ROLLS = np.radians(np.arange(-37.5, 40, 15))
_KEPT, _ROUNDS = 12, 4
_ANOTHER_SIDE = 30  # degrees
_STEPS = np.array([0.12, 0.1, 0.06, 0.06])  # roll, log scale, and shifts in crops
_MOVES = np.array([one for one in product((0, -1, 1), repeat=4) if np.count_nonzero(one) <= 2])
# The likelihood of a wrong fragment, of a part of the object being hidden, and of a stray cell outside it.
_WRONG, _HIDDEN, _STRAY = 0.3, 0.3, 0.1


def fragment_maps(mesh: Mesh, centres: np.ndarray) -> np.ndarray:
    """uint8 (viewpoints, side, side): each pixel's nearest of the ``centres``, or their number off the mesh."""
    maps, nearest = np.full((_VIEWPOINTS, _SIDE, _SIDE), len(centres), np.uint8), KDTree(centres)
    camera = _DISTANCE * _RADIUS, _DISTANCE * _RADIUS, (_SIDE - 1) / 2, (_SIDE - 1) / 2
    for one, forward in zip(maps, sphere_points(_VIEWPOINTS), strict=True):
        pose = mesh.seen_along(forward, _DISTANCE)
        found = render(mesh, pose, camera, (_SIDE, _SIDE))
        one[found.mask] = nearest.query(mesh.places(found.points[found.mask], forward))[1]
    return maps


class Crop(NamedTuple):
    """A square of a photograph, in which an object that is rolled by ``roll`` radians stands upright."""

    centre: np.ndarray
    side: float
    roll: float


class Placed(NamedTuple):
    """A viewpoint's render, placed in a photograph, with the mesh's ``centre`` and ``radius`` in pixels.

    ``fit`` is the mean log-likelihood ratio of the crop's cells, against there being no object.
    """

    viewpoint: int
    roll: float
    centre: np.ndarray
    radius: float
    fit: float


def turns(angles: np.ndarray | float) -> np.ndarray:
    """(..., 2, 2) rotations in the image, clockwise."""
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([np.stack([cos, -sin], axis=-1), np.stack([sin, cos], axis=-1)], axis=-2)


class Viewpoints:
    """An object's ``fragment_maps``, to be searched for what the pose head sees in a crop.

    A placing is a roll, a log scale and a shift. It says where a render's centre and radius lie in a crop.
    """

    def __init__(self, mesh: Mesh, maps: np.ndarray) -> None:
        self.mesh, self._maps = mesh, maps
        steps = (np.arange(GRID, dtype=np.float32) + 0.5) / GRID - 0.5
        self._cells = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
        self._rotations = np.array([mesh.seen_along(one, _DISTANCE)[:3, :3] for one in sphere_points(len(maps))])

    @cached_property
    def _starts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each viewpoint at each roll, filling the crop as a true box would: viewpoints, placings and fragments."""
        rims = ((self.mesh.extremes - self.mesh.centre) / self.mesh.radius @ self._rotations.swapaxes(1, 2))[..., :2]
        placings = []
        for roll in _ROLLS:
            rolled = rims @ turns(roll).T
            scales = 1 / MARGIN / np.ptp(rolled, axis=1).max(axis=1)
            shifts = -scales[:, None] * (rolled.min(axis=1) + rolled.max(axis=1)) / 2
            placings.append(np.column_stack([np.full(len(rims), roll), np.log(scales), shifts]))
        viewpoints = np.tile(np.arange(len(rims)), len(_ROLLS))
        return viewpoints, np.vstack(placings), self._fragments(viewpoints, np.vstack(placings))

    def _fragments(self, viewpoints: np.ndarray, placings: np.ndarray) -> np.ndarray:
        """(placings, cells): the fragment that each cell would show."""
        placings, side = placings.astype(np.float32), self._maps.shape[1]
        back = turns(placings[:, 0]) * (_RADIUS * np.exp(-placings[:, 1, None, None]))
        pixels = ((self._cells - placings[:, None, 2:]) @ back + side / 2).clip(0, side - 1).astype(np.int32)
        return self._maps[viewpoints[:, None], pixels[..., 1], pixels[..., 0]]

    def search(self, crops: list[Crop], shares: list[np.ndarray], visible: list[np.ndarray]) -> list[Placed]:
        """The likeliest placings in any of the crops, best first.

        Args:
            shares: for each crop, (cells, fragments) probabilities.
            visible: for each crop, each cell's probability of showing the object.
        """
        own, seen = np.stack(shares), np.stack(visible)[..., None]
        inside = seen * (own * own.shape[2] + _WRONG) + (1 - seen) * _HIDDEN
        table = np.log(np.concatenate([inside, 1 - seen + _STRAY], axis=2), dtype=np.float32)
        cells, (viewpoints, placings, fragments) = np.arange(own.shape[1]), self._starts
        places = fragments + cells * table.shape[2]
        scores = np.stack([one.take(places).mean(axis=1) for one in table])
        which, rows = np.unravel_index(np.argsort(-scores, axis=None, kind="stable")[:_KEPT], scores.shape)
        viewpoints, placings = viewpoints[rows], placings[rows]
        for number in range(_ROUNDS):
            tried = placings[:, None] + _MOVES * _STEPS * 0.7**number
            found = self._fragments(viewpoints.repeat(len(_MOVES)), tried.reshape(-1, 4)).reshape(*tried.shape[:2], -1)
            scores = table[which[:, None, None], cells, found].mean(axis=2)
            placings = tried[np.arange(len(tried)), scores.argmax(axis=1)]
        best = [
            Placed(
                viewpoint,
                crop.roll + roll,
                crop.centre + crop.side * turns(crop.roll) @ shift,
                crop.side * np.exp(scale) / _OVERSIZE,
                float(fit),
            )
            for viewpoint, crop, (roll, scale, *shift), fit in zip(
                viewpoints, [crops[one] for one in which], placings, scores.max(axis=1), strict=True
            )
        ]
        return sorted(best, key=lambda one: -one.fit)

    def outline(self, placed: Placed) -> np.ndarray:
        """(points, 2) pixels that lie round the placed mesh."""
        rim = (self.mesh.extremes - self.mesh.centre) / self.mesh.radius @ self._rotations[placed.viewpoint].T
        return placed.centre + placed.radius * (rim[:, :2] / (1 + rim[:, 2:] / _DISTANCE)) @ turns(placed.roll).T

    def other_than(self, best: Placed, placings: list[Placed]) -> Placed | None:
        """The first of the placings that shows the mesh clearly otherwise than the ``best`` does."""
        distant = 1e4, 1e4, best.centre[0], best.centre[1]
        own, *others = (self.pose(one, distant)[:3, :3] for one in (best, *placings))
        alike = own @ self.mesh.symmetries[:, :3, :3]
        apart = (degrees_between(alike, rotation).min() > _ANOTHER_SIDE for rotation in others)
        return next(compress(placings, apart), None)

    def pose(self, placed: Placed, intrinsics: Intrinsics) -> np.ndarray:
        """The renders look straight at the mesh, so the pose is turned to the line of sight."""
        ray = rays_through(placed.centre[None], intrinsics)[0]
        sight = Rotation.align_vectors([ray], [[0, 0, 1]])[0] * Rotation.from_rotvec([0, 0, placed.roll])
        rotation = sight.as_matrix() @ self._rotations[placed.viewpoint]
        depth = self.mesh.radius * np.sqrt(intrinsics[0] * intrinsics[1] * np.linalg.norm(ray)) / placed.radius
        return np.vstack([np.column_stack([rotation, depth * ray - rotation @ self.mesh.centre]), [0, 0, 0, 1]])
