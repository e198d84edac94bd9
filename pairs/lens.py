"""A calibrated camera, and its photographs as a pinhole camera would have taken them."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np

from pairs.errors import InputError
from pairs.images import Intrinsics, Picture

_WIDEST_MARGIN = 0.25  # of the image's side: a fisheye's rim would otherwise lie at infinity
_SAME_SHAPE = 0.01


@dataclass(frozen=True)
class Lens:
    """``intrinsics`` for images of ``size``, a width and height. As in OpenCV, the first pixel's middle is (0, 0).

    ``distortion`` has OpenCV's 4, 5, 8, 12 or 14 coefficients, or with ``is_fisheye`` the four of its fisheye model.
    """

    intrinsics: Intrinsics
    distortion: tuple[float, ...] = ()
    is_fisheye: bool = False
    size: tuple[int, int] | None = None

    @property
    def distorts(self) -> bool:
        return self.is_fisheye or any(self.distortion)

    def at(self, width: int, height: int) -> "Lens":
        """The lens for a whole photograph at this size. One that has no size yet is taken to be calibrated at it."""
        (fx, fy, cx, cy), (old_width, old_height) = self.intrinsics, self.size or (width, height)
        across, down = width / old_width, height / old_height
        if abs(across / down - 1) > _SAME_SHAPE + 1 / min(width, height):
            raise InputError(
                f"The calibration is for images of {old_width} x {old_height} pixels, and this one of {width} x "
                f"{height} has another shape, so it was cropped or turned. Calibrate the camera as it was used."
            )
        scaled = fx * across, fy * down, (cx + 0.5) * across - 0.5, (cy + 0.5) * down - 0.5
        return replace(self, intrinsics=self.intrinsics if across == down == 1 else scaled, size=(width, height))

    def project(self, points: np.ndarray) -> np.ndarray:
        """The pixels, (count, 2), at which (count, 3) points in the camera's frame appear."""
        points, still = np.array(points, float).reshape(-1, 1, 3), np.zeros(3)
        return self._model.projectPoints(points, still, still, *self._parameters)[0].reshape(-1, 2)

    @property
    def _model(self) -> Any:
        return cv2.fisheye if self.is_fisheye else cv2

    @property
    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        return camera_matrix(self.intrinsics), np.array(self.distortion or (0, 0, 0, 0), float)

    @cached_property
    def _pinhole(self) -> tuple[Intrinsics, tuple[int, int], np.ndarray]:
        """A pinhole camera of the same focal length that sees all that the lens does, its size, and their rim."""
        (fx, fy, cx, cy), size = self.intrinsics, np.array(self.size)
        # Rays outwards from the axis are followed until they leave the image, or the polynomial turns back.
        slopes, angles = np.tan(np.linspace(0, 1.4, 700)), np.linspace(0, 2 * np.pi, 180, endpoint=False)
        rays = slopes[:, None, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        pixels = self.project(np.dstack([rays, np.ones(rays.shape[:2])])).reshape(rays.shape)
        grows = np.diff(np.linalg.norm(pixels - (cx, cy), axis=2), axis=0) > 0
        is_inside = (np.abs(pixels[:-1] - (size - 1) / 2) < size / 2).all(axis=2)
        reach = np.logical_and.accumulate(grows & is_inside).sum(axis=0)
        rim = rays[reach, np.arange(len(angles))] * (fx, fy) + (cx, cy)
        low = np.floor(np.maximum(rim.min(axis=0), -_WIDEST_MARGIN * size))
        high = np.ceil(np.minimum(rim.max(axis=0), (1 + _WIDEST_MARGIN) * size))
        width, height = (high - low + 1).astype(int).tolist()
        return (fx, fy, float(cx - low[0]), float(cy - low[1])), (width, height), rim - low


def camera_matrix(intrinsics: Intrinsics) -> np.ndarray:
    fx, fy, cx, cy = intrinsics
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)


class Undistorted:
    """A photograph without its lens's distortion, and the way back.

    ``picture`` has pinhole intrinsics. It may be larger than the photograph, so that the corners are kept. The camera's
    frame is the same, so a pose that is found in it holds for the photograph. If the photograph was scaled down, give
    ``lens.at`` its first size.
    """

    def __init__(self, photograph: Picture, lens: Lens) -> None:
        height, width = photograph.pixels.shape[:2]
        self.lens = lens.at(width, height)
        self.picture = photograph._replace(intrinsics=self.lens.intrinsics)
        if self.lens.distorts:
            intrinsics, columns, rows = _maps(self.lens)
            pixels, mask = cv2.remap(photograph.pixels, columns, rows, cv2.INTER_LINEAR), photograph.mask
            mask = None if mask is None else cv2.remap(mask.astype(np.uint8), columns, rows, cv2.INTER_NEAREST) > 0
            self.picture = Picture(pixels, mask, intrinsics=intrinsics)

    def points_back(self, pixels: np.ndarray) -> np.ndarray:
        """Where (count, 2) points of ``picture`` lie in the photograph."""
        intrinsics = np.array(self.picture.intrinsics)
        return self.lens.project(np.column_stack([(pixels - intrinsics[2:]) / intrinsics[:2], np.ones(len(pixels))]))

    def box_back(self, box: tuple[float, ...] | list[float]) -> tuple[float, ...]:
        """The photograph's box round a box of ``picture``. Boxes count from the first pixel's corner."""
        grid = np.meshgrid(np.linspace(box[0], box[2], 9), np.linspace(box[1], box[3], 9))
        points = (self.points_back(np.reshape(grid, (2, -1)).T - 0.5) + 0.5).clip(0, self.lens.size)
        return (*points.min(axis=0).tolist(), *points.max(axis=0).tolist())


@lru_cache(maxsize=1)
def _maps(lens: Lens) -> tuple[Intrinsics, np.ndarray, np.ndarray]:
    """The pinhole camera, and the photograph's column and row for each of its pixels."""
    intrinsics, size, rim = lens._pinhole
    matrix = camera_matrix(intrinsics)
    columns, rows = lens._model.initUndistortRectifyMap(*lens._parameters, np.eye(3), matrix, size, cv2.CV_32FC1)
    # Beyond the rim, a polynomial that turns back would show objects a second time.
    columns[cv2.fillPoly(np.zeros(size[::-1], np.uint8), [rim.round().astype(np.int32)], [1]) == 0] = -2
    return intrinsics, columns, rows
