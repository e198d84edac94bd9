"""From a SOURCE to a manifest. A new dataset is one file here and one line in ``READERS``."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd

from pairs.errors import InputError, unknown
from pairs.io.tables import find_header, read_text
from pairs.io.workbooks import WORKBOOK_SUFFIXES
from pairs.manifest import Source, has, normalise, with_turn
from pairs.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_image, is_unread, is_video
from pairs.readers import biased_cars, bop, coil, colmap, eth80, folders, ilab, imagenet, mnist, nerf, rgbd, spreadsheet
from pairs.readers.cameras import UnusableCameras
from pairs.readers.companions import without_masks, without_textures
from pairs.readers.frames import sample_frames
from pairs.readers.listing import Listing, listed_paths
from pairs.readers.options import Options


class Reader(NamedTuple):
    read: Callable[[Listing], Source]
    recognises: Callable[[Listing], bool] | None = None


# Formats are tried in this order. What none recognises is read by its folders.
READERS = {
    "ilab": Reader(ilab.read, ilab.recognises),
    "rgbd": Reader(rgbd.read, rgbd.recognises),
    "eth80": Reader(eth80.read, eth80.recognises),
    "coil100": Reader(coil.read_100, coil.recognises_100),
    "coil20": Reader(coil.read_20, coil.recognises_20),
    "biased-cars": Reader(biased_cars.read, biased_cars.recognises),
    "imagenet": Reader(imagenet.read, imagenet.recognises),
    "bop": Reader(bop.read, bop.recognises),
    "nerf": Reader(nerf.read, nerf.recognises),
    "colmap": Reader(colmap.read, colmap.recognises),
    "mnist-position": Reader(partial(mnist.read, kind="position")),
    "mnist-scale": Reader(partial(mnist.read, kind="scale")),
    "folders": Reader(partial(folders.read, layout="folders")),
    "objects": Reader(partial(folders.read, layout="objects")),
    "classes": Reader(partial(folders.read, layout="classes")),
    "videos": Reader(folders.read_any),
    "images": Reader(folders.read_images),
}
FORMATS = (*READERS, "manifest")
FOLDER_FORMATS = ("folders", "objects", "classes", "videos", "images")
# Users' own readers, from a source's path to a manifest's columns. ``discnn.register_reader`` adds them.
TABLE_READERS: dict[str, Callable[[Path], pd.DataFrame]] = {}
_MOST_TURN = 36_000
_MANIFEST_NAMES = ("manifest.csv", "manifest.tsv", "manifest.xlsx")
Readable: TypeAlias = str | Path | pd.DataFrame


def read_source(source: Readable, format: str | None = None, options: Options | None = None) -> Source:
    """List a source's images with their labels. No image is opened, but a new video is read through.

    Args:
        source: A folder, a manifest (CSV, TSV or XLSX), a text file of paths, or a DataFrame with a manifest's columns.
        format: One of ``FORMATS``, or a registered reader. By default it is recognised.
        options: Column names, the turn of a turntable, and how many frames a video gives.

    Example:
        >>> read_source("photos").manifest[["path", "category", "object"]]
    """
    return _read(source, format, options or Options(), keep_all=False)


def read_images(source: Readable, format: str | None = None, options: Options | None = None) -> Source:
    """The same, for images that need no labels: a folder's are all kept, however they are arranged."""
    return _read(source, format, options or Options(), keep_all=True)


def check_options(format: str | None, options: Options) -> None:
    """Check the options that can be checked without reading the source."""
    if format is not None and format not in (*FORMATS, *TABLE_READERS):
        raise unknown("--format", format, (*FORMATS, *TABLE_READERS))
    if options.turn is not None and not 0 < abs(options.turn) <= _MOST_TURN:
        raise InputError(f"--turn {options.turn:g}: give degrees such as 360 or -360, not 0, and at most {_MOST_TURN}.")
    try:
        "text".encode(options.encoding or "utf-8")
    except (LookupError, ValueError):
        raise InputError(f"--encoding {options.encoding}: give an encoding such as cp1252 or shift_jis.") from None
    spreadsheet.path_headings(options)


def _read(source: Readable, format: str | None, options: Options, keep_all: bool) -> Source:
    check_options(format, options)
    if isinstance(source, pd.DataFrame):
        found = spreadsheet.read_table(source, Path.cwd() / "(DataFrame)", options)
    else:
        found = _read_path(source, format, options, keep_all)
    if options.turn is not None:
        found = replace(found, manifest=with_turn(found.manifest, options.turn), scheme="neighbours")
    return options.part.of(found)


def source_path(source: str | Path) -> Path:
    """A source that exists, as an absolute path."""
    path = Path(os.path.normpath(Path(source).expanduser().absolute()))
    if not path.exists():
        raise InputError(f"{source} does not exist. Give a folder of images or videos, a manifest or a list of paths.")
    return path


def _read_path(source: str | Path, format: str | None, options: Options, keep_all: bool) -> Source:
    path = source_path(source)
    if format in TABLE_READERS:
        origin = (path if path.is_dir() else path.parent) / f"(reader {format})"
        return replace(spreadsheet.read_table(TABLE_READERS[format](path), origin, options), format=format)
    if format in (None, "manifest") and (table := _manifest_file(path, format is not None, options)):
        return spreadsheet.read(table, options)
    if options.columns and not options.lenient:
        raise InputError(f"--column is for a manifest, and {source} is not one. Leave it out.")
    if options.encoding:
        raise InputError(f"--encoding is for a CSV or TSV manifest, and {source} is not one. Leave it out.")
    found = read_listing(_listing(path, options.part if format in (None, "ilab") else None), format, options, keep_all)
    if options.as_typed and path.is_file() and not is_video(path.name):
        places = pd.Index(listed_paths(path)).get_indexer(found.manifest["path"])
        return found.with_rows(found.manifest.iloc[places.argsort(kind="stable")])
    return found


def read_listing(listing: Listing, format: str | None, options: Options, keep_all: bool) -> Source:
    """Read files that are listed already. With ``keep_all``, those that fit no layout are kept."""
    listing, textures = without_textures(listing)
    plain = folders.read_all if keep_all else folders.read_any
    read = _reader(listing, format)
    try:
        if read is None or format in FOLDER_FORMATS:
            found = _read_folders(listing, read or plain)
        else:
            found = rgbd.read(listing, thin=False) if keep_all and read is rgbd.read else read(listing)
    except UnusableCameras as error:
        if format is not None:
            raise
        found = _read_folders(listing, plain)
        found = found.with_rows(found.manifest, f"{error} The images are read without cameras.")
    if found.manifest.empty:
        raise InputError(f"{listing.origin} has {found.format} names, but none is of an image that is used.")
    manifest, broken = sample_frames(found.manifest, options.video_frames)
    found = replace(found, format="videos") if has(manifest, "step") else found
    return found.with_rows(normalise(manifest), *listing.passed_over(), *textures, *broken)


def _read_folders(listing: Listing, read: Callable[[Listing], Source]) -> Source:
    views, masks, problems = without_masks(listing)
    found = read(views)
    table = found.manifest
    return found.with_rows(table.assign(mask=table["path"].map(masks)) if masks else table, *problems)


def _listing(path: Path, part: ilab.Part | None) -> Listing:
    """iLab-20M's names do not fit in memory, so those outside the part are dropped as they are read."""
    if part is not None and part != ilab.Part() and ilab.recognises(narrowed := Listing.of(path, part.may_hold)):
        return narrowed
    return Listing.of(path)


def is_plain_folder(source: str | Path) -> bool:
    return Path(source).is_dir() and _manifest_file(Path(source), False, Options()) is None


def _manifest_file(path: Path, insist: bool, options: Options) -> Path | None:
    if path.is_dir():
        tables = (file for file in sorted(path.iterdir()) if file.name.lower() in _MANIFEST_NAMES)
        return next(tables, path / "manifest.csv" if insist else None)
    if is_video(path.name):
        return None
    if is_image(path.name):
        raise InputError(f"{path} is a single image. Give its folder, a manifest or a list of paths.")
    if is_unread(path.name):
        raise InputError(f"discnn does not read {path.suffix} files such as {path}. Convert it to JPEG or PNG.")
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"discnn does not read {path.suffix} workbooks such as {path}. Save it as XLSX or CSV UTF-8.")
    if insist or path.suffix.lower() in (".csv", ".tsv", *WORKBOOK_SUFFIXES):
        return path
    start = read_text(path, 2**16, options.encoding)
    return path if any(find_header(start, key) for key in spreadsheet.path_headings(options)) else None


def _reader(listing: Listing, format: str | None) -> Callable[[Listing], Source] | None:
    if listing.media.empty and not str(format).startswith("mnist"):
        if mnist.has_files(listing):
            raise InputError(f"{listing.origin} holds MNIST. Pass --format mnist-position or --format mnist-scale.")
        if unread := next(filter(is_unread, listing.files), None):
            raise InputError(f"discnn does not read files such as {unread}. Convert them to JPEG or PNG.")
        suffixes = " ".join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)
        raise InputError(f"{listing.origin} holds no images or videos. Their names must end in {suffixes}.")
    if format is not None:
        return READERS[format].read
    known = (reader.read for reader in READERS.values() if reader.recognises and reader.recognises(listing))
    return next(known, None)
