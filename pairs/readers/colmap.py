"""COLMAP's sparse models, as text or binary. Their poses turn world to camera, in our own axes."""

import posixpath
from pathlib import Path

import numpy as np
import pandas as pd

from pairs.errors import some
from pairs.io.colmap import load_pycolmap, quietly
from pairs.manifest import Source
from pairs.readers.cameras import UnusableCameras, file_names, moved_images, object_folder, of_captures, reading
from pairs.readers.listing import Listing, absolute
from pairs.rotations import with_orientations


def _models(listing: Listing) -> list[str]:
    """The folders that hold a sparse model, the shallowest first."""
    files = {file for file in listing.files if file.endswith((".bin", ".txt"))}
    found = {
        folder
        for folder in map(posixpath.dirname, files)
        if any({f"{folder}/cameras.{kind}", f"{folder}/images.{kind}"} <= files for kind in ("bin", "txt"))
    }
    return sorted(found, key=lambda folder: (folder.count("/"), folder))


def recognises(listing: Listing) -> bool:
    return bool(_models(listing))


def read(listing: Listing) -> Source:
    """Several models of one folder's images each have their own world frame, so only the largest is used."""
    captures: dict[str, pd.DataFrame] = {}
    without_images = []
    for model in _models(listing):
        with reading(model):
            table = _frames(model)
        if not (found := _images_of(model, table["path"].tolist(), listing)):
            without_images.append(model)
        elif len(table) > len(captures.get(found[0], ())):
            captures[found[0]] = table.assign(path=found[1])
    if not captures:
        raise UnusableCameras(f"{listing.origin} holds no COLMAP model with its images in images/ beside or above it.")
    copies = [folder for folder in captures if _is_undistorted_copy(folder, captures)]
    copied = [path for folder in copies for path in captures.pop(folder)["path"]]
    source = of_captures(listing, "colmap", captures, copied)
    shown = set(map(object_folder, captures))
    if lost := [model for model in without_images if object_folder(model) not in shown]:
        return source.with_rows(source.manifest, f"Left out, because their images are not there: {some(lost)}.")
    return source


def _is_undistorted_copy(folder: str, captures: dict[str, pd.DataFrame]) -> bool:
    """COLMAP's undistorter writes the images again under their names, with a model, into a folder of any name."""
    outer = (table for other, table in captures.items() if folder.startswith(f"{other}/"))
    return any(file_names(captures[folder]) <= file_names(table) for table in outer)


def _frames(folder: str) -> pd.DataFrame:
    if not any(Path(folder, f"points3D.{kind}").exists() for kind in ("bin", "txt")):
        raise ValueError("it has no points3D.bin or points3D.txt. Beside a text model, an empty file will do")
    with quietly():
        model = load_pycolmap().Reconstruction(folder)
    images, rows = [image for image in model.images.values() if image.has_pose], []
    if not images:
        raise ValueError("it has no image")
    for image in images:
        rows.append({"path": image.name, "width": (camera := image.camera).width, "height": camera.height})
        if camera.focal_length_idxs():
            (fx, _, cx), (_, fy, cy), _ = camera.calibration_matrix()
            rows[-1] |= {"fx": fx, "fy": fy, "cx": cx, "cy": cy}
    return with_orientations(pd.DataFrame(rows), np.array([one.cam_from_world().rotation.matrix() for one in images]))


def _images_of(model: str, names: list[str], listing: Listing) -> tuple[str, list[str]] | None:
    """The nearest folder from the model's upwards that holds its images, directly or in images/, and their paths.

    Failing that, they may be in another folder of the object's.
    """
    for folder in (Path(model), *Path(model).parents):
        for home in (folder / "images", folder) if folder.is_relative_to(listing.root) else ():
            if listing.images.isin(paths := [absolute(name, home) for name in names]).any():
                return folder.as_posix(), paths
    paths = moved_images(names, own := object_folder(model), listing) or []
    return (own, paths) if paths else None
