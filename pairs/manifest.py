"""The manifest: a table with one row an image, and the only thing a reader produces."""

import math
import unicodedata
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from natsort import index_natsorted, ns
from scipy.spatial.transform import Rotation

from pairs.errors import InputError, some
from pairs.media import is_video

TEXT_COLUMNS = ("path", "category", "object", "sequence", "pose", "mask", "crop", "draw", "split")
INTEGER_COLUMNS = ("frame", "step", "camera", "rotation", "background", "light", "focus")
ANGLE_COLUMNS = ("azimuth", "elevation")
INTRINSICS = ("fx", "fy", "cx", "cy", "fov")
QUATERNION = ("qw", "qx", "qy", "qz")
BOX = ("x0", "y0", "x1", "y1")
REAL_COLUMNS = (*ANGLE_COLUMNS, *INTRINSICS, "roll", *QUATERNION, *BOX)
COLUMNS = (*TEXT_COLUMNS, *INTEGER_COLUMNS, *REAL_COLUMNS, "symmetry")
TYPED = "as typed: "  # before a header, it names a column of the user's own cells, untouched
SPLITS = ("train", "val", "test", "unseen", "unused")
SPLIT_NAMES = {name: name for name in SPLITS} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}


@dataclass(frozen=True)
class Source:
    """What a reader found.

    ``scheme`` is the pairing that suits the format, if any does. ``problems`` are sentences for the user
    about what was left out or assumed. ``headers`` gives each of a user's own columns its name as they typed it.
    """

    format: str
    manifest: pd.DataFrame
    scheme: str | None = None
    problems: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)

    def with_rows(self, manifest: pd.DataFrame, *problems: str) -> "Source":
        return replace(self, manifest=manifest.reset_index(drop=True), problems=[*self.problems, *problems])


def has(manifest: pd.DataFrame, *columns: str) -> bool:
    """Whether some row has a value in each of these columns."""
    return set(columns) <= set(manifest) and bool(manifest[list(columns)].notna().all(axis=1).any())


def column(manifest: pd.DataFrame, name: str) -> pd.Series:
    """A column, all empty if the manifest lacks it."""
    return manifest[name] if name in manifest else pd.Series(None, manifest.index, dtype=_dtype(name))


def names(values: pd.Series) -> list[str]:
    """The distinct values in natural order (``obj2`` before ``obj10``): the order of classes."""
    distinct = sorted(values.dropna().unique())
    return [str(distinct[i]) for i in index_natsorted(distinct)]


def label_indices(values: pd.Series, classes: list[str] | None = None) -> np.ndarray:
    """Each value's index among ``classes``, or -1 where it is empty or not among them."""
    return pd.Index(names(values) if classes is None else classes).get_indexer(values).astype(np.int64)


def has_orientation(manifest: pd.DataFrame) -> bool:
    """Whether some row says how its object is turned, by a quaternion or by angles."""
    return has(manifest, "azimuth") or has(manifest, *QUATERNION)


def quaternion_matrices(manifest: pd.DataFrame) -> np.ndarray:
    """The columns ``qw, qx, qy, qz`` as (rows, 3, 3) rotation matrices, NaN where they are empty."""
    matrices = np.full((len(manifest), 3, 3), np.nan)
    if has(manifest, *QUATERNION):
        values = manifest[["qx", "qy", "qz", "qw"]].to_numpy(float)
        known = ~np.isnan(values).any(axis=1)
        matrices[known] = Rotation.from_quat(values[known]).as_matrix()
    return matrices


def inner_frames(manifest: pd.DataFrame) -> pd.Series:
    """The frame of each row whose file holds many images, as a video does. With the path, it addresses the image."""
    return column(manifest, "frame").where(column(manifest, "draw").notna() | manifest["path"].map(is_video))


def boxes(manifest: pd.DataFrame) -> list[tuple[int, int, int, int] | None]:
    """Each row's left, top, right and bottom, widened to whole pixels, or None where it shows the whole image."""
    if not has(manifest, *BOX):
        return [None] * len(manifest)
    return [
        None if math.isnan(x0 + y0 + x1 + y1) else (math.floor(x0), math.floor(y0), math.ceil(x1), math.ceil(y1))
        for x0, y0, x1, y1 in manifest[list(BOX)].to_numpy(float).tolist()
    ]


def image_names(manifest: pd.DataFrame) -> pd.Series:
    """How a message names each row's image. No two rows have the same name."""
    named = manifest["path"] + inner_frames(manifest).astype(object).map(" frame {}".format, "ignore").fillna("")
    return named + [f" box {box}" if box else "" for box in boxes(manifest)] if has(manifest, *BOX) else named


def normalise(table: pd.DataFrame) -> pd.DataFrame:
    """Give a reader's table its types, its row order, and names that are unique across the table.

    Rows are sorted so that a split or a batch never depends on the order in which files were listed.
    """
    known = [name for name in COLUMNS if name in table and table[name].notna().any()]
    extra = [name for name in table if name not in COLUMNS]
    manifest = table[known + extra].astype({name: _dtype(name) for name in known})
    manifest = manifest.sort_values([name for name in ("path", "frame", *BOX) if name in known], ignore_index=True)
    for name in {"category", "object", "sequence", "pose"} & set(known):
        # macOS spells an accent in a folder name as two characters, and a spreadsheet as one.
        spelled = {text: unicodedata.normalize("NFC", text.strip()) for text in manifest[name].dropna().unique()}
        manifest[name] = manifest[name].map(spelled).astype(object)
    if "object" in manifest:
        manifest["object"] = _qualified(manifest, "object", within="category")
        manifest["sequence"] = column(manifest, "sequence").fillna(manifest["object"])
    if "sequence" in manifest:
        owner = "object" if "object" in manifest else "category"
        manifest["sequence"] = _qualified(manifest, "sequence", within=owner)
    return manifest


def number_frames(manifest: pd.DataFrame) -> pd.DataFrame:
    """Number each sequence's image files 0, 1, 2 ... in the natural order of their paths."""
    stills = manifest[~manifest["path"].map(is_video)]
    ordered = stills.iloc[index_natsorted(stills["path"], alg=ns.PATH | ns.IGNORECASE)]
    numbers = ordered.groupby("sequence").cumcount().astype("Int64")
    return manifest.assign(frame=column(manifest, "frame").fillna(numbers))


def with_turn(manifest: pd.DataFrame, degrees: float) -> pd.DataFrame:
    """Azimuths for sequences that turn evenly: 0 at the first frame, and ``degrees`` one frame after the last."""
    if has(manifest, "azimuth"):
        raise InputError("This source gives its own azimuths. Leave out --turn.")
    if not has(manifest, "sequence", "frame"):
        raise InputError("--turn needs frames in order: videos, object/*.jpg, or a manifest with object and frame.")
    place = column(manifest, "step").fillna(manifest["frame"]).astype(float)
    takes = place.groupby([manifest["sequence"], column(manifest, "camera").fillna(-1)])
    first, last, count = (takes.transform(how) for how in ("min", "max", "count"))
    return manifest.assign(azimuth=(degrees * (place - first) / (last - first) * (count - 1) / count % 360).round(6))


def _dtype(name: str) -> str:
    return "Int64" if name in INTEGER_COLUMNS else "float64" if name in REAL_COLUMNS else "object"


def _qualified(manifest: pd.DataFrame, name: str, within: str) -> pd.Series:
    """Object ``1`` in two categories is two objects, ``cup/1`` and ``dog/1``. Unique names stay as they are."""
    values, owners = manifest[name], column(manifest, within)
    shared = owners.groupby(values).transform("nunique") > 1
    if (orphans := shared & owners.isna()).any():
        raise InputError(
            f"More than one {within} has the {name} '{values[orphans].iloc[0]}', so these images need their "
            f"{within} filled in: {some(manifest['path'][orphans])}."
        )
    return values.mask(shared, owners[shared] + "/" + values[shared])


def addresses(manifest: pd.DataFrame) -> list[dict[str, object]]:
    """Each row's ``path``, its ``frame`` where the file holds many, and its ``box`` if it has one."""
    return [
        {"path": path} | ({} if pd.isna(frame) else {"frame": int(frame)}) | ({"box": list(box)} if box else {})
        for path, frame, box in zip(manifest["path"], inner_frames(manifest), boxes(manifest), strict=True)
    ]
