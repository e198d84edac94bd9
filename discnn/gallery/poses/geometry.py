"""Moving a posed mesh, and where it appears in an image."""

import numpy as np
from scipy.spatial.transform import Rotation

from pairs.images import Intrinsics
from pairs.mesh import Mesh


def placed(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Points of the mesh in the camera's frame."""
    return points @ pose[:3, :3].T + pose[:3, 3]


def projected(points: np.ndarray, intrinsics: Intrinsics) -> np.ndarray:
    """The pixels of (count, 3) points in the camera's frame. One behind the camera lies far outside any image."""
    depths = np.maximum(points[:, 2:], 1e-3 * np.abs(points).max())
    return points[:, :2] / depths * intrinsics[:2] + intrinsics[2:]


def rays_through(pixels: np.ndarray, intrinsics: Intrinsics) -> np.ndarray:
    """The points at a depth of 1 that (count, 2) pixels show."""
    return np.column_stack([(pixels - intrinsics[2:]) / intrinsics[:2], np.ones(len(pixels))])


def moved(mesh: Mesh, pose: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """After a motion in the camera's frame: a rotation vector about the mesh's centre, and a shift in its radii."""
    after = np.eye(4)
    after[:3, :3] = Rotation.from_rotvec(motion[:3]).as_matrix() @ pose[:3, :3]
    after[:3, 3] = placed(mesh.centre, pose) + mesh.radius * motion[3:] - after[:3, :3] @ mesh.centre
    return after


def motion_between(mesh: Mesh, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    turn = Rotation.from_matrix(after[:3, :3] @ before[:3, :3].T).as_rotvec()
    return np.concatenate([turn, (placed(mesh.centre, after) - placed(mesh.centre, before)) / mesh.radius])


def slopes(mesh: Mesh, pose: np.ndarray, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(count, 6): how far a small motion moves each point of the camera's frame along its direction."""
    return np.hstack([np.cross(points - placed(mesh.centre, pose), directions), mesh.radius * directions])


def box(mesh: Mesh, pose: np.ndarray, intrinsics: Intrinsics) -> np.ndarray:
    """``x0, y0, x1, y1`` round the whole mesh, from the first pixel's corner. It may reach outside the image."""
    pixels = projected(placed(mesh.extremes, pose), intrinsics) + 0.5
    return np.concatenate([pixels.min(axis=0), pixels.max(axis=0)])


def cropped(intrinsics: Intrinsics, corner: np.ndarray, scale: float | np.ndarray) -> Intrinsics:
    """The camera of an image that is enlarged by ``scale``, and whose first pixel has its middle at ``corner``."""
    (fx, fy), (cx, cy) = np.multiply(intrinsics[:2], scale), (intrinsics[2:] - corner) * scale
    return fx, fy, cx, cy
