"""A model in ONNX Runtime, and how an image is framed for it. This is the only way that a gallery runs a model."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from discnn.gallery.sources import Picture
from discnn.metrics.search import unit
from discnn.models.onnx_encoder import OUTPUTS, OnnxEncoder
from pairs.images import square
from pairs.outline import outline


class Features(NamedTuple):
    """What a model makes of an image. All vectors have length 1.

    ``code`` is the global code. ``middle`` and ``last`` are the (side, side, units) patches of two layers: the first
    tells how a place looks, and the second what it shows. ``box`` is where the model's square lies in the image, as
    left, top, right and bottom in shares of its width and height. ``outline`` marks the object in that square.
    """

    code: np.ndarray
    middle: np.ndarray
    last: np.ndarray
    box: np.ndarray
    outline: np.ndarray

    @property
    def is_cut_out(self) -> bool:
        return not self.outline.all()


class Encoder:
    def __init__(self, model: bytes) -> None:
        self._encoder = OnnxEncoder(model)
        self.about, self.framing = {"int8": self._encoder.is_int8}, self._encoder.framing
        self.centres = dict(zip(OUTPUTS, self._encoder.centres, strict=True))

    def __call__(self, picture: Picture) -> Features:
        """An object with an outline fills the square. Any other image is framed as the model's authors frame it."""
        pixels, inside = picture.pixels, outline(picture.pixels, picture.mask)
        size = np.tile(pixels.shape[1::-1], 2)
        box = self.framing.box(*size[:2]) if inside.all() else square_around(inside)
        mask = Image.fromarray(inside.astype(np.uint8) * 255)
        marked = np.ones((1, 1), bool) if inside.all() else square(mask, self.framing, box, 0)
        code, middle, last = self.run(square(Image.fromarray(pixels), self.framing, box))
        return Features(code, middle, last, box / size, marked > 0)

    def run(self, crop: np.ndarray) -> list[np.ndarray]:
        """The code and both layers' patches of uint8 (size, size, 3). What all patches have in common is taken off."""
        found = self._encoder(crop[None], patch_tokens=True)
        code, *layers = (unit(one[0]) for one in (found.identity, *found.patch_tokens))
        return [code, *(unit(one - self.centres[name]) for name, one in zip(OUTPUTS[1:], layers, strict=True))]


def square_around(inside: np.ndarray) -> np.ndarray:
    """Left, top, right and bottom of the smallest square around what a mask marks."""
    left, top, width, height = cv2.boundingRect(inside.astype(np.uint8))
    return np.tile([left + width / 2, top + height / 2], 2) + np.array([-1, -1, 1, 1]) * max(width, height) / 2
