"""The patterned mats that toys stand on: iLab's backgrounds."""

import cv2
import numpy as np
from numpy.random import Generator

_SIDE = 128
_TINTS = ((200, 180, 150), (172, 178, 186), (160, 182, 160), (192, 170, 172))
MATS = len(_TINTS) ** 2


def mat(number: int, rng: Generator) -> np.ndarray:
    """Mat 0 to ``MATS - 1`` as sRGB from 0 to 255, (side, side, 3): boards, tiles, blotches or weave.

    Colours are pale and contrast is low, so that every paint and the shadow stand out.
    """
    rows, columns = np.mgrid[:_SIDE, :_SIDE]
    patterns = (
        rng.uniform(-1, 1, _SIDE)[rows // 16] - 1.5 * (rows % 16 == 0),
        (rows // 16 + columns // 16) % 2 * 1.6 - 0.8,
        blotches(12, rng),
        0.7 * (np.sin(rows * np.pi / 8) + np.sin(columns * np.pi / 8)),
    )
    shade = 1 + 0.05 * patterns[number % 4] + 0.015 * blotches(48, rng)
    return shade[..., None] * _TINTS[(number + number // 4) % 4]


def blotches(across: int, rng: Generator) -> np.ndarray:
    return cv2.resize(rng.normal(size=(across, across)), (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)
