"""What a scene plans before anything is rendered: shots, each with its files, labels and camera.

The object's frame has its origin in the middle of the object's bounds. x points forward, y to the left and z up.
Azimuth 0 faces the nose and 90 the left side, and elevation 90 is overhead.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from pairs.images import Intrinsics
from pairs.manifest import QUATERNION
from pairs.rotations import to_quaternions


def direction(azimuth: float, elevation: float = 0) -> np.ndarray:
    around, up = np.radians([azimuth, elevation])
    return np.array([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)])


@dataclass(frozen=True)
class Camera:
    """An upright pinhole camera. The origin appears ``shift`` (right, down) from the centre, in image widths."""

    azimuth: float
    elevation: float
    distance: float
    fov: float
    shift: tuple[float, float] = (0.0, 0.0)

    @property
    def position(self) -> np.ndarray:
        return self.distance * direction(self.azimuth, self.elevation)

    @property
    def axes(self) -> np.ndarray:
        """Right, down and forward as rows."""
        right, forward = direction(self.azimuth + 90), -direction(self.azimuth, self.elevation)
        across, down = 2 * np.tan(np.radians(self.fov) / 2) * np.array(self.shift)
        forward = forward - across * right - down * np.cross(forward, right)
        forward /= np.linalg.norm(forward)
        right = np.array([forward[1], -forward[0], 0]) / np.hypot(*forward[:2])
        return np.stack([right, np.cross(forward, right), forward])

    def intrinsics(self, size: int) -> Intrinsics:
        focal, middle = size / 2 / np.tan(np.radians(self.fov) / 2), (size - 1) / 2
        return focal, focal, middle, middle

    def columns(self, size: int) -> dict[str, float]:
        """As in OpenCV: a point p is seen at K (R p + t), and the first pixel's middle is (0, 0)."""
        axes = self.axes
        values = {"azimuth": self.azimuth, "elevation": self.elevation, "distance": self.distance}
        values |= dict(zip(("fx", "fy", "cx", "cy"), self.intrinsics(size), strict=True))
        values |= {f"r{row + 1}{place + 1}": value for (row, place), value in np.ndenumerate(axes)}
        values |= dict(zip(("tx", "ty", "tz"), -axes @ self.position, strict=True))
        values |= dict(zip(QUATERNION, to_quaternions(axes[None])[0], strict=True))
        return {name: round(float(value), 6) + 0 for name, value in values.items()}


@dataclass(frozen=True)
class Shot:
    """Shots with equal ``setup`` are photographed on one stage. ``turn`` is how far a turntable has turned."""

    path: str
    labels: dict[str, object]
    camera: Camera
    setup: Hashable
    turn: float = 0.0
    mask_folder: str = "masks/"

    @property
    def mask(self) -> str:
        return f"{self.mask_folder}{self.path.removesuffix('.png')}_mask.png"

    def row(self, size: int) -> dict[str, object]:
        """The manifest's row, except ``visible``, which is only known after rendering."""
        return {"path": self.path, "mask": self.mask, **self.labels, **self.camera.columns(size)}
