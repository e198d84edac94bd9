"""Which images a render holds: their names, labels and cameras. Nothing here renders.

Angles are degrees in the object's frame. Azimuth 0 faces the nose and 90 the left side; elevation 90
is overhead.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice, product

import numpy as np

from pairs.render.mats import MATS
from pairs.render.solids import Colour
from pairs.render.vehicles import BUILDERS

CATEGORIES = tuple(BUILDERS)
OBJECTS_A_CATEGORY = 8
_PAINTS = ((205, 45, 40), (235, 180, 30), (40, 100, 205), (45, 150, 75))
_TRIMS = ((240, 240, 235), (50, 50, 56), (240, 120, 30), (120, 200, 225))

# iLab's semicircle, as (side of the table, elevation): cameras 0-4 climb one side and 5-10 descend the other.
# The two chains interleave, so that no camera repeats another's view half a turn later.
_ILAB_CAMERAS = [(0, 18 + 12 * step) for step in range(5)] + [(180, 84 - 12 * step) for step in range(6)]
_ILAB_FIRST_BACKGROUND = 7  # iLab's 0-6 are plain, and the paper drops them.
_RGBD_ELEVATIONS = {1: 30, 2: 45, 4: 60}
_RGBD_FRAMES = 24


@dataclass(frozen=True)
class Toy:
    """One physical object, and the mat it stands on."""

    category: str
    number: int
    paint: Colour
    trim: Colour
    mat: int
    seed: int


@dataclass(frozen=True)
class View:
    azimuth: float
    elevation: float
    turn: float  # How far the table has turned. The lamp belongs to the room, so it follows this angle.
    distance: float = 1.0  # At 1 the toy fills the frame.
    aim: tuple[float, float] = (0.0, 0.0)  # Where the camera looks, along the table from the toy's middle.


@dataclass(frozen=True)
class Shot:
    toy: Toy
    view: View
    path: str
    mask: str | None
    labels: dict[str, str | int]

    def row(self) -> dict[str, object]:
        """The manifest's row for this image."""
        angles = {"azimuth": self.view.azimuth, "elevation": self.view.elevation}
        mask = {"mask": self.mask} if self.mask else {}
        return {"path": self.path, "category": self.toy.category, **self.labels, **angles, **mask}


def plan(layout: str, images: int | None, seed: int) -> list[Shot]:
    """The first ``images`` shots of an endless list that takes whole objects from each category in turn."""
    toys = _toys(seed) if images else islice(_toys(seed), OBJECTS_A_CATEGORY * len(CATEGORIES))
    return list(islice((shot for toy in toys for shot in LAYOUTS[layout](toy)), images))


def _toys(seed: int) -> Iterator[Toy]:
    """Every category is dealt the same paints, trims and mats in its own order, so none gives it away."""
    for index, (kind, category) in ((i, c) for i in count() for c in enumerate(CATEGORIES)):
        paint, trim, mat = (
            _deal(cards, index, [seed, kind, deck])
            for deck, cards in enumerate((len(_PAINTS), len(_TRIMS), MATS), start=1)
        )
        rng = np.random.default_rng([seed, kind, 0, index])
        red, green, blue = np.clip(_PAINTS[paint] + rng.integers(-18, 19, 3), 0, 255).tolist()
        yield Toy(category, index + 1, (red, green, blue), _TRIMS[trim], mat, int(rng.integers(2**63)))


def _deal(cards: int, index: int, seed: list[int]) -> int:
    """Card ``index`` from a deck that is shuffled anew each time it runs out."""
    shuffles, place = divmod(index, cards)
    return int(np.random.default_rng([*seed, shuffles]).permutation(cards)[place])


def _ilab(toy: Toy) -> Iterator[Shot]:
    background = _ILAB_FIRST_BACKGROUND + toy.mat
    folder = f"{toy.category}/{toy.category}-{toy.number:04}/background-{background:04}"
    name = f"{toy.category}-i{toy.number:04}"
    for (camera, (side, elevation)), rotation in product(enumerate(_ILAB_CAMERAS), range(8)):
        yield Shot(
            toy,
            View(azimuth=(45 * rotation + side) % 360, elevation=elevation, turn=45 * rotation),
            path=f"{folder}/{name}-b{background:04}-c{camera:02}-r{rotation:02}-l0-f1.png",
            mask=None,
            labels={
                "object": name,
                "sequence": f"{name}-b{background:04}-l0-f1",
                "camera": camera,
                "rotation": rotation,
                "background": background,
                "light": 0,
                "focus": 1,
            },
        )


def _rgbd(toy: Toy) -> Iterator[Shot]:
    name = f"{toy.category}_{toy.number}"
    for (video, elevation), step in product(_RGBD_ELEVATIONS.items(), range(_RGBD_FRAMES)):
        azimuth, frame = step * 360 // _RGBD_FRAMES, 1 + 5 * step
        stem = f"{toy.category}/{name}/{name}_{video}_{frame}"
        yield Shot(
            toy,
            # The camera looks past the toy, which therefore wanders through the frame as the table turns.
            View(azimuth, elevation, turn=azimuth, distance=1.7, aim=(0.25, 0.3)),
            path=f"{stem}.png",
            mask=f"{stem}_mask.png",
            labels={
                "object": name,
                "sequence": f"{name}_{video}",
                "camera": video,
                "frame": frame,
                "crop": "mask",
            },
        )


LAYOUTS: dict[str, Callable[[Toy], Iterator[Shot]]] = {"ilab": _ilab, "rgbd": _rgbd}
