"""What a gallery takes from its encoder for one picture: the embedding and a middle layer's patch tokens."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from discnn.metrics.search import unit
from discnn.models.encoder import Embeddings
from discnn.models.onnx_encoder import OnnxEncoder
from discnn.models.patch_features import patch_features
from pairs.images import Picture, square
from pairs.outline import outline


class Features(NamedTuple):
    """The ``embedding`` and the (side, side, units) ``patch_tokens`` of a crop, all of length 1.

    ``box`` is where the crop lies in the picture, as left, top, right and bottom in shares of its width and height.
    ``outline`` marks the object in the crop, and ``for_heads`` are the crop's ``patch_features``.
    """

    embedding: np.ndarray
    patch_tokens: np.ndarray
    box: np.ndarray
    outline: np.ndarray
    for_heads: np.ndarray | None = None

    @property
    def is_cut_out(self) -> bool:
        return not self.outline.all()


def features_of(encoder: OnnxEncoder, picture: Picture, for_heads_too: bool = False) -> Features:
    """An object with an outline fills the crop. Any other picture is framed as the model's authors frame it."""
    image, inside, framing = Image.fromarray(picture.pixels), outline(picture.pixels, picture.mask), encoder.framing
    if inside.all():
        box, marked = framing.box(*image.size), np.ones((1, 1), bool)
    else:
        box = square_around(inside)
        marked = square(Image.fromarray(inside.astype(np.uint8) * 255), framing, box, fill=0) > 0
    crop = square(image, framing, box)
    found = encoder(crop[None], patch_tokens=True)
    for_heads = patch_features(encoder, crop, found) if for_heads_too else None
    return Features(*_centred(encoder, found), box / np.tile(image.size, 2), marked, for_heads)


def encode(encoder: OnnxEncoder, crop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A crop's embedding, and its patch tokens less what all patch tokens have in common."""
    return _centred(encoder, encoder(crop[None], patch_tokens=True))


def _centred(encoder: OnnxEncoder, found: Embeddings) -> tuple[np.ndarray, np.ndarray]:
    return unit(found.identity[0]), unit(unit(found.patch_tokens[0][0]) - encoder.centres[1])


def square_around(inside: np.ndarray) -> np.ndarray:
    """Left, top, right and bottom of the smallest square around what a mask marks."""
    left, top, width, height = cv2.boundingRect(inside.astype(np.uint8))
    return np.tile([left + width / 2, top + height / 2], 2) + np.array([-1, -1, 1, 1]) * max(width, height) / 2
