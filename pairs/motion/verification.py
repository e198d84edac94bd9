"""Which matches of two views fit one rigid motion of the object, by COLMAP's geometric verification."""

from typing import Any, NamedTuple

import numpy as np

from pairs.io.colmap import load_pycolmap
from pairs.motion.features import FEWEST_INLIERS, MAX_ERROR_PIXELS
from pairs.motion.panning import Pan, find_pan

_NEARLY_ALL = 0.8
_MAX_ZOOM_ERROR = 0.05


class Verified(NamedTuple):
    """``inliers`` is a boolean for each match. ``pan`` is there if a camera that only turns explains nearly all."""

    inliers: np.ndarray
    planar: bool = False
    pan: Pan | None = None


def verify(left: np.ndarray, right: np.ndarray, pixel: float) -> Verified:
    """From (matches, 3) rays with z = 1, whose focal length may be a guess. ``pixel`` is the size of one there.

    Matches that a rotation of the camera explains are dropped as background, if enough others fit another motion.
    """
    everything, ends = np.ones(len(left), bool), (left[:, :2] / pixel, right[:, :2] / pixel)
    if len(left) < FEWEST_INLIERS:
        return Verified(~everything)
    pan = find_pan(left, right, pixel)
    if pan and (rest := ~pan.inliers).sum() >= FEWEST_INLIERS:
        own, fundamental = _verify(*ends, rest, pixel)
        if own.inliers.sum() >= max(FEWEST_INLIERS, rest.sum() / 4):
            squares = np.array(load_pycolmap().compute_squared_sampson_error(*ends, fundamental))
            if (squares[pan.inliers] < (MAX_ERROR_PIXELS / 2) ** 2).mean() < _NEARLY_ALL:
                return own
    found, _ = _verify(*ends, everything, pixel)
    if pan and pan.zoom_error < _MAX_ZOOM_ERROR and pan.inliers.sum() > _NEARLY_ALL * found.inliers.sum():
        return found._replace(pan=pan)
    return found


def _verify(left: np.ndarray, right: np.ndarray, used: np.ndarray, pixel: float) -> tuple[Verified, Any]:
    pycolmap, inliers = load_pycolmap(), np.zeros(len(left), bool)
    camera = pycolmap.Camera(model="SIMPLE_PINHOLE", params=[1 / pixel, 0, 0], has_prior_focal_length=True)
    ransac = {"max_error": MAX_ERROR_PIXELS, "min_num_trials": 30, "max_num_trials": 1000, "random_seed": 0}
    options = pycolmap.TwoViewGeometryOptions(detect_watermark=False, max_H_inlier_ratio=0.7, ransac=ransac)
    matches = np.flatnonzero(used).astype(np.uint32).repeat(2).reshape(-1, 2)
    geometry = pycolmap.estimate_two_view_geometry(camera, left, camera, right, matches, options)
    inliers[geometry.inlier_matches[:, 0]] = True
    return Verified(inliers, geometry.config == pycolmap.TwoViewGeometryConfiguration.PLANAR_OR_PANORAMIC), geometry.F
