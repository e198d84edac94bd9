"""What the readers of camera files share: checking poses, and joining them to the images of a folder."""

import json
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted
from PIL import ExifTags
from scipy.spatial.transform import Rotation

from pairs.errors import InputError, some
from pairs.images import opened
from pairs.io.tables import read_text
from pairs.manifest import QUATERNION, SPLIT_NAMES, Source, normalise, number_frames, quaternion_matrices
from pairs.readers import folders
from pairs.readers.listing import Listing, absolute
from pairs.rotations import with_orientations

# Smaller copies, masks, depth maps and undistorted copies, as NeRF's tools and COLMAP leave them.
_BY_PRODUCT = re.compile(
    r"(^|/)(images_\d+|(masks?|depths?|normals?)(_\d+)?|input|dense|(un)?distorted|stereo|sparse)/"
    r"|[._](depth|normal|disp|alpha|mask)[^/]*$"
)
# The folders that these tools work in, at the end of a path. None of them is an object's name.
_WORKSPACE = re.compile(
    r"(/((dense|sparse)(/\d+)?|images|(un)?distorted|colmap|nerfstudio|processed|workspace|reconstruction))+$", re.I
)
_CLOCKWISE_BY_EXIF = {6: 90, 3: 180, 8: 270}
_PINHOLE = ["fx", "fy", "cx", "cy"]


class UnusableCameras(InputError):
    """A camera file cannot be used. Unless its format was asked for, the images are read without it."""


@contextmanager
def reading(file: str | Path, failure: type[InputError] = UnusableCameras) -> Iterator[None]:
    """Turn any error in parsing ``file`` into a ``failure`` that names the file."""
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
        raise ValueError("a pose mirrors or shears, so it is not a rotation")
    rotations[known] = u @ vt
    return rotations


def object_folder(folder: str) -> str:
    """The folder that a user would call the object.

    >>> object_folder("/scans/mug/colmap/dense/0")
    '/scans/mug'
    """
    return _WORKSPACE.sub("", folder) or folder


def moved_images(names: Sequence[str], folder: str, listing: Listing) -> list[str] | None:
    """The paths of images that are not where the cameras say, but in another folder of ``folder``.

    That is one with another name, or else the largest of the smaller copies, such as ``images_2/``.
    """
    inside = listing.images[listing.images.str.startswith(f"{folder}/")]
    homes = {path[len(folder) + 1 :].partition("/")[0] for path in inside}
    copies = natsorted(home for home in homes if re.fullmatch(r"images_\d+|input", home))
    others = sorted(home for home in homes if not _BY_PRODUCT.search(f"{home}/"))
    present = set(inside)
    for group in (["images"], others, *([copy] for copy in copies)):
        tried = ([absolute(name, Path(folder, home)) for name in names] for home in group)
        if len(found := [paths for paths in tried if present.intersection(paths)]) == 1:
            return found[0]
    return None


def of_captures(
    listing: Listing, format: str, captures: Mapping[str, pd.DataFrame], by_products: Collection[str] = ()
) -> Source:
    """Each folder of ``captures`` shows one object, and its table lists frames as ``path`` and a quaternion.

    A table may add ``mask``, and intrinsics for images of ``width`` and ``height``, with the origin at the image's
    corner. ``by_products`` are files that the cameras name but that are not views, such as depth maps.
    """
    chosen, problems = _one_for_each_object(captures)
    listed = pd.concat([table.assign(capture=folder) for folder, table in chosen.items()]).drop_duplicates("path")
    present = listed["path"].map(lambda path: Path(path).is_file())
    if not present.any():
        raise UnusableCameras(f"None of the frames that the cameras list is there, such as {listed['path'].iloc[0]}.")
    if not present.all():
        problems.append(
            f"{(~present).sum():,} of the {len(listed):,} frames that the cameras list are missing, and are skipped: "
            f"{some(listed['path'][~present])}."
        )
    frames = _as_decoded(listed[present].reset_index(drop=True))
    homes = dict(zip(frames["path"].map(posixpath.dirname), frames["capture"], strict=True))
    # A frame that only a smaller reconstruction placed is still a view, but a copy of it elsewhere is not.
    copies = (path for table in captures.values() for path in table["path"] if posixpath.dirname(path) not in homes)
    others = listing.media[~listing.media.isin({*frames["path"], *frames.get("mask", ()), *by_products, *copies})]
    for folder in chosen:  # the video that the frames came from is a by-product too
        inside = others[others.str.startswith(f"{folder}/")]
        own = inside.map(posixpath.dirname).isin(homes)
        tails = inside.str[len(folder) :].mask(own, inside.map(posixpath.basename))
        others = others.drop(inside.index[tails.map(_BY_PRODUCT.search).notna() | inside.isin(listing.videos)])
    if len(others):
        problems.append(f"These images have no camera, and so no orientation: {some(others)}.")
    owners = {folder: folder for folder in chosen} | homes
    unlisted = pd.DataFrame({"path": others, "capture": others.map(partial(_owner, owners=owners))})
    strays = unlisted["path"][unlisted["capture"].isna()]
    table = pd.concat([frames, unlisted.dropna(subset="capture")], ignore_index=True)
    labels = pd.DataFrame(table.pop("capture").map(lambda folder: _labels(folder, listing.root)).tolist())
    table = number_frames(normalise(table.join(labels)))
    if strays.empty:
        return Source(format, table, "neighbours", problems)
    plain = folders.read_all(replace(listing, files=list(strays)))
    table = pd.concat([table, plain.manifest], ignore_index=True)
    return Source(format, table, plain.scheme, plain.problems + problems)


def _one_for_each_object(captures: Mapping[str, pd.DataFrame]) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Each reconstruction has a world frame of its own, so an object keeps its largest, and of those the outermost."""
    chosen: dict[str, pd.DataFrame] = {}
    problems = []
    for folder in sorted(captures, key=lambda folder: (-len(captures[folder]), folder.count("/"), folder)):
        kept = chosen.setdefault(object_folder(folder), captures[folder])
        if not file_names(captures[folder]) <= file_names(kept):
            problems.append(f"The cameras of {folder} are not used, since its object has a larger reconstruction.")
    return chosen, problems


def file_names(frames: pd.DataFrame) -> set[str]:
    return set(frames["path"].map(posixpath.basename))


def _owner(path: str, owners: Mapping[str, str]) -> str | None:
    """The capture of the nearest folder above a file."""
    return next(filter(None, (owners.get(str(folder)) for folder in PurePosixPath(path).parents)), None)


def _labels(folder: str, root: str) -> dict[str, str]:
    """From ``[split/][category/]object`` below the root, or else the folder's own name."""
    parts = folder[len(root) + 1 :].split("/") if folder.startswith(f"{root}/") else [posixpath.basename(folder)]
    labels = {"split": SPLIT_NAMES[parts.pop(0)]} if len(parts) > 1 and parts[0] in SPLIT_NAMES else {}
    return labels | ({"category": parts.pop(0)} if len(parts) > 1 else {}) | {"object": "/".join(parts)}


def _as_decoded(frames: pd.DataFrame) -> pd.DataFrame:
    """Adjust intrinsics and rotations for images that were resized, or that decoding turns upright by EXIF."""
    headers = np.array([_header(path) for path in frames["path"]])
    size, degrees = headers[:, :2], headers[:, 2]
    given = frames.reindex(columns=["width", "height", "angle_x", "angle_y", *_PINHOLE]).astype(float)
    stated = np.where(given[["width", "height"]].isna(), size, given[["width", "height"]])
    # A tool that read the tag itself states the upright size.
    is_upright = (degrees % 180 == 90) & ((stated[:, 0] > stated[:, 1]) != (size[:, 0] > size[:, 1]))
    size, degrees = np.where(is_upright[:, None], size[:, ::-1], size), np.where(is_upright, 0, degrees)
    fx, fy = (
        given[f"f{axis}"].fillna(side / 2 / np.tan(given[f"angle_{axis}"] / 2))
        for axis, side in zip("xy", stated.T, strict=True)
    )
    fx, fy = fx.fillna(fy), fy.fillna(fx)
    focal = np.column_stack([fx, fy]) * size / stated
    centre = np.nan_to_num(given[["cx", "cy"]].to_numpy() / stated - 0.5) * size
    turns = Rotation.from_rotvec(np.outer(degrees, [0, 0, 1]), degrees=True).as_matrix()
    size, focal = (np.where(degrees[:, None] % 180, both[:, ::-1], both) for both in (size, focal))
    centre = (turns[:, :2, :2] @ centre[..., None])[..., 0] + (size - 1) / 2
    intrinsics = pd.DataFrame(np.hstack([focal, centre]).round(4), columns=_PINHOLE).where(fx.notna(), axis=0)
    kept = frames.drop(columns=[*given, *QUATERNION], errors="ignore")
    return with_orientations(kept.join(intrinsics), turns @ quaternion_matrices(frames))


def _header(path: str) -> tuple[float, float, float]:
    """Width and height as stored, and how far the EXIF tag turns the image. Decoding names a file that is damaged."""
    try:
        with opened(path) as image:
            tag = image.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in image.info else 1
            return *image.size, _CLOCKWISE_BY_EXIF.get(tag, 0)
    except InputError:
        return np.nan, np.nan, 0
