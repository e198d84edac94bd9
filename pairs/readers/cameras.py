"""What the readers of camera files share: checking poses, and joining them to the images of a folder."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from pairs.errors import InputError, some
from pairs.io.tables import read_text
from pairs.manifest import QUATERNION, SPLIT_NAMES, Source, normalise, number_frames, quaternion_matrices
from pairs.readers import folders
from pairs.readers.listing import Listing
from pairs.rotations import with_orientations

# Smaller copies, masks, depth maps and undistorted copies, as NeRF's tools and COLMAP leave them.
_BY_PRODUCT = re.compile(
    r"(^|/)(images_\d+|(masks?|depths?|normals?)(_\d+)?|input|dense|distorted|stereo)/|_(depth|normal|disp|alpha|mask)[^/]*$"
)
_CLOCKWISE_BY_EXIF = {6: 90, 3: 180, 8: 270}
_LENS = ["fx", "fy", "cx", "cy"]


class UnusableCameras(InputError):
    """A camera file cannot be used. Unless its format was asked for, the images are read without it."""


@contextmanager
def reading(file: str | Path, failure: type[InputError] = UnusableCameras) -> Iterator[None]:
    """Whatever a parser trips over in ``file`` becomes a ``failure`` that names it."""
    try:
        yield
    except InputError as error:
        raise failure(str(error)) from None
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError, MemoryError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else str(error).strip().rstrip(".")
        raise failure(f"Cannot use {file}: {why}.") from None


def read_json(file: str | Path) -> Any:
    return json.loads(read_text(Path(file)))


def as_rotations(matrices: np.ndarray) -> np.ndarray:
    """(count, 3, 3) matrices without their scale. One that is not finite, as for a lost frame, stays NaN."""
    known = np.isfinite(matrices).all(axis=(1, 2))
    rotations = np.full(matrices.shape, np.nan)
    u, sizes, vt = np.linalg.svd(matrices[known])
    if (np.linalg.det(matrices[known]) <= 0).any() or (sizes[:, 0] > 1.05 * sizes[:, 2]).any():
        raise ValueError("a pose mirrors or shears, so it is no rotation")
    rotations[known] = u @ vt
    return rotations


def of_captures(listing: Listing, format: str, captures: Mapping[str, pd.DataFrame]) -> Source:
    """Each folder of ``captures`` is one object, and its table lists frames as ``path`` and a quaternion.

    A table may add ``mask``, and a lens for images of ``width`` and ``height``, with pixels counted from their corners.
    """
    listed = pd.concat([table.assign(capture=folder) for folder, table in captures.items()]).drop_duplicates("path")
    present = listed["path"].map(lambda path: Path(path).is_file())
    if not present.any():
        raise UnusableCameras(f"None of the frames that the cameras list is there, such as {listed['path'].iloc[0]}.")
    problems = []
    if not present.all():
        problems.append(
            f"{(~present).sum():,} of the {len(listed):,} frames that the cameras list are missing, and are skipped: "
            f"{some(listed['path'][~present])}."
        )
    frames = _as_decoded(listed[present].reset_index(drop=True))
    homes = dict(zip(frames["path"].map(posixpath.dirname), frames["capture"], strict=True))
    others = listing.media[~listing.media.isin(frames["path"]) & ~listing.media.isin(frames.get("mask", ()))]
    for folder in captures:  # the video that the frames came from is a by-product too
        inside = others[others.str.startswith(f"{folder}/")]
        made = inside.str[len(folder) :].map(_BY_PRODUCT.search).notna() | inside.isin(listing.videos)
        others = others.drop(inside.index[made])
    unlisted = pd.DataFrame({"path": others, "capture": others.map(posixpath.dirname).map(homes)})
    if len(unlisted):
        problems.append(f"These images have no camera, and so no orientation: {some(others)}.")
    if unlisted["capture"].isna().any():  # the folders say more than the cameras do
        plain = folders.read_any(listing)
        return plain.with_rows(plain.manifest.merge(frames.drop(columns="capture"), on="path", how="left"), *problems)
    table = pd.concat([frames, unlisted], ignore_index=True)
    labels = pd.DataFrame(table.pop("capture").map(lambda folder: _labels(folder, listing.root)).tolist())
    return Source(format, number_frames(normalise(table.join(labels))), "neighbours", problems)


def _labels(folder: str, root: str) -> dict[str, str]:
    """From ``[split/][category/]object``, or the source's own name."""
    parts = list(PurePosixPath(folder).relative_to(root).parts) or [PurePosixPath(root).name]
    labels = {"split": SPLIT_NAMES[parts.pop(0)]} if len(parts) > 1 and parts[0] in SPLIT_NAMES else {}
    return labels | ({"category": parts.pop(0)} if len(parts) > 1 else {}) | {"object": "/".join(parts)}


def _as_decoded(frames: pd.DataFrame) -> pd.DataFrame:
    """Cameras describe a file's pixels as they are stored. We turn those upright, and they may have been scaled."""
    headers = np.array([_header(path) for path in frames["path"]])
    size, degrees = headers[:, :2], headers[:, 2]
    given = frames.reindex(columns=["width", "height", "angle", *_LENS]).astype(float)
    stated = np.where(given[["width", "height"]].isna(), size, given[["width", "height"]])
    # A tool that read the tag itself states the upright size.
    is_upright = (degrees % 180 == 90) & ((stated[:, 0] > stated[:, 1]) != (size[:, 0] > size[:, 1]))
    size, degrees = np.where(is_upright[:, None], size[:, ::-1], size), np.where(is_upright, 0, degrees)
    fx = given["fx"].fillna(stated[:, 0] / 2 / np.tan(given["angle"] / 2))
    focal = np.column_stack([fx, given["fy"].fillna(fx)]) * size / stated
    centre = np.nan_to_num(given[["cx", "cy"]].to_numpy() / stated - 0.5) * size
    turns = Rotation.from_rotvec(np.outer(degrees, [0, 0, 1]), degrees=True).as_matrix()
    size, focal = (np.where(degrees[:, None] % 180, both[:, ::-1], both) for both in (size, focal))
    centre = (turns[:, :2, :2] @ centre[..., None])[..., 0] + (size - 1) / 2
    lens = pd.DataFrame(np.hstack([focal, centre]).round(4), columns=_LENS).where(fx.notna(), axis=0)
    kept = frames.drop(columns=[*given, *QUATERNION], errors="ignore")
    return with_orientations(kept.join(lens), turns @ quaternion_matrices(frames))


def _header(path: str) -> tuple[float, float, float]:
    """Width and height as stored, and how far the EXIF tag turns the image. Decoding names a file that is damaged."""
    try:
        with Image.open(path) as image:
            tag = image.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in image.info else 1
            return *image.size, _CLOCKWISE_BY_EXIF.get(tag, 0)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return np.nan, np.nan, 0
