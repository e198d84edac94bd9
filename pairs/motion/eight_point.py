"""The solver that Zhao et al. suggest: Hartley's normalised eight-point algorithm, here under RANSAC."""

import numpy as np

from pairs.motion.epipolar import INLIER_PIXELS, sampson

_SAMPLES = 512


def eight_point(left: np.ndarray, right: np.ndarray, pixel: float) -> np.ndarray:
    """The essential matrix of (matches, 3) rays with z = 1: the best of many samples, and then of its inliers."""
    reach = INLIER_PIXELS * pixel

    def solve(rows: np.ndarray) -> np.ndarray:
        return _solve(left[rows], right[rows])

    def costs(matrices: np.ndarray) -> np.ndarray:
        return np.fmin(sampson(matrices, left, right) ** 2, reach**2).sum(axis=-1)

    rng, pool, kept = np.random.default_rng(0), np.arange(len(left)), np.zeros((0, 3, 3))
    for samples, size in ((_SAMPLES, 8), (_SAMPLES // 8, 12), (_SAMPLES // 8, 24)):
        if len(pool) >= size:
            matrices = np.concatenate([kept, solve(pool[rng.random((samples, len(pool))).argsort()[:, :size]])])
            kept = matrices[[costs(matrices).argmin()]]
            pool = np.flatnonzero(np.abs(sampson(kept[0], left, right)) < 2 * reach)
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
