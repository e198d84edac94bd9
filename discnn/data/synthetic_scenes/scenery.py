"""All that is no object: backgrounds, distractors, hands, and the edges of shelves."""

from collections.abc import Sequence

import cv2
import numpy as np

from discnn.data.light import shaded
from discnn.data.synthetic_scenes.canvas import Layer, tight

_SHARE_OF_PHOTOGRAPHS = 0.75
_SKIN = np.array([205, 150, 125])


class Scenery:
    """Draws on ``photographs`` of places, each uint8 RGB. With none, all is generated."""

    def __init__(self, photographs: Sequence[np.ndarray] = ()) -> None:
        self._photographs = photographs

    def background(self, rng: np.random.Generator, size: np.ndarray) -> np.ndarray:
        if not (len(self._photographs) and rng.random() < _SHARE_OF_PHOTOGRAPHS):
            return _dead_leaves(rng, size)
        photograph = self._photographs[int(rng.integers(len(self._photographs)))]
        centre = rng.uniform(0.3, 0.7, 2) * photograph.shape[1::-1]
        zoom = rng.uniform(0.8, 1.8) * size.max() / min(photograph.shape[:2])
        matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(-180, 180) * rng.random() ** 2, zoom)
        matrix[:, 2] = matrix[:, 2] + size / 2 - centre
        part = cv2.warpAffine(photograph, matrix, size.tolist(), borderMode=cv2.BORDER_REFLECT)
        return cv2.convertScaleAbs(part, alpha=rng.uniform(0.35, 1.15))

    def distractor(self, rng: np.random.Generator, side: float, like: Layer) -> Layer:
        """A thing that is no object, so that neither a pasted edge nor the colour of the layer ``like`` marks one."""
        side = max(round(side), 8)
        if rng.random() < 0.3:
            alpha = np.maximum(*(_shape(rng, side) for _ in range(2)))
            return tight(Layer(np.dstack([self.background(rng, np.array([side, side])), alpha])))
        pixels, colour = np.zeros((side, side, 4), np.uint8), _dull(rng, 70)
        if rng.random() < 0.5 and len(own := like.pixels[like.pixels[..., 3] > 127]):
            colour = own[rng.integers(len(own)), :3] * rng.uniform(0.9, 1.4)
        for _ in range(rng.integers(1, 6)):
            inside = _shape(rng, side)
            paint = (_dull(rng, 70) if rng.random() < 0.25 else colour).clip(0, 255)
            part = np.dstack([shaded(rng, paint.astype(np.float32), _inflated(rng, inside)), inside])
            if rng.random() < 0.2:
                _write(rng, part, rng.uniform(0.2, 0.6, 2) * side, side / 8)
                part[..., 3] = inside
            np.copyto(pixels, part, where=inside[..., None] > 0)
        return tight(Layer(pixels))


def hand(rng: np.random.Generator, side: float) -> Layer:
    """A few thick strokes from one point, as fingers or cables are."""
    side = max(round(side), 8)
    alpha, towards = np.zeros((side, side), np.uint8), rng.uniform(0, 2 * np.pi)
    start = 0.5 - 0.4 * np.array([np.cos(towards), np.sin(towards)])
    for angle in rng.normal(towards, 0.35, rng.integers(1, 5)):
        ends = side * np.array([start, start + rng.uniform(0.4, 0.8) * np.array([np.cos(angle), np.sin(angle)])])
        first, last = ends.astype(int).tolist()
        cv2.line(alpha, first, last, 255, max(1, int(side * rng.uniform(0.06, 0.2))), cv2.LINE_AA)
    colour = _SKIN * rng.uniform(0.4, 1.15) + rng.normal(0, 8, 3) if rng.random() < 0.6 else _dull(rng, 40)
    return tight(Layer(np.dstack([shaded(rng, colour.astype(np.float32), _inflated(rng, alpha)), alpha])))


def ledge(rng: np.random.Generator, width: int, height: float) -> Layer:
    """The front edge of a shelf, with its tickets."""
    height = max(round(height), 2)
    bands = (_dull(rng, 12) * rng.uniform(0.4, 1.2, (rng.integers(2, 7), 1, 1))).clip(0, 255).astype(np.uint8)
    pixels = cv2.resize(bands, (width, height), interpolation=cv2.INTER_NEAREST)
    for left in rng.uniform(0, width, rng.integers(1 + width // (3 * height))):
        corners = np.array([[left, 0.1 * height], [left + rng.uniform(1, 2.5) * height, 0.9 * height]])
        first, last = corners.astype(int).tolist()
        cv2.rectangle(pixels, first, last, (_dull(rng, 30) / 3 + 170).tolist(), cv2.FILLED)
        _write(rng, pixels, np.array([left, 0.7 * height]), height / 3)
    return Layer(cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA))


def _dull(rng: np.random.Generator, colourful: float) -> np.ndarray:
    return (rng.uniform(10, 245) + rng.normal(0, colourful, 3)).clip(0, 255)


def _write(rng: np.random.Generator, pixels: np.ndarray, at: np.ndarray, height: float) -> None:
    word, ink = "".join(map(chr, rng.integers(48, 91, rng.integers(2, 7)))), _dull(rng, 30) * rng.random()
    cv2.putText(
        pixels, word, at.astype(int).tolist(), cv2.FONT_HERSHEY_SIMPLEX, height / 22, ink.tolist(), 1, cv2.LINE_AA
    )


def _shape(rng: np.random.Generator, side: int) -> np.ndarray:
    """uint8 (side, side): an ellipse, a rectangle or a polygon near the middle."""
    inside, kind = np.zeros((side, side), np.uint8), rng.integers(3)
    box = (rng.uniform(0.35, 0.65, 2) * side).tolist(), (rng.uniform(0.15, 0.7, 2) * side).tolist(), rng.uniform(0, 180)
    if kind == 0:
        return cv2.ellipse(inside, box, 255, cv2.FILLED)
    corners = cv2.boxPoints(box) if kind == 1 else cv2.convexHull(rng.uniform(0.1, 0.9, (6, 2)).astype("f4") * side)
    return cv2.fillConvexPoly(inside, corners.astype(np.int32), 255)


def _inflated(rng: np.random.Generator, inside: np.ndarray) -> np.ndarray:
    """The normals of a body with this outline, which is round, or flat with rounded edges."""
    distance = cv2.distanceTransform(inside, cv2.DIST_L2, 3).clip(0, len(inside))
    radius = distance.max() * rng.uniform(0.2, 1)
    height = cv2.GaussianBlur(
        np.sqrt((radius**2 - (radius - distance).clip(0) ** 2).clip(0), dtype=np.float32), (0, 0), 1.5
    )
    down, across = np.gradient(height)
    normals = np.dstack([-across, -down, -np.ones_like(height)])
    return normals / np.sqrt(1 + across**2 + down**2)[..., None]


def _dead_leaves(rng: np.random.Generator, size: np.ndarray) -> np.ndarray:
    """A heap of shapes of many sizes, which has the statistics of photographs, with some lines and writing."""
    pixels = cv2.resize(rng.integers(10, 230, (3, 3, 1), np.uint8).repeat(3, axis=2), size.tolist())
    colourful, shapes = rng.uniform(5, 70), int(200 * rng.random())
    for radius in sorted(size.max() * 0.012 / rng.uniform(0.05, 1, shapes), reverse=True):
        colour, at, kind = _dull(rng, colourful).tolist(), rng.random(2) * size, rng.random()
        box = at.tolist(), (radius * np.exp(rng.normal(0.6, 0.8, 2))).tolist(), rng.normal(0, 30)
        if kind < 0.25:
            cv2.ellipse(pixels, box, colour, cv2.FILLED, cv2.LINE_AA)
        elif kind < 0.35:
            _write(rng, pixels, at, 1.5 * radius)
        elif kind < 0.42:
            cv2.line(
                pixels, at.astype(int).tolist(), (rng.random(2) * size).astype(int).tolist(), colour, 2, cv2.LINE_AA
            )
        else:
            cv2.fillConvexPoly(pixels, cv2.boxPoints(box).astype(np.int32), colour, cv2.LINE_AA)
    light = cv2.resize(np.exp(rng.normal(-0.25, 0.3, (6, 6, 1))).astype(np.float32).repeat(3, axis=2), size.tolist())
    return cv2.GaussianBlur(cv2.multiply(pixels, light, dtype=cv2.CV_8U), (0, 0), 0.6)
