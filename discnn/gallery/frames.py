"""The images that ``identify`` and ``detect`` are asked about, one by one, with where each came from."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from PIL import Image

from discnn.gallery import sources
from discnn.gallery.cameras import Cameras, GivenIntrinsics, as_stated
from discnn.gallery.sources import One
from pairs import images as image_files
from pairs.audit import readable
from pairs.errors import InputError
from pairs.images import Picture
from pairs.io.progress import progress, warn
from pairs.io.tables import offering_encodings
from pairs.io.videos import Video, frames_at_rate
from pairs.lens import Lens, Undistorted
from pairs.manifest import BOX, addresses, column
from pairs.media import is_video
from pairs.readers.geometry import image_sizes
from pairs.readers.options import Options
from pairs.readers.scenes import read_whole_images, whole_images
from pairs.thumbnails import read_thumbnail, thumbnail

Images: TypeAlias = One | Picture | pd.DataFrame | Iterable[One | Picture | pd.DataFrame]
Address: TypeAlias = dict[str, Any]
_MOST_FPS = 1000


class Frame(NamedTuple):
    """A whole image for the detector.

    Attributes:
        address: its ``path``, and in a video its ``frame`` and ``time``.
        pixels: upright, and scaled down if they are many.
        size: the upright original's width and height.
        lens: the original's.
    """

    address: Address
    pixels: np.ndarray
    size: tuple[int, int]
    lens: Lens | None


def each(images: Images) -> Iterable[Any]:
    """A list's or a stack's images, or else the one that was given."""
    is_one = isinstance(images, str | Path | Image.Image | Picture | pd.DataFrame) or not np.iterable(images)
    return [images] if is_one or (isinstance(images, np.ndarray) and images.ndim in (2, 3)) else images  # type: ignore[return-value]


def photographs(
    images: Images, intrinsics: GivenIntrinsics = None, fps: float | None = None
) -> Iterator[tuple[Address, Picture]]:
    """Each readable image as ``identify`` takes it, with the keys that say where it is."""
    _check_rate(fps)
    cameras = Cameras(intrinsics)
    for one in each(images):
        if isinstance(one, str | Path | pd.DataFrame):
            table, where = located(sources.read_photographs(one), fps)
            stated = cameras.stated(table)
            sizes = image_sizes(table["path"][list(map(cameras.covers, stated))])
            for row, picture in sources.pictures(table, "Identifying"):
                if row in sizes.index:
                    width, height = map(int, sizes.loc[row])
                    picture = _through(cameras.lens(where[row]["path"], (width, height), stated[row]), picture)
                yield where[row], picture
        elif isinstance(one, Picture) and intrinsics is None:
            yield {"path": None}, one
        else:
            picture = sources.as_picture(one)
            size = _upright(_as_image(one).size, picture.pixels)
            yield {"path": None}, _through(cameras.lens("the image", size, {}), picture)


def _through(lens: Lens | None, picture: Picture) -> Picture:
    """A picture with the pinhole intrinsics of its own pixels. ``lens`` is that of the whole original."""
    if lens and lens.size and picture.box:
        if lens.distorts:
            raise InputError("identify cannot undo a lens's distortion within a box. Use detect on the whole image.")
        (left, top, right, bottom), (fx, fy, cx, cy) = image_files.clipped(picture.box, lens.size), lens.intrinsics
        lens = Lens((fx, fy, cx - left, cy - top), size=(right - left, bottom - top))
    return Undistorted(picture, lens).picture if lens else picture._replace(intrinsics=None)


@offering_encodings()
def read_whole(
    source: str | Path | pd.DataFrame,
    format: str | None = None,
    columns: Iterable[str] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """A manifest of what ``detect`` takes, with each image once."""
    if isinstance(source, pd.DataFrame):
        return whole_images(sources.read_photographs(source, columns=columns))
    found = read_whole_images(source, format, Options(columns=tuple(columns), encoding=encoding, as_typed=True))
    for problem in found.problems:
        warn(problem)
    return found.manifest


def whole(
    images: Images, side: int, cameras: Cameras, fps: float | None = None, title: str = "Detecting"
) -> Iterator[Frame]:
    """Each readable image at no more than ``side`` pixels a side. Only one is in memory at a time."""
    _check_rate(fps)

    def frame(address: Address, pixels: np.ndarray, sides: tuple[int, int], stated: dict[str, float]) -> Frame:
        size = _upright(sides, pixels)
        return Frame(address, pixels, size, cameras.lens(address["path"] or "the image", size, stated))

    for one in each(images):
        if isinstance(one, str | Path | pd.DataFrame):
            table, where = located(read_whole(one), fps)
            stated = cameras.stated(table)
            for row, (picture, sides) in readable(_read_each(where, side, title)):
                yield frame(where[row], picture.pixels, sides, stated[row])
        else:
            image, own = _as_image(one), as_stated(one.intrinsics if isinstance(one, Picture) else None)
            yield frame({"path": None}, thumbnail(image, side).pixels, image.size, own)


def _as_image(image: object) -> Image.Image:
    return image_files.as_image(image.pixels if isinstance(image, Picture) else image)


def _upright(sides: tuple[int, int], pixels: np.ndarray) -> tuple[int, int]:
    """An original's width and height, from its sides as they are stored and its upright ``pixels`` at any scale."""
    return (max(sides), min(sides)) if pixels.shape[1] >= pixels.shape[0] else (min(sides), max(sides))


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
    repeated = is_whole & table.reindex(columns=["path", *BOX]).duplicated()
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
