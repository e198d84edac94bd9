"""A pose from correspondences between pixels and points on a mesh: P3P under RANSAC, and then robust least squares.

A network knows its pixels exactly and guesses their points. So an error is measured on the object, as the distance of
a point from its pixel's ray. Errors that are measured in the image would place the object too far away.
"""

from typing import NamedTuple

import cv2
import numpy as np

from discnn.gallery.poses.geometry import cropped, moved, placed, projected, rays_through, slopes
from pairs.images import Intrinsics
from pairs.mesh import Mesh, render
from pairs.mesh.triangles import unit
from pairs.rotations import degrees_between

_FEWEST, _SAMPLES, _CANDIDATES, _APART_DEGREES = 6, 150, 4, 30
_INLIER = 0.12  # in diameters
_SIDE = 48  # of the render that shows which points are hidden


class Fit(NamedTuple):
    """A ``pose``, and the share of the weight that it explains: points that are near their rays, and not hidden."""

    pose: np.ndarray
    inliers: float


def fit(mesh: Mesh, pixels: np.ndarray, points: np.ndarray, weights: np.ndarray, intrinsics: Intrinsics) -> Fit | None:
    """The pose that best puts (count, 3) ``points`` at (count, 2) ``pixels``, or None if they are too few to say.

    The same input always gives the same pose.
    """
    usable = (weights > 0) & np.isfinite(np.column_stack([pixels, points, weights])).all(axis=1)
    if usable.sum() < _FEWEST:
        return None
    rays, points = rays_through(pixels[usable].astype(float), intrinsics), points[usable].astype(float)
    weights = weights[usable] / weights[usable].sum(dtype=float)
    if not len(poses := _hypotheses(mesh, rays, points, weights)):
        return None
    poses = poses[np.argsort(-_support(mesh, poses, rays, points) @ weights)]
    found: list[tuple[float, Fit]] = []
    while len(poses) and len(found) < _CANDIDATES:
        pose = _polished(mesh, poses[0], rays, points, weights)
        # A flat or distant object's mirror image in depth fits nearly as well, but has its points on the far side.
        support = _support(mesh, pose[None], rays, points)[0] * _are_in_sight(mesh, pose, points)
        found.append((support @ weights, Fit(pose, float((support > 0) @ weights))))
        poses = poses[degrees_between(poses[:, :3, :3], poses[0, :3, :3]) > _APART_DEGREES]
    return max(found, key=lambda one: one[0])[1]


def _hypotheses(mesh: Mesh, rays: np.ndarray, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(count, 4, 4) poses ahead of the camera that each fit three correspondences."""
    poses, centred = [], (points - mesh.centre) / mesh.radius
    for three in np.random.default_rng(0).choice(len(points), (_SAMPLES, 3), p=weights):
        _, turns, shifts = cv2.solveP3P(centred[three], rays[three, :2], np.eye(3), np.zeros(4), cv2.SOLVEPNP_AP3P)
        for turn, shift in zip(turns, shifts, strict=True):
            if np.isfinite(turn + shift).all() and 0.5 < shift[2, 0] < 1e4:
                rotation = cv2.Rodrigues(turn)[0]
                poses.append(
                    [*np.column_stack([rotation, mesh.radius * shift[:, 0] - rotation @ mesh.centre]), [0, 0, 0, 1]]
                )
    return np.array(poses)


def _support(mesh: Mesh, poses: np.ndarray, rays: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(poses, points): 1 for a point on its ray, falling to 0 for an outlier."""
    seen = poses[:, :3, :3] @ points.T + poses[:, :3, 3:]
    squares = (seen**2).sum(axis=1) - (seen * unit(rays).T).sum(axis=1) ** 2
    return (1 - squares / (_INLIER * mesh.diameter) ** 2).clip(0)


def _polished(mesh: Mesh, pose: np.ndarray, rays: np.ndarray, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Gauss-Newton steps under Tukey's loss, whose width follows the inliers' errors."""
    first = unit(np.cross(rays, [0, 1, 0]))
    across, width = np.vstack([first, unit(np.cross(rays, first))]), 1.5 * _INLIER * mesh.diameter
    for _ in range(12):
        seen = np.tile(placed(points, pose), (2, 1))
        errors = (seen * across).sum(axis=1)
        distances = np.hypot(*errors.reshape(2, -1))
        if (distances < width).sum() < _FEWEST:
            break
        trust = np.tile(weights * (1 - (distances / width) ** 2).clip(0) ** 2, 2)
        jacobian = slopes(mesh, pose, seen, across)
        hessian = (jacobian.T * trust) @ jacobian + 1e-9 * mesh.radius**2 * np.eye(6)
        pose = moved(mesh, pose, -np.linalg.solve(hessian, jacobian.T @ (trust * errors)))
        width = (
            np.clip(4 * np.median(distances[distances < width]) / mesh.diameter, 0.02, 1.5 * _INLIER) * mesh.diameter
        )
    return pose


def _are_in_sight(mesh: Mesh, pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    seen, plain = placed(points, pose), (1.0, 1.0, 0.0, 0.0)
    rim = projected(placed(mesh.extremes, pose), plain)
    camera = cropped(plain, rim.min(axis=0), (_SIDE - 1) / np.ptp(rim, axis=0).max())
    depth = render(mesh, pose, camera, (_SIDE, _SIDE)).depth
    x, y = projected(seen, camera).round().clip(0, _SIDE - 1).astype(int).T
    # Near an edge, a point that is a little off may belong to the farther surface beside it.
    farthest = cv2.dilate(depth, np.ones((5, 5), np.uint8))[y, x]
    return (farthest == 0) | (seen[:, 2] < farthest + _INLIER * mesh.diameter)
