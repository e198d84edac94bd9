"""The solver that Zhao et al. suggest: Hartley's normalised eight-point algorithm, here under RANSAC."""

import cv2
import numpy as np

from pairs.io.colmap import load_pycolmap

_SAMPLES = 512


def eight_point(left: np.ndarray, right: np.ndarray, pixel: float) -> np.ndarray:
    """The (3, 3) rotation between (matches, 3) rays with z = 1, refined on the matches that fit to within a pixel."""
    essential, pycolmap = _ransac(left, right, pixel), load_pycolmap()
    inliers = np.abs(_sampson(essential, left, right)) < pixel
    _, rotation, translation, *_ = cv2.recoverPose(
        essential, left[:, :2].copy(), right[:, :2].copy(), np.eye(3), distanceThresh=1e6, mask=inliers.astype(np.uint8)
    )
    camera = pycolmap.Camera(model="SIMPLE_PINHOLE", params=[1 / pixel, 0, 0])
    pose = pycolmap.Rigid3d(pycolmap.Rotation3d(rotation), translation.ravel())
    refined = pycolmap.refine_relative_pose(pose, camera, left[:, :2] / pixel, camera, right[:, :2] / pixel, inliers)
    return refined["cam2_from_cam1"].rotation.matrix() if refined else rotation


def _ransac(left: np.ndarray, right: np.ndarray, reach: float) -> np.ndarray:
    """The best essential matrix of many samples of eight, and then of larger samples of its inliers."""

    def solve(rows: np.ndarray) -> np.ndarray:
        return _solve(left[rows], right[rows])

    def costs(matrices: np.ndarray) -> np.ndarray:
        return np.fmin(_sampson(matrices, left, right) ** 2, reach**2).sum(axis=-1)

    rng, pool, kept = np.random.default_rng(0), np.arange(len(left)), np.zeros((0, 3, 3))
    for samples, size in ((_SAMPLES, 8), (_SAMPLES // 8, 12), (_SAMPLES // 8, 24)):
        if len(pool) >= size:
            matrices = np.concatenate([kept, solve(pool[rng.random((samples, len(pool))).argsort()[:, :size]])])
            kept = matrices[[costs(matrices).argmin()]]
            pool = np.flatnonzero(np.abs(_sampson(kept[0], left, right)) < 2 * reach)
    return kept[0]


def _solve(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """From (samples, points, 3) rays to (samples, 3, 3) matrices."""

    def normalising(rays: np.ndarray) -> np.ndarray:
        centred = rays - rays.mean(axis=1, keepdims=True)
        scale = np.sqrt(2) / (np.linalg.norm(centred, axis=2).mean(axis=1) + 1e-8)
        matrices = scale[:, None, None] * np.eye(3)
        matrices[:, :2, 2], matrices[:, 2, 2] = -scale[:, None] * rays.mean(axis=1)[:, :2], 1
        return matrices

    first, second = normalising(left), normalising(right)
    rows = np.einsum("sij,spj,skl,spl->spik", second, right, first, left, optimize=True).reshape(len(left), -1, 9)
    u, sizes, vt = np.linalg.svd(np.linalg.svd(rows)[2][:, -1].reshape(-1, 3, 3))
    return second.swapaxes(1, 2) @ (u * (sizes * [1, 1, 0])[:, None]) @ vt @ first


def _sampson(matrices: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each match's signed distance from the epipolar geometry of (..., 3, 3) ``matrices``, (..., points)."""
    a, b, c = np.moveaxis(matrices @ left.T, -2, 0)
    d, e, _ = np.moveaxis(matrices.swapaxes(-1, -2) @ right.T, -2, 0)
    return (a * right[:, 0] + b * right[:, 1] + c * right[:, 2]) / np.sqrt(a * a + b * b + d * d + e * e + 1e-30)
