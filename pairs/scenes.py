"""Whole photographs with a box round each object, which is what a detector is scored on."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from pairs.manifest import BOX


class Scenes(NamedTuple):
    """What a reader of scenes found.

    Attributes:
        images: a manifest with one row for each photograph, those that show no object included.
        boxes: a row for each object. ``image`` is its place in ``images``. ``x0``, ``y0``, ``x1`` and ``y1`` are in
            the upright image's pixels, and may reach past its edges. ``object`` and ``category`` may be None.
            ``ignored`` marks an object that need not be found, and ``crowd`` a region of many such. ``pose`` is None,
            or a 4 x 4 matrix from the object's mesh to the camera.
        problems: sentences for the user about what was left out or assumed.
    """

    images: pd.DataFrame
    boxes: pd.DataFrame
    problems: Sequence[str] = ()


def box_table(rows: pd.DataFrame | list[dict]) -> pd.DataFrame:
    """``Scenes.boxes`` from rows that may lack any column but the image and the box."""
    table = pd.DataFrame(rows).reindex(columns=["image", *BOX, "object", "category", "pose", "ignored", "crowd"])
    optional = {name: table[name].astype(object) for name in ("object", "category", "pose")}
    table = table.assign(**{name: cells.where(cells.notna(), None) for name, cells in optional.items()})
    table = table.assign(crowd=table["crowd"].eq(True), ignored=table[["ignored", "crowd"]].eq(True).any(axis=1))
    return table.astype({"image": int} | dict.fromkeys(BOX, float)).reset_index(drop=True)
