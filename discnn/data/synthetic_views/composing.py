"""Drawing one synthetic view with OpenCV: the background, other objects, the object, occluders, and the light."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from discnn.data.light import OF_VIEWS, hue_turned

_CAMERA_DISTANCE = 1.8  # in widths of the frame, about that of a phone at arm's length
_SHIFT = 0.12
_LEAST_VISIBLE = 0.65


class Placement(NamedTuple):
    """``homography`` maps source pixels to view pixels. ``rotation`` is the 3D rotation behind it, in camera axes."""

    homography: np.ndarray
    rotation: np.ndarray


def place(size: int, angles: ArrayLike, scale: float, shift: ArrayLike) -> Placement:
    """Treat a square image as a flat card, rotate it about its centre, and project it with a pinhole camera.

    Args:
        angles: Yaw, pitch and roll in degrees, applied in that order. A positive roll is clockwise.
        scale: The size of the card's centre, relative to the source.
        shift: Where that centre goes, in frames right and down from the middle.
    """
    pitch, yaw, roll = (cv2.Rodrigues(turn)[0] for turn in np.diag(np.radians(angles)[[1, 0, 2]]))
    rotation, middle = roll @ pitch @ yaw, (size - 1) / 2
    to_card = np.array([[1, 0, -middle], [0, 1, -middle], [0, 0, size]]) / size
    to_camera = np.column_stack([rotation[:, :2], [0, 0, _CAMERA_DISTANCE]])
    focal, (right, down) = scale * size * _CAMERA_DISTANCE, middle + size * np.asarray(shift)
    return Placement(np.array([[focal, 0, right], [0, focal, down], [0, 0, 1]]) @ to_camera @ to_card, rotation)


def random_placement(rng: np.random.Generator, cutout: np.ndarray, tilt: float, roll: float) -> Placement:
    """Near the middle, and turned by up to ``tilt`` degrees out of the image's plane and ``roll`` within it.

    The scale ranges from about the source's own to one at which the object fills most of the frame.
    """
    angles = rng.triangular(-1, 0, 1, 3) * [tilt, tilt, 0] + [0, 0, rng.uniform(-roll, roll)]
    centring, extent = centred(cutout)
    scales = np.clip(0.6 / extent, None, 0.85), np.clip(0.9 / extent, 1.15, None)
    placed = place(len(cutout), angles, np.exp(rng.uniform(*np.log(scales))), rng.triangular(-_SHIFT, 0, _SHIFT, 2))
    return placed._replace(homography=placed.homography @ centring)


def centred(cutout: np.ndarray) -> tuple[np.ndarray, float]:
    """The homography that moves an object to the middle of its frame, and the share of the frame that it spans."""
    left, top, width, height = cv2.boundingRect(cv2.extractChannel(cutout, 3))
    across, down = (len(cutout) - width) / 2 - left, (len(cutout) - height) / 2 - top
    return np.array([[1, 0, across], [0, 1, down], [0, 0, 1]]), max(width, height) / len(cutout)


def paste(canvas: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """Lay RGBA over RGB, in place."""
    alpha = cv2.extractChannel(layer, 3)
    left, top, width, height = cv2.boundingRect(alpha)
    if width:
        box = np.s_[top : top + height, left : left + width]
        weight = alpha[box] * np.float32(1 / 255)
        canvas[box] = cv2.blendLinear(cv2.cvtColor(layer[box], cv2.COLOR_RGBA2RGB), canvas[box], weight, 1 - weight)
    return canvas


def warp(cutout: np.ndarray, homography: np.ndarray, size: int) -> np.ndarray:
    return cv2.warpPerspective(cutout, homography, (size, size))


def compose(
    rng: np.random.Generator,
    cutout: np.ndarray,
    placement: Placement,
    background: np.ndarray,
    others: Sequence[np.ndarray],
    occlusion: float,
) -> tuple[np.ndarray, np.ndarray]:
    """One synthetic view, uint8 (size, size, 3), and the mask of its object's visible pixels.

    Args:
        cutout: The object, RGBA (size, size, 4).
        background: RGB (size, size, 3), which is drawn on.
        others: Cutouts of other objects, to stand beside it.
        occlusion: The chance that one of those, or a plain shape, stands in front.
    """
    size, canvas = len(cutout), background
    layers = [warp(other, _aside(rng, size), size) for other in others]
    front = None
    if rng.random() < occlusion:
        front = layers.pop() if layers and rng.random() < 0.4 else OF_VIEWS.unevenly(rng, _blob(rng, size))
    own = OF_VIEWS.unevenly(rng, warp(cutout, placement.homography, size))
    visible = own[..., 3] > 127
    if front is not None and (left := visible & (front[..., 3] < 128)).sum() >= _LEAST_VISIBLE * visible.sum():
        layers, visible = [*layers, own, front], left
    else:
        layers.append(own)
    for layer in layers:
        canvas = paste(canvas, layer)
    return OF_VIEWS.photographed(rng, canvas), visible


def _aside(rng: np.random.Generator, size: int) -> np.ndarray:
    around, away = rng.uniform(0, 2 * np.pi), rng.uniform(0.33, 0.6)
    shift = away * np.cos(around), away * np.sin(around)
    return place(size, rng.uniform(-1, 1, 3) * 35, rng.uniform(0.35, 0.9), shift).homography


def _blob(rng: np.random.Generator, size: int) -> np.ndarray:
    """An occluder: a few strokes of one dull colour that reach in from the edge, as a hand or a cable does."""
    layer, around = np.zeros((size, size, 4), np.uint8), rng.uniform(0, 2 * np.pi)
    layer[..., :3] = (rng.uniform(60, 210) + rng.uniform(-45, 45, 3)).clip(0, 255)
    alpha, start = np.zeros((size, size), np.uint8), 0.5 + 0.7 * np.array([np.cos(around), np.sin(around)])
    for _ in range(rng.integers(1, 5)):
        end = start + (rng.normal(0.5, 0.13, 2) - start) * rng.uniform(0.6, 1)
        ends = (size * np.array([start, end])).astype(int).tolist()
        cv2.line(alpha, ends[0], ends[1], 255, max(1, int(size * rng.uniform(0.04, 0.16))), cv2.LINE_AA)
    layer[..., 3] = alpha
    return layer


def lookalike(rng: np.random.Generator, cutout: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """A hard negative of the same shape: the hue is rotated, or a band is painted over with the ``donor``."""
    changed = cutout.copy()
    if rng.random() < 0.5:
        changed[..., :3] = hue_turned(rng, cutout[..., :3], 50)
        return changed
    _, top, _, height = cv2.boundingRect(cutout[..., 3].copy())
    share = rng.uniform(0.3, 0.6)
    start = top + int(height * rng.uniform(0, 1 - share))
    band = slice(start, start + max(1, int(height * share)))
    changed[band, :, :3] = paste(changed[band, :, :3].copy(), donor[band, ::-1].copy())
    return changed
