"""Triangles as the engine takes them. They are plain arrays, since a street moves hundreds of them for each image."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from trimesh import Trimesh

PAINTS = {
    "red": (205, 45, 40),
    "yellow": (235, 180, 30),
    "blue": (40, 100, 205),
    "green": (45, 150, 75),
    "white": (240, 240, 235),
    "black": (50, 50, 56),
    "orange": (240, 120, 30),
    "cyan": (120, 200, 225),
    "silver": (190, 193, 200),
}
# The refractive index of each clear coat. A window has two surfaces and reflects more, so its index is higher.
COATS = {"gloss": 1.6, "glass": 1.9}
# An edge flatter than about twice this angle is shaded as a smooth surface.
_SMOOTH_DEGREES = 25
_HAIR = 2e-5  # for objects about 1 in size
_SQUARE = np.array([[(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)]], float)


@dataclass(frozen=True, eq=False)
class Part:
    """``corners``, ``normals`` and linear ``colours`` are (faces, 3, 3). ``finish`` is matte, gloss, glass or metal.

    A linear ``texture``, (height, width, 3), takes the colours' place. ``uv`` is (faces, 3, 2), from its top left,
    and ``sampler`` is Mitsuba's wrap mode and filter. With ``has_back``, faces may be seen from either side.
    """

    corners: np.ndarray
    normals: np.ndarray
    colours: np.ndarray
    finish: str = "matte"
    texture: np.ndarray | None = None
    uv: np.ndarray | None = None
    sampler: tuple[str, str] = ("repeat", "bilinear")
    has_back: bool = False

    @classmethod
    def of(cls, mesh: Trimesh, finish: str = "matte", colours: Any = None) -> "Part":
        """``colours`` are sRGB from 0 to 255, for the whole part or each corner. Default: the mesh's face colours."""
        flat, smooth = mesh.face_normals[:, None], mesh.vertex_normals[mesh.faces]
        normals = np.where(
            (flat * smooth).sum(axis=2, keepdims=True) > np.cos(np.radians(_SMOOTH_DEGREES)), smooth, flat
        )
        colours = cast(Any, mesh.visual).face_colors[:, None, :3] if colours is None else colours
        corners = np.array(mesh.triangles)
        return cls(corners, normals.astype(np.float32), np.broadcast_to(to_linear(colours), corners.shape), finish)

    def only(self, faces: np.ndarray) -> "Part":
        uv = None if self.uv is None else self.uv[faces]
        return replace(
            self, corners=self.corners[faces], normals=self.normals[faces], colours=self.colours[faces], uv=uv
        )

    def back(self) -> "Part":
        """The back faces: the same triangles with reversed winding, offset very slightly."""
        across = np.cross(*(self.corners[:, 1:] - self.corners[:, :1]).swapaxes(0, 1))
        across /= np.linalg.norm(across, axis=1, keepdims=True) + 1e-300
        corners, uv = self.corners - _HAIR * across[:, None], None if self.uv is None else self.uv[:, ::-1]
        return replace(
            self, corners=corners[:, ::-1], normals=-self.normals[:, ::-1], colours=self.colours[:, ::-1], uv=uv
        )

    def painted(self, colour: Any, finish: str | None = None) -> "Part":
        colours = np.broadcast_to(to_linear(colour), self.corners.shape)
        return replace(self, colours=colours, finish=finish or self.finish)


def placed(parts: Iterable[Part], at: Any = (0, 0, 0), degrees: float = 0, scale: float = 1) -> list[Part]:
    """Scaled, turned about the z axis, and then moved."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])

    def turned(vectors: np.ndarray) -> np.ndarray:
        return (vectors.reshape(-1, 3) @ turn).reshape(vectors.shape)

    return [replace(part, corners=scale * turned(part.corners) + at, normals=turned(part.normals)) for part in parts]


def joined(parts: Iterable[Part]) -> list[Part]:
    """One part for each material."""
    groups: dict[tuple[object, ...], list[Part]] = {}
    for part in parts:
        colour = part.colours[0, 0].tobytes() if part.finish in COATS else b""
        groups.setdefault((part.finish, id(part.texture), part.sampler, colour), []).append(part)

    def join(group: list[Part]) -> Part:
        names = ["corners", "normals", "colours"] + ["uv"] * (group[0].uv is not None)
        arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in group]) for name in names}
        return replace(group[0], **arrays)

    return [join(group) for group in groups.values()]


def points(parts: Sequence[Part]) -> np.ndarray:
    return np.concatenate([part.corners.reshape(-1, 3) for part in parts])


def centred(parts: Sequence[Part], radius: float | None = None) -> list[Part]:
    """With the middle of their bounds on the origin, and scaled to reach ``radius`` from it."""
    corners = points(parts)
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    scale = 1 if radius is None else radius / np.linalg.norm(corners - middle, axis=1).max()
    return placed(parts, -scale * middle, scale=scale)


def to_linear(srgb: Any) -> np.ndarray:
    return ((np.asarray(srgb).clip(0, 255) / 255) ** 2.2).astype(np.float32)


def sheet(corner: Any, along: Any, up: Any, texture: np.ndarray, tile: float) -> Part:
    """A rectangle with two edges from ``corner``, on which ``texture`` repeats every ``tile`` units."""
    (a, b, c), (x, y, z) = along, up
    normal = np.array([b * z - c * y, c * x - a * z, a * y - b * x])  # np.cross would take most of a street's time
    corners, uv = corner + _SQUARE @ (along, up), _SQUARE * (math.hypot(*along) / tile, -math.hypot(*up) / tile)
    return Part(corners, 0 * corners + normal / math.hypot(*normal), 0 * corners, "matte", texture, uv)
