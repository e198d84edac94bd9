"""What a street is made of: surfaces, skies, and things that stand about. Lengths are metres."""

from collections.abc import Callable
from functools import cache

import numpy as np
import trimesh
from numpy.random import Generator
from trimesh import Trimesh

from pairs.render.mats import blotches
from pairs.render.parts import Part, joined, to_linear
from pairs.render.solids import both_sides, box, egg, rod

ROADS = ("asphalt", "concrete", "cobbles")
BUILDINGS = ("brick", "plaster", "glass")
# The zenith's and the horizon's light, the share under cloud, and the sun's light.
SKIES = {
    "clear": ((0.22, 0.4, 0.85), (0.7, 0.8, 0.95), 0.0, (3.2, 3.0, 2.6)),
    "cloudy": ((0.25, 0.42, 0.8), (0.75, 0.82, 0.92), 0.5, (2.4, 2.3, 2.1)),
    "overcast": ((1.0, 1.02, 1.08), (0.8, 0.82, 0.85), 0.3, (0.7, 0.7, 0.7)),
    "evening": ((0.3, 0.36, 0.62), (1.0, 0.7, 0.48), 0.2, (3.0, 2.0, 1.1)),
}
KINDS_OF_EACH = 8
TILE = 3.0
_SIDE = 128
_IRON = (52, 58, 60)


@cache
def surface(name: str, kind: int = 0) -> np.ndarray:
    """A linear texture for ``TILE`` metres of road, or for one window's share of a wall."""
    rng = np.random.default_rng([kind, len(name)])
    rows, columns = np.mgrid[:_SIDE, :_SIDE]

    def blocks(high: int, wide: int, joint: float, spread: float) -> np.ndarray:
        along = (columns + rows // high % 2 * wide // 2) % _SIDE
        shades = 1 + spread * rng.uniform(-1, 1, (_SIDE, _SIDE))[rows // high, along // wide]
        return np.where((rows % high == 0) | (along % wide == 0), joint, shades)

    colour, shade = {
        "asphalt": ((98, 98, 102), 1 + 0.04 * rng.normal(size=rows.shape)),
        "concrete": ((146, 144, 138), blocks(128, 128, 0.75, 0)),
        "cobbles": ((124, 116, 108), blocks(8, 16, 0.78, 0.08)),
        "pavement": ((168, 164, 156), blocks(32, 32, 0.8, 0.04)),
        "brick": ((158, 92, 72), blocks(4, 16, 1.2, 0.1)),
        "plaster": ((214, 200, 172), blocks(128, 128, 0.9, 0)),
        "glass": ((150, 156, 164), np.ones(rows.shape)),
    }[name]
    pixels = (shade + 0.015 * blotches(24, rng))[..., None] * colour
    if name in BUILDINGS:
        pixels *= rng.uniform(0.8, 1.1) * rng.uniform(0.94, 1.06, 3)
        high, wide = (52, 58) if name == "glass" else (30, int(rng.integers(18, 32)))
        pixels[60 - high - 3 : 60 + high + 3, 64 - wide - 3 : 64 + wide + 3] = (225, 225, 220)
        pixels[60 - high : 60 + high, 64 - wide : 64 + wide] = (84, 116, 140) if name == "glass" else (52, 64, 78)
        pixels[60 - high : 60 + high, 63:65] = (205, 205, 200)
    return to_linear(pixels)


def sky(name: str, rng: Generator) -> np.ndarray:
    """Linear light from each direction, (32, 64, 3), from the zenith down."""
    zenith, horizon, cover, _ = SKIES[name]
    height = np.cos(np.linspace(0, np.pi, 32)).clip(0)[:, None, None] ** 0.5
    cloud = (blotches(12, rng)[::4, ::2, None] + 3 * cover - 1.5).clip(0, 1) * (cover > 0)
    return ((1 - cloud) * (height * zenith + (1 - height) * horizon) + cloud * 1.15 * np.array(horizon)).astype("f4")


@cache
def prop(name: str, kind: int) -> list[Part]:
    """One of ``KINDS_OF_EACH`` trees, figures or pieces of furniture, standing on the origin."""
    return joined(Part.of(solid) for solid in _BUILDERS[name](kind, np.random.default_rng([kind, len(name)])))


def _lump(centre: np.ndarray, radius: float, colour: np.ndarray, rng: Generator) -> Trimesh:
    ball = trimesh.creation.icosphere(subdivisions=1)
    vertices = centre + radius * ball.vertices * rng.uniform(0.8, 1.2, (len(ball.vertices), 1))
    colours = colour * rng.uniform(0.75, 1.2, (len(ball.faces), 1))
    return Trimesh(vertices, ball.faces, face_colors=colours.astype(np.uint8), process=False)


def _tree(_: int, rng: Generator) -> list[Trimesh]:
    height, green = rng.uniform(2.6, 3.8), rng.uniform((60, 110, 40), (120, 150, 70))
    crown = [_lump(rng.normal((0, 0, height + 0.4), 0.5), rng.uniform(0.6, 1), green, rng) for _ in range(6)]
    return [rod((0, 0, 0), (0, 0, height), 0.16, (92, 70, 52), 0.1), *crown]


def _figures(_: int, rng: Generator) -> list[Trimesh]:
    coat, legs = (tuple(rng.integers(30, top, 3).tolist()) for top in (220, 110))
    skin, stride = tuple((rng.uniform(0.45, 1) * np.array([235, 190, 160])).astype(int).tolist()), rng.uniform(0, 0.25)
    return [
        _lump(np.array([0, 0, 1.6]), 0.115, np.array(skin) / 1.2, rng),
        rod((0, 0, 0.85), (0, 0, 1.47), 0.16, coat, 0.18),
        *(rod((0, side * 0.08, 0.9), (side * stride, side * 0.1, 0), 0.085, legs, 0.06) for side in (1, -1)),
        *(rod((0, side * 0.21, 1.42), (-side * stride, side * 0.26, 0.85), 0.05, coat) for side in (1, -1)),
    ]


def _furniture(kind: int, rng: Generator) -> list[Trimesh]:
    """A street lamp, a sign, a bin or a bench."""
    colour, wood = tuple(rng.integers(30, 210, 3).tolist()), (140, 100, 62)
    return [
        [rod((0, 0, 0), (0, 0, 4.2), 0.07, _IRON, 0.04), egg((0, 0, 4.3), (0.22, 0.22, 0.2), (240, 238, 220))],
        [rod((0, 0, 0), (0, 0, 2.4), 0.035, (150, 152, 156)), rod((-0.05, 0, 2.3), (0.05, 0, 2.3), 0.3, colour)],
        [rod((0, 0, 0), (0, 0, 0.85), 0.22, colour, 0.26), rod((0, 0, 0.85), (0, 0, 0.92), 0.28, _IRON)],
        [
            box((0, 0, 0.44), (0.42, 1.4, 0.05), wood),
            box((-0.22, 0, 0.72), (0.04, 1.4, 0.26), wood),
            *both_sides(
                box((0, 0.6, 0.21), (0.4, 0.05, 0.42), _IRON), box((-0.24, 0.6, 0.6), (0.04, 0.05, 0.4), _IRON)
            ),
        ],
    ][kind % 4]


_BUILDERS: dict[str, Callable[[int, Generator], list[Trimesh]]] = {
    "trees": _tree,
    "figures": _figures,
    "furniture": _furniture,
}
