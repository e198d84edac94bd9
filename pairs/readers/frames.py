"""Sampling frames from videos."""

import json

import numpy as np
import pandas as pd

from pairs.errors import InputError, some
from pairs.images import Framing
from pairs.io.cache import cache_slot
from pairs.io.checksums import is_intact, write_checked
from pairs.io.progress import progress
from pairs.io.videos import Video
from pairs.manifest import column
from pairs.media import is_video

_ROUNDING_MS = 2
# Some files state the length of their sound, which may go on a little longer.
_LEAST_SHARE_PRESENT = 0.9


def sample_frames(manifest: pd.DataFrame, most: int) -> tuple[pd.DataFrame, list[str]]:
    """Turn each row that names a whole video into up to ``most`` evenly spaced frames. Report broken videos.

    ``frame`` is the index in the video, and ``step`` the index among the samples, which ``gaps`` schemes use.
    """
    whole = manifest["path"].map(is_video).astype(bool) & column(manifest, "frame").isna()
    if not whole.any():
        return manifest, []
    surveys = manifest["path"][whole].map(_surveyed(manifest["path"][whole], most))
    broken = [survey["error"] for survey in surveys if "error" in survey]
    if len(broken) == len(manifest):
        raise InputError(f"{some(broken, 10)}. No video is left.")
    found = pd.DataFrame(surveys.tolist(), surveys.index, ["frame", "step", "is_cut_short"]).dropna()
    sampled = manifest.loc[found.index].assign(frame=found["frame"], step=found["step"])
    # Each video is a take of its own, whatever else its sequence holds.
    sequence = column(manifest, "sequence")
    shared = sequence.isna() | sequence.duplicated(keep=False)
    problems = [f"{some(broken, 10)}. Videos left out: {len(broken):,}. Replace or remove them."] if broken else []
    if len(short := sampled["path"][found["is_cut_short"].astype(bool)]):
        problems.append(
            f"These videos play far fewer frames than they state: {some(short, 10)}. If you trimmed them, all is "
            "well. If a copy broke off, copy it again."
        )
    sampled = sampled.assign(sequence=sampled["path"].where(shared, sequence)).explode(["frame", "step"])
    return pd.concat([manifest[~whole], sampled], ignore_index=True), problems


def even_frames(times: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The frames on show at evenly spaced moments, and the number of each one's first moment. ``times`` are in ms."""
    count = min(most, len(times))
    moments = np.arange(count) / count * times[-1] * len(times) / max(len(times) - 1, 1)
    return np.unique(np.searchsorted(times, moments + _ROUNDING_MS, side="right") - 1, return_index=True)


def _surveyed(paths: pd.Series, most: int) -> dict[str, dict]:
    """Reading a video through takes as long as decoding it, so the outcome is cached."""
    with cache_slot(paths.to_frame("path"), Framing(0), "frames", str(most)) as stem:
        file, surveys = stem.with_suffix(".json"), {}
        if not is_intact(file):
            with progress("Reading videos", len(paths)) as bar:
                for path in paths:
                    surveys[path] = _survey(path, most)
                    bar.advance()
            write_checked(file, json.dumps(surveys))
        return json.loads(file.read_bytes())


def _survey(path: str, most: int) -> dict[str, object]:
    try:
        video = Video(path)
        times = video.times()
    except InputError as error:
        return {"error": str(error)}
    frames, steps = even_frames(times, most)
    is_cut_short = len(times) < _LEAST_SHARE_PRESENT * video.stated_frames
    return {"frame": frames.tolist(), "step": steps.tolist(), "is_cut_short": is_cut_short}
