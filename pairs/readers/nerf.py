"""``transforms.json``, as NeRF, Instant NGP and nerfstudio write it.

Its matrices turn camera to world, in OpenGL's axes: x right, y up and z back.
"""

import math
import posixpath
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pairs.errors import InputError
from pairs.images import border, read_mask
from pairs.manifest import Source
from pairs.media import IMAGE_SUFFIXES, is_image
from pairs.readers.cameras import UnusableCameras, as_rotations, moved_images, of_captures, read_json, reading
from pairs.readers.listing import Listing, absolute
from pairs.rotations import with_orientations

_FILE = re.compile(r"/transforms(?:_(train|val|test))?\.json$")
_FRAMING = {"cx": "cx", "cy": "cy", "w": "width", "h": "height"}
_BY_PRODUCT_KEYS = ("mask_path", "depth_file_path", "depth_path")
_MASKS_SAMPLED = 5
_MOST_BORDER_KEPT = 0.25  # an object may touch the frame


def recognises(listing: Listing) -> bool:
    return any(map(_FILE.search, listing.files))


def read(listing: Listing) -> Source:
    tables, by_products = defaultdict(list), set()
    for file in listing.files:
        if found := _FILE.search(file):
            with reading(file):
                scene, folder = read_json(file), Path(file).parent
                table = _frames(scene, folder, listing)
                named = (frame.get(key) for frame in scene["frames"] for key in _BY_PRODUCT_KEYS)
                by_products |= {absolute(name, folder) for name in named if name}
            # NeRF's splits divide one object's views, and ours divide objects.
            tables[posixpath.dirname(file)].append(table.assign(subset=found[1]) if found[1] else table)
    if not tables:
        raise UnusableCameras(f"{listing.origin} holds no transforms.json. Check --format.")
    captures = {folder: pd.concat(parts).drop_duplicates("path") for folder, parts in tables.items()}
    return of_captures(listing, "nerf", captures, by_products)


def _frames(scene: dict[str, Any], folder: Path, listing: Listing) -> pd.DataFrame:
    if not (frames := scene["frames"]):
        raise ValueError("it lists no frame")
    written = [absolute(frame["file_path"], folder) for frame in frames]
    paths = list(map(_with_suffix, written))
    if not any(Path(path).is_file() for path in paths):
        paths = moved_images(list(map(posixpath.basename, paths)), folder.as_posix(), listing) or paths
    table = pd.DataFrame([_intrinsics(scene, frame) for frame in frames], index=range(len(frames))).assign(path=paths)
    masks = [frame.get("mask_path") and absolute(frame["mask_path"], folder) for frame in frames]
    # Instant NGP takes an image's opacity from such a file beside it.
    alphas = [f"{stem}.alpha{posixpath.splitext(path)[1]}" for stem, path in zip(written, paths, strict=True)]
    table["mask"] = masks if _are_outlines(masks) else [path if Path(path).is_file() else None for path in alphas]
    subsets = {
        absolute(name, folder): part for part in ("test", "val", "train") for name in scene.get(f"{part}_filenames", ())
    }
    if subsets:
        table["subset"] = list(map(subsets.get, written))
    poses = (frame.get("transform_matrix_start") or frame["transform_matrix"] for frame in frames)
    matrices = np.array([np.array(pose, float)[:3, :3] for pose in poses])
    return with_orientations(table, as_rotations(matrices * (1, -1, -1)).swapaxes(1, 2))


def _intrinsics(scene: dict[str, Any], frame: dict[str, Any]) -> dict[str, float]:
    """A frame's own values come before the scene's. A panorama has no focal length, whatever its file says."""
    own = scene | frame
    if own.get("camera_model") == "EQUIRECTANGULAR" or own.get("latlong") or own.get("equirectangular"):
        return {}
    framing = {ours: float(own[key]) for key, ours in _FRAMING.items() if own.get(key) is not None}
    return framing | (_focal(frame) or _focal(scene))


def _focal(values: dict[str, Any]) -> dict[str, float]:
    """For each axis, a focal length or an angle of view in radians, in Instant NGP's order of preference."""
    found = {}
    for axis in "xy":
        if values.get(f"{axis}_fov"):
            found[f"angle_{axis}"] = math.radians(values[f"{axis}_fov"])
        elif values.get(f"fl_{axis}"):
            found[f"f{axis}"] = float(values[f"fl_{axis}"])
        elif values.get(f"camera_angle_{axis}"):
            found[f"angle_{axis}"] = float(values[f"camera_angle_{axis}"])
    return found


def _are_outlines(masks: list[str | None]) -> bool:
    """nerfstudio's masks are black where pixels are to be ignored, such as a tripod, the sky or a fisheye's corners.

    They outline the object only if each frame has its own, and they ignore nearly all of the image's border.
    """
    files = list(filter(None, masks))
    if len(set(files)) < len(masks):
        return False
    try:
        sample = [read_mask(file) for file in files[:: math.ceil(len(files) / _MASKS_SAMPLED)]]
    except InputError:
        return False
    kept = [border(mask).mean() for mask in sample]
    is_fixed = len(sample) > 1 and all(np.array_equal(mask, sample[0]) for mask in sample)
    return not is_fixed and bool(np.median(kept) <= _MOST_BORDER_KEPT)


def _with_suffix(path: str) -> str:
    """Add the image's file extension, which the original NeRF's files leave out."""
    tried = () if is_image(path) else (path + suffix for suffix in (".png", *IMAGE_SUFFIXES))
    return next((file for file in tried if Path(file).is_file()), path)
