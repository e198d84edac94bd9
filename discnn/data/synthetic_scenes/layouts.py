"""Where things go: many objects in a wide scene, or one main object in a close one."""

from collections.abc import Sequence

import cv2
import numpy as np

from discnn.data.light import OF_SCENES, compressed
from discnn.data.synthetic_scenes.canvas import Layer, Scene
from discnn.data.synthetic_scenes.scenery import Scenery, hand, ledge
from discnn.data.synthetic_scenes.subjects import Kind, Look, Subject, lookalike

SMALLEST, LARGEST = 0.1, 0.75  # an object's longer side in a wide scene, as a share of the scene's
MARGIN = 1.3  # the side of a crop for the pose head, in longer sides of the object's box
MOST_ROLL = 65.0  # degrees from upright in those crops. Others are rolled upright before the head sees them.
# Crops mostly come from boxes on shelves, and are asked about in boxes. Studio views are asked about in photographs.
_IN_ROWS: dict[Kind, float] = {"mesh": 0.1, "cutout": 0.45, "crop": 0.7, "photograph": 0.2}
_IN_A_BOX: dict[Kind, float] = {"mesh": 0.75, "cutout": 0.2, "crop": 0.8, "photograph": 0.15}
_UPRIGHT: dict[Kind, float] = {"mesh": 0.4, "cutout": 0.75, "crop": 0.92, "photograph": 0.85}
_UNLISTED = 0.12  # the share of look-alikes among the objects of a wide scene
_MOST_HIDDEN = 0.45


class Layouts:
    """Draws one scene with its own random generator. ``cast`` are the objects that it may show."""

    def __init__(self, rng: np.random.Generator, cast: Sequence[Subject], scenery: Scenery) -> None:
        self._rng, self._cast, self._scenery = rng, cast, scenery

    def wide(self, side: int) -> Scene:
        """Objects of about one size, in rows, in a heap or alone."""
        rng, scene = self._rng, Scene(self._scenery.background(self._rng, np.array([side, side])))
        size = side * np.exp(rng.triangular(*np.log([SMALLEST, 0.27, LARGEST])))
        if rng.random() < _IN_ROWS[self._look().kind]:
            self._rows(scene, size)
        else:
            self._heap(scene, size, 1 if rng.random() < 0.1 else min(round(0.8 * (side / size) ** 1.6) + 1, 14))
        scene.pixels = compressed(rng, OF_SCENES.photographed(rng, scene.pixels))
        return scene

    def close(self, side: int, subject: Subject, number: int, is_lookalike: bool) -> Scene:
        """One main object, as a person would photograph it or a detector would box it. ``number`` picks its view."""
        rng, look = self._rng, subject.look(self._rng, number)
        in_a_box = rng.random() < _IN_A_BOX[look.kind]
        span = rng.uniform(0.6, 1.3) if in_a_box else rng.uniform(0.55, 1.1)
        main = self._drawn(look, side * span)
        main = lookalike(rng, main, self._drawn(self._look(), side / 2)) if is_lookalike else main
        if in_a_box:
            size, off_centre = main.size * np.exp(rng.normal(0.02, 0.07, 2)), 0.03
        else:
            size, off_centre = side * np.exp(rng.normal(0, 0.1, 2)), 0.06
        return self._around(main, look, np.rint(size).clip(4).astype(int), off_centre, not in_a_box)

    def posed(self, side: int, subject: Subject) -> Scene:
        """A mesh in a square with a margin, as the pose head is given a detection. Most have to be enlarged."""
        rng, look = self._rng, subject.look(self._rng, 0)
        main = look.draw(rng, side / MARGIN * rng.uniform(0.35, 1.1), rng.triangular(-MOST_ROLL, 0, MOST_ROLL))
        size = round(main.size.max() * MARGIN * np.exp(rng.normal(0, 0.1)))
        return self._around(main, look, np.full(2, max(size, 4)), 0.05, False)

    def _look(self) -> Look:
        return self._cast[int(self._rng.integers(len(self._cast)))].look(self._rng)

    def _drawn(self, look: Look, side: float) -> Layer:
        rng, upright = self._rng, _UPRIGHT[look.kind]
        lean = rng.normal(0, 3 if rng.random() < upright**4 else 18)
        return look.draw(rng, side, lean if rng.random() < upright else rng.uniform(-180, 180))

    def _maybe_unlisted(self, layer: Layer) -> Layer:
        if self._rng.random() >= _UNLISTED:
            return layer
        return lookalike(self._rng, layer, self._drawn(self._look(), layer.size.max()))

    def _stand(self, scene: Scene, layer: Layer, centre: np.ndarray, is_main: bool = False) -> None:
        rng = self._rng
        scene.darken(layer, centre + rng.normal([0, 0.04], 0.05) * layer.size.max(), rng.uniform(0, 0.7))
        scene.paste(layer, centre, is_main)

    def _heap(self, scene: Scene, size: float, count: int) -> None:
        rng, centres = self._rng, [self._rng.uniform(0.2, 0.8, 2) * scene.size]
        things = [
            self._maybe_unlisted(self._drawn(self._look(), size * np.exp(rng.normal(0, 0.3)))) for _ in range(count)
        ]
        for _ in range(rng.integers(count + 4)):
            side = min(size * np.exp(rng.normal(0.3, 0.4)), scene.size.max() / 2)
            things.append(self._scenery.distractor(rng, side, things[rng.integers(count)]))
        depths = rng.random(len(things)) + 0.4 * (np.arange(len(things)) < count)  # most distractors stand behind
        for index in np.argsort(depths):
            around = rng.uniform(0, 2 * np.pi)
            beside = centres[-1] + size * rng.uniform(0.45, 1.0) * np.array([np.cos(around), np.sin(around)])
            centres.append(beside % scene.size if rng.random() < 0.4 else rng.uniform(0.05, 0.95, 2) * scene.size)
            self._stand(scene, things[index], centres[-1])

    def _rows(self, scene: Scene, size: float) -> None:
        """Shelves, with runs of one object side by side, and dim ones behind that do not count."""
        rng, (width, height) = self._rng, scene.size
        if rng.random() < 0.7:
            scene.pixels = cv2.convertScaleAbs(scene.pixels, alpha=rng.uniform(0.1, 0.6), beta=200 * rng.random() ** 6)
        floor, slope, gap = rng.uniform(0.3, 1.3) * size, rng.normal(0, 0.04), rng.uniform(-0.08, 0.15)
        roll = np.degrees(slope) + rng.normal(0, 1.5)
        while floor - size < height:
            left, end = rng.uniform(-0.4, 0.3) * size, width * (1 if rng.random() < 0.8 else rng.uniform(0.3, 1))
            while left < end:
                layer = self._maybe_unlisted(self._look().draw(rng, size * np.exp(rng.normal(-0.1, 0.17)), roll))
                has_back_row = rng.random() < 0.3
                for _ in range(rng.integers(1, 5)):
                    centre = np.array([left + layer.size[0] / 2, floor + slope * left - layer.size[1] / 2])
                    if has_back_row:
                        dim = (layer.pixels * np.array([*[rng.uniform(0.3, 0.7)] * 3, 1])).astype(np.uint8)
                        scene.paste(Layer(dim[: len(dim) // 4 + 1]), centre - layer.size * rng.normal([0, 0.5], 0.04))
                    lit = layer._replace(pixels=OF_SCENES.unevenly(rng, layer.pixels))
                    scene.paste(lit, centre + rng.normal(0, 0.01 * size, 2))
                    left += max(layer.size[0] * (1 + gap + rng.normal(0, 0.04)), 0.1 * size)
                left += size * rng.uniform(0.2, 1.5) * (rng.random() < 0.15)
            edge = ledge(rng, width, thickness := size * rng.uniform(0.08, 0.35))
            shear = np.array([[1, 0, 0], [slope, 1, max(-slope * width, 0)]])
            sheared = cv2.warpAffine(edge.pixels, shear, (width, len(edge.pixels) + round(abs(slope) * width)))
            scene.paste(Layer(sheared), np.array([width / 2, floor + slope * width / 2 + thickness * 0.4]))
            floor += thickness + size * rng.uniform(1.0, 1.7)

    def _around(self, main: Layer, look: Look, size: np.ndarray, off_centre: float, is_roomy: bool) -> Scene:
        """The main object near the middle, with things behind it, beside it and in front."""
        rng, scene, span = self._rng, Scene(self._scenery.background(self._rng, size)), main.size.max()
        centre, setting = size * rng.normal(0.5, off_centre, 2), rng.random()
        if setting < 0.06:
            scene.pixels[:] = 255 if rng.random() < 0.6 else rng.integers(0, 256)
        elif is_roomy and setting < 0.22 and main.changed is None:  # a pile of this one object, as of fruit in a crate
            span *= rng.uniform(0.35, 0.8)
            for _ in range(min(round(3 * (size.max() / span) ** 2), 30)):
                self._stand(scene, look.draw(rng, span, rng.uniform(-180, 180)), rng.random(2) * size, True)
            main = look.draw(rng, span, rng.uniform(-180, 180))
        elif is_roomy and setting < 0.22 + _IN_ROWS[look.kind]:
            self._rows(scene, span * rng.uniform(0.4, 0.9))
            scene.pixels = cv2.GaussianBlur(scene.pixels, (0, 0), rng.uniform(0.3, 1.5))
        else:
            for _ in range(rng.integers(4)):
                self._stand(scene, other := self._neighbour(main), self._beside(main, other, centre))
        self._stand(scene, main, centre, is_main=True)
        for _ in range(rng.choice(3, p=[0.35, 0.45, 0.2])):
            front = hand(rng, span * rng.uniform(0.5, 1)) if is_roomy and rng.random() < 0.7 else self._neighbour(main)
            if scene.hidden_share(front, at := self._beside(main, front, centre)) < _MOST_HIDDEN:
                self._stand(scene, front, at)
        scene.pixels = compressed(rng, OF_SCENES.photographed(rng, scene.pixels))
        return scene

    def _neighbour(self, main: Layer) -> Layer:
        side = main.size.max() * np.exp(self._rng.normal(0, 0.25))
        if self._rng.random() < 0.4:
            return self._scenery.distractor(self._rng, side, main)
        return self._drawn(self._look(), side)

    def _beside(self, main: Layer, other: Layer, centre: np.ndarray) -> np.ndarray:
        around = self._rng.uniform(0, 2 * np.pi)
        return centre + (main.size + other.size) * self._rng.uniform(0.22, 0.5) * [np.cos(around), np.sin(around)]
