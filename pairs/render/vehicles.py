"""Toy vehicles of six of iLab's categories, with proportions and details drawn at random."""

from collections.abc import Callable
from typing import cast

import numpy as np
import trimesh
from numpy.random import Generator
from trimesh import Trimesh

from pairs.render.solids import Colour, Point, both_sides, box, egg, hull, plate, rod, slab

RUBBER = (34, 34, 38)
STEEL = (190, 193, 200)
GLASS = (38, 62, 88)
HEADLAMP = (255, 246, 205)
TAIL_LAMP = (215, 25, 25)
Builder = Callable[[Colour, Colour, Generator], list[Trimesh]]  # from the paint and the trim to a toy's parts


def vehicle(build: Builder, paint: Colour, trim: Colour, rng: Generator) -> Trimesh:
    """One toy with face colours, with its nose along x."""
    return cast(Trimesh, trimesh.util.concatenate(build(paint, trim, rng)))


def wheels(axles: list[float], outside: float, radius: float, width: float) -> list[Trimesh]:
    parts = []
    for x in axles:
        inner = (x, outside - width, radius)
        parts += both_sides(
            rod(inner, (x, outside, radius), radius, RUBBER),
            rod((x, outside - width / 2, radius), (x, outside + 0.012, radius), radius * 0.5, STEEL),
        )
    return parts


def lamps(front: float, back: float, y: float, z: float) -> list[Trimesh]:
    extents = (0.05, 0.17, 0.09)
    return both_sides(box((front, y, z), extents, HEADLAMP), box((back, y, z), extents, TAIL_LAMP))


def cabin(base: tuple[float, float], roof: tuple[float, float], size: Point, paint: Colour) -> list[Trimesh]:
    """Glass, pillars and a roof. ``base`` and ``roof`` are (back, front); ``size`` is (y, low z, high z)."""
    y, low, high = size
    lower = [(x, y, low) for x in base]
    upper = [(x, y * 0.82, high) for x in roof]
    return [
        slab(lower + upper, GLASS),
        box((sum(roof) / 2, 0, high), (roof[1] - roof[0] + 0.04, y * 1.72, 0.05), paint),
        *both_sides(*(rod(foot, head, 0.025, paint) for foot, head in zip(lower, upper, strict=True))),
    ]


def _car(paint: Colour, trim: Colour, rng: Generator) -> list[Trimesh]:
    half, wheel = rng.uniform(0.38, 0.47), rng.uniform(0.17, 0.21)
    belt = rng.uniform(0.42, 0.5)
    top = belt + rng.uniform(0.22, 0.32)
    back, front = rng.uniform(-0.88, -0.55), rng.uniform(0.32, 0.52)
    roof = (back + rng.uniform(0.12, 0.3), front - rng.uniform(0.22, 0.34))
    nose, axle = belt - rng.uniform(0.05, 0.12), rng.uniform(0.56, 0.66)
    sill = [(-1, half * 0.85, 0.14), (-0.8, half, 0.12), (0.75, half, 0.12), (1, half * 0.8, 0.14)]
    waist = [
        (-0.98, half * 0.85, belt - 0.03),
        (-0.8, half, belt),
        (front, half, belt),
        (0.98, half * 0.8, nose),
    ]
    parts = [
        slab(sill + waist, paint),
        *cabin((back, front), roof, (half * 0.92, belt - 0.01, top), paint),
        *wheels([-axle, axle], half + 0.03, wheel, 0.16),
        *lamps(0.98, -0.98, half * 0.55, nose - 0.05),
        *(box((x, 0, 0.17), (0.08, half * 1.7, 0.07), trim) for x in (-1, 1)),
    ]
    if rng.random() < 0.5:
        parts.append(box((sum(roof) / 2, 0, top + 0.01), (roof[1] - roof[0], 0.2, 0.05), trim))
    return parts


def _monster(paint: Colour, trim: Colour, rng: Generator) -> list[Trimesh]:
    half, wheel, tread = rng.uniform(0.34, 0.4), rng.uniform(0.38, 0.47), rng.uniform(0.3, 0.4)
    floor = wheel * rng.uniform(1.7, 1.95)
    belt = floor + rng.uniform(0.24, 0.32)
    top = belt + rng.uniform(0.24, 0.32)
    back, front, axle = rng.uniform(-0.3, -0.12), rng.uniform(0.35, 0.48), rng.uniform(0.56, 0.68)
    side = [(-0.88, floor), (0.88, floor), (0.86, belt - 0.05), (front, belt), (-0.88, belt)]
    return [
        slab([(x, half, z) for x, z in side], paint),
        box(((back - 0.86) / 2, 0, belt), (back + 0.76, half * 1.6, 0.02), trim),
        *cabin((back, front), (back + 0.04, front - 0.16), (half * 0.92, belt - 0.01, top), paint),
        *wheels([-axle, axle], half + tread + 0.02, wheel, tread),
        *lamps(0.87, -0.87, half * 0.62, belt - 0.13),
        *(rod((x, -half - 0.1, wheel), (x, half + 0.1, wheel), 0.06, STEEL) for x in (-axle, axle)),
        *both_sides(*(rod((x, 0.25, wheel), (x * 0.4, 0.2, floor), 0.045, trim) for x in (-axle, axle))),
    ]


def _semi(paint: Colour, trim: Colour, rng: Generator) -> list[Trimesh]:
    half, wheel = rng.uniform(0.23, 0.28), rng.uniform(0.115, 0.135)
    bonnet, roof, top = rng.uniform(0.04, 0.24), rng.uniform(0.58, 0.66), rng.uniform(0.7, 0.86)
    front = 1 - bonnet
    back = front - rng.uniform(0.3, 0.38)
    rear, head = -rng.uniform(0.85, 1.1), back - 0.13
    middle = (rear + head) / 2
    return [
        box(((rear + 1) / 2, 0, 0.2), (0.96 - rear, half * 1.2, 0.08), RUBBER),
        box(((back + 1) / 2, 0, 0.29), (1 - back, half * 1.85, 0.28), paint),
        *cabin((back, front), (back, front - 0.05), (half * 0.88, 0.42, roof), paint),
        box((1, 0, 0.29), (0.03, half, 0.2), STEEL),
        box((middle, 0, (0.29 + top) / 2), (head - rear, half * 2, top - 0.29), paint),
        box((middle, 0, rng.uniform(0.45, 0.58)), (head - rear - 0.1, half * 2 + 0.01, 0.13), trim),
        box((rear, 0, (0.29 + top) / 2), (0.02, half * 1.7, top - 0.37), trim),
        *both_sides(rod((back - 0.05, half * 0.8, 0.22), (back - 0.05, half * 0.8, top), 0.028, STEEL)),
        *wheels([0.8, head - 0.02, head - 0.3, rear + 0.46, rear + 0.18], half + 0.02, wheel, 0.12),
    ]


def _tank(paint: Colour, trim: Colour, rng: Generator) -> list[Trimesh]:
    half, track, height = rng.uniform(0.3, 0.38), rng.uniform(0.18, 0.25), rng.uniform(0.27, 0.34)
    deck, end = height + rng.uniform(0.08, 0.14), rng.uniform(0.72, 0.86)
    x, radius, turret = rng.uniform(-0.2, 0.05), rng.uniform(0.3, 0.38), rng.uniform(0.22, 0.3)
    gun = (x, 0, deck + turret / 2)
    muzzle = (end + rng.uniform(0.3, 0.55), 0, gun[2] + rng.uniform(0.02, 0.22))
    outside = half + track
    belt = [(end - 0.2, 0), (end, height * 0.55), (end - 0.06, height)]
    body = [
        (-end, height * 0.6),
        (end, height * 0.6),
        (end, height * 0.8),
        (end - 0.35, deck),
        (-end + 0.08, deck),
    ]
    rollers = np.linspace(0.25 - end, end - 0.25, rng.integers(4, 7))
    return [
        slab([(along, half + 0.02, z) for along, z in body], paint),
        *both_sides(
            hull([(s * along, y, z) for along, z in belt for s in (1, -1) for y in (half, outside)], RUBBER),
            *(rod((at, half, height / 2), (at, outside + 0.01, height / 2), 0.09, paint) for at in rollers),
        ),
        rod((x, 0, deck), (x, 0, deck + turret), radius, paint, radius * 0.72),
        rod((x - 0.05, 0.05, deck), (x - 0.05, 0.05, deck + turret + 0.04), 0.12, trim),
        rod(gun, muzzle, 0.06, paint, 0.045),
        egg(muzzle, (0.1, 0.065, 0.065), trim),
    ]


def _plane(paint: Colour, trim: Colour, rng: Generator) -> list[Trimesh]:
    girth, z = rng.uniform(0.12, 0.17), 0.32
    span, sweep = rng.uniform(0.85, 1.1), rng.uniform(0.05, 0.6)
    root, chord, tip = rng.uniform(0.3, 0.45), rng.uniform(0.45, 0.68), rng.uniform(0.16, 0.26)
    fin, tail = z + rng.uniform(0.4, 0.55), rng.uniform(0.34, 0.45)
    wing = [
        (root, 0, z - 0.05),
        (root - chord, 0, z - 0.05),
        (root - sweep, span, z),
        (root - sweep - tip, span, z),
    ]
    engine = root - sweep * 0.4
    return [
        rod((0.62, 0, z), (-0.3, 0, z), girth, paint),
        rod((-0.3, 0, z), (-1, 0, z + 0.05), girth, paint, 0.04),
        egg((0.62, 0, z), (0.38, girth, girth), paint),
        egg((0.6, 0, z + girth * 0.65), (0.22, girth * 0.7, girth * 0.7), GLASS),
        plate([(-0.55, 0, z), (-0.98, 0, z), (-1.04, 0, fin), (-0.88, 0, fin)], (0, 0.05, 0), trim),
        *both_sides(
            plate(wing, (0, 0, 0.05), paint),
            box((root - sweep - tip / 2, span, z), (tip + 0.04, 0.1, 0.06), trim),
            plate([(-0.66, 0, z), (-0.96, 0, z), (-1.04, tail, z), (-0.9, tail, z)], (0, 0, 0.04), paint),
            rod((engine + 0.14, span * 0.42, z - 0.11), (engine - 0.2, span * 0.42, z - 0.11), 0.075, STEEL),
            rod((0, 0.2, z - 0.05), (0, 0.2, 0.07), 0.02, STEEL),
        ),
        rod((0.65, 0, z), (0.65, 0, 0.07), 0.02, STEEL),
        *wheels([0], 0.24, 0.07, 0.07),
        *wheels([0.65], 0.05, 0.07, 0.04),
    ]


def _heli(paint: Colour, trim: Colour, rng: Generator) -> list[Trimesh]:
    long, wide, tall = rng.uniform(0.44, 0.58), rng.uniform(0.24, 0.31), rng.uniform(0.25, 0.32)
    z, tail = tall + 0.14, -rng.uniform(0.95, 1.15)
    hub, reach, blades = z + tall + rng.uniform(0.12, 0.2), rng.uniform(0.8, 0.98), rng.integers(3, 6)
    parts = [
        egg((0.25, 0, z), (long, wide, tall), paint),
        egg((0.25 + long * 0.42, 0, z + tall * 0.18), (long * 0.6, wide * 0.8, tall * 0.72), GLASS),
        egg((0.1, 0, z + tall * 0.85), (0.28, 0.14, 0.12), paint),
        rod((0, 0, z + 0.05), (tail, 0, z + 0.14), 0.12, paint, 0.045),
        plate([(tail + 0.2, 0, z + 0.1), (tail, 0, z), (tail - 0.08, 0, z + 0.45)], (0, 0.05, 0), paint),
        rod((tail, 0.04, z + 0.2), (tail, 0.06, z + 0.2), 0.16, trim),
        box((tail + 0.27, 0, z + 0.12), (0.12, 0.42, 0.03), paint),
        rod((0.18, 0, z), (0.18, 0, hub + 0.04), 0.05, STEEL),
        *both_sides(
            rod((-0.15, wide + 0.04, 0.03), (0.7, wide + 0.04, 0.03), 0.03, RUBBER),
            *(rod((x, wide + 0.04, 0.03), (x, wide * 0.4, z - 0.1), 0.022, RUBBER) for x in (0.05, 0.45)),
        ),
    ]
    for angle in 2 * np.pi * (np.arange(blades) + rng.random()) / blades:
        turn = trimesh.transformations.rotation_matrix(angle, [0, 0, 1], [0.18, 0, 0])
        parts.append(box((0.18 + reach / 2, 0, hub), (reach, 0.1, 0.025), RUBBER).apply_transform(turn))
    return parts


BUILDERS: dict[str, Builder] = {
    "car": _car,
    "heli": _heli,
    "monster": _monster,
    "plane": _plane,
    "semi": _semi,
    "tank": _tank,
}
