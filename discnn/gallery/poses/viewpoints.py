"""The pose that makes the pose head's answer likeliest, among renders of the mesh's fragments from all round.

Each cell's whole distribution over fragments counts, and so does the outline. PnP on each cell's best guess was tried
first, and lost: a cell's errors go with its neighbours', and pull the points towards the object's middle.
"""

from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from discnn.data.synthetic_scenes.layouts import MARGIN
from discnn.gallery.poses.geometry import rays_through
from pairs.images import Intrinsics
from pairs.mesh import Mesh, render
from pairs.mesh.mesh import sphere_points

_VIEWPOINTS, _SIDE, _DISTANCE = 400, 48, 12  # the renders' number, their pixels, and the camera's distance in radii
GRID = 24  # the cells along a crop that are compared
_OVERSIZE = 1.05  # the head's outlines bleed, so the likeliest placing is this much too large
_RADIUS = _SIDE / 2 - 1.5  # of the mesh in those pixels, which leaves their border empty
_ROLLS = np.radians(np.arange(-37.5, 40, 15))
_CANDIDATES, _ROUNDS = 600, 4
_KEPT = (6, 3, 3, 3, 3)  # the starts that are improved, for each side
_SAME_SIDE = 1 + 2 * np.cos(np.radians(40))  # the trace of the largest rotation between two placings of one side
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

    def search(
        self, crops: list[Crop], shares: list[np.ndarray], visible: list[np.ndarray], near: Placed | None = None
    ) -> list[Placed]:
        """The likeliest placing in any of the crops, and then the likeliest ones from clearly other sides.

        Args:
            shares: for each crop, (cells, fragments) probabilities.
            visible: for each crop, each cell's probability of showing the object.
            near: with a single crop, only this placing's side is searched.
        """
        own, seen = np.stack(shares), np.stack(visible)[..., None]
        inside = seen * (own * own.shape[2] + _WRONG) + (1 - seen) * _HIDDEN
        table = np.log(np.concatenate([inside, 1 - seen + _STRAY], axis=2), dtype=np.float32)
        cells, (viewpoints, placings, fragments) = np.arange(own.shape[1]), self._starts
        rolls = np.array([crop.roll for crop in crops])
        if near:
            rows = self._is_alike(
                self._rolled(near.viewpoint, near.roll), self._rolled(viewpoints, rolls + placings[:, 0])
            )
            viewpoints, placings, fragments = viewpoints[rows], placings[rows], fragments[rows]
        places = fragments + cells * table.shape[2]
        scores = np.stack([one.take(places).mean(axis=1) for one in table])
        which, rows = np.unravel_index(np.argsort(-scores, axis=None, kind="stable")[:_CANDIDATES], scores.shape)
        sides = self.sides(viewpoints[rows], rolls[which] + placings[rows, 0])[: 1 if near else None]
        kept = np.concatenate(sides)
        which, viewpoints, placings = which[kept], viewpoints[rows[kept]], placings[rows[kept]]
        for number in range(_ROUNDS):
            tried = placings[:, None] + _MOVES * _STEPS * 0.7**number
            found = self._fragments(viewpoints.repeat(len(_MOVES)), tried.reshape(-1, 4)).reshape(*tried.shape[:2], -1)
            scores = table[which[:, None, None], cells, found].mean(axis=2)
            placings = tried[np.arange(len(tried)), scores.argmax(axis=1)]
        placed = [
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
        ends = np.cumsum([len(side) for side in sides])
        best = [
            max(placed[end - len(side) : end], key=lambda one: one.fit) for side, end in zip(sides, ends, strict=True)
        ]
        return sorted(best, key=lambda one: -one.fit)

    def sides(self, viewpoints: np.ndarray, rolls: np.ndarray) -> list[np.ndarray]:
        """The first few rows of each side. A side is all that looks like the first row that is in no earlier one."""
        rotations, rest, found = self._rolled(viewpoints, rolls), np.arange(len(rolls)), []
        for count in _KEPT:
            if len(rest):
                is_alike = self._is_alike(rotations[rest[0]], rotations[rest])
                found.append(rest[is_alike][:count])
                rest = rest[~is_alike]
        return found

    def _rolled(self, viewpoints: np.ndarray | int, rolls: np.ndarray | float) -> np.ndarray:
        rotations = self._rotations[viewpoints]
        return np.concatenate([turns(rolls) @ rotations[..., :2, :], rotations[..., 2:, :]], axis=-2)

    def _is_alike(self, rotation: np.ndarray, others: np.ndarray) -> np.ndarray:
        alike = (rotation @ self.mesh.symmetries[:, :3, :3]).reshape(-1, 9)
        return (others.reshape(-1, 9) @ alike.T).max(axis=1) > _SAME_SIDE

    def outline(self, placed: Placed) -> np.ndarray:
        """(points, 2) pixels that lie round the placed mesh."""
        rim = (self.mesh.extremes - self.mesh.centre) / self.mesh.radius @ self._rotations[placed.viewpoint].T
        return placed.centre + placed.radius * (rim[:, :2] / (1 + rim[:, 2:] / _DISTANCE)) @ turns(placed.roll).T

    def pose(self, placed: Placed, intrinsics: Intrinsics) -> np.ndarray:
        """The renders look straight at the mesh, so the pose is turned to the line of sight."""
        ray = rays_through(placed.centre[None], intrinsics)[0]
        sight = Rotation.align_vectors([ray], [[0, 0, 1]])[0] * Rotation.from_rotvec([0, 0, placed.roll])
        rotation = sight.as_matrix() @ self._rotations[placed.viewpoint]
        depth = self.mesh.radius * np.sqrt(intrinsics[0] * intrinsics[1] * np.linalg.norm(ray)) / placed.radius
        return np.vstack([np.column_stack([rotation, depth * ray - rotation @ self.mesh.centre]), [0, 0, 0, 1]])
