"""From manifest rows to pixels, on all cores."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np
import pandas as pd
from PIL import Image

from pairs import images
from pairs.cpus import usable_cpus
from pairs.errors import InputError
from pairs.io.digits import POSE_NAMES, draw, read_idx
from pairs.io.progress import in_batches
from pairs.io.videos import Video
from pairs.manifest import BOX, boxes, column, has, inner_frames

T = TypeVar("T")
_CHUNK = 256


def addresses(manifest: pd.DataFrame) -> pd.DataFrame:
    """The columns that determine each row's pixels, given the files' contents."""
    cropped, drawn = (column(manifest, name).notna() for name in ("crop", "draw"))
    return pd.DataFrame(
        {
            "path": manifest["path"],
            "frame": inner_frames(manifest),
            "mask": column(manifest, "mask").where(cropped),
            "sequence": column(manifest, "sequence").fillna(manifest["path"]).where(cropped),
            **{name: column(manifest, name).where(drawn) for name in ("draw", "pose")},
            **{name: manifest[name] for name in (BOX if has(manifest, *BOX) else ())},
        }
    ).reset_index(drop=True)


def decode_rows(manifest: pd.DataFrame, framing: images.Framing, start: int = 0) -> Iterator[np.ndarray | InputError]:
    """For each row in order from ``start``, uint8 (size, size, 3), or the error that it raised."""
    table = addresses(manifest)
    crops = _crops(table.dropna(subset="mask"))
    drawn = table.dropna(subset="draw")
    digits = {path: read_idx(path, dimensions=3) for path in drawn["path"].unique()}
    drawings = {row: rest for row, *rest in drawn[["path", "draw", "frame", "pose"]].itertuples()}

    def pixels(row: int, opened: Callable[..., Image.Image]) -> np.ndarray:
        if row in drawings:
            path, kind, frame, pose = drawings[row]
            if pd.isna(frame) or frame >= len(digits[path]) or pose not in POSE_NAMES:
                raise InputError(f"Cannot draw frame {frame} of {path} in pose {pose}")
            return draw(digits[path][frame], kind, int(pose), framing.size)
        if row not in crops:
            return images.square(opened(framing.size), framing)
        if isinstance(crop := crops[row], InputError):
            raise crop
        return images.square(images.crop_around(opened(), *crop), framing)

    return each_image("Decoding images", table, pixels, start)


def each_image(
    title: str, manifest: pd.DataFrame, work: Callable[[int, Callable[..., Image.Image]], T], start: int = 0
) -> Iterator[T | InputError]:
    """``work(row, opened)`` for each row in order. ``opened()`` decodes the row's file or frame, cut to its box."""
    paths, frames = manifest["path"].tolist(), inner_frames(manifest).where(column(manifest, "draw").isna())
    frames = {row: int(frame) for row, frame in frames.reset_index(drop=True).dropna().items()}
    reading: dict[str, Video] = {}
    cuts = boxes(manifest)

    def opened(row: int, for_size: int | None = None) -> Image.Image:
        if row not in frames:
            return images.decode(paths[row], for_size, cuts[row])
        if paths[row] not in reading:
            reading[paths[row]] = Video(paths[row])
        frame = reading[paths[row]].frame(frames[row])
        try:
            return images.crop_to(frame, cuts[row])
        except InputError as error:
            raise InputError(f"Cannot read {paths[row]} ({error})") from None

    def jobs(chunk: range) -> list[list[int]]:
        """A video's frames are one job, in rising order. A video stays open only if the next chunk needs it."""
        grouped: dict[Hashable, list[int]] = {}
        for row in sorted(chunk, key=lambda row: frames.get(row, 0)):
            grouped.setdefault(paths[row] if row in frames else row, []).append(row)
        return list(grouped.values())

    def after(job: list[int]) -> None:
        following = max(job) + 1
        if following == len(paths) or paths[following] != paths[job[0]]:
            reading.pop(paths[job[0]], None)

    return _each(title, lambda row: work(row, partial(opened, row)), len(paths), start, jobs, after)


def _crops(masked: pd.DataFrame) -> dict[int, tuple[images.Box, int] | InputError]:
    """Each row's box and side. A sequence has one side, its largest box's, so that a pair keeps its scale."""
    masks, cuts = masked["mask"].tolist(), boxes(masked)
    marked = list(_each("Reading masks", lambda place: images.mask_box(masks[place], cuts[place]), len(masks)))
    own = [0 if isinstance(box, InputError) else max(box[2] - box[0], box[3] - box[1]) for box in marked]
    sides = pd.Series(own, masked.index, dtype=int).groupby(masked["sequence"]).transform("max")
    return {
        row: box if isinstance(box, InputError) else (box, int(side))
        for row, box, side in zip(masked.index, marked, sides, strict=True)
    }


def _singly(chunk: range) -> list[list[int]]:
    return [[item] for item in chunk]


def _each(
    title: str,
    work: Callable[[int], T],
    count: int,
    first: int = 0,
    jobs: Callable[[range], Sequence[list[int]]] = _singly,
    after: Callable[[list[int]], None] = lambda job: None,
) -> Iterator[T | InputError]:
    """Results in order, a chunk at a time. The items of one of a chunk's ``jobs`` go to one thread."""

    def attempt(job: list[int]) -> list[tuple[int, T | InputError]]:
        results: list[tuple[int, T | InputError]] = []
        for item in job:
            try:
                results.append((item, work(item)))
            except InputError as error:
                results.append((item, InputError(str(error))))  # without the traceback, which holds the image
        after(job)
        return results

    with ThreadPoolExecutor(min(usable_cpus(), 16)) as pool:
        for batch in in_batches(title, count, _CHUNK, first):
            chunk = range(count)[batch]
            done = dict(chain.from_iterable(pool.map(attempt, jobs(chunk))))
            yield from map(done.pop, chunk)
