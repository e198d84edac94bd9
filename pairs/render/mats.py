"""The patterned mats that toys stand on: iLab's backgrounds."""

import cv2
import numpy as np
from numpy.random import Generator

_SIDE = 128
_TINTS = ((200, 180, 150), (172, 178, 186), (160, 182, 160), (192, 170, 172))
_MAP_COLOURS = np.array([(120, 165, 215), (225, 215, 190), (200, 195, 190), (135, 180, 115)])  # water to parks
_ROAD_COLOURS = ((250, 250, 245), (245, 205, 80), (70, 70, 75), (220, 90, 70))
# Stronger ink makes the fleet harder. At this strength its baseline is as often right as that of Zhao et al.
_INK, _PAPER = 0.4, (200, 195, 180)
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


def printed_map(number: int, rng: Generator) -> np.ndarray:
    """A town's map, as iLab's toys stand on. Each number is one print, so it does not tell which toy stands on it."""
    own, side = np.random.default_rng([25, number]), 2 * _SIDE
    land = cv2.resize(blotches(int(own.integers(4, 9)), own) + 0.3 * blotches(24, own), (side, side))
    colours = (_MAP_COLOURS + own.normal(0, 18, _MAP_COLOURS.shape)) * own.uniform(0.6, 1.05)
    sheet = colours[np.digitize(land, np.sort(own.normal(0, 0.8, len(colours) - 1)))].clip(0, 255).astype(np.uint8)
    for _ in range(own.integers(20, 90)):
        corners = cv2.boxPoints((own.uniform(0, side, 2).tolist(), own.uniform(5, 26, 2).tolist(), own.uniform(0, 90)))
        cv2.fillConvexPoly(sheet, corners.astype(np.int32), (own.uniform(50, 220) + own.normal(0, 25, 3)).tolist())
    for _ in range(own.integers(8, 20)):
        road = own.uniform(0, side, 2) + np.cumsum(own.normal(0, 40, 2) + own.normal(0, 14, (8, 2)), axis=0)
        colour = _ROAD_COLOURS[own.integers(len(_ROAD_COLOURS))]
        cv2.polylines(sheet, [road.astype(np.int32)], False, colour, int(own.integers(1, 7)), cv2.LINE_AA)
    return _INK * sheet + (1 - _INK) * np.array(_PAPER)


def blotches(across: int, rng: Generator) -> np.ndarray:
    return cv2.resize(rng.normal(size=(across, across)), (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)
