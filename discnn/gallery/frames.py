"""The images that ``identify`` and ``detect`` are asked about, one by one, with where each came from."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from PIL import Image

from discnn.gallery import sources
from discnn.gallery.sources import One
from pairs import images as image_files
from pairs.audit import readable
from pairs.errors import InputError
from pairs.images import Intrinsics, Picture
from pairs.io.progress import progress, warn
from pairs.io.videos import Video, frames_at_rate
from pairs.manifest import addresses, column
from pairs.media import is_image, is_video
from pairs.readers import bop_scenes
from pairs.readers.options import Options
from pairs.readers.scenes import read_whole_images, whole_images
from pairs.thumbnails import read_thumbnail, thumbnail

Images: TypeAlias = One | Picture | pd.DataFrame | Iterable[One | Picture | pd.DataFrame]
GivenIntrinsics: TypeAlias = Sequence[float] | np.ndarray | str | Path | None
Address: TypeAlias = dict[str, Any]
_MOST_FPS = 1000


class Frame(NamedTuple):
    """A whole image for the detector.

    Attributes:
        address: its ``path``, and in a video its ``frame`` and ``time``.
        picture: scaled down if it is large, with the intrinsics of these pixels.
        size: the upright original's width and height.
        intrinsics: those of the original.
    """

    address: Address
    picture: Picture
    size: tuple[int, int]
    intrinsics: Intrinsics | None

    def in_original(self, box: Sequence[float]) -> list[float]:
        """A box of the picture in the original's pixels, clipped to the image."""
        scale = np.divide(self.size, self.picture.pixels.shape[1::-1])
        return (np.reshape(box, (2, 2)) * scale).clip(0, self.size).round(1).ravel().tolist()


def each(images: Images) -> Iterable[Any]:
    """A list's or a stack's images, or else the one that was given."""
    is_one = isinstance(images, str | Path | Image.Image | Picture | pd.DataFrame) or not np.iterable(images)
    return [images] if is_one or (isinstance(images, np.ndarray) and images.ndim in (2, 3)) else images  # type: ignore[return-value]


def photographs(
    images: Images, intrinsics: GivenIntrinsics = None, fps: float | None = None
) -> Iterator[tuple[Address, Picture]]:
    """Each readable image as ``identify`` takes it, with the keys that say where it is."""
    _check_rate(fps)
    for one in each(images):
        if isinstance(one, str | Path) and is_image(str(one)) and not Path(one).is_dir():
            yield {"path": str(one)}, sources.as_picture(one)
        elif isinstance(one, str | Path | pd.DataFrame):
            table, where = located(sources.read_photographs(one), fps)
            yield from ((where[row], picture) for row, picture in sources.pictures(table, "Identifying"))
        else:
            yield {"path": None}, sources.as_picture(one)


def read_whole(
    source: str | Path | pd.DataFrame, format: str | None = None, columns: Iterable[str] = ()
) -> pd.DataFrame:
    """A manifest of what ``detect`` takes, with each image once."""
    if isinstance(source, pd.DataFrame):
        return whole_images(sources.read_photographs(source, columns=columns))
    found = read_whole_images(source, format, Options(columns=tuple(columns)))
    for problem in found.problems:
        warn(problem)
    return found.manifest


def whole(
    images: Images, side: int, intrinsics: GivenIntrinsics = None, fps: float | None = None, title: str = "Detecting"
) -> Iterator[Frame]:
    """Each readable image at no more than ``side`` pixels a side. Only one is in memory at a time."""
    _check_rate(fps)
    given = _parsed(intrinsics)
    for one in each(images):
        if isinstance(one, str | Path | pd.DataFrame):
            table, where = located(read_whole(one), fps)
            stated = bop_scenes.intrinsics(table["path"]).combine_first(table.reindex(columns=["fx", "fy", "cx", "cy"]))
            for row, (picture, size) in readable(_read_each(where, side, title)):
                own = stated.iloc[row][["fx", "fy", "cx", "cy"]]
                yield _frame(
                    where[row],
                    picture,
                    size,
                    given or (None if intrinsics is not None or own.isna().any() else tuple(own)),
                )
        else:
            image = image_files.as_image(one.pixels if isinstance(one, Picture) else one)
            own = one.intrinsics if isinstance(one, Picture) and intrinsics is None else given
            yield _frame({"path": None}, thumbnail(image, side), image.size, own)


def _parsed(intrinsics: GivenIntrinsics) -> Intrinsics | None:
    if intrinsics is None or (isinstance(intrinsics, str) and intrinsics == "none"):
        return None
    try:
        fx, fy, cx, cy = map(float, intrinsics.split(",") if isinstance(intrinsics, str) else intrinsics)
    except (ValueError, TypeError):
        raise InputError(f"--intrinsics {intrinsics}: give FX,FY,CX,CY in pixels.") from None
    return fx, fy, cx, cy


def _frame(address: Address, picture: Picture, sides: tuple[int, int], intrinsics: Intrinsics | None) -> Frame:
    """``sides`` are the original's, in either order, since a file may store an image on its side."""
    height, width = picture.pixels.shape[:2]
    size = (max(sides), min(sides)) if width >= height else (min(sides), max(sides))
    scaled = None
    if intrinsics:
        (fx, fy, cx, cy), across, down = intrinsics, width / size[0], height / size[1]
        scaled = fx * across, fy * down, (cx + 0.5) * across - 0.5, (cy + 0.5) * down - 0.5
    return Frame(address, Picture(picture.pixels, intrinsics=scaled), size, intrinsics)


def _read_each(where: list[Address], side: int, title: str) -> Iterator[tuple[Picture, tuple[int, int]] | InputError]:
    video = lru_cache(1)(Video)
    with progress(title, len(where)) as bar:
        for address in where:
            try:
                if "frame" in address:
                    image = video(address["path"]).frame(address["frame"])
                    yield thumbnail(image, side), image.size
                else:
                    with image_files.opened(address["path"]) as image:
                        sides = image.size
                    yield read_thumbnail(address["path"], side), sides
            except InputError as error:
                yield error
            bar.advance()


def _check_rate(fps: float | None) -> None:
    if fps is not None and not 0 < fps <= _MOST_FPS:
        raise InputError(f"--fps {fps:g}: give the frames to take of each second, above 0 and at most {_MOST_FPS}.")


def located(table: pd.DataFrame, fps: float | None) -> tuple[pd.DataFrame, list[Address]]:
    """A manifest with its whole videos sampled at ``fps``, and each row's address, with its ``time`` in seconds.

    Frames that the manifest names itself are kept as they are.
    """
    in_video = table["path"].map(is_video).astype(bool)
    if not in_video.any():
        return table, addresses(table)
    times = {path: _times(path) for path in table["path"][in_video].unique()}
    is_sampled = column(table, "step").notna() & (fps is not None)
    is_whole = in_video & (column(table, "frame").isna() | is_sampled)
    frames = column(table, "frame").astype(object)
    frames[is_whole] = table["path"][is_whole].map(lambda path: frames_at_rate(times[path], fps))
    repeated = is_whole & table.reindex(columns=["path", "x0", "y0", "x1", "y1"]).duplicated()
    table = table.assign(frame=frames)[~repeated].explode("frame", ignore_index=True).astype({"frame": "Int64"})
    where: list[Address] = addresses(table)
    for address in where:
        if address.get("frame", np.inf) < len(own := times.get(address["path"], ())):
            address["time"] = round(float(own[address["frame"]]) / 1000, 3)
    return table, where


def _times(path: str) -> np.ndarray:
    """A broken video gets one frame, so that it is reported as any unreadable image is."""
    try:
        return Video(path).times()
    except InputError:
        return np.zeros(1)
