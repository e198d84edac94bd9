"""Five full-size cars that differ in shape. Lengths are metres, and a profile lists (x, height) from tail to nose."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from trimesh import Trimesh

from pairs.render.parts import Part, centred, joined
from pairs.render.solids import Colour, both_sides, box, egg, rod

Profile = tuple[tuple[float, float], ...]
_DARK, _GLASS, _STEEL = (26, 26, 29), (16, 22, 28), (205, 207, 212)
# Half of a cross-section from the bottom up, as shares of the width and the height.
_BODY = (
    (0, 0),
    (0.9, 0),
    (0.97, 0.08),
    (1, 0.35),
    (1, 0.62),
    (0.98, 0.82),
    (0.93, 0.94),
    (0.8, 0.99),
    (0.4, 1),
    (0, 1),
)
_CABIN = ((1, 0), (0.985, 0.14), (0.92, 0.5), (0.84, 0.85), (0.8, 0.94), (0.72, 0.985), (0.36, 1), (0, 1))


class Model(NamedTuple):
    """``windows`` are the side windows and ``screens`` the rear and front ones, as spans of x."""

    body: Profile
    cabin: Profile
    windows: Profile
    screens: Profile
    half_width: float
    sill: float
    axles: tuple[float, float]
    wheel: float
    roundness: float = 8


MODELS = {
    "sedan": Model(
        ((-2.35, 0.8), (-2.2, 0.97), (-1.4, 1.0), (1.0, 0.96), (2.0, 0.83), (2.35, 0.66)),
        ((-1.6, 0.95), (-0.9, 1.42), (-0.3, 1.48), (0.3, 1.44), (1.1, 0.92)),
        ((-1.25, -0.33), (-0.23, 0.9)),
        ((-1.52, -0.92), (0.34, 1.04)),
        *(0.9, 0.2, (-1.38, 1.45), 0.34),
    ),
    "compact": Model(
        ((-1.5, 0.7), (-1.35, 0.95), (0.6, 0.98), (1.2, 0.86), (1.5, 0.58)),
        ((-1.4, 0.9), (-1.0, 1.45), (-0.3, 1.66), (0.35, 1.52), (0.9, 0.92)),
        ((-1.1, -0.45), (-0.35, 0.72)),
        ((-1.33, -0.98), (0.36, 0.84)),
        *(0.78, 0.2, (-0.92, 0.95), 0.3, 3.5),
    ),
    "van": Model(
        ((-2.3, 1.25), (1.4, 1.25), (2.1, 1.1), (2.3, 0.85)),
        ((-2.27, 1.2), (-2.2, 2.3), (0.3, 2.36), (1.05, 2.2), (1.8, 1.16)),
        ((0.45, 1.6),),
        ((1.12, 1.72),),
        *(0.98, 0.24, (-1.35, 1.5), 0.35, 14),
    ),
    "pickup": Model(
        ((-2.5, 0.98), (-0.5, 0.98), (-0.4, 1.28), (1.2, 1.3), (2.35, 1.24), (2.5, 1.08)),
        ((-0.48, 1.24), (-0.36, 1.92), (0.1, 1.96), (0.65, 1.92), (1.15, 1.25)),
        ((-0.25, 1.0),),
        ((-0.46, -0.38), (0.7, 1.1)),
        *(0.98, 0.46, (-1.5, 1.6), 0.44, 16),
    ),
    "sports": Model(
        ((-2.2, 0.72), (-2.0, 0.86), (-1.3, 0.88), (0.2, 0.76), (1.35, 0.78), (1.9, 0.58), (2.25, 0.36)),
        ((-1.7, 0.8), (-0.7, 1.1), (-0.35, 1.13), (0.0, 1.08), (0.85, 0.72)),
        ((-0.9, 0.6),),
        ((-1.5, -0.75), (0.02, 0.78)),
        *(0.98, 0.12, (-1.35, 1.35), 0.33, 5),
    ),
}


@cache
def car(name: str, paint: Colour) -> list[Part]:
    """Centred on the origin, with its nose along x."""
    model = MODELS[name]
    (tail, _), (nose, _), half = model.body[0], model.body[-1], model.half_width
    top = PchipInterpolator(*np.transpose(model.body))

    def width(x: np.ndarray) -> np.ndarray:
        return half * (1 - 0.3 * np.abs((2 * x - nose - tail) / (nose - tail)) ** model.roundness)

    x = np.linspace(tail, nose, 72)
    gap = (model.wheel + 0.06) ** 2 - np.subtract.outer(x, model.axles) ** 2
    bottom = np.where(gap > 0, model.wheel + np.sqrt(np.abs(gap)), model.sill).max(axis=1)
    parts = [_loft(x, width(x), np.minimum(bottom, top(x) - 0.04), top(x), _BODY, paint)]

    x = np.union1d(np.linspace(model.cabin[0][0], model.cabin[-1][0], 20), np.ravel(model.windows + model.screens))
    roof = PchipInterpolator(*np.transpose(model.cabin))(x)
    base = np.full_like(x, min(model.cabin[0][1], model.cabin[-1][1]) - 0.02)
    cabin = _loft(x, (0.8 if name == "sports" else 0.92) * width(x), base, roof, _CABIN, paint)
    middle = cabin.corners.mean(axis=1)
    share = np.abs(middle[:, 1]) / np.interp(middle[:, 0], x, (0.8 if name == "sports" else 0.92) * width(x))
    is_glass = _within(middle[:, 0], model.windows) & (share > 0.84) & (share < 0.985)
    is_glass |= _within(middle[:, 0], model.screens) & (share < 0.72)
    parts += [cabin.only(~is_glass), cabin.only(is_glass).painted(_GLASS, "glass")]
    return centred(joined(parts + _fittings(name, model, paint, float(top(nose - 0.12)), float(top(tail + 0.05)))))


def _within(x: np.ndarray, spans: Profile) -> np.ndarray:
    return np.any([(x > start) & (x < end) for start, end in spans], axis=0)


def _loft(x: np.ndarray, width: np.ndarray, low: np.ndarray, high: np.ndarray, half: Profile, paint: Colour) -> Part:
    """A skin over one cross-section at each x, closed at both ends."""
    across, up = np.array([*half, *((-y, z) for y, z in reversed(half[:-1]))], float).T
    rings = np.stack(
        np.broadcast_arrays(x[:, None], np.outer(width, across), np.outer(high - low, up) + low[:, None]), 2
    )
    first, last = (np.broadcast_to(ring.mean(axis=0), (1, *ring.shape)) for ring in rings[[0, -1]])
    rings = np.concatenate([first, rings, last])
    grid = np.arange(rings[..., 0].size).reshape(rings.shape[:2])
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    skin = Trimesh(rings.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3))
    return Part.of(skin, "gloss", paint).only(skin.area_faces > 1e-9)


def _fittings(name: str, model: Model, paint: Colour, front: float, back: float) -> list[Part]:
    """Wheels, lamps and what only one model has. ``front`` and ``back`` are the body's heights at its ends."""
    (tail, _), (nose, lip), half, wheel = model.body[0], model.body[-1], model.half_width, model.wheel
    dark = [box((sum(model.axles) / 2, 0, wheel + 0.1), (np.ptp(model.axles) + 2.4 * wheel, 1.4 * half, wheel), _DARK)]
    dark += [box((nose, 0, (lip + model.sill) / 2), (0.04, 0.75 * half, 0.5 * (lip - model.sill)), _DARK)]
    dark += [box((x, 0, model.sill + 0.04), (0.12, 1.36 * half, 0.1), _DARK) for x in (tail, nose)]
    steel = []
    for x in model.axles:
        dark += both_sides(rod((x, half - 0.26, wheel), (x, half + 0.01, wheel), wheel, _DARK))
        steel += both_sides(rod((x, half - 0.1, wheel), (x, half + 0.025, wheel), 0.62 * wheel, _STEEL))
    screen, belt = model.cabin[-1]
    glossy = both_sides(
        egg((nose - 0.1, 0.56 * half, front - 0.14), (0.16, 0.2, 0.1), (255, 252, 235)),
        box((tail + 0.04, 0.56 * half, back - 0.16), (0.12, 0.3, 0.13), (200, 15, 15)),
        egg((screen - 0.3, half + 0.04, belt + 0.12), (0.06, 0.12, 0.07), paint),
    )
    if name == "pickup":
        glossy += both_sides(box((-1.45, half - 0.07, 1.12), (2.0, 0.1, 0.34), paint))
        glossy += [box((-2.44, 0, 1.12), (0.08, 2 * half - 0.1, 0.34), paint)]
        dark += [box((-1.45, 0, 0.99), (1.9, 2 * half - 0.24, 0.03), _DARK)]
    if name == "sports":
        dark += [
            box((-2.0, 0, 1.14), (0.38, 1.9, 0.04), _DARK),
            *both_sides(box((-1.95, 0.5, 1), (0.2, 0.05, 0.3), _DARK)),
        ]
    kinds = {"matte": dark, "metal": steel, "gloss": glossy}
    return [Part.of(solid, finish) for finish, solids in kinds.items() for solid in solids]
