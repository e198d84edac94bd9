"""Indexed triangles, and their simplification by vertex clustering."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pairs.mesh.texture import Texture


@dataclass(frozen=True, eq=False)
class Triangles:
    """``faces``, (faces, 3), index the other arrays. A vertex is repeated where its normal, colour or ``uv`` jumps.

    ``colours`` are sRGB from 0 to 255. ``texture_ids`` say which of the ``textures`` takes a colour's place, or -1.
    ``uv`` run from 0 at a texture's top left to 1.
    """

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    colours: np.ndarray
    uv: np.ndarray
    texture_ids: np.ndarray
    textures: tuple[Texture, ...]

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """(faces, 3): each face's normal times its area."""
        a, b, c = self.vertices[self.faces.T]
        return np.cross(b - a, c - a) / 2

    @cached_property
    def is_solid(self) -> bool:
        """Whether every piece is closed and wound outwards, so that no back face can be seen from outside."""
        faces = distinct_rows(self.vertices)[1][self.faces]
        count, start, end = faces.max() + 1, faces.ravel(), np.roll(faces, 1, axis=1).ravel()
        if not np.array_equal(np.sort(start * count + end), np.sort(end * count + start)):
            return False
        volumes = ((self.vertices[self.faces[:, 0]] - self.vertices[0]) * self.area_vectors).sum(axis=1)
        return bool((np.bincount(_components(count, start, end)[faces[:, 0]], volumes) >= 0).all())

    def colours_at(self, corners: np.ndarray, weights: np.ndarray, blur: float) -> np.ndarray:
        """The sRGB colours at points that are given as for ``interpolated``. Textures are averaged over ``blur``."""
        colours = (interpolated(self.colours, corners, weights) + 0.5).clip(0, 255).astype(np.uint8)
        if self.textures:
            ids, uv = self.texture_ids[corners[0]], interpolated(self.uv, corners, weights)
            for number in np.flatnonzero(np.bincount(ids + 1)[1:]):
                colours[ids == number] = self.textures[number].reduced(blur).sample(uv[ids == number])
        return colours

    def simplified(self, cell: float) -> "Triangles":
        """Merge the vertices that are connected inside each cube of side ``cell`` (Rossignac and Borrel, 1993).

        The two sides of a wall stay apart, and so do the colours, normals and ``uv`` on the two sides of a seam.
        """
        grid = (self.vertices - self.vertices.min(axis=0)) / cell
        cubes = distinct_rows(np.floor(grid))[1]
        start, end = self.faces.ravel(), np.roll(self.faces, 1, axis=1).ravel()
        inside = cubes[start] == cubes[end]
        start, end = start[inside], end[inside]
        merged = _components(len(grid), start, end)
        # Vertices that all but touch move together, so that no seam opens.
        touching = distinct_rows(np.floor(grid * 8))[1]
        clusters = _components(len(grid), touching[start], touching[end])[touching]
        a, b, c = clusters[self.faces.T]
        if not (survives := (a != b) & (b != c) & (c != a)).any():
            return self
        kept, faces = np.unique(merged[self.faces[survives]], return_inverse=True)
        members = np.unique(merged, return_index=True)[1][kept]
        return Triangles(
            self.vertices.min(axis=0) + cell * self._places(grid, clusters)[clusters[members]],
            faces.reshape(-1, 3),
            unit(_means(merged, self.normals)[kept]).astype(np.float32),
            _means(merged, self.colours)[kept].round().astype(np.uint8),
            _means(merged, self.uv)[kept].astype(np.float32),
            self.texture_ids[members],
            self.textures,
        )

    def _places(self, grid: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """Each cluster's point nearest to the planes of its faces, which keeps edges sharp (Lindstrom, 2000)."""
        means, normals = _means(clusters, grid), unit(self.area_vectors)
        quadrics, pulls = np.zeros((len(means), 3, 3)), np.zeros((len(means), 3))
        for corner in self.faces.T:
            owners = clusters[corner]
            heights = ((grid[corner] - means[owners]) * normals).sum(axis=1)
            for axis, weights in enumerate(self.area_vectors.T):
                quadrics[:, axis] += _sums(owners, normals * weights[:, None], len(means))
                pulls[:, axis] += np.bincount(owners, heights * weights, len(means))
        damping = 0.02 * np.trace(quadrics, axis1=1, axis2=2)[:, None, None] + np.finfo(float).tiny ** 0.5
        return means + np.linalg.solve(quadrics + damping * np.eye(3), pulls[..., None])[..., 0].clip(-0.5, 0.5)


def interpolated(values: np.ndarray, corners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The vertices' ``values`` at points that each have three ``corners`` with ``weights``. Both are (3, points)."""
    return (values.T.astype(np.float32, order="C").take(corners, axis=1) * weights).sum(axis=1).T


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scaled to length 1 along the last axis. Zero stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    return vectors / np.where(lengths > 0, lengths, 1)


def distinct_rows(*tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each kind, and each row's kind. Hashing makes this ten times as fast as ``np.unique``."""
    keys = np.zeros(len(tables[0]), np.uint64)
    for column in (column for table in tables for column in table.T):
        keys ^= (column.astype(float) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
        for _ in range(2):
            keys = (keys ^ (keys >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _components(count: int, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return connected_components(coo_array((np.ones(len(start), bool), (start, end)), (count, count)), False)[1]


def _sums(groups: np.ndarray, rows: np.ndarray, count: int = 0) -> np.ndarray:
    return np.column_stack([np.bincount(groups, column, count) for column in rows.T])


def _means(groups: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return _sums(groups, rows) / np.bincount(groups).clip(1)[:, None]
