"""The solver that Zhao et al. suggest: the normalised eight-point algorithm, here under OpenCV's RANSAC."""

import cv2
import numpy as np

from pairs.io.colmap import load_pycolmap

_MAX_ERROR_PIXELS = 0.5
# So high that RANSAC does not stop at its first good sample.
_CONFIDENCE, _MOST_SAMPLES = 1 - 1e-12, 1000


def eight_point(left: np.ndarray, right: np.ndarray, pixel: float) -> np.ndarray:
    """The (3, 3) rotation between (matches, 3) rays with z = 1, or NaN. ``pixel`` is the size of one there."""
    pycolmap, ends = load_pycolmap(), (left[:, :2] / pixel, right[:, :2] / pixel)
    fundamental, _ = cv2.findFundamentalMat(*ends, cv2.USAC_FM_8PTS, _MAX_ERROR_PIXELS, _CONFIDENCE, _MOST_SAMPLES)
    if fundamental is None:
        return np.full((3, 3), np.nan)
    inliers = np.array(pycolmap.compute_squared_sampson_error(*ends, fundamental)) < 1
    camera = pycolmap.Camera(model="SIMPLE_PINHOLE", params=[1 / pixel, 0, 0])
    intrinsics = camera.calibration_matrix()
    _, rotation, translation, *_ = cv2.recoverPose(
        intrinsics @ fundamental @ intrinsics, *ends, intrinsics, distanceThresh=1e6, mask=inliers.astype(np.uint8)
    )
    pose = pycolmap.Rigid3d(pycolmap.Rotation3d(rotation), translation.ravel())
    refined = pycolmap.refine_relative_pose(pose, camera, ends[0], camera, ends[1], inliers)
    return refined["cam2_from_cam1"].rotation.matrix() if refined else rotation
