"""Videos: which frames stand for one, and their pixels."""

import os
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from pairs.errors import InputError, some
from pairs.files import is_video
from pairs.images import MAX_PIXELS
from pairs.manifest import column

# Over two hours at 60 frames a second.
MAX_FRAMES = 500_000

# Our messages name a broken video, and FFmpeg's own do not.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)


class Video:
    """Frames are counted by reading on from the start, since seeking misses where a phone's frame rate varies."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._open()
        width, height, self.frames = (
            int(self._capture.get(what))
            for what in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_COUNT)
        )
        if self.frames < 1:
            raise InputError(f"Cannot read {path} (it does not state its length; save it again as MP4)")
        if self.frames > MAX_FRAMES or width * height > MAX_PIXELS:
            raise InputError(f"Cannot read {path} (more than {MAX_FRAMES:,} frames or {MAX_PIXELS:,} pixels)")

    def _open(self) -> None:
        if not Path(self._path).is_file():
            raise InputError(f"Cannot read {self._path} (No such file)")
        self._capture = cv2.VideoCapture(self._path.encode(errors="replace").decode(), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise InputError(f"Cannot read {self._path} (damaged, or not a video)")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self._passed = 0

    def frame(self, number: int) -> Image.Image:
        """Upright RGB. Ask in rising order: going back starts again."""
        if number < self._passed - 1:
            self._open()
        while self._passed <= number and self._capture.grab():
            self._passed += 1
        found, pixels = self._capture.retrieve() if self._passed > number else (False, None)
        if pixels is None or not found:
            raise InputError(f"Cannot read {self._path} (it breaks off after {self._passed:,} frames)")
        return Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))


def sample_frames(manifest: pd.DataFrame, most: int) -> tuple[pd.DataFrame, list[str]]:
    """Turn each row that names a whole video into up to ``most`` evenly spaced frames. Broken ones are problems.

    ``frame`` is the place in the video, and ``step`` counts the sampled frames, which is what gaps go by.
    """
    whole = manifest["path"].map(is_video).astype(bool) & column(manifest, "frame").isna()
    if not whole.any():
        return manifest, []
    frames, broken = {}, []
    for row, path in manifest["path"][whole].items():
        try:
            length = Video(path).frames
            frames[row] = np.arange(min(most, length)) * length // min(most, length)
        except InputError as error:
            broken.append(str(error))
    if not frames and whole.all():
        raise InputError(f"{some(broken, 10)}. No video is left.")
    sampled = manifest.loc[list(frames)].assign(frame=pd.Series(frames, dtype=object))
    # Each video is a take of its own, whatever else its sequence holds.
    sequence = column(manifest, "sequence")
    shared = sequence.isna() | sequence.duplicated(keep=False)
    sampled = sampled.assign(sequence=sampled["path"].where(shared, sequence)).explode("frame")
    sampled["step"] = sampled.groupby(level=0).cumcount()
    problems = [f"{some(broken, 10)}. Videos left out: {len(broken):,}. Replace or remove them."] if broken else []
    return pd.concat([manifest[~whole], sampled], ignore_index=True), problems
