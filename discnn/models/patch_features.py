"""What a head is given for each patch: two layers' patch tokens and the patch's colours, in eight bits."""

import cv2
import numpy as np

from discnn.metrics.search import unit
from discnn.models.encoder import Embeddings
from discnn.models.onnx_encoder import OnnxEncoder

SCALE = 24  # about the standard deviation of the values
CELLS = 2  # along a patch, for the heads that answer on a finer grid
BOX_UNIT = 4  # in cells: the detector gives the log of each distance over this
SHARPNESS = 16  # from the cosine of an embedding and a prototype to their logit
_COLOURS_A_SIDE = 4


def patch_features(encoder: OnnxEncoder, crop: np.ndarray, encoded: Embeddings | None = None) -> np.ndarray:
    """int8 (side, side, units) for one crop. ``encoded`` is the encoder's result for it, if that is at hand."""
    layers = [layer[0] for layer in (encoded or encoder(crop[None], patch_tokens=True)).patch_tokens]
    side, parts = len(layers[0]), []
    for tokens, centre in zip(layers, encoder.centres[1:], strict=True):
        nearest = np.arange(side) * len(tokens) // side  # a convolutional network's last map is coarser
        parts.append(unit(unit(tokens) - centre)[np.ix_(nearest, nearest)] * (SCALE * len(centre) ** 0.5))
    colours = cv2.resize(crop, (side * _COLOURS_A_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    colours = colours.reshape(side, _COLOURS_A_SIDE, side, -1).swapaxes(1, 2).reshape(side, side, -1)
    return np.concatenate([*parts, colours / np.float32(2) - 64], axis=2).round().clip(-127, 127).astype(np.int8)
