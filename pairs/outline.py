"""Foreground segmentation of a studio view or a render."""

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

from pairs.images import border

_WORKING_SIDE = 256
_LEAST_PLAIN_BORDER = 0.6  # an object may touch the frame
_LEAST_STEP, _MOST_STEP = 6, 24  # grey levels by which a pixel must differ from the backdrop
_CLEAR_STEP, _MOSTLY = 48, 0.85  # an object that mostly differs this much needs no gap filling
_WIDEST_GAP = 0.15  # of the object's longer side
_NEARLY_CONVEX = 0.85
_CAMERA_FORMATS = (1, 5 / 4, 4 / 3, 3 / 2, 16 / 9)
_GRABCUT_SIDE = 96


def outline(pixels: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """Find the object in an image, to cut it out or to compare it without its background.

    Args:
        pixels: uint8 (height, width, 3), or (height, width, 4) with alpha.
        mask: booleans of any size that cover the same frame, where the user has them.

    Returns:
        Booleans (height, width), never all false: the mask, else what is opaque, else what stands out from a plain
        backdrop, else the whole image. So ``outline(pixels).all()`` says that the object cannot be cut out.

    Example:
        >>> pixels = np.full((40, 40, 3), 255, np.uint8)
        >>> pixels[10:30, 15:25] = 200, 0, 0
        >>> int(outline(pixels).sum())
        200
    """
    height, width = pixels.shape[:2]
    if mask is None and pixels.shape[2] == 4 and (pixels[..., 3] < 128).any():
        mask = pixels[..., 3] >= 128
    if mask is None:
        scale = min(1, _WORKING_SIDE / max(height, width))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        mask = _off_backdrop(cv2.resize(pixels[..., :3], size, interpolation=cv2.INTER_AREA))
    found = cv2.resize(mask.astype(np.uint8) * 255, (width, height), interpolation=cv2.INTER_LINEAR) > 127
    return found if found.any() else np.ones((height, width), bool)


def _off_backdrop(pixels: np.ndarray) -> np.ndarray:
    """The pixels that differ from a plain backdrop. All false if the border is not of one colour."""
    edges = border(pixels)
    backdrop = np.median(edges, axis=0)
    noise = np.quantile(np.abs(edges - backdrop).max(axis=1), _LEAST_PLAIN_BORDER)
    step = _LEAST_STEP + 3 * noise
    if step > _MOST_STEP:
        return np.zeros(pixels.shape[:2], bool)
    difference = np.abs(pixels - backdrop).max(axis=2)
    marks = difference > step
    _, parts, boxes, _ = cv2.connectedComponentsWithStats(marks.astype(np.uint8))
    areas = boxes[:, cv2.CC_STAT_AREA]
    marks &= (areas >= 0.005 * marks.sum())[parts]  # dust, and the ringing of a JPEG
    if not marks.any():
        return marks
    filled = binary_fill_holes(marks)
    is_distinct = len(np.unique(parts[marks])) == 1 and (difference[filled] > _CLEAR_STEP).mean() > _MOSTLY
    return filled if is_distinct else _with_body(marks.astype(np.uint8))


def _with_body(marks: np.ndarray) -> np.ndarray:
    """Close the gaps in an object that has the backdrop's colour in places, as a white carton on white does."""
    reach = round(_WIDEST_GAP / 2 * max(cv2.boundingRect(marks)[2:])) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
    closed = cv2.morphologyEx(np.pad(marks, 2 * reach), cv2.MORPH_CLOSE, disc)
    body = binary_fill_holes(closed[2 * reach : -2 * reach, 2 * reach : -2 * reach])
    hull = cv2.fillConvexPoly(np.zeros_like(marks), cv2.convexHull(cv2.findNonZero(marks)), 1).astype(bool)
    return hull if body.sum() >= _NEARLY_CONVEX * hull.sum() else body


def is_cropped(pixels: np.ndarray) -> bool:
    """An image in no camera's proportions was cropped to its object."""
    return not np.isclose(max(pixels.shape[:2]) / min(pixels.shape[:2]), _CAMERA_FORMATS, rtol=0.01).any()


def main_object(pixels: np.ndarray) -> np.ndarray:
    """A rough mask of the object in the middle of a photograph, by GrabCut. It is never all false."""
    small = cv2.resize(pixels, (_GRABCUT_SIDE, _GRABCUT_SIDE), interpolation=cv2.INTER_AREA)
    steps = np.linspace(-1, 1, _GRABCUT_SIDE)
    distance = np.hypot(steps[:, None], steps)
    labels = np.select([distance < 0.15, distance < 0.6, distance < 1.05], [cv2.GC_FGD, cv2.GC_PR_FGD, cv2.GC_PR_BGD])
    cv2.setRNGSeed(0)
    models = np.zeros((2, 1, 65))
    found = cv2.grabCut(small, labels.astype(np.uint8), (0, 0, 0, 0), models[0], models[1], 3, cv2.GC_INIT_WITH_MASK)[0]
    parts = cv2.connectedComponents(cv2.morphologyEx(found % 2, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))[1]
    inside = binary_fill_holes(parts == parts[_GRABCUT_SIDE // 2, _GRABCUT_SIDE // 2]) | (distance < 0.3)
    return cv2.resize(inside.astype(np.uint8) * 255, pixels.shape[1::-1]) > 127
