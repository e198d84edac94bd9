"""From manifest rows to pixels, on all cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pandas as pd

from pairs import images
from pairs.errors import InputError
from pairs.manifest import column
from pairs.progress import progress
from pairs.readers import mnist

T = TypeVar("T")
_CHUNK = 256


def addresses(manifest: pd.DataFrame) -> pd.DataFrame:
    """All that decides a row's pixels, besides the files' contents."""
    cropped, drawn = (column(manifest, name).notna() for name in ("crop", "draw"))
    return pd.DataFrame(
        {
            "path": manifest["path"],
            "mask": column(manifest, "mask").where(cropped),
            "sequence": column(manifest, "sequence").fillna(manifest["path"]).where(cropped),
            **{name: column(manifest, name).where(drawn) for name in ("draw", "frame", "pose")},
        }
    ).reset_index(drop=True)


def decode_rows(manifest: pd.DataFrame, framing: images.Framing, start: int = 0) -> Iterator[np.ndarray | InputError]:
    """For each row in order from ``start``, uint8 (size, size, 3), or the reason why not."""
    table = addresses(manifest)
    paths = table["path"].tolist()
    crops = _crops(table.dropna(subset="mask"))
    drawn = table.dropna(subset="draw")
    digits = {path: mnist.read_idx(path, dimensions=3) for path in drawn["path"].unique()}
    drawings = {row: rest for row, *rest in drawn[["draw", "frame", "pose"]].itertuples()}

    def pixels(row: int) -> np.ndarray:
        if row in drawings:
            kind, frame, pose = drawings[row]
            if pd.isna(frame) or frame >= len(digits[paths[row]]) or pose not in mnist.POSE_NAMES:
                raise InputError(f"Cannot draw frame {frame} of {paths[row]} in pose {pose}")
            return mnist.draw(digits[paths[row]][frame], kind, int(pose), framing.size)
        if row not in crops:
            return images.load(paths[row], framing)
        if isinstance(crop := crops[row], InputError):
            raise crop
        return images.square(images.crop_around(images.decode(paths[row]), *crop), framing)

    return _each("Decoding images", pixels, len(table), start)


def _crops(masked: pd.DataFrame) -> dict[int, tuple[images.Box, int] | InputError]:
    """Each row's box and side. A sequence has one side, its largest box's, so that a pair keeps its scale."""
    masks = masked["mask"].tolist()
    boxes = list(_each("Reading masks", lambda place: images.mask_box(masks[place]), len(masks)))
    own = [0 if isinstance(box, InputError) else max(box[2] - box[0], box[3] - box[1]) for box in boxes]
    sides = pd.Series(own, masked.index, dtype=int).groupby(masked["sequence"]).transform("max")
    return {
        row: box if isinstance(box, InputError) else (box, int(side))
        for row, box, side in zip(masked.index, boxes, sides, strict=True)
    }


def _each(title: str, work: Callable[[int], T], count: int, first: int = 0) -> Iterator[T | InputError]:
    def attempt(item: int) -> T | InputError:
        try:
            return work(item)
        except InputError as error:
            return InputError(str(error))  # without the traceback, which would keep the image alive

    def chunks() -> Iterable[range]:
        return (range(start, min(start + _CHUNK, count)) for start in range(first, count, _CHUNK))

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool, progress(title, count, first) as bar:
        for chunk in chunks():
            yield from pool.map(attempt, chunk)
            bar.advance(len(chunk))
