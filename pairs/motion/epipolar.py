"""From a first essential matrix to a rotation, and whether the matches really determine it.

Points are rays (points, 3) with z = 1. A motion is a rotation vector and a translation, six numbers. A small
object is seen almost without perspective, where a deep object that turns little looks like a flat one that turns
much. So several motions are refined, and one is given only if it stands out.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

FEWEST_INLIERS = 15
INLIER_PIXELS = 1.0
# Standard errors assume this noise in each coordinate. SIFT's is about half of it, but is not independent.
NOISE_PIXELS = 0.5
MAX_STANDARD_ERROR = 1.0  # of a reliable rotation, in degrees
RIVAL_DEGREES = 2.0
TWO_ROTATIONS = "two rotations fit equally well"
OPEN_ANGLE = "the matches leave the angle open"
# This many wrong matches may fit by chance, so no verdict may rest on so few.
_LUCKY_MATCHES = 3
_TRIED_DEGREES = (-30, -10, 10, 30)


class Estimate(NamedTuple):
    """``rotation`` is a rotation vector, or None with the ``reason``."""

    rotation: np.ndarray | None
    inliers: int
    reason: str = ""


class _Fit(NamedTuple):
    cost: float
    motion: np.ndarray
    inliers: np.ndarray
    standard_error: float


def sampson(matrices: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each match's signed distance from the epipolar geometry of (..., 3, 3) ``matrices``, (..., points)."""
    (a, b, c), (d, e, _) = (
        np.moveaxis(matrices @ left.T, -2, 0),
        np.moveaxis(matrices.swapaxes(-1, -2) @ right.T, -2, 0),
    )
    return (a * right[:, 0] + b * right[:, 1] + c * right[:, 2]) / np.sqrt(a * a + b * b + d * d + e * e + 1e-30)


def recover(essential: np.ndarray, left: np.ndarray, right: np.ndarray, pixel: float) -> Estimate:
    """``pixel`` is the size of one at z = 1."""
    agreed = np.abs(sampson(essential, left, right)) < INLIER_PIXELS * pixel
    if agreed.sum() < FEWEST_INLIERS:
        return Estimate(None, int(agreed.sum()), "too few matches agree")
    starts = _starts(essential, left[agreed], right[agreed])
    best, *rivals = sorted((_fit(start, left, right, agreed, pixel) for start in starts), key=lambda fit: fit.cost)
    count, ends = int(best.inliers.sum()), (left[best.inliers], right[best.inliers])
    if count < max(2 * FEWEST_INLIERS, len(left) / 4):
        return Estimate(None, count, "too few matches agree")
    off_plane = count - _on_a_plane(ends[0][:, :2], ends[1][:, :2], 2 * INLIER_PIXELS * pixel)
    if off_plane < max(FEWEST_INLIERS, count / 5):
        return Estimate(None, count, "the matches lie on a plane, or the view hardly changes")
    rotation = _in_front(best.motion, *ends)
    close = (rival for rival in rivals if rival.cost < best.cost + _LUCKY_MATCHES * INLIER_PIXELS**2)
    if any(np.degrees((_in_front(one.motion, *ends) * rotation.inv()).magnitude()) > RIVAL_DEGREES for one in close):
        return Estimate(None, count, TWO_ROTATIONS)
    if not best.standard_error < MAX_STANDARD_ERROR:
        return Estimate(None, count, OPEN_ANGLE)
    return Estimate(rotation.as_rotvec(), count)


def _on_a_plane(left: np.ndarray, right: np.ndarray, reach: float) -> int:
    """By the refined homography. The mask that OpenCV 4.11 returns is that of a sample of four."""
    homography = cv2.findHomography(left, right, cv2.RANSAC, reach)[0]
    if homography is None:
        return 0
    return int((np.linalg.norm(cv2.perspectiveTransform(left[None], homography)[0] - right, axis=1) <= reach).sum())


def _essential(motion: np.ndarray) -> np.ndarray:
    x, y, z = motion[3:]
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ cv2.Rodrigues(motion[:3])[0]


def _starts(essential: np.ndarray, left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
    """The matrix's own motion, and its rivals."""
    first, _, translation = cv2.decomposeEssentialMat(essential)
    return [np.concatenate([cv2.Rodrigues(first)[0].ravel(), translation.ravel()]), *_distant_turns(left, right)]


def _distant_turns(left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
    """Motions of several sizes about the axis that a view without perspective gives."""
    starts = []
    both = np.hstack([left[:, :2], right[:, :2]])
    normal = np.linalg.svd(both - both.mean(axis=0), full_matrices=False)[2][-1]
    before, after = np.arctan2(normal[1], normal[0]), np.arctan2(-normal[3], -normal[2])
    for degrees in _TRIED_DEGREES:
        turn = Rotation.from_euler("zxz", [-before, np.radians(degrees), after])
        starts.append(np.concatenate([turn.as_rotvec(), right.mean(axis=0) - turn.apply(left.mean(axis=0))]))
    return starts


def _fit(motion: np.ndarray, left: np.ndarray, right: np.ndarray, inliers: np.ndarray, pixel: float) -> _Fit:
    """Refine a motion, choose its inliers anew, and refine again. ``standard_error`` is the rotation's."""

    def errors(motion: np.ndarray, kept: np.ndarray) -> np.ndarray:
        return np.append(sampson(_essential(motion), left[kept], right[kept]) / pixel, motion[3:] @ motion[3:] - 1)

    motion = np.concatenate([motion[:3], motion[3:] / (np.linalg.norm(motion[3:]) + 1e-12)])
    for _ in range(2):
        solved = least_squares(errors, motion, loss="soft_l1", f_scale=INLIER_PIXELS / 2, args=(inliers,), max_nfev=30)
        motion, distances = solved.x, np.abs(errors(solved.x, np.ones_like(inliers))[:-1])
        inliers = distances < INLIER_PIXELS
    slopes = solved.jac[:-1]
    leverage = (slopes @ np.linalg.pinv(solved.jac.T @ solved.jac) * slopes).sum(axis=1)
    jacobian = np.delete(solved.jac, leverage.argsort()[-_LUCKY_MATCHES:], axis=0)
    covariance = np.linalg.inv(jacobian.T @ jacobian + 1e-9 * np.eye(6))
    standard_error = np.degrees(NOISE_PIXELS * np.sqrt(abs(np.trace(covariance[:3, :3]))))
    return _Fit(float((distances.clip(max=INLIER_PIXELS) ** 2).sum()), motion, inliers, standard_error)


def _in_front(motion: np.ndarray, left: np.ndarray, right: np.ndarray) -> Rotation:
    """Of the two rotations that an essential matrix allows, the one with the points before both cameras."""
    starts, ends = (np.ascontiguousarray(rays[:, :2]) for rays in (left, right))
    return Rotation.from_matrix(cv2.recoverPose(_essential(motion), starts, ends, np.eye(3), distanceThresh=1e6)[1])
