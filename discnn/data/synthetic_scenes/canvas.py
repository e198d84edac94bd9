"""A scene as it is painted, layer over layer, and the labels of its patches."""

from typing import NamedTuple

import cv2
import numpy as np

# What a patch shows, where that is none of the gallery's objects.
BACKGROUND, UNKNOWN = -1, -2


class Layer(NamedTuple):
    """One thing, cut to its box.

    Attributes:
        pixels: uint8 RGBA (height, width, 4).
        object: its number in the gallery, or ``BACKGROUND`` or ``UNKNOWN``.
        places: float32 (height, width, 3): where each pixel lies on the object. On a mesh that is a point in the unit
            ball. On a view it is x and y from -1 to 1, and the view's number times four, so that two views lie apart.
        changed: for a look-alike, the pixels in which it differs from the object.
    """

    pixels: np.ndarray
    object: int = BACKGROUND
    places: np.ndarray | None = None
    changed: np.ndarray | None = None

    @property
    def size(self) -> np.ndarray:
        return np.array(self.pixels.shape[1::-1])


class PatchLabels(NamedTuple):
    """What each patch of a (side, side) grid shows at its centre.

    Attributes:
        object: the object's number, or ``BACKGROUND`` or ``UNKNOWN``.
        instance: which copy of any object it is, or -1.
        is_main: whether it belongs to the object that the scene is a picture of.
        is_lookalike: whether it belongs to a look-alike. Its unchanged patches have the original's ``object``.
        place: (side, side, 3), as in a ``Layer``.
        box: (side, side, 4): the instance's left, top, right and bottom, hidden parts too, in shares of the scene.
    """

    object: np.ndarray
    instance: np.ndarray
    is_main: np.ndarray
    is_lookalike: np.ndarray
    place: np.ndarray
    box: np.ndarray


class Instance(NamedTuple):
    object: int
    box: tuple[int, int, int, int]
    is_main: bool
    is_lookalike: bool


class Scene:
    """``pixels`` is uint8 RGB. It starts as the background, and is painted over."""

    def __init__(self, background: np.ndarray) -> None:
        self.pixels, self.instances = background, list[Instance]()
        self._objects = np.full(background.shape[:2], BACKGROUND, np.int32)
        self._instances = np.full(background.shape[:2], -1, np.int16)
        self._places = np.zeros((*background.shape[:2], 3), np.float32)

    @property
    def size(self) -> np.ndarray:
        return np.array(self.pixels.shape[1::-1])

    def paste(self, layer: Layer, centre: np.ndarray, is_main: bool = False) -> None:
        if not (overlap := self._overlap(layer, centre)):
            return
        here, there, box = overlap
        alpha = layer.pixels[there][..., 3] * np.float32(1 / 255)
        colours = cv2.cvtColor(layer.pixels[there], cv2.COLOR_RGBA2RGB)
        self.pixels[here] = cv2.blendLinear(colours, self.pixels[here], alpha, 1 - alpha)
        shown, is_instance = alpha > 0.5, layer.object != BACKGROUND
        self._objects[here][shown] = layer.object
        self._instances[here][shown] = len(self.instances) if is_instance else -1
        if layer.changed is not None:
            self._objects[here][shown & layer.changed[there]] = UNKNOWN
        if layer.places is not None:
            np.copyto(self._places[here], layer.places[there], where=shown[..., None])
        if is_instance:
            self.instances.append(Instance(layer.object, box, is_main, layer.changed is not None))

    def darken(self, layer: Layer, centre: np.ndarray, strength: float) -> None:
        """Cast a layer's soft shadow."""
        reach = max(layer.size.max() // 8, 1)
        soft = Layer(cv2.blur(np.pad(layer.pixels[..., 3], reach), (reach, reach))[..., None])
        if overlap := self._overlap(soft, centre):
            self.pixels[overlap[0]] = self.pixels[overlap[0]] * (
                1 - np.float32(strength / 255) * soft.pixels[overlap[1]]
            )

    def hidden_share(self, layer: Layer, centre: np.ndarray) -> float:
        """How much of the main object's visible part a layer would hide."""
        is_main = np.array([*(one.is_main for one in self.instances), False])[self._instances]
        if not (overlap := self._overlap(layer, centre)):
            return 0.0
        return (is_main[overlap[0]] & (layer.pixels[overlap[1]][..., 3] > 127)).sum() / max(is_main.sum(), 1)

    def _overlap(self, layer: Layer, centre: np.ndarray) -> tuple[tuple, tuple, tuple[int, int, int, int]] | None:
        """The shared part in the scene and in the layer, and the layer's box."""
        start = np.rint(centre - layer.size / 2).astype(int)
        (left, top), (right, bottom) = start.clip(0), np.minimum(start + layer.size, self.size)
        if left >= right or top >= bottom:
            return None
        x, y = start
        there = np.s_[top - y : bottom - y, left - x : right - x]
        return np.s_[top:bottom, left:right], there, (x, y, *(start + layer.size))

    def labels(self, side: int) -> PatchLabels:
        rows, columns = (((np.arange(side) + 0.5) / side * length).astype(int) for length in self.size[::-1])
        at, found = np.ix_(rows, columns), [*self.instances, Instance(BACKGROUND, (0, 0, 0, 0), False, False)]
        _, boxes, is_main, is_lookalike = (np.array(part)[self._instances[at]] for part in zip(*found, strict=True))
        boxes = (boxes / np.tile(self.size, 2)).astype(np.float16)
        places = self._places[at].astype(np.float16)
        return PatchLabels(self._objects[at], self._instances[at], is_main, is_lookalike, places, boxes)


def tight(layer: Layer) -> Layer:
    """Cut to what is opaque."""
    left, top, width, height = cv2.boundingRect((layer.pixels[..., 3] > 64).view(np.uint8))
    box = np.s_[top : top + max(height, 1), left : left + max(width, 1)]
    return layer._replace(pixels=layer.pixels[box], places=None if layer.places is None else layer.places[box])
