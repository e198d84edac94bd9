"""Toy vehicles of the ten iLab categories that Zhao et al. use. As with real toys, the categories overlap in shape.

A van may look like an estate car, a pickup with a cap like a van, and an armoured car like a tank.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from trimesh import Trimesh

from pairs.render import vehicles
from pairs.render.solids import Colour, both_sides, box, egg, rod, slab
from pairs.render.vehicles import GLASS, RUBBER, STEEL, Builder, cabin, lamps, wheels

Range = tuple[float, float]
_STRETCH = 0.15  # of each toy's width and height


class Body(NamedTuple):
    """A kind of road vehicle that is 2 long, by the ranges of its measures. ``load`` stands behind the cabin."""

    wheel: Range
    side: Range  # the height of the body's side
    cabin: Range  # its height
    back: Range  # where the cabin ends
    front: Range  # where it starts
    slope: Range  # of the windscreen
    load: str = ""
    axles: int = 2


_SALOON = Body((0.16, 0.22), (0.24, 0.34), (0.2, 0.3), (-0.75, -0.5), (0.3, 0.52), (0.2, 0.34))
_ESTATE = Body((0.16, 0.23), (0.26, 0.36), (0.22, 0.34), (-0.97, -0.88), (0.32, 0.55), (0.16, 0.32))
_COUPE = Body((0.16, 0.22), (0.16, 0.26), (0.15, 0.22), (-0.6, -0.4), (0.2, 0.42), (0.24, 0.34), "wing")
_MINIBUS = Body((0.15, 0.21), (0.3, 0.42), (0.28, 0.44), (-0.98, -0.92), (0.5, 0.9), (0.08, 0.28))
_PANEL = _MINIBUS._replace(back=(0.0, 0.3), front=(0.6, 0.9), load="cap")
_PICKUP = Body((0.18, 0.28), (0.24, 0.36), (0.22, 0.32), (-0.4, -0.05), (0.35, 0.55), (0.1, 0.26), "bed")
_JEEP = Body((0.22, 0.3), (0.26, 0.36), (0.22, 0.32), (-0.95, -0.4), (0.25, 0.45), (0.03, 0.14), "spare")
_LORRY = Body((0.15, 0.22), (0.16, 0.28), (0.22, 0.32), (0.2, 0.4), (0.65, 0.95), (0.03, 0.12), "box", 3)
_ARMOURED = Body((0.18, 0.24), (0.28, 0.4), (0.06, 0.14), (-0.7, -0.4), (0.3, 0.6), (0.1, 0.3), "turret", 4)
_RAISED = (0.28, 0.46)


def _road(body: Body) -> Builder:
    def build(paint: Colour, trim: Colour, rng: Generator) -> list[Trimesh]:
        wheel, side, tall, back, front, slope = (rng.uniform(*one) for one in body[:6])
        half, floor = rng.uniform(0.34, 0.46), 0.65 * wheel + 3 * max(wheel - 0.26, 0)
        belt, axle, tread = floor + side, rng.uniform(0.55, 0.68), 0.8 * wheel
        nose = belt - rng.uniform(0.02, 0.12)
        outline = [(-1, floor), (1, floor), (0.98, nose), (front, belt), (-0.99, belt)]
        roof = back + (0.04 if back < -0.85 or body.load not in ("", "wing") else slope * 0.8), front - slope
        axles = {2: [-axle, axle], 3: [-0.75, -0.3, axle], 4: [-0.72, -0.24, 0.24, 0.72]}[body.axles]
        parts = [
            slab([(x, half, z) for x, z in outline], paint),
            *cabin((back, front), roof, (0.92 * half, belt - 0.01, belt + tall), paint),
            *wheels(axles, half + 0.03 + tread * np.clip(8 * (wheel - 0.26), 0, 1), wheel, tread),
            *lamps(0.98, -0.98, 0.55 * half, nose - 0.05),
            *(rod((x, -half, wheel), (x, half, wheel), 0.04, STEEL) for x in axles),
            *_load(body.load, back, half, belt, tall, paint if rng.random() < 0.6 else trim, rng),
        ]
        if rng.random() < 0.5:
            parts.append(box((0, 0, floor + 0.6 * side), (rng.uniform(0.6, 1.9), 2 * half + 0.01, 0.3 * side), trim))
        if rng.random() < 0.3:
            parts.append(box((sum(roof) / 2, 0, belt + tall + 0.04), (rng.uniform(0.1, 0.3), 1.2 * half, 0.06), trim))
        return parts

    return build


def _load(
    kind: str, back: float, half: float, belt: float, tall: float, colour: Colour, rng: Generator
) -> list[Trimesh]:
    middle, length = (back - 0.98) / 2, back + 0.96
    if kind in ("cap", "box"):
        height = tall + (rng.uniform(0.05, 0.3) if kind == "box" else 0.02)
        return [box((middle, 0, belt + height / 2), (length, 1.9 * half, height), colour)]
    if kind == "bed":
        return [box((middle, 0, belt), (length - 0.12, 1.6 * half, 0.02), RUBBER)]
    if kind == "wing":
        return _wing(-0.9, half, belt, belt + rng.uniform(0.08, 0.2), colour)
    if kind == "spare":
        return [rod((-1, 0, belt), (-1.12, 0, belt), 0.18, RUBBER)]
    if kind == "turret":
        top = belt + tall + rng.uniform(0.12, 0.24)
        barrel = rod((0, 0, top - 0.07), (rng.uniform(0.5, 1.2), 0, top), 0.04, colour)
        return [rod((-0.1, 0, belt), (-0.1, 0, top), rng.uniform(0.2, 0.34), colour, 0.18), barrel]
    return []


def _wing(x: float, half: float, low: float, high: float, colour: Colour) -> list[Trimesh]:
    return [box((x, 0, high), (0.2, 2 * half, 0.03), colour), rod((x, 0, low), (x, 0, high), 0.04, colour)]


def _racer(paint: Colour, trim: Colour, rng: Generator) -> list[Trimesh]:
    wheel, pod, top = rng.uniform(0.14, 0.21), rng.uniform(0.2, 0.42), rng.uniform(0.24, 0.34)
    nose = [(1, 0.06, 0.07), (1, 0.06, 0.14), (0, 0.16, top), (-0.85, 0.14, top), (-0.85, 0.14, 0.07)]
    return [
        slab(nose, paint),
        box((-0.15, 0, 0.15), (rng.uniform(0.5, 0.9), 2 * pod, 0.15), paint),
        egg((0, 0, top), (rng.uniform(0.12, 0.3), 0.11, 0.1), GLASS),
        *wheels([-0.65, 0.6], rng.uniform(0.42, 0.52), wheel, wheel),
        *both_sides(*(rod((x, 0, wheel), (x, 0.4, wheel), 0.025, STEEL) for x in (-0.65, 0.6))),
        *_wing(0.92, rng.uniform(0.2, 0.45), 0.03, 0.08, trim),
        *_wing(-0.9, rng.uniform(0.2, 0.4), 0.1, top + rng.uniform(0.05, 0.2), trim),
    ]


def _one_of(*kinds: tuple[float, Body | Builder]) -> Builder:
    """A category: some kinds, each with its share."""

    def build(paint: Colour, trim: Colour, rng: Generator) -> list[Trimesh]:
        kind = kinds[rng.choice(len(kinds), p=[share for share, _ in kinds])][1]
        stretch = [1, *rng.uniform(1 - _STRETCH, 1 + _STRETCH, 2)]
        own = _road(kind) if isinstance(kind, Body) else kind
        return [part.apply_scale(stretch) for part in own(paint, trim, rng)]

    return build


BUILDERS: dict[str, Builder] = {
    "car": _one_of((0.5, _SALOON), (0.3, _ESTATE), (0.2, _COUPE)),
    "f1car": _one_of((0.9, _racer), (0.1, _COUPE)),
    "heli": _one_of((1, vehicles.BUILDERS["heli"])),
    "mil": _one_of((0.4, _JEEP), (0.3, _LORRY), (0.3, _ARMOURED)),
    "monster": _one_of(*((share, one._replace(wheel=_RAISED)) for share, one in ((0.6, _PICKUP), (0.4, _ESTATE)))),
    "pickup": _one_of((0.85, _PICKUP), (0.15, _PICKUP._replace(load="cap"))),
    "plane": _one_of((1, vehicles.BUILDERS["plane"])),
    "semi": _one_of((0.8, vehicles.BUILDERS["semi"]), (0.2, _LORRY)),
    "tank": _one_of((0.9, vehicles.BUILDERS["tank"]), (0.1, _ARMOURED)),
    "van": _one_of((0.6, _MINIBUS), (0.4, _PANEL)),
}
