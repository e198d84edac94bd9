"""The errors of a 6D pose that need no depth image, and their recalls, as in the BOP benchmark (Hodaň et al., 2020).

A pose is a (4, 4) matrix from a mesh's coordinates to the camera's. ``symmetries`` are (count, 4, 4), with the identity
among them. The error is the least over the true pose's symmetric equivalents.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

_STEPS = np.arange(1, 11)
MSSD_THRESHOLDS = 0.05 * _STEPS  # in diameters
MSPD_THRESHOLDS = 5.0 * _STEPS  # in pixels of an image that is 640 wide
_FEW_VERTICES = 100


def mssd(estimate: np.ndarray, truth: np.ndarray, vertices: np.ndarray, symmetries: np.ndarray) -> float:
    """The maximum symmetry-aware surface distance: how far the worst vertex is from its place, in the mesh's units."""
    return _least_maximum(estimate, truth @ symmetries, vertices, lambda points: points)


def mspd(
    estimate: np.ndarray, truth: np.ndarray, vertices: np.ndarray, symmetries: np.ndarray, intrinsics: Sequence[float]
) -> float:
    """The maximum symmetry-aware projection distance: the same in the image, in pixels."""
    focal = np.array(intrinsics[:2])
    return _least_maximum(
        estimate, truth @ symmetries, vertices, lambda points: focal * points[..., :2] / points[..., 2:]
    )


def mssd_recall(errors: Iterable[np.ndarray], diameters: Iterable[float]) -> float:
    """The ``recall`` at 5 to 50% of the diameter, for tables of MSSD and the diameter of each one's object."""
    return recall((np.divide(*pair) for pair in zip(errors, diameters, strict=True)), MSSD_THRESHOLDS)


def mspd_recall(errors: Iterable[np.ndarray], widths: Iterable[float]) -> float:
    """The ``recall`` at 5 to 50 px in 640, for tables of MSPD and the width of each one's image."""
    return recall((640 * np.divide(*pair) for pair in zip(errors, widths, strict=True)), MSPD_THRESHOLDS)


def recall(errors: Iterable[np.ndarray], thresholds: np.ndarray) -> float:
    """The share of true instances that an estimate matches, as a mean over the thresholds. NaN if there are none.

    Args:
        errors: a table of (estimates, true instances) for each object in each image, with the surest estimate first.
            Only as many estimates count as there are instances. Each takes the nearest instance that is still free.
        thresholds: an error must be below one to match.
    """
    matched = total = 0
    for table in map(np.atleast_2d, errors):
        for threshold in thresholds:
            free = np.ones(table.shape[1], bool)
            for row in table[: len(free)]:
                if (near := np.flatnonzero(free & (row < threshold))).size:
                    free[near[row[near].argmin()]] = False
            matched, total = matched + int((~free).sum()), total + len(free)
    return matched / total if total else np.nan


def _least_maximum(
    estimate: np.ndarray, truths: np.ndarray, vertices: np.ndarray, seen: Callable[[np.ndarray], np.ndarray]
) -> float:
    def maximum(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
        ours, theirs = (
            seen(points @ one[..., :3, :3].swapaxes(-1, -2) + one[..., None, :3, 3]) for one in (estimate, poses)
        )
        return np.linalg.norm(ours - theirs, axis=-1).max(axis=-1)

    # A few vertices give a lower bound, which rules out most of a continuous symmetry's hundreds of steps.
    bounds, least = maximum(truths, vertices[:: len(vertices) // _FEW_VERTICES + 1]), np.inf
    for place in np.argsort(bounds):
        if bounds[place] < least:
            least = min(least, float(maximum(truths[place], vertices)))
    return least
