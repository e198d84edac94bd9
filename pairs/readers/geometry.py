"""Checks of a manifest's orientation, box and symmetry columns, whose names a user may have for something else.

Boxes and intrinsics that are given relative to an image's size are converted to pixels here.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ExifTags

from pairs.errors import InputError, some
from pairs.images import opened
from pairs.io.videos import Video
from pairs.manifest import BOX, QUATERNION, column, has
from pairs.media import is_video
from pairs.rotations import symmetry_group

NO_VALUE = {"na", "n/a", "#n/a", "nan", "none", "null", "-", "?"}
_UNIT_WITHIN = 0.05
_LARGEST_SHARE = 2  # a box may reach past its image, and one in pixels ends further out than this
_EXIF_ON_ITS_SIDE = (5, 6, 7, 8)


def to_floats(cells: pd.Series) -> pd.Series:
    """Text as a spreadsheet writes numbers. NaN where it is none."""
    text = cells.fillna("").astype(str).str.rstrip("° ").str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    return pd.to_numeric(text, errors="coerce").astype(float)


def is_empty(cells: pd.Series) -> pd.Series:
    return cells.fillna("").astype(str).str.lower().isin(NO_VALUE | {""})


def _are_quaternions(cells: pd.DataFrame) -> pd.Series:
    return (np.sqrt((cells.apply(to_floats) ** 2).sum(axis=1, skipna=False)) - 1).abs() <= _UNIT_WITHIN


def _are_boxes(cells: pd.DataFrame) -> pd.Series:
    x0, y0, x1, y1 = (to_floats(cells[name]) for name in BOX)
    is_share = np.maximum(x1, y1) < _LARGEST_SHARE
    return np.isfinite(x0 + y0 + x1 + y1) & (x1 > x0) & (y1 > y0) & (is_share == (is_share.mean() > 0.5))


def _are_angles(cells: pd.DataFrame) -> pd.Series:
    return to_floats(cells["roll"]).abs() <= 360


def _are_symmetries(cells: pd.DataFrame) -> pd.Series:
    def parses(text: str) -> bool:
        try:
            symmetry_group(text)
        except InputError:
            return False
        return True

    return cells["symmetry"].isin(filter(parses, cells["symmetry"].dropna().unique()))


_RULES: dict[tuple[str, ...], tuple[Callable[[pd.DataFrame], pd.Series], str]] = {
    QUATERNION: (_are_quaternions, "qw, qx, qy and qz must all be filled in, and make a quaternion of length 1"),
    BOX: (_are_boxes, "x0, y0, x1 and y1 must all be filled in, with x0 < x1 and y0 < y1, in one unit for every row"),
    ("roll",): (_are_angles, "roll must be from -360 to 360 degrees"),
    ("symmetry",): (_are_symmetries, "symmetry must be axes and orders that fit together, as in z:4 or z:inf; x:2"),
}


def other_meanings(path: Path, table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The columns of a table of text that only share a name with ours, and a problem for each group of them.

    A group means something else if most of its rows break its rule. Otherwise a row that does is an error.
    """
    _refuse_thousands(path, table)
    foreign, problems = [], []
    for group, (holds, rule) in _RULES.items():
        present = [name for name in group if name in table]
        filled = ~table[present].apply(is_empty).all(axis=1)
        if not present or not filled.any():
            continue
        good = holds(cells := table.loc[filled].reindex(columns=list(group)).astype(object))
        if group == ("roll",) and not has(table, "azimuth"):
            good, rule = good & False, "roll needs an azimuth beside it"
        if group == BOX:
            _refuse_sizes(path, cells)
        if good.mean() < 0.5:
            foreign += present
            problems.append(f"{path}: {some(map(repr, present), 4)} not used, since {rule}.")
        elif not good.all():
            raise InputError(f"{path}, row {some(good.index[~good])}: {rule}.")
    return foreign, problems


def _refuse_thousands(path: Path, table: pd.DataFrame) -> None:
    """1,200 and 1.200 pixels are over a thousand in one country and about one in the next, unless other cells tell."""
    for mark in ".,":
        columns = [table[name].dropna().astype(str) for name in (*BOX, "fx", "fy", "cx", "cy") if name in table]
        if not (marked := [cells[cells.str.contains(mark, regex=False)] for cells in columns]):
            return
        cells = pd.concat(marked)
        if len(cells) and cells.str.fullmatch(rf"-?[1-9][{mark}]\d{{3}}([.,]\d+)?").all():
            raise InputError(
                f"{path}, row {some(cells.index.unique())} ('{cells.iloc[0]}'): write pixels without a thousands "
                "separator."
            )


def _refuse_sizes(path: Path, cells: pd.DataFrame) -> None:
    """Refuse boxes given as width and height, which may count from a corner (COCO) or from the centre (YOLO)."""
    x0, y0, x1, y1 = (to_floats(cells[name]) for name in BOX)
    if ((x1 > 0) & (y1 > 0)).all() and (wrong := (x1 <= x0) | (y1 <= y0)).any():
        raise InputError(
            f"{path}, row {some(cells.index[wrong])}: x0 < x1 and y0 < y1 must hold, since these are a box's left, "
            "top, right and bottom. If x1 and y1 hold its width and height, make them left + width and top + height "
            "in every row. If the columns are not a box, rename them."
        )


def in_pixels(path: Path, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Convert normalised boxes to pixels, and complete the intrinsics of rows that have a box and a quaternion."""
    if not has(table, *BOX):
        return table, []
    problems = []
    if table[["x1", "y1"]].max().max() < _LARGEST_SHARE:
        sizes = image_sizes(table["path"][table["x0"].notna()]).reindex(table.index).to_numpy()
        if (unread := table["x0"].notna() & np.isnan(sizes[:, 0])).any():
            raise InputError(
                f"{path}, row {some(table.index[unread])}: x0, y0, x1 and y1 are shares of an image that cannot be "
                f"read ({table['path'][unread].iloc[0]}). Correct the path or delete the row."
            )
        pixels = (table[list(BOX)].to_numpy() * np.tile(sizes, 2)).round(2)
        table = table.assign(**dict(zip(BOX, pixels.T, strict=True)))
        problems.append(f"{path}: x0, y0, x1 and y1 are all below 2, so they are taken as shares of each image's size.")
    fx, fy, cx, cy, fov = (column(table, name) for name in ("fx", "fy", "cx", "cy", "fov"))
    has_focal = fx.notna() | fy.notna() | fov.between(0, 180, "neither")
    if (short := has_focal & (fx + cx + cy).isna() & (table["x0"] + column(table, "qw")).notna()).any():
        sizes = image_sizes(table["path"][short]).reindex(table.index)
        focal = fy.where(short).fillna(sizes.max(axis=1) / 2 / np.tan(np.radians(fov) / 2))
        middle = (sizes - 1) / 2
        table = table.assign(fx=fx.fillna(focal), cx=cx.fillna(middle["width"]), cy=cy.fillna(middle["height"]))
    return table, problems


def image_sizes(paths: pd.Series) -> pd.DataFrame:
    """Each upright image's width and height, or NaN for a file that cannot be read."""

    @cache
    def size(path: str) -> tuple[float, float]:
        try:
            if is_video(path):
                return Video(path).frame(0).size
            with opened(path) as image:
                is_turned = image.getexif().get(ExifTags.Base.Orientation) in _EXIF_ON_ITS_SIDE
                # Pillow gives a TIFF's size as it will be once turned.
                return (image.height, image.width) if is_turned and image.format != "TIFF" else image.size
        except InputError:
            return np.nan, np.nan

    return pd.DataFrame(list(map(size, paths)), paths.index, ["width", "height"], float)
