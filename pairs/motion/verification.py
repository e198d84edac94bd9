"""Which matches of two views fit one rigid motion of the object, by COLMAP's geometric verification."""

from typing import Any, NamedTuple

import numpy as np

from pairs.io.colmap import load_pycolmap
from pairs.motion.epipolar import FEWEST_INLIERS, sampson
from pairs.motion.panning import Pan, find_pan

MAX_ERROR_PIXELS = 2.0
_NEARLY_ALL = 0.8
_MAX_ZOOM_ERROR = 0.05


class Verified(NamedTuple):
    """``inliers`` is a boolean for each match. ``pan`` is there if a camera that only turns explains nearly all."""

    inliers: np.ndarray
    pan: Pan | None = None


def verify(left: np.ndarray, right: np.ndarray, pixel: float) -> Verified:
    """From (matches, 3) rays with z = 1, whose focal length may be a guess. ``pixel`` is the size of one there.

    Matches that only move with a shaking camera are the background, if enough others move in another way.
    """
    everything = np.ones(len(left), bool)
    if len(left) < FEWEST_INLIERS:
        return Verified(~everything)
    pan = find_pan(left, right, pixel)
    if pan and (rest := ~pan.inliers).sum() >= FEWEST_INLIERS:
        own, geometry = _inliers(left, right, rest, pixel)
        if own.sum() >= max(FEWEST_INLIERS, rest.sum() / 4):
            distances = np.abs(sampson(geometry.F, left / (pixel, pixel, 1), right / (pixel, pixel, 1)))
            if (distances[pan.inliers] < MAX_ERROR_PIXELS / 2).mean() < _NEARLY_ALL:
                return Verified(own)
    inliers, _ = _inliers(left, right, everything, pixel)
    is_pan = pan and pan.zoom_error < _MAX_ZOOM_ERROR and pan.inliers.sum() > _NEARLY_ALL * inliers.sum()
    return Verified(inliers, pan if is_pan else None)


def five_point(left: np.ndarray, right: np.ndarray, pixel: float) -> np.ndarray:
    """The essential matrix, by COLMAP's five-point solver under LO-RANSAC."""
    found = load_pycolmap().estimate_essential_matrix(
        left[:, :2] / pixel, right[:, :2] / pixel, _camera(pixel), _camera(pixel), _ransac(MAX_ERROR_PIXELS / 2)
    )
    return found["E"] if found else np.eye(3)


def _inliers(left: np.ndarray, right: np.ndarray, used: np.ndarray, pixel: float) -> tuple[np.ndarray, Any]:
    pycolmap, camera, inliers = load_pycolmap(), _camera(pixel), np.zeros(len(left), bool)
    options = pycolmap.TwoViewGeometryOptions(detect_watermark=False, ransac=_ransac(MAX_ERROR_PIXELS))
    matches = np.flatnonzero(used).astype(np.uint32).repeat(2).reshape(-1, 2)
    geometry = pycolmap.estimate_two_view_geometry(
        camera, left[:, :2] / pixel, camera, right[:, :2] / pixel, matches, options
    )
    inliers[geometry.inlier_matches[:, 0]] = True
    return inliers, geometry


def _camera(pixel: float) -> Any:
    return load_pycolmap().Camera(model="SIMPLE_PINHOLE", params=[1 / pixel, 0, 0], has_prior_focal_length=True)


def _ransac(pixels: float) -> Any:
    return load_pycolmap().RANSACOptions(
        max_error=pixels, min_inlier_ratio=0.25, confidence=0.999, min_num_trials=30, max_num_trials=1000, random_seed=0
    )
