"""From what a user names to a manifest with an object on each row, and from its rows to pictures."""

import hashlib
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from discnn.gallery.names import Name
from discnn.gallery.pixels import LONGEST_SIDE
from pairs import images
from pairs.audit import readable
from pairs.errors import InputError, some
from pairs.images import Picture
from pairs.io.decoding import each_image
from pairs.io.progress import warn
from pairs.io.tables import offering_encodings
from pairs.manifest import COLUMNS, Source, boxes, column
from pairs.media import is_image
from pairs.readers import read_images
from pairs.readers.naming import Unnamed
from pairs.readers.objects import read_objects
from pairs.readers.options import Options
from pairs.thumbnails import read_thumbnail, thumbnail

One = str | Path | np.ndarray | Image.Image
_FRAMES_A_VIDEO = 24


def object_name(text: object) -> str:
    """A name as a manifest would spell it."""
    if not (name := unicodedata.normalize("NFC", printable(text).strip())):
        raise InputError("An object's name cannot be empty.")
    return name


def printable(text: object) -> str:
    """Text that can be stored, even if it comes from a file name that is not UTF-8."""
    return str(text).encode(errors="backslashreplace").decode()


def digest(picture: Picture) -> bytes:
    """The same for the same pixels, whatever file holds them."""
    return hashlib.sha256(repr(picture.pixels.shape).encode() + picture.pixels.tobytes()).digest()[:16]


def read_photographs(
    source: str | Path | pd.DataFrame,
    *,
    format: str | None = None,
    columns: Iterable[str] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """A manifest of an image, a video, a folder, a list of paths or a manifest, in its order. It needs no labels."""
    if isinstance(source, pd.DataFrame) and not columns:
        if "path" not in source:
            raise InputError("A manifest needs the column path.")
        return source.assign(path=source["path"].map(str)).reset_index(drop=True)
    if not isinstance(source, pd.DataFrame) and is_image(str(source)) and not Path(source).expanduser().is_dir():
        return pd.DataFrame({"path": [os.path.expanduser(source)]}, dtype=object)  # noqa: PTH111 (it stays as typed)
    return _with_warnings(read_images(source, format, _options(columns, encoding)._replace(as_typed=True)))


def read_labelled(
    source: str | Path | pd.DataFrame,
    object: str | None = None,
    *,
    format: str | None = None,
    columns: Iterable[str] = (),
    encoding: str | None = None,
    meshes: bool = False,
) -> pd.DataFrame:
    """The same, with the reader's object on every row. ``object`` names them all. With ``meshes``, each has a row."""
    return _labelled(source, object, format, _options(columns, encoding), meshes).manifest


@offering_encodings()
def read_catalogue(
    source: str | Path | pd.DataFrame,
    object: str | None,
    format: str | None,
    columns: Iterable[str],
    encoding: str | None,
) -> Source:
    """The same with meshes, for ``add``. A manifest's ``headers`` name the columns that become fields."""
    try:
        return _labelled(source, object, format, _options(columns, encoding)._replace(is_catalogue=True), True)
    except Unnamed as error:
        raise InputError(f"{error} If all show one object, pass --object NAME.") from None


def _labelled(
    source: str | Path | pd.DataFrame, object: str | None, format: str | None, options: Options, meshes: bool
) -> Source:
    object = None if object is None else object_name(object)
    if not isinstance(source, pd.DataFrame):
        found = read_objects(source, format, options, object=object, meshes=meshes)
    elif options.columns:
        found = read_images(source, format, options)
    else:
        own = {name: str(name) for name in source if name not in (*COLUMNS, "named_after")}
        found = Source("manifest", read_photographs(source), headers=own)
    table = _with_warnings(found)
    table = table if object is None else table.assign(object=object, category=None)
    if (nameless := column(table, "object").isna()).any():
        raise InputError(
            f"These images have no object: {some(table['path'][nameless])}. Fill in a manifest's column object or "
            "delete these rows, or say which column it is, as in --column object=SKU."
        )
    categories = column(table, "category").astype("object").map(object_name, "ignore")
    return replace(
        found, manifest=table.assign(object=table["object"].map(object_name), category=categories.astype("object"))
    )


def names_of(table: pd.DataFrame) -> list[Name]:
    """Each row's object and category, for a table from ``read_labelled``."""
    rows = zip(table["object"], table["category"], strict=True)
    return [Name(object, None if pd.isna(category) else category) for object, category in rows]


def _options(columns: Iterable[str], encoding: str | None) -> Options:
    return Options(columns=tuple(columns), encoding=encoding, video_frames=_FRAMES_A_VIDEO)


def _with_warnings(found: Source) -> pd.DataFrame:
    for problem in found.problems:
        warn(problem)
    return found.manifest


def place_of(address: Mapping[str, object]) -> str:
    """The ``path``, ``frame`` and ``box`` of an answer, in words."""
    return "  ".join([str(address["path"]), *(f"{key} {address[key]}" for key in ("frame", "box") if key in address)])


def pictures(table: pd.DataFrame, title: str) -> Iterator[tuple[int, Picture]]:
    """Each readable row's place and picture. The others are left out with a warning, and none at all is an error."""
    paths, masks, cuts = table["path"].tolist(), column(table, "mask").tolist(), boxes(table)

    def read(row: int, opened: Callable[..., Image.Image]) -> Picture:
        if is_image(paths[row]):
            picture = read_thumbnail(paths[row], LONGEST_SIDE, cuts[row])
        else:
            picture = thumbnail(opened(LONGEST_SIDE // 2), LONGEST_SIDE)._replace(box=cuts[row])
        if not isinstance(masks[row], str):
            return picture
        mask = Image.fromarray(images.read_mask(masks[row], cuts[row]))
        return picture._replace(mask=np.asarray(mask.resize(picture.pixels.shape[1::-1])))

    return readable(each_image(title, table, read))


def as_picture(image: One | Picture) -> Picture:
    """From an image file, a PIL image, or a uint8 array that is grey, RGB or RGBA."""
    if isinstance(image, Picture):
        return image
    if isinstance(image, str | Path):
        return next(pictures(pd.DataFrame({"path": [str(image)]}), "Reading"))[1]
    return thumbnail(images.as_image(image), LONGEST_SIDE)
