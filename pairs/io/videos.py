"""A video's frames, and when each is shown."""

import math
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pairs.errors import InputError
from pairs.images import MAX_PIXELS

# Over two hours at 60 frames a second.
MAX_FRAMES = 500_000
_ROUNDING_MS = 2  # containers round their timestamps


def frames_at_rate(times: np.ndarray, fps: float | None) -> np.ndarray:
    """The frames on show at ``fps`` moments a second, each of them once, or all. ``times`` are in milliseconds."""
    if fps is None:
        return np.arange(len(times))
    moments_passed = np.ceil((np.append(times, times[-1] + 2 * _ROUNDING_MS) - _ROUNDING_MS) * fps / 1000).clip(0)
    return np.flatnonzero(np.diff(moments_passed))


class Video:
    """Frames are counted by reading on from the start, since seeking misses where a phone's frame rate varies."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._open()
        width, height, self.stated_frames = (
            int(self._capture.get(what))
            for what in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_COUNT)
        )
        if self.stated_frames > MAX_FRAMES or width * height > MAX_PIXELS:
            raise InputError(f"Cannot read {path} (more than {MAX_FRAMES:,} frames or {MAX_PIXELS:,} pixels)")

    def _open(self) -> None:
        if not Path(self._path).is_file():
            raise InputError(f"Cannot read {self._path} (No such file)")
        self._capture = cv2.VideoCapture(self._path.encode(errors="replace").decode(), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise InputError(f"Cannot read {self._path} (damaged, or not a video)")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self._passed = 0

    def times(self) -> np.ndarray:
        """Milliseconds from the first frame to each. The header is not used, since it counts trimmed frames."""
        if self._passed:
            self._open()
        times: list[float] = []
        while len(times) <= MAX_FRAMES and self._capture.grab():
            times.append(self._capture.get(cv2.CAP_PROP_POS_MSEC))
        self._passed = len(times) + 1
        if not 0 < len(times) <= MAX_FRAMES:
            raise InputError(f"Cannot read {self._path} (no frame that decodes, or more than {MAX_FRAMES:,})")
        return np.maximum.accumulate(times) - times[0]

    def frame(self, number: int) -> Image.Image:
        """Upright RGB. Ask in rising order: going back starts again."""
        if number < self._passed - 1:
            self._open()
        while self._passed <= number and self._capture.grab():
            self._passed += 1
        found, pixels = self._capture.retrieve() if self._passed > number else (False, None)
        if pixels is None or not found:
            raise InputError(f"Cannot read {self._path} (it breaks off after {self._passed:,} frames)")
        image = Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
        wide, high, turn = map(
            self._capture.get, (cv2.CAP_PROP_SAR_NUM, cv2.CAP_PROP_SAR_DEN, cv2.CAP_PROP_ORIENTATION_META)
        )
        if wide == high or min(wide, high) <= 0:
            return image
        # A camcorder's pixels are not square.
        wide, high = (high, wide) if turn % 180 else (wide, high)
        scales = min(wide / high, 1), min(high / wide, 1)
        return image.resize((math.ceil(image.width * scales[0]), math.ceil(image.height * scales[1])))
