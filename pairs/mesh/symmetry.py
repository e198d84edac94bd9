"""The rigid motions that leave a mesh looking the same: declared, listed as BOP lists them, or found."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pairs.errors import InputError
from pairs.mesh.mesh import Mesh
from pairs.mesh.triangles import unit
from pairs.rotations import symmetry_group

_BOP_STEPS = 315  # of a continuous symmetry
_SAMPLES, _PROBES, _FEW = 150_000, 6000, 200
_TOLERANCE = 0.008  # in diameters
_COLOUR_TOLERANCE, _MOST_MISCOLOURED = 32, 0.002  # in levels of 255, and as a share of the surface
_HIGHEST_ORDER = 120
_SAME_AXIS = np.cos(np.radians(0.5))


def from_bop(info: Mapping[str, Any]) -> np.ndarray:
    """(count, 4, 4) with the identity first, from one object of ``models_info.json``."""
    discrete = np.reshape([np.eye(4).ravel(), *info.get("symmetries_discrete", [])], (-1, 4, 4)).astype(float)
    angles = np.linspace(0, 2 * np.pi, _BOP_STEPS, endpoint=False)[:, None]
    continuous = [
        _about(Rotation.from_rotvec(angles * unit(np.array(one["axis"], float))).as_matrix(), one["offset"])
        for one in info.get("symmetries_continuous", [])
    ]
    return (np.concatenate(continuous or [np.eye(4)[None]]) @ discrete[:, None]).reshape(-1, 4, 4)


def from_text(mesh: Mesh, text: str) -> np.ndarray:
    """(count, 4, 4) with the identity first, from a symmetry such as ``z:4; x:2`` in the mesh's own axes.

    The axes pass through the point about which the mesh fits itself best, wherever its origin is.
    """
    group = symmetry_group(text)
    return _about(group, _Surface(mesh).pivot(group) if len(group) > 1 else np.zeros(3))


def find(mesh: Mesh) -> str:
    """The turns that move no part of the surface off it by 1% of the diameter, nor change its colours, as text."""
    surface, text = _Surface(mesh), ""
    turns = [(axis, surface.order(axis)) for axis in surface.likely_axes()]
    turns.sort(key=lambda turn: -turn[1])
    if not any(order > 1 and order % 2 != 1 and abs(axis @ turns[0][0]) < 0.01 for axis, order in turns):
        turns += [(axis, 2) for axis in surface.half_turns_across(turns[0][0])]
    for axis, order in (turn for turn in turns if turn[1] > 1):
        name = "xyz"[np.abs(axis).argmax()] if np.abs(axis).max() == 1 else " ".join(f"{one:.4f}" for one in axis)
        longer = f"{text}; {name}:{order:g}".removeprefix("; ")
        try:
            group = symmetry_group(longer)
        except InputError:  # a ball, whose symmetries are too many to list
            continue
        if len(group) > len(symmetry_group(text)) and all(map(surface.fits, group[:: -(len(group) // 12 + 1)])):
            text = longer
    return text


def _about(rotations: np.ndarray, point: Any) -> np.ndarray:
    motions = np.tile(np.eye(4), (len(rotations), 1, 1))
    motions[:, :3, :3], motions[:, :3, 3] = rotations, np.asarray(point, float) - rotations @ point
    return motions


class _Surface:
    """Points spread evenly over a mesh, in diameters from the centroid of its surface, which every symmetry fixes."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh, self._areas = mesh, np.linalg.norm(mesh.area_vectors, axis=1)
        self._areas /= self._areas.sum()
        self._centroid = self._areas @ mesh.vertices[mesh.faces].mean(axis=1)
        self._vertices = (mesh.vertices - self._centroid) / mesh.diameter
        rng = np.random.default_rng(0)
        faces = rng.choice(len(self._areas), _SAMPLES + _PROBES, p=self._areas)
        corners, weights = mesh.faces[faces].T, rng.dirichlet(np.ones(3), len(faces)).T.astype(np.float32)
        points = np.einsum("ij,ijk->jk", weights, self._vertices[corners])
        colours = mesh.colours_at(corners, weights, 2 * _TOLERANCE * mesh.diameter).astype(np.int16)
        self._probes, self._probe_colours = points[_SAMPLES:], colours[_SAMPLES:]
        self._tree, self._colours = KDTree(points[:_SAMPLES], balanced_tree=False), colours[:_SAMPLES]
        self._is_plain = np.ptp(colours, axis=0).max() <= _COLOUR_TOLERANCE
        self._normals = unit(mesh.area_vectors)[faces[:_SAMPLES]]
        # A small hole or pin has little area, and many vertices.
        self._landmarks = np.vstack([self._probes, rng.permutation(self._vertices)[:_PROBES]])

    @cached_property
    def _reach(self) -> float:
        """The tolerance, widened by the gaps between the points."""
        return float(np.hypot(_TOLERANCE, self._tree.query(self._probes)[0].max()))

    def fits(self, rotation: np.ndarray) -> bool:
        for count in (_FEW, _PROBES):
            points = self._landmarks[:: _PROBES // count] @ rotation.T
            is_off = np.isinf(self._tree.query(points, distance_upper_bound=self._reach)[0]).any()
            if is_off or self._miscoloured(rotation, count) > _MOST_MISCOLOURED + 2 / count:
                return False
        return True

    def _miscoloured(self, rotation: np.ndarray, count: int) -> float:
        """The share of the first probes whose colour is nowhere near the place that they are turned to."""
        if self._is_plain:
            return 0
        near = self._tree.query(self._probes[:count] @ rotation.T, 12)[1]
        differences = np.abs(self._colours[near] - self._probe_colours[:count, None]).max(axis=2)
        return float((differences.min(axis=1) > _COLOUR_TOLERANCE).mean())

    def _misfit(self, rotation: np.ndarray) -> float:
        """How far a few turned points lie above the surface, and how many change colour."""
        points = self._landmarks[:: _PROBES // _FEW] @ rotation.T
        distances, nearest = self._tree.query(points, distance_upper_bound=3 * self._reach)
        if (is_near := np.isfinite(distances)).mean() < 0.9:
            return np.inf
        heights = ((points[is_near] - self._tree.data[nearest[is_near]]) * self._normals[nearest[is_near]]).sum(axis=1)
        return np.abs(heights).mean() + 0.1 * (1 - is_near.mean() + self._miscoloured(rotation, _FEW))

    def order(self, axis: np.ndarray) -> float:
        """How many equal turns about an axis leave the mesh alike."""

        def fit(*turns: float) -> bool:
            return all(self.fits(Rotation.from_rotvec(2 * np.pi * turn * axis).as_matrix()) for turn in turns)

        if fit(0.382, 0.2113, 0.1291, 0.0577, 0.0171, 0.4463):  # no small order has them all
            return np.inf
        return next((n for n in range(_HIGHEST_ORDER, 1, -1) if fit(n // 2 / n, 1 / n, (n // 5 + 1) / n)), 1)

    def likely_axes(self) -> list[np.ndarray]:
        """The principal axes of inertia. Where all three moments are equal, as for a cube, any axis is one."""
        corners = self._vertices[self._mesh.faces]
        points = np.concatenate([corners, corners.sum(axis=1, keepdims=True)], axis=1)
        moments, axes = np.linalg.eigh(np.einsum("f,fci,fcj->ij", self._areas, points, points, optimize=True))
        likely = [*np.eye(3)[::-1], *axes.T]
        if moments[0] > 0.95 * moments[2]:
            likely += [*self._normals[:12], *unit(self._vertices[np.argsort(-(self._vertices**2).sum(axis=1))[:12]])]
        kept: list[np.ndarray] = []
        for axis in likely:
            kept += [axis] * all(abs(axis @ other) < _SAME_AXIS for other in kept)
        return kept

    def half_turns_across(self, axis: np.ndarray) -> Iterator[np.ndarray]:
        """An axis at right angles to this one about which half a turn fits, if there is one."""
        first = unit(np.cross(axis, np.eye(3)[np.abs(axis).argmin()]))

        def across(angles: np.ndarray) -> np.ndarray:
            return np.cos(angles)[:, None] * first + np.sin(angles)[:, None] * np.cross(axis, first)

        def costs(angles: np.ndarray) -> np.ndarray:
            return np.array([self._misfit(turn) for turn in Rotation.from_rotvec(np.pi * across(angles)).as_matrix()])

        angles = np.radians(np.arange(0, 180, 1.5))
        for angle in angles[np.argsort(costs(angles))[:4]]:
            near = angle + np.radians(np.linspace(-1, 1, 41))
            best = across(near)[costs(near).argmin()]
            if self.fits(Rotation.from_rotvec(np.pi * best).as_matrix()):
                yield best
                return

    def pivot(self, group: np.ndarray) -> np.ndarray:
        """The point that these rotations turn about. A handle or a tab pulls the centroid off it, so it is fitted."""
        turns, point = group[1 :: len(group) // 8 + 1], np.zeros(3)
        # Points are matched by their normals too, which tell the two sides of a thin wall apart.
        places, normals = self._tree.data[:_PROBES], self._normals[:_PROBES]
        tree, turned = KDTree(np.hstack([places, 0.1 * normals])), 0.1 * normals[:_FEW] @ turns.swapaxes(1, 2)
        for scale in np.geomspace(0.05, 0.002, 10):
            moved = (places[:_FEW] - point) @ turns.swapaxes(1, 2) + point
            nearest = tree.query(np.dstack([moved, turned]))[1]
            across = unit(normals[nearest] + 10 * turned)  # the mean of two normals is exact on a circle
            heights = ((moved - places[nearest]) * across).sum(axis=2).ravel()
            weights = 1 / (1 + (heights / scale) ** 2)
            slopes = (across @ (np.eye(3) - turns)).reshape(-1, 3) * weights[:, None]
            point -= np.linalg.solve(slopes.T @ slopes + np.eye(3), slopes.T @ (heights * weights))
        return self._centroid + self._mesh.diameter * point
