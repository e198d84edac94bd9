"""Detections as other tools read them: COCO JSON, and BOP's results files."""

import json
import os
import re
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from discnn.gallery.answers import Detections, pose_score
from discnn.gallery.names import Names
from pairs.errors import InputError, some
from pairs.io.files import check_output, write_text
from pairs.io.progress import warn
from pairs.manifest import addresses
from pairs.readers import bop_scenes, coco, source_path

_COCO_INFO = {"description": "Detections by discnn"}
_BOP_HEADER = "scene_id,im_id,obj_id,score,R,t,time"
_BOP_OBJECT = re.compile(r"(?:obj_)?(\d+)")


def check_coco(target: Path) -> None:
    check_output(target, ".json", _COCO_INFO["description"].encode(), "--coco")


def write_coco(target: Path, results: Sequence[Detections], objects: Collection[str], sources: Sequence[Path]) -> None:
    """A whole dataset, whose ``annotations`` are also a list of results.

    If the only source is a COCO file, its ids are kept, so that the results can be scored against it.
    """
    image_ids: dict[tuple[Any, Any], Any] = {}
    object_ids: dict[str, Any] = {}
    if len(sources) == 1 and coco.is_coco(source := source_path(sources[0])):
        ids, listed = coco.read_ids(source)
        keys = [(where["path"], where.get("frame")) for where in addresses(coco.read_images(source))]
        spelled = Names(dict.fromkeys(objects))
        image_ids = dict(zip(keys, ids, strict=True))
        object_ids = {spelled.find(name) or name: id for name, id in listed.items()}
    free = count(max((id for id in object_ids.values() if isinstance(id, int)), default=0) + 1)
    object_ids |= {name: next(free) for name in objects if name not in object_ids}
    images, annotations = [], list[dict[str, Any]]()
    for place, result in enumerate(results, 1):
        image = image_ids.get((result.path, result.frame), place)
        name = os.path.relpath(result["path"], target.parent).replace(os.sep, "/")
        frame = {key: result[key] for key in ("frame", "time") if key in result}
        images.append({"id": image, "file_name": name, "width": result.size[0], "height": result.size[1], **frame})
        for one in result.detections:
            box, own = _sized(one.box), {key: one[key] for key in ("known", "box_confidence", "track") if key in one}
            where = {"id": len(annotations) + 1, "image_id": image, "category_id": object_ids[one.object]}
            annotations.append(
                where | {"bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0, "score": one.confidence, **own}
            )
    categories = [{"id": id, "name": name} for name, id in object_ids.items()]
    write_text(
        target, json.dumps({"info": _COCO_INFO, "images": images, "categories": categories, "annotations": annotations})
    )


def check_bop(target: Path, objects: Collection[str]) -> None:
    if target.suffix.lower() not in (".csv", ".json"):
        raise InputError(f"--bop {target} must end in .csv for poses, or in .json for boxes.")
    is_poses = target.suffix.lower() == ".csv"
    if is_poses or not target.is_file() or target.stat().st_size != len("[]"):
        check_output(target, target.suffix.lower(), _BOP_HEADER.encode() if is_poses else b'"box_confidence"', "--bop")
    if others := [name for name in objects if not _BOP_OBJECT.fullmatch(name)]:
        raise InputError(
            f"--bop: BOP knows objects by their numbers, as in obj_000005, and the gallery has {some(others)}. "
            "Rename them, or use --json."
        )


def write_bop(target: Path, results: Sequence[Detections], seconds: Sequence[float]) -> None:
    """The CSV file of BOP's pose tasks, or the JSON file of its 2D detection task."""
    places = [bop_scenes.place_of(result["path"]) for result in results]
    if not all(places):
        warn("--bop: the images are not laid out as in 000002/rgb/000003.png, so they are numbered from 0 in scene 0.")
    numbers = [(place.scene, place.image) if place and all(places) else (0, at) for at, place in enumerate(places)]
    rows = [
        (scene, image, int(one.object.removeprefix("obj_")), one, round(time, 3))
        for (scene, image), result, time in zip(numbers, results, seconds, strict=True)
        for one in result.detections
    ]
    if target.suffix.lower() == ".json":
        boxes = [
            {"scene_id": scene, "image_id": image, "category_id": number, "score": one.confidence}
            | {"bbox": _sized(one.box), "time": time, "box_confidence": one.box_confidence}
            for scene, image, number, one, time in rows
        ]
        write_text(target, json.dumps(boxes))
        return
    lines = [
        f"{scene},{image},{number},{pose_score(one):.6g},{_spaced(pose[:3, :3])},{_spaced(pose[:3, 3])},{time}"
        for scene, image, number, one, time in rows
        if (pose := np.array(one.pose or [])).size
    ]
    if not lines:
        warn(f"{target} lists no pose, because no detection has one. For boxes alone, name a .json file.")
    write_text(target, "\n".join([_BOP_HEADER, *lines, ""]))


def _sized(box: list[float]) -> list[float]:
    return [box[0], box[1], round(box[2] - box[0], 2), round(box[3] - box[1], 2)]


def _spaced(values: np.ndarray) -> str:
    return " ".join(map(str, values.ravel().tolist()))
