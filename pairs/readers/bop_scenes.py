"""A BOP dataset as whole scenes: every photograph with its camera, and every object with its box and pose."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pairs.errors import InputError, some
from pairs.readers import bop
from pairs.readers.cameras import read_json, reading
from pairs.readers.listing import Listing
from pairs.scenes import Scenes, box_table

# By scene and image: how many instances of each object count, or None if the file only lists the image.
_Targets = dict[tuple[int, int], Counter[int] | None]


class Place(NamedTuple):
    """Where a photograph stands in its dataset."""

    camera: bop.Camera
    image: int

    @property
    def scene(self) -> int:
        return int(name) if (name := self.camera.scene.name).isdecimal() else 0


def place_of(path: str) -> Place | None:
    """None unless the path ends as in ``000002/rgb/000003.png``."""
    file = Path(path).absolute()
    if not bop.PHOTOGRAPH.fullmatch(file.as_posix()):
        return None
    folder = file.parent.name
    suffixes = (f"_{folder}", folder.removeprefix("rgb").removeprefix("gray"))
    cameras = [bop.Camera(file.parents[1], suffix) for suffix in suffixes]
    return Place(cameras[0] if cameras[0].file("camera").exists() else cameras[1], int(file.stem))


def read_images(listing: Listing) -> pd.DataFrame:
    """The photographs, without depth images and masks. They need no annotations."""
    paths = listing.images[listing.images.str.fullmatch(bop.PHOTOGRAPH.pattern)]
    if paths.empty:
        raise InputError(f"{listing.origin} holds no BOP scene with images in rgb/ or gray/.")
    return pd.DataFrame({"path": paths}).reset_index(drop=True)


def intrinsics(paths: pd.Series) -> pd.DataFrame:
    """``fx``, ``fy``, ``cx`` and ``cy`` of each path that has a ``scene_camera.json`` above it, and else NaN."""
    by_image = cache(bop.Camera.by_image)

    def of(place: Place | None) -> dict[str, float]:
        return bop.pinhole(place.camera, by_image(place.camera, "camera").get(place.image, {})) if place else {}

    return pd.DataFrame([of(place_of(path)) for path in paths], paths.index, ["fx", "fy", "cx", "cy"], float)


def read_scenes(listing: Listing) -> Scenes:
    """Where the dataset has a list of targets, only its images are read, and only its instances count.

    Otherwise every instance counts of which a tenth is visible. The others are ``ignored``.
    """
    files = {path.rpartition(".")[0]: path for path in listing.images}
    paths: list[str] = []
    rows, missing, targets_of = [], [], cache(_targets)
    for camera in bop.cameras_in(listing):
        targets = targets_of(camera.scene.parent)
        for image, path, instances in _annotated(camera, files):
            key = Place(camera, image).scene, image
            if targets is not None and key not in targets:
                continue
            if path is None:
                missing.append(f"{camera.image_folders[0]}/{image:06}")
                continue
            rows += [one | {"image": len(paths)} for one in _marked(instances, targets[key] if targets else None)]
            paths.append(path)
    if not paths:
        cause = f"its images are missing, such as {missing[0]}" if missing else "no scene_gt.json lists a target"
        raise InputError(f"{listing.origin} cannot be scored, because {cause}.")
    problems = [f"Images that scene_gt.json lists are missing, and are skipped: {some(missing)}."] * bool(missing)
    return Scenes(pd.DataFrame({"path": paths}, dtype=object), box_table(rows), problems)


def _annotated(camera: bop.Camera, files: dict[str, str]) -> Iterator[tuple[int, str | None, list[dict[str, Any]]]]:
    """Each image's number, file and instances."""
    infos = camera.by_image("gt_info")
    for image, instances in camera.by_image("gt").items():
        rows = []
        with reading(camera.file("gt"), InputError):
            for instance, extent in zip(
                instances, bop.extents(camera, files, infos, image, len(instances)), strict=True
            ):
                if "x0" not in extent and extent["visible"] != 0:
                    raise InputError(f"{camera.scene} needs scene_gt_info.json or masks, which give the true boxes.")
                pose = np.eye(4)
                pose[:3] = np.column_stack([np.reshape(instance["cam_R_m2c"], (3, 3)), np.ravel(instance["cam_t_m2c"])])
                number = int(instance["obj_id"])
                rows.append(extent | {"number": number, "object": f"obj_{number:06}", "pose": pose})
        yield image, bop.find_image(files, camera.image_folders, f"{image:06}"), rows


def _marked(instances: list[dict[str, Any]], wanted: Counter[int] | None) -> Iterator[dict[str, Any]]:
    """Those that have a box. Of an object's instances, the most visible are the targets."""
    seen = Counter[int]()
    for one in sorted((one for one in instances if "x0" in one), key=lambda one: -one["visible"]):
        seen[number := one["number"]] += 1
        yield one | {"ignored": one["visible"] < bop.LEAST_VISIBLE if wanted is None else seen[number] > wanted[number]}


def _targets(split: Path) -> _Targets | None:
    """From the file beside a split's folder, such as ``test_targets_bop19.json`` for ``test_primesense``."""
    kind = split.name.partition("_")[0]
    names = (f"{split.name}_targets.json", f"{kind}_targets_bop19.json", f"{kind}_targets_bop24.json")
    if not (file := next(filter(Path.exists, (split.parent / name for name in names)), None)):
        return None
    targets: _Targets = {}
    with reading(file, InputError):
        for one in read_json(file):
            key = int(one["scene_id"]), int(one["im_id"])
            own = Counter({int(one["obj_id"]): int(one["inst_count"])}) if "obj_id" in one else None
            targets[key] = own and own + (targets.get(key) or Counter())
    return targets
