"""The backgrounds of synthetic views: the user's photographs of places, or procedurally generated clutter."""

from functools import lru_cache

import cv2
import numpy as np

from discnn.data.synthetic_views.composing import paste, place
from discnn.data.synthetic_views.cutouts import Cutouts

_SCENES = 192
_SHAPES, _OBJECTS = 150, 14
_SHARE_OF_PHOTOGRAPHS = 0.75


class Backgrounds:
    """``backgrounds.draw(rng)`` gives uint8 (size, size, 3): a random part of a photograph or of a generated scene.

    A generated scene is a heap of shapes of many sizes (the "dead leaves" model, which has the statistics of
    photographs), with small copies of the training objects among them.

    Args:
        rows: The cutouts that scenes may show.
        photographs: uint8 (count, side, side, 3), or None.
    """

    def __init__(
        self, cutouts: Cutouts, rows: np.ndarray, size: int, seed: int, photographs: np.ndarray | None
    ) -> None:
        self._cutouts, self._rows, self._size, self._seed, self._photographs = cutouts, rows, size, seed, photographs
        self._scene = lru_cache(_SCENES)(self._generate)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        if self._photographs is not None and rng.random() < _SHARE_OF_PHOTOGRAPHS:
            scene = self._photographs[rng.integers(len(self._photographs))]
        else:
            scene = self._scene(int(rng.integers(_SCENES)))
        size, centre = self._size, rng.uniform(0.2, 0.8, 2) * len(scene)
        zoom = rng.uniform(1.4, 3.2) * size / len(scene)
        matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(-40, 40), zoom)
        matrix[:, 2] = matrix[:, 2] + size / 2 - centre
        part = cv2.warpAffine(scene, matrix, (size, size), borderMode=cv2.BORDER_REFLECT)
        return cv2.convertScaleAbs(part, alpha=rng.uniform(0.5, 1.1))

    def _generate(self, number: int) -> np.ndarray:
        rng, size, side = np.random.default_rng([self._seed, 11, number]), self._size, 2 * self._size
        scene = cv2.resize(rng.integers(40, 230, (3, 3, 1), np.uint8).repeat(3, axis=2), (side, side))
        colourful, shapes = rng.uniform(5, 70), int(_SHAPES * rng.random() ** 0.5)
        for radius in sorted(side * 0.015 / rng.uniform(0.05, 1, shapes), reverse=True):
            colour = (rng.uniform(0, 255) + rng.normal(0, colourful, 3)).clip(0, 255).tolist()
            box = (
                rng.uniform(0, side, 2).tolist(),
                (radius * np.exp(rng.normal(0.6, 0.8, 2))).tolist(),
                rng.normal(0, 30),
            )
            if rng.random() < 0.3:
                cv2.ellipse(scene, box, colour, cv2.FILLED, cv2.LINE_AA)
            else:
                cv2.fillConvexPoly(scene, cv2.boxPoints(box).astype(np.int32), colour, cv2.LINE_AA)
        for row in rng.choice(self._rows, rng.integers(_OBJECTS)):
            angles, scale, start = rng.uniform(-30, 30, 3), rng.uniform(0.2, 0.5), rng.uniform(-0.5, 1.5, 2)
            for copy in range(rng.integers(1, 5)):  # in a row, as on a shelf
                placed = place(size, angles, scale, start + np.array([0.45 * scale * copy, 0])).homography
                scene = paste(scene, cv2.warpPerspective(self._cutouts[row], placed, (side, side)))
        return cv2.GaussianBlur(scene, (0, 0), 0.6)
