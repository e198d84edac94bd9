"""Coloured solids to build toys from. x points forward, y to the left and z up."""

from collections.abc import Sequence

import numpy as np
import trimesh
from trimesh import Trimesh

Colour = tuple[int, int, int]
Point = tuple[float, float, float]
_SIDES = 20


def hull(points: Sequence[Point] | np.ndarray, colour: Colour) -> Trimesh:
    """The convex solid round ``points``, in one sRGB colour."""
    solid = trimesh.convex.convex_hull(np.asarray(points, dtype=float))
    return Trimesh(solid.vertices, solid.faces, face_colors=colour, process=False)


def slab(outline: Sequence[Point], colour: Colour) -> Trimesh:
    """The convex solid between an outline on the left side and its mirror image on the right."""
    return hull([(x, side * y, z) for x, y, z in outline for side in (1, -1)], colour)


def box(centre: Point, extents: Point, colour: Colour) -> Trimesh:
    corners = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
    return hull(centre + corners * extents / 2, colour)


def plate(outline: Sequence[Point], thickness: Point, colour: Colour) -> Trimesh:
    """A flat convex outline, thickened along one direction."""
    half = np.array(thickness) / 2
    return hull(np.concatenate([outline + half, outline - half]), colour)


def rod(start: Point, end: Point, radius: float, colour: Colour, end_radius: float | None = None) -> Trimesh:
    """A cylinder, or with ``end_radius`` a cut cone."""
    across = trimesh.geometry.align_vectors([0, 0, 1], np.subtract(end, start))[:3, :2]
    angles = np.linspace(0, 2 * np.pi, _SIDES, endpoint=False)
    ring = np.stack([np.cos(angles), np.sin(angles)], axis=1) @ across.T
    return hull(np.concatenate([start + ring * radius, end + ring * (end_radius or radius)]), colour)


def egg(centre: Point, radii: Point, colour: Colour) -> Trimesh:
    sphere = trimesh.creation.icosphere(subdivisions=2)
    return Trimesh(centre + sphere.vertices * radii, sphere.faces, face_colors=colour, process=False)


def both_sides(*left: Trimesh) -> list[Trimesh]:
    """The parts of the left side, and their mirror images."""
    return [*left, *(part.copy().apply_scale([1, -1, 1]) for part in left)]
