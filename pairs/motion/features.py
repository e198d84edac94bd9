"""Points on an object that can be found again in another view of it."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

# Images are brought into this range of longer sides: small ones for more points, large ones for speed.
_SIDES = 256, 1024
_MOST_POINTS = 1500
_NEAREST_RATIO = 0.85
# A point that moves less than this many pixels belongs to the room, and would outvote a turning object.
_STILL_PIXELS = 1.0
# A geometry counts if this many matches fit it to within this many pixels.
FEWEST_INLIERS, MAX_ERROR_PIXELS = 15, 2.0


class Keypoints(NamedTuple):
    """``points`` is (points, 2), x then y, in the image's own pixels. ``pixel`` is the size of a searched pixel."""

    points: np.ndarray
    descriptors: np.ndarray
    pixel: float


def find_features(image: Image.Image, mask: np.ndarray | None = None) -> Keypoints:
    """RootSIFT (Arandjelović and Zisserman, 2012), within a boolean ``mask`` if there is one."""
    scale = np.clip(max(image.size), *_SIDES) / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    grey = np.asarray(image.convert("L").resize(size, Image.Resampling.BICUBIC))
    if mask is not None:
        mask = cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST)
    # OpenCV would keep the strongest points before it applies the mask.
    sift = cv2.SIFT.create(contrastThreshold=0.015, enable_precise_upscale=True)
    found = sorted(sift.detect(grey, mask), key=lambda point: (-point.response, point.pt, point.angle))[:_MOST_POINTS]
    if not found:
        return Keypoints(np.zeros((0, 2)), np.zeros((0, 128), np.float32), 1 / scale)
    found, descriptors = sift.compute(grey, found)  # type: ignore[assignment]
    points = (np.array([point.pt for point in found]) + 0.5) * np.divide(image.size, size) - 0.5
    return Keypoints(points, np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True).clip(1)), 1 / scale)


def match(left: Keypoints, right: Keypoints) -> tuple[np.ndarray, np.ndarray]:
    """Both ends, each (matches, 2), of the mutual and unambiguous matches that move."""
    if min(len(left.points), len(right.points)) < 2:
        return np.zeros((0, 2)), np.zeros((0, 2))
    squares = (2 - 2 * left.descriptors @ right.descriptors.T).clip(0)
    nearest = squares.argmin(axis=1)
    first, second = np.partition(squares, 1, axis=1)[:, :2].T
    kept = (squares.argmin(axis=0)[nearest] == np.arange(len(nearest))) & (first < _NEAREST_RATIO**2 * second)
    # SIFT gives a point once for each of its orientations.
    ends = np.unique(np.hstack([left.points[kept], right.points[nearest[kept]]]), axis=0)
    ends = ends[np.linalg.norm(ends[:, :2] - ends[:, 2:], axis=1) > _STILL_PIXELS * left.pixel]
    return ends[:, :2], ends[:, 2:]
