"""A z-buffer rasteriser in NumPy.

It works in homogeneous coordinates (Olano and Greer, 1997), so it is perspective-correct and needs no clipping. Each
triangle is cut into rows and each row into pixels, so a long thin one costs no more than the pixels that it covers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pairs.mesh.mesh import Mesh
from pairs.mesh.triangles import Triangles, interpolated, unit

_MOST_ROWS = 200_000  # at a time, which bounds the memory


@dataclass(frozen=True, eq=False)
class Render:
    """Images of (height, width) or (height, width, 3), which are 0 off the mesh. Each is computed when first read."""

    _triangles: Triangles
    _pose: np.ndarray
    _pixel_length: float  # on the mesh
    _shape: tuple[int, int]
    _pixels: np.ndarray  # flat indices of the covered pixels. The next three have a column for each.
    _corners: np.ndarray
    _weights: np.ndarray
    _depths: np.ndarray
    _sides: np.ndarray  # 1 for a front face, and -1 for a back face

    @cached_property
    def mask(self) -> np.ndarray:
        """Whether the ray through a pixel's centre meets the mesh."""
        return self._image(np.ones(len(self._pixels), bool))

    @cached_property
    def depth(self) -> np.ndarray:
        """The distance along the optical axis, in the mesh's units."""
        return self._image(self._depths.astype(np.float32))

    @cached_property
    def points(self) -> np.ndarray:
        """The visible point, in the mesh's coordinates."""
        return self._image(interpolated(self._triangles.vertices, self._corners, self._weights))

    @cached_property
    def normals(self) -> np.ndarray:
        """Smooth unit normals in the camera's frame, on the side that the camera sees."""
        normals = interpolated(self._triangles.normals, self._corners, self._weights) @ self._pose[:3, :3].T
        return self._image(unit(normals).astype(np.float32) * self._sides[:, None])

    @cached_property
    def colours(self) -> np.ndarray:
        """The albedo, with no light or shade, as sRGB in uint8."""
        return self._image(self._triangles.colours_at(self._corners, self._weights, self._pixel_length))

    def _image(self, values: np.ndarray) -> np.ndarray:
        image = np.zeros((self._shape[0] * self._shape[1], *values.shape[1:]), values.dtype)
        image[self._pixels] = values
        return image.reshape(*self._shape, *values.shape[1:])


def render(
    mesh: Mesh, pose: np.ndarray, intrinsics: Sequence[float], size: tuple[int, int], detail: float = 3.0
) -> Render:
    """The mesh as a pinhole camera sees it, in OpenCV's conventions: the first pixel's centre is (0, 0).

    Args:
        mesh: its faces may be seen from either side.
        pose: (4, 4), from the mesh's coordinates to the camera's (x right, y down, z forward).
        intrinsics: ``fx, fy, cx, cy``.
        size: the width and height.
        detail: triangles smaller than this many pixels may be merged, for speed. With 0, none is.
    """
    (fx, fy, cx, cy), (width, height), pose = intrinsics, size, np.asarray(pose, float)
    distance = pose[2, :3] @ mesh.centre + pose[2, 3]
    pixel_length = max(distance - mesh.radius / 2, 0) / max(fx, fy)
    triangles = mesh.level_of_detail(detail * pixel_length)
    projection = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]) @ pose[:3]
    projected = projection[:, :3] @ triangles.vertices.T + projection[:, 3:]
    corners, top, rows = _rows_covered(projected, triangles.faces.T, height)

    # edges[:, i] @ (x, y, 1) is the weight of corner i at a pixel, times the triangle's volume over the pixel's depth.
    x, y, z = projected.take(corners, axis=1)
    volumes = (
        x[0] * (y[1] * z[2] - z[1] * y[2]) + x[1] * (y[2] * z[0] - z[2] * y[0]) + x[2] * (y[0] * z[1] - z[0] * y[1])
    )
    seen = np.flatnonzero(volumes < 0 if distance > mesh.radius and mesh.is_solid else volumes)
    corners, top, rows, volumes = corners.take(seen, axis=1), top[seen], rows[seen], volumes[seen]
    x, y, z = projected.take(corners, axis=1)
    edges, signs = np.empty((3, 3, len(seen))), np.sign(volumes)
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        edges[:, i] = y[j] * z[k] - z[j] * y[k], z[j] * x[k] - x[j] * z[k], x[j] * y[k] - y[j] * x[k]
    edges *= signs
    # The inverse depth is linear in the image. Where a front and a back face coincide, the front one shows.
    planes = edges.sum(axis=1) / (np.abs(volumes) * (1 + 1e-8 * signs))

    nearest, owners = np.zeros(width * height), np.zeros(width * height, np.intp)
    for batch in np.array_split(np.arange(len(seen)), rows.sum() // _MOST_ROWS + 1):
        faces, pixels, inverse_depths = _fragments(edges, planes, batch, top[batch], rows[batch], width)
        np.maximum.at(nearest, pixels, inverse_depths)
        won = np.flatnonzero(inverse_depths == nearest[pixels])
        owners[pixels[won]] = faces[won]

    pixels = np.flatnonzero(nearest)
    owners, (row, column) = owners[pixels], np.divmod(pixels, width)
    a, b, c = edges.take(owners, axis=2)
    weights = a * column + b * row + c
    weights = (weights / weights.sum(axis=0)).astype(np.float32)
    sides = -signs[owners].astype(np.float32)
    shown = corners.take(owners, axis=1)
    return Render(triangles, pose, pixel_length, (height, width), pixels, shown, weights, 1 / nearest[pixels], sides)


def _rows_covered(projected: np.ndarray, corners: np.ndarray, height: int) -> tuple[np.ndarray, ...]:
    """The triangles that cross a row of pixel centres, with each one's first row and number of rows."""
    ahead = projected[2] > 0
    y = (projected[1] / np.where(ahead, projected[2], 1)).clip(-1, height)
    top = np.where(ahead, np.ceil(y - 1e-9).clip(0), 0).astype(np.int32).take(corners).min(axis=0)
    end = np.where(ahead, np.floor(y + 1 + 1e-9).clip(0, height), height).astype(np.int32).take(corners).max(axis=0)
    kept = np.flatnonzero((end > top) & ahead.take(corners).any(axis=0))
    return corners.take(kept, axis=1), top[kept], (end - top)[kept]


def _fragments(
    edges: np.ndarray, planes: np.ndarray, faces: np.ndarray, top: np.ndarray, rows: np.ndarray, width: int
) -> tuple[np.ndarray, ...]:
    """The face, flat pixel index and inverse depth of every pixel centre that lies in one of ``faces``."""
    places, y = _ranges(top, rows)
    faces = faces[places]
    a, b, c = edges.take(faces, axis=2)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Two faces get the same crossing on the edge that they share, so no pixel falls between them.
        crossings = -(b * y + c) / a
    opens = ~np.signbit(a)  # A level edge crosses at an infinity, or at NaN in its own row, which fmax skips.
    left = np.ceil(np.fmax.reduce(np.where(opens, crossings, 0), initial=0))
    right = np.floor(np.fmin.reduce(np.where(opens, width, crossings), initial=width - 1))
    filled = np.flatnonzero(right >= left)
    faces, y, left = faces[filled], y[filled], left[filled].astype(np.intp)
    places, x = _ranges(left, right[filled].astype(np.intp) - left + 1)
    a, b, c = planes.take(faces, axis=1)
    return faces[places], (y * width)[places] + x, a[places] * x + (b * y + c)[places]


def _ranges(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Several ranges of integers, joined: which range each belongs to, and the integers."""
    places = np.repeat(np.arange(len(counts)), counts)
    return places, np.arange(len(places)) + (starts - np.cumsum(counts) + counts)[places]
