"""A user's own manifest, as a CSV, TSV or XLSX file."""

import os
import re
import unicodedata
from difflib import get_close_matches
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd

from pairs.errors import InputError, some
from pairs.io.digits import KINDS
from pairs.io.tables import Rows, as_table, heading, open_text, read_text, split_rows
from pairs.io.workbooks import WORKBOOK_SUFFIXES, read_sheet
from pairs.manifest import (
    BOX,
    COLUMNS,
    INTEGER_COLUMNS,
    QUATERNION,
    REAL_COLUMNS,
    SPLIT_NAMES,
    SPLITS,
    TYPED,
    Source,
    boxes,
    column,
    has,
    inner_frames,
    normalise,
    number_frames,
)
from pairs.media import is_video
from pairs.readers.folders import FRAME_SCHEME
from pairs.readers.frames import sample_frames
from pairs.readers.geometry import NO_VALUE, in_pixels, is_empty, other_meanings, to_floats
from pairs.readers.listing import absolute
from pairs.readers.options import Options

MAX_ROWS = 10_000_000
_SYNONYMS = {"class": "category", "label": "category", "instance": "object", "angle": "azimuth"}
_SYNONYMS |= {"sku": "object", "product": "object", "item": "object", "yaw": "azimuth", "pitch": "elevation"}
_SYNONYMS |= dict(zip(("xmin", "ymin", "xmax", "ymax", "left", "top", "right", "bottom"), 2 * BOX, strict=True))
_BOX_HEADING = re.compile(
    r"([xy][_ ]?(\d|min|max|cent(er|re))?|w|h|width|height|left|top|right|bottom|b?box.*)( \(unmapped\))?"
)
_LARGEST_INTEGER = 10**9
_LINE = "Line"  # no heading has a capital
_UNMAPPED = " (unmapped)"
_RIG_COLUMNS = ("camera", "rotation", "background", "light", "focus")
_OF_A_CATALOGUE = ("object", "category", "mask", "azimuth", "elevation", *BOX)
# A run's split.csv has this mark if it uses these columns. Without it they are the user's, and were only carried along.
_VERSION, _SINCE_VERSION_2 = "manifest_version", (*QUATERNION, *BOX, "roll", "symmetry")


def read(path: Path, options: Options) -> Source:
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _as_source(path, read_sheet(path, _keys(options)), options)
    with open_text(path, options.encoding) as file:
        for lines in accumulate(text.count("\n") for text in iter(lambda: file.read(2**22), "")):
            if lines > MAX_ROWS + 1:
                raise InputError(f"{path} has more than {MAX_ROWS:,} rows, which is the limit. Use a part of it.")
    return _as_source(path, split_rows(read_text(path, encoding=options.encoding), path, _keys(options)), options)


def read_table(table: pd.DataFrame, origin: Path, options: Options) -> Source:
    """A manifest in memory, checked as a file would be. Messages name ``origin``, and paths start in its folder."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"{origin}: expected a DataFrame with a 'path' column, not a {type(table).__name__}.")
    if len(table) > MAX_ROWS:
        raise InputError(f"{origin} has more than {MAX_ROWS:,} rows, which is the limit. Use a part of it.")
    # A column of whole numbers with a gap has become floats, and object 7 is not to be called 7.0.
    text = table.convert_dtypes().to_csv(index=False, lineterminator="\n")
    return _as_source(origin, split_rows(text, origin, _keys(options)), options)


def _as_source(path: Path, rows: Rows | None, options: Options) -> Source:
    table, headers = _renamed(path, rows, options)
    typed = table.rename(columns=headers).add_prefix(TYPED)
    checked, problems = _checked(path, table, is_catalogue=options.is_catalogue, is_scenes=options.is_scenes)
    manifest = normalise(checked.join(typed).assign(**{_LINE: checked.index}) if options.as_typed else checked)
    headers = {name: headers.get(name) or headers[name.removesuffix(_UNMAPPED)] for name in _own_columns(checked)}
    if has(manifest, "sequence") and not has(manifest, "frame") and _default_scheme(manifest) is None:
        manifest = number_frames(manifest)
    manifest, broken = sample_frames(manifest, options.video_frames)
    manifest = normalise(manifest) if has(manifest, "step") else manifest
    if options.as_typed:
        manifest = manifest.sort_values(_LINE, kind="stable", ignore_index=True).drop(columns=_LINE)
    return Source("manifest", manifest, _default_scheme(manifest), problems + broken, headers)


def _own_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table if name not in COLUMNS]


def _mapping(options: Options) -> dict[str, str]:
    """Our name for each of the user's headings."""
    mapping: dict[str, str] = {}
    for assignment in options.columns:
        ours, equals, theirs = map(heading, assignment.partition("="))
        if not (equals and theirs) or ours not in COLUMNS:
            raise InputError(
                f"--column {assignment}: write it as in object=SKU, with one of {', '.join(COLUMNS)} first."
            )
        if theirs in mapping or ours in mapping.values():
            raise InputError(f"--column {assignment}: '{ours}' or '{theirs}' is mapped twice. Keep one.")
        mapping[theirs] = ours
    return mapping


def path_headings(options: Options) -> list[str]:
    """What the column of paths may be called."""
    return [theirs for theirs, ours in _mapping(options).items() if ours == "path"] + ["path"]


def _keys(options: Options) -> list[str]:
    """The names by which the header is found."""
    return path_headings(options)[: None if options.lenient else 1]


def _renamed(path: Path, rows: Rows | None, options: Options) -> tuple[pd.DataFrame, dict[str, str]]:
    """The table under our names for its columns, and each column's name as it was typed."""
    if rows is None:
        raise InputError(
            f"{path} has no column called '{_keys(options)[-1]}'. Add a header row that names it, or say which column "
            "holds the files, as in --column path=Filename."
        )
    typed, mapping = as_table(rows, path), _mapping(options)
    table = typed.rename(columns=heading)
    if (absent := [theirs for theirs in mapping if theirs not in table]) and not options.lenient:
        raise InputError(f"{path} has no column called {some(map(repr, absent))}. It has: {some(table, 20)}.")
    mapping = {theirs: ours for theirs, ours in mapping.items() if theirs in table}
    # A column that already had one of these names is kept under another.
    table = table.rename(columns={ours: ours + _UNMAPPED for ours in mapping.values()} | mapping)
    return table, dict(zip(table, typed, strict=True))


def read_stored(path: Path) -> pd.DataFrame:
    """A manifest that ``for_storing`` prepared, such as a run's split.csv."""
    table = _renamed(path, split_rows(read_text(path), path, ["path"]), Options())[0]
    if _VERSION not in table:
        table = table.rename(columns={name: name + _UNMAPPED for name in _SINCE_VERSION_2})
    return normalise(_checked(path, table.drop(columns=_VERSION, errors="ignore"), is_stored=True)[0])


def for_storing(manifest: pd.DataFrame) -> pd.DataFrame:
    return manifest.assign(**{_VERSION: 2}) if set(_SINCE_VERSION_2) & set(manifest) else manifest


def _checked(
    path: Path, table: pd.DataFrame, is_stored: bool = False, is_catalogue: bool = False, is_scenes: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    if table.empty:
        raise InputError(f"{path} has a header but no rows. Add one row for each image.")
    table, left_out = _as_catalogue(path, table) if is_catalogue else (table, [])
    _require(path, table["path"], table["path"].notna(), "the path is empty. Fill it in or delete the row")
    table, problems = _set_aside(path, table)
    for name in table:
        table[name] = _parsed(path, table[name])
    if not is_stored:  # what a run stored must not depend on its images, which may be gone
        table, scaled = in_pixels(path, table)
        problems += scaled
    if has(table, "crop"):
        _require(path, table["path"], table["crop"].isna() | column(table, "mask").notna(), "no mask to crop by")
    problems += left_out + _misnamed_columns(path, table, is_catalogue)
    shown = table[column(table, "object").notna() | column(table, "x0").notna()] if is_scenes else table
    problems += _doubtful_objects(path, shown, is_catalogue) + _merged_categories(path, shown)
    if (again := table.duplicated()).any():
        problems.append(f"{path}, row {some(table.index[again])}: left out as a repeat of an earlier row.")
        table = table[~again]
    address = pd.DataFrame({"path": table["path"], "frame": inner_frames(table), "box": boxes(table)})
    _require(path, table["path"], ~address.duplicated(), _same_image(table))
    return table, problems


def _same_image(table: pd.DataFrame) -> str:
    if has(table, *BOX):
        return "an earlier row has this image and this box. Keep one of them"
    unused = [name for name in table if _BOX_HEADING.fullmatch(name)]
    if len(unused) < 2 and not any("box" in name for name in unused):
        return "an earlier row has this image. Keep one of them, or give each a box as x0, y0, x1 and y1"
    return (
        f"an earlier row has this image, and {some(map(repr, unused), 4)} cannot be read as a box. Give each row's "
        "left, top, right and bottom as numbers, in columns called x0, y0, x1 and y1"
    )


def _as_catalogue(path: Path, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Leave out products that have no image yet. Keep as fields what only shares a name with a column of ours."""
    meant = {"frame": r"[-\d.,° ]+", "step": r"\d+", "split": "|".join(SPLIT_NAMES), "crop": "mask"}
    meant |= {"draw": "|".join(KINDS), "rotation": meant["frame"]}
    own = [name for name in ("pose", *_RIG_COLUMNS) if name not in meant]
    own += [name for name in meant if has(table, name) and not _has_any(table[name], meant[name])]
    table, blank = table.rename(columns={name: name + _UNMAPPED for name in own}), table["path"].isna()
    if blank.all() or not blank.any():
        return table, []
    return table[~blank].copy(), [f"{path}, row {some(table.index[blank])}: left out, because the path is empty."]


def _has_any(cells: pd.Series, pattern: str) -> bool:
    return bool(cells.dropna().str.fullmatch(pattern, case=False).any())


def _set_aside(path: Path, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Rename the user's own columns that happen to have a name of ours."""
    worded = [name for name in _RIG_COLUMNS if has(table, name) and _is_text(table[name])]
    problems = [f"{path}: the column '{name}' is not used, since it holds text and no numbers." for name in worded]
    if has(table, "rotation") and "rotation" not in worded and not (has(table, "camera") or has(table, "azimuth")):
        problems.append(f"{path}: 'rotation' is iLab's turntable step. For degrees, pass --column azimuth=rotation.")
    # A run's split.csv numbers the sampled frames of videos in this column.
    if (
        has(table, "step")
        and not (table["path"].map(is_video) & column(table, "frame").notna())[table["step"].notna()].all()
    ):
        worded.append("step")
        problems.append(f"{path}: the column 'step' is not used. If it orders the views, pass --column frame=step.")
    foreign, reasons = other_meanings(path, table)
    return table.rename(columns={name: name + _UNMAPPED for name in worded + foreign}), problems + reasons


def _is_text(cells: pd.Series) -> bool:
    said = cells.dropna().str.lower()
    said = said[~said.isin(NO_VALUE)]
    return len(said) > 0 and not said.str.fullmatch(r"[-\d.,° ]+").any()


def _default_scheme(manifest: pd.DataFrame) -> str | None:
    if has(manifest, "sequence", "camera", "rotation"):
        return "ilab-18"
    if has(manifest, "sequence", "azimuth") or has(manifest, "sequence", *QUATERNION):
        return "neighbours"
    return FRAME_SCHEME if has(manifest, "sequence", "frame") else None


def _parsed(path: Path, cells: pd.Series) -> pd.Series:
    """One column, from text to its values."""
    if cells.name in ("path", "mask"):
        return cells.map(lambda cell: _as_stored(absolute(cell, path.parent)), na_action="ignore")
    if cells.name == "split":
        return _chosen(path, cells, SPLIT_NAMES, f"the split must be one of {', '.join(SPLITS)}")
    if cells.name == "crop":
        return _chosen(path, cells, {"mask": "mask"}, "crop must be 'mask' or empty")
    if cells.name == "draw":
        return _chosen(path, cells, {kind: kind for kind in KINDS}, f"draw must be {' or '.join(KINDS)}, or empty")
    if cells.name == "symmetry":
        return cells.mask(is_empty(cells))
    return numbers(path, cells) if cells.name in INTEGER_COLUMNS + REAL_COLUMNS else cells


def _as_stored(file: str) -> str:
    """The path in the Unicode form that exists on disk. macOS writes accents as NFD, and spreadsheets as NFC."""
    if file.isascii():
        return file
    return next(filter(os.path.exists, (file, *(unicodedata.normalize(form, file) for form in ("NFC", "NFD")))), file)


def _chosen(path: Path, cells: pd.Series, choices: dict[str, str], complaint: str) -> pd.Series:
    values = cells.map(lambda cell: choices.get(cell.lower()), na_action="ignore")
    _require(path, cells, cells.isna() | values.notna(), complaint)
    return values


def numbers(path: Path, cells: pd.Series) -> pd.Series:
    empty, values = is_empty(cells), to_floats(cells)
    _require(path, cells, empty | np.isfinite(values), f"{cells.name} must be a number")
    if cells.name in INTEGER_COLUMNS:
        # 1,000 and 1.000 are a thousand in one country and one in the next.
        grouped = cells.fillna("").astype(str).str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}[° ]*")
        whole = (values % 1 == 0) & values.between(0, _LARGEST_INTEGER) & ~grouped
        complaint = f"{cells.name} must be a whole number from 0 to {_LARGEST_INTEGER}, in digits alone"
        _require(path, cells, empty | whole, complaint)
    if cells.name == "elevation":
        _require(path, cells, empty | (values.abs() <= 90), "elevation must be from -90 to 90 degrees")
    return values


def _require(path: Path, cells: pd.Series, good: pd.Series, complaint: str) -> None:
    if not good.all():
        bad = cells[~good]
        shown = f" ('{bad.iloc[0]}')" if pd.notna(bad.iloc[0]) else ""
        raise InputError(f"{path}, row {some(bad.index)}{shown}: {complaint}.")


def _misnamed_columns(path: Path, table: pd.DataFrame, is_catalogue: bool) -> list[str]:
    absent = [name for name in (_OF_A_CATALOGUE if is_catalogue else COLUMNS) if name not in table]
    fate = "is only kept as a field" if is_catalogue else "is not used"
    problems = []
    for name in (name for name in _own_columns(table) if not name.endswith(_UNMAPPED)):
        guesses = [
            _SYNONYMS.get(name),
            *name.replace("_", " ").split(),
            *get_close_matches(name, absent, 1, 0.75),
        ]
        if meant := next((guess for guess in guesses if guess in absent), None):
            problems.append(
                f"{path}: the column '{name}' {fate}. If it holds the {meant}, "
                f"rename it '{meant}' or pass --column '{meant}={name}'."
            )
    return problems


def _doubtful_objects(path: Path, table: pd.DataFrame, is_catalogue: bool) -> list[str]:
    """Find labelling mistakes that would put one physical object into two splits."""
    if not has(table, "object"):
        return []
    objects, problems = table["object"], []
    if (blank := objects.isna()).any():
        rows = f"{path}, row {some(table.index[blank])}"
        if _looks_merged(objects, within=column(table, "category").ffill()):
            raise InputError(f"{rows}: each object is named on one row only, as merged cells are saved. Fill it down.")
        if not is_catalogue:  # where they are refused
            problems.append(f"{rows}: with no object, each of these images counts as an object of its own.")
    spread = column(table, "category").groupby(objects).nunique() > 1
    if 0 < spread.mean() < 0.5:
        problems.append(
            f"{path}: these objects occur under more than one category, and count as one object in each: "
            f"{some(spread.index[spread])}. If that is a mistake, correct the category."
        )
    return problems


def _merged_categories(path: Path, table: pd.DataFrame) -> list[str]:
    if not has(table, "category") or not _looks_merged(table["category"], within=None):
        return []
    return [
        f"{path}, row {some(table.index[table['category'].isna()])}: these have no category, and each category is "
        "named on one row only, as merged cells are saved. If so, fill it down."
    ]


def _looks_merged(cells: pd.Series, within: pd.Series | None) -> bool:
    """Whether each value stands once, above the empty cells that it was meant for."""
    once = not pd.concat([cells, within], axis=1)[cells.notna()].duplicated().any()
    return once and pd.notna(cells.iloc[0]) and 1 < cells.count() <= cells.isna().sum()
