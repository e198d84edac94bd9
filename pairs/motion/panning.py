"""Matches that a camera explains by turning on the spot. They have no parallax, so COLMAP cannot reconstruct them."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from pairs.motion.features import FEWEST_INLIERS, MAX_ERROR_PIXELS

_MOST_ZOOM = 4.0
_SLACK = 1.25  # how much worse than the homography a rotation may fit


class Pan(NamedTuple):
    """``zoom`` is the fitted focal length over that of the rays, and ``zoom_error`` its relative standard error."""

    rotation: np.ndarray
    inliers: np.ndarray
    zoom: float
    zoom_error: float


def find_pan(left: np.ndarray, right: np.ndarray, pixel: float) -> Pan | None:
    """The commonest homography between (matches, 3) rays, if a rotation and a focal length fit as well."""
    reach = MAX_ERROR_PIXELS * pixel
    homography, mask = cv2.findHomography(left[:, :2], right[:, :2], cv2.USAC_DEFAULT, reach, maxIters=300)
    if mask is None or (flat := mask.ravel() > 0).sum() < FEWEST_INLIERS:
        return None

    def errors(values: np.ndarray, kept: np.ndarray | slice) -> np.ndarray:
        zoom = _zoom(values)
        turned = left[kept] * (1, 1, zoom) @ cv2.Rodrigues(values[:3])[0].T
        return (zoom * turned[:, :2] / turned[:, 2:] - right[kept, :2]).ravel() / pixel

    start = [*Rotation.align_vectors(right[flat], left[flat])[0].as_rotvec(), 0]
    fit = least_squares(errors, start, method="lm", args=(flat,), max_nfev=50)
    distances = np.linalg.norm(errors(fit.x, slice(None)).reshape(-1, 2), axis=1)
    best = np.linalg.norm(cv2.perspectiveTransform(left[None, :, :2], homography)[0] - right[:, :2], axis=1) / pixel
    if not np.median(distances[flat]) < _SLACK * np.median(best[flat]):
        return None
    variance = abs(np.linalg.inv(fit.jac.T @ fit.jac + 1e-6 * np.eye(4))[3, 3])
    return Pan(fit.x[:3], distances < MAX_ERROR_PIXELS, _zoom(fit.x), variance**0.5)


def _zoom(values: np.ndarray) -> float:
    return np.exp(values[3].clip(-np.log(_MOST_ZOOM), np.log(_MOST_ZOOM)))
