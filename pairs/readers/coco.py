"""Boxes in COCO's JSON format (Lin et al., 2014), as labelling tools export them."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pairs.errors import InputError, some
from pairs.manifest import BOX
from pairs.readers.cameras import read_json, reading
from pairs.readers.geometry import image_sizes
from pairs.readers.listing import absolute
from pairs.scenes import Scenes, box_table

_SAME_SHAPE_WITHIN = 0.01


def is_coco(source: Path) -> bool:
    return source.suffix.lower() == ".json" and not source.is_dir()


def read_images(file: Path) -> pd.DataFrame:
    """The ``path`` of each image that the file lists, and the ``frame`` where that is a video."""
    with reading(file, InputError):
        return _images(file, _content(file))


def read_ids(file: Path) -> tuple[list[Any], dict[str, Any]]:
    """The id of each row of ``read_images``, and of each object's name."""
    with reading(file, InputError):
        content = _content(file)
        return [one["id"] for one in content["images"]], {name: id for id, name in _names(file, content).items()}


def read_scenes(file: Path) -> Scenes:
    """A COCO category is an object. ``iscrowd`` and ``ignore`` are honoured."""
    with reading(file, InputError):
        content = _content(file)
        images, names = _images(file, content), _names(file, content)
        places = {one["id"]: place for place, one in enumerate(content["images"])}
        if len(places) < len(images):
            raise ValueError("two images have the same id")
        boxes = box_table([_box(one, places, names) for one in content["annotations"]])
        stated = np.array(
            [[one.get("width") or np.nan, one.get("height") or np.nan] for one in content["images"]], float
        )
    scales, problems = _scales(file, images["path"], stated)
    boxes[list(BOX)] *= np.tile(scales[boxes["image"]], 2)
    if (empty := (boxes["x0"] == boxes["x1"]) | (boxes["y0"] == boxes["y1"])).any():
        problems.append(f"{file}: boxes with no width or no height are left out: {empty.sum():,}.")
    return Scenes(images, boxes[~empty].reset_index(drop=True), problems)


def _content(file: Path) -> dict[str, Any]:
    content = read_json(file)
    if not isinstance(content, dict) or not content.get("images"):
        raise ValueError("it lists no images, so it is not a COCO dataset")
    return content


def _names(file: Path, content: dict[str, Any]) -> dict[Any, str]:
    """BOP's own COCO files call the object ``obj_000005`` by its number."""
    is_bop = file.name.startswith("scene_gt_coco")
    return {one["id"]: f"obj_{one['id']:06}" if is_bop else str(one["name"]) for one in content.get("categories", [])}


def _images(file: Path, content: dict[str, Any]) -> pd.DataFrame:
    names = [one["file_name"] for one in content["images"]]
    home, split = file.parent, file.stem.rpartition("_")[2]
    # Where COCO itself and the common labelling tools put the images, the most specific place first.
    inner = (split, f"images/{split}", "images", "data", "")
    folders = [home, *(base / name for base in (home, home.parent) for name in inner)]
    present = [sum(Path(absolute(name, folder)).is_file() for name in names) for folder in folders]
    if not any(present):
        raise InputError(
            f"None of the images that {file} lists is there, such as {names[0]}. Each file_name must start from "
            f"{home}, or from a folder called images in it or beside it."
        )
    folder = folders[np.argmax(present)]
    frames = pd.array([one.get("frame") for one in content["images"]], "Int64")
    return pd.DataFrame({"path": pd.Series([absolute(name, folder) for name in names], dtype=object), "frame": frames})


def _box(annotation: dict[str, Any], places: dict[Any, int], names: dict[Any, str]) -> dict[str, Any]:
    which = f"annotation {annotation.get('id', 'without an id')}"
    for key, listed in ("image_id", places), ("category_id", names):
        if annotation[key] not in listed:
            raise ValueError(f"{which} has the {key} {annotation[key]!r}, which the file does not list")
    box = np.array(annotation["bbox"], float)
    if box.shape != (4,) or not np.isfinite(box).all() or (box[2:] < 0).any():
        raise ValueError(f"the bbox of {which} must be its left, top, width and height")
    if box[2:].all() and (box[:2] + box[2:] <= 1.001).all():
        raise ValueError(f"the bbox of {which} must be in pixels, and not in shares of the image")
    return dict(zip(BOX, [*box[:2], *box[:2] + box[2:]], strict=True)) | {
        "image": places[annotation["image_id"]],
        "object": names[annotation["category_id"]],
        "ignored": bool(int(annotation.get("ignore") or 0)),
        "crowd": bool(int(annotation.get("iscrowd") or 0)),
    }


def _scales(file: Path, paths: pd.Series, stated: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """From the sizes at which the images were labelled to those that they have, as (images, 2)."""
    sizes = image_sizes(paths).to_numpy()
    scales = np.nan_to_num(sizes / stated, nan=1)
    if len(others := np.flatnonzero(abs(scales[:, 0] / scales[:, 1] - 1) > _SAME_SHAPE_WITHIN)):
        said, seen = ("{:g} x {:g}".format(*size[others[0]]) for size in (stated, sizes))
        raise InputError(
            f"{file} gives {paths.iloc[others[0]]} as {said} pixels, but upright it has {seen}, so its boxes cannot be "
            "placed. It was cropped, or labelled without its EXIF orientation. Label the image as it is shown."
        )
    resized = paths[(scales != 1).any(axis=1)]
    return scales, [f"{file} gives other sizes for {some(resized)}, so their boxes are scaled."] * bool(len(resized))
