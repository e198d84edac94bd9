"""A model in ONNX Runtime, and how an image is framed for it. This is the only way that a gallery runs a model."""

import json
from typing import NamedTuple

import cv2
import numpy as np
import onnxruntime
from PIL import Image

from discnn.gallery.sources import Picture
from pairs.cpus import compute_threads
from pairs.images import Framing
from pairs.outline import outline

OUTPUTS = ("code", "middle", "last")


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


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors along the last axis to length 1."""
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + 1e-12)[..., None]


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = compute_threads()
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the second stage
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Encoder:
    """Runs a file that ``conversion`` wrote. Images go one at a time, so that no answer depends on another image."""

    def __init__(self, model: bytes) -> None:
        self._session = open_session(model)
        self.about = json.loads(self._session.get_modelmeta().custom_metadata_map["discnn"])
        self.framing = Framing(**self.about["framing"])
        self.centres = {name: np.array(values, np.float32) for name, values in self.about["centres"].items()}

    def __call__(self, picture: Picture) -> Features:
        """An object with an outline fills the square. Any other image is framed as the model's authors frame it."""
        pixels, inside = picture.pixels, outline(picture.pixels, picture.mask)
        size = np.tile(pixels.shape[1::-1], 2)
        box = self._own_box(*size[:2]) if inside.all() else square_around(inside)
        marked = np.ones((1, 1), bool) if inside.all() else cut(inside.astype(np.uint8) * 255, box, self.framing, 0)
        code, middle, last = self.run(cut(pixels, box, self.framing))
        return Features(code, middle, last, box / size, marked > 0)

    def run(self, square: np.ndarray) -> list[np.ndarray]:
        """The code and both layers' patches of uint8 (size, size, 3). What all patches have in common is taken off."""
        code, *layers = map(unit, self._session.run(OUTPUTS, {"image": square}))
        return [code, *(unit(one - self.centres[name]) for name, one in zip(OUTPUTS[1:], layers, strict=True))]

    def _own_box(self, width: int, height: int) -> np.ndarray:
        share = self.framing.crop_share
        across, down = {
            "crop": (share * min(width, height),) * 2,
            "squash": (share * width, share * height),
            "stretch": (width, height),
            "pad": (max(width, height),) * 2,
        }[self.framing.fit]
        return np.array([width - across, height - down, width + across, height + down]) / 2


def square_around(inside: np.ndarray) -> np.ndarray:
    """Left, top, right and bottom of the smallest square around what a mask marks."""
    left, top, width, height = cv2.boundingRect(inside.astype(np.uint8))
    return np.tile([left + width / 2, top + height / 2], 2) + np.array([-1, -1, 1, 1]) * max(width, height) / 2


def cut(pixels: np.ndarray, box: np.ndarray, framing: Framing, fill: int | None = None) -> np.ndarray:
    """A box of an image at the model's size. Beyond the image it has ``fill``, or the colour of the border."""
    height, width = pixels.shape[:2]
    left, top, right, bottom = np.ceil(np.maximum(box * [-1, -1, 1, 1] - [0, 0, width, height], 0)).astype(int)
    if left or top or right or bottom:
        border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
        colour = np.median(border, axis=0).tolist() if fill is None else fill
        pixels = cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_CONSTANT, value=colour)
    resample = Image.Resampling[framing.interpolation.upper()]
    return np.asarray(Image.fromarray(pixels).resize((framing.size,) * 2, resample, tuple(box + [left, top] * 2)))
