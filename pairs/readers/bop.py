"""Datasets in the BOP format (Hodaň et al., 2018): one row for each annotated object in each image.

``cam_R_m2c`` turns model to camera, row by row, in our own axes. A scene with several cameras has each one's name at
the end of its files and folders, as in ``scene_gt_cam1.json`` and ``rgb_cam1/``.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from pairs.errors import InputError, some
from pairs.images import mask_box
from pairs.manifest import BOX, Source
from pairs.readers.cameras import UnusableCameras, as_rotations, read_json, reading
from pairs.readers.listing import Listing
from pairs.rotations import facing, symmetry_group, with_orientations

LEAST_VISIBLE = 0.1
_HIGHEST_ORDER = 60
_MEASURED_WITHIN_DEGREES = 5
_SCENE_FILE = re.compile(r"(.*)/scene_(?:gt(?!_info|_coco)|camera)(_[^/]+)?\.json")
PHOTOGRAPH = re.compile(r".*/(?:rgb|gray)(?:\d|_[^/]+)?/\d+\.\w+")


class Camera(NamedTuple):
    """One camera of one scene. ``suffix`` is empty, or as in ``_cam1``."""

    scene: Path
    suffix: str

    def file(self, kind: str) -> Path:
        return self.scene / f"scene_{kind}{self.suffix}.json"

    def folders(self, *kinds: str) -> list[str]:
        return [f"{self.scene.as_posix()}/{kind}{self.suffix}" for kind in kinds]

    @property
    def image_folders(self) -> list[str]:
        """HOT3D's cameras are called rgb, gray1 and gray2, and their folders have these names alone."""
        return [*self.folders("rgb", "gray"), (self.scene / self.suffix[1:]).as_posix()]

    def by_image(self, kind: str) -> dict[int, Any]:
        """The entries of one of its files, or none if it has no such file."""
        with reading(file := self.file(kind), InputError):
            return {int(key): entry for key, entry in read_json(file).items()} if file.exists() else {}


def cameras_in(listing: Listing) -> list[Camera]:
    found = (_SCENE_FILE.fullmatch(file) for file in listing.files if file.endswith(".json"))
    return sorted({Camera(Path(one[1]), one[2] or "") for one in found if one})


def recognises(listing: Listing) -> bool:
    return bool(cameras_in(listing))


def read(listing: Listing) -> Source:
    """Only the annotations name the objects, so a damaged file is an error, with no fallback to folder names."""
    cameras = [camera for camera in cameras_in(listing) if camera.file("gt").exists()]
    photographs = listing.images[listing.images.str.fullmatch(PHOTOGRAPH.pattern)]
    files = {path.rpartition(".")[0]: path for path in listing.images}
    problems: list[str] = []
    tables, symmetries = [], cache(_symmetries)
    for camera in cameras:
        with reading(camera.file("gt"), InputError):
            if rows := list(_instances(camera, files)):
                table, scene, info = pd.DataFrame(rows), camera.scene, _models_info(camera.scene)
                table = with_orientations(table, as_rotations(np.stack(list(table.pop("matrix")))))
                table["sequence"] = f"{scene.parent.name}/{scene.name}{camera.suffix}/" + table["sequence"]
                table["symmetry"] = table["object"].map(symmetries(info, problems.append))
                dataset = info.parents[1] if info else scene.parent.parent
                tables.append(table.assign(subset=scene.parent.name, dataset=dataset.as_posix()))
    if not tables:
        if photographs.empty:
            raise UnusableCameras(f"{listing.origin} holds no BOP scene with images in rgb/ or gray/.")
        unnamed = f"{listing.origin} has no scene_gt.json that lists an object, so its images have no labels."
        return Source("bop", pd.DataFrame({"path": photographs}), None, [unnamed])
    table = _usable(pd.concat(tables, ignore_index=True), listing.origin, problems.append)
    annotated = {folder for camera in cameras for folder in camera.image_folders}
    if bare := sorted(set(photographs.map(posixpath.dirname)) - annotated):
        problems.append(f"Left out, because there is no scene_gt.json for them: {some(bare)}.")
    if (datasets := table.pop("dataset")).nunique() > 1:
        table["object"] = datasets.map(lambda folder: posixpath.relpath(folder, listing.root)) + "/" + table["object"]
        problems.append(f"Each BOP dataset numbers its own objects, so they are named as in {table['object'].iloc[0]}.")
    return Source("bop", table, "neighbours", problems)


def _usable(table: pd.DataFrame, origin: Path, report: Callable[[str], None]) -> pd.DataFrame:
    """The rows whose image is there, and whose object can be seen in it and told from the others."""
    missing = table["stem"][table["path"].isna()].unique()
    if table["path"].isna().all():
        raise InputError(f"None of the images that scene_gt.json lists is there, such as {missing[0]}.")
    if len(missing):
        report(f"{len(missing):,} images that scene_gt.json lists are missing, and are skipped: {some(missing)}.")
    table = table.dropna(subset="path").drop(columns="stem")
    if (hidden := table["visible"] < LEAST_VISIBLE).all():
        raise InputError(f"Under {LEAST_VISIBLE:.0%} of each object in {origin} is visible, so none can be used.")
    if hidden.any():
        report(f"{hidden.sum():,} objects are skipped, because under {LEAST_VISIBLE:.0%} of each is visible.")
    table = table[~hidden]
    if (alike := table.reindex(columns=["path", *BOX]).duplicated(keep=False)).all():
        raise InputError(f"{origin} needs scene_gt_info.json or masks, to tell an image's objects apart.")
    if alike.any():
        report(f"Objects with no box of their own are skipped in: {some(table['path'][alike].unique())}.")
    return table[~alike].copy()


def find_image(files: dict[str, str], folders: list[str], name: str) -> str | None:
    """``files`` has each image under its path without the extension."""
    return next(filter(None, (files.get(f"{folder}/{name}") for folder in folders)), None)


def pinhole(camera: Camera, entry: dict[str, Any]) -> dict[str, float]:
    """The intrinsics in one image's entry of ``scene_camera.json``. A fisheye has none."""
    with reading(camera.file("camera"), InputError):
        if not entry.get("cam_K"):
            return {}
        (fx, _, cx), (_, fy, cy), _ = np.array(entry["cam_K"], float).reshape(3, 3)
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy}


def extents(camera: Camera, files: dict[str, str], infos: dict[int, Any], frame: int, count: int) -> list[dict]:
    """The ``mask``, the box and the share that is ``visible``, for each of an image's ``count`` instances."""
    homes = camera.folders("mask_visib", "mask")
    masks = [find_image(files, homes, f"{frame:06}_{place:06}") for place in range(count)]
    with reading(camera.file("gt_info"), InputError):
        if len(own := infos.get(frame, [{}] * count)) != count:
            raise ValueError(f"image {frame} has {len(own)} objects here, and {count} with a pose")
        return [{"mask": mask, **_extent(info, mask)} for info, mask in zip(own, masks, strict=True)]


def _instances(camera: Camera, files: dict[str, str]) -> Iterator[dict[str, Any]]:
    infos, cameras, homes = camera.by_image("gt_info"), camera.by_image("camera"), camera.image_folders
    for frame, instances in camera.by_image("gt").items():
        number, seen, intrinsics = f"{frame:06}", Counter[str](), pinhole(camera, cameras.get(frame, {}))
        shared = {
            "path": find_image(files, homes, number),
            "stem": f"{homes[0]}/{number}",
            "frame": frame,
            **intrinsics,
        }
        for instance, extent in zip(instances, extents(camera, files, infos, frame, len(instances)), strict=True):
            name = f"obj_{int(instance['obj_id']):06}"
            seen[name] += 1
            matrix = np.array(instance["cam_R_m2c"], float).reshape(3, 3)
            position = np.array(instance.get("cam_t_m2c", [0, 0, 0]), float).reshape(1, 3)
            # Without pinhole intrinsics, as for a fisheye, the rotation is made allocentric here and not later.
            if "x0" in extent and not intrinsics and position[0, 2] > 0:
                matrix = facing(position)[0] @ matrix
            yield shared | extent | {"object": name, "sequence": f"{name}-{seen[name]}", "matrix": matrix}


def _extent(info: dict[str, Any], mask: str | None) -> dict[str, float]:
    """The box, which includes what is hidden unless it comes from the mask, and the share that is visible."""
    visible = {"visible": float(info.get("visib_fract", np.nan))}
    if "bbox_obj" in info:
        x, y, width, height = map(float, info["bbox_obj"])
        # BOP's width is the last column less the first, and our box ends after the last.
        box = dict(zip(BOX, (x, y, x + width + 1, y + height + 1), strict=True))
        return visible | box if min(width, height) > 1 else {"visible": 0}
    try:
        return visible | dict(zip(BOX, mask_box(mask), strict=True)) if mask else visible
    except InputError:
        return {"visible": 0}


def _models_info(scene: Path) -> Path | None:
    """Find ``models_info.json``, which lies above the scene and so often outside the source."""
    folders = (scene, *scene.parents[:2])
    return next((file for folder in folders for file in sorted(folder.glob("*models*/models_info.json"))), None)


def _symmetries(file: Path | None, report: Callable[[str], None]) -> dict[str, str]:
    if file is None:
        report("There is no models/models_info.json above the scenes, so no object has a symmetry.")
        return {}
    found = {}
    with reading(file, InputError):
        for number, info in read_json(file).items():
            try:
                found[f"obj_{int(number):06}"] = symmetry_text(info)
            except InputError as error:
                report(f"{file}: object {number} is read without a symmetry. {error}")
    return {name: text for name, text in found.items() if text}


def symmetry_text(info: dict[str, Any]) -> str:
    """One object of ``models_info.json`` as the manifest's ``symmetry``. The axes' offsets are ignored."""
    turns = [(np.array(one["axis"], float), np.inf) for one in info.get("symmetries_continuous", [])]
    for matrix in (listed := info.get("symmetries_discrete", [])):
        rotation = as_rotations(np.reshape(matrix, (1, 4, 4))[:, :3, :3].astype(float))[0]
        vector = Rotation.from_matrix(rotation).as_rotvec()
        turns.append((vector, _order(float(np.linalg.norm(vector)) / (2 * np.pi), len(listed) + 1)))
    text = ""
    for vector, order in sorted((turn for turn in turns if turn[1] > 1), key=lambda turn: -turn[1]):
        axis = (vector / np.linalg.norm(vector)).round(4) + 0
        name = "xyz"[np.abs(axis).argmax()] if np.count_nonzero(axis) == 1 else " ".join(f"{one:g}" for one in axis)
        longer = f"{text}; {name}:{order:g}".removeprefix("; ")
        text = longer if len(symmetry_group(longer)) > len(symmetry_group(text)) else text
    return text


def _order(turn: float, group_size: int) -> int:
    """How often a turn, as a share of the circle, must be repeated to come back to the start.

    BOP lists the whole group, so no order exceeds its size. The turns are measured: LM's glue has 177 degrees for 180.
    """
    near = Fraction(turn).limit_denominator(group_size)
    is_near = abs(near - turn) * 360 <= _MEASURED_WITHIN_DEGREES
    return (near if is_near else Fraction(turn).limit_denominator(_HIGHEST_ORDER)).denominator
