"""A sheet of synthetic views, to check the outlines and the clutter by eye."""

import numpy as np
import pandas as pd

from discnn.config.settings import Settings
from discnn.data.dataset import Data, load_for_synthetic_views, with_objects
from discnn.data.synthetic_views.maker import ViewMaker
from eval.report.page import thumbnail
from pairs.manifest import Source, column
from pairs.splits import in_turns

_OBJECTS, _VIEWS = 12, 8
_SOURCE_IMAGES = 48
_CHECKS = 8  # the side of a chequerboard square, in pixels


def synthetic_sheet(data: Data, settings: Settings) -> list[dict[str, object]]:
    """For some objects: ``name``, ``cutout`` on a chequerboard, ``is_whole`` if it has no outline, and ``views``."""
    maker = ViewMaker(data, settings)
    objects = pd.Series(maker.objects)[maker.rows]
    rows = np.sort(in_turns(objects)[: min(_OBJECTS, objects.nunique())])
    views = maker.sample(rows.repeat(_VIEWS), stream=2)[0].reshape(len(rows), _VIEWS, *data.store.images.shape[1:])
    squares = 150 + 50 * ((np.indices(views.shape[2:4]) // _CHECKS).sum(axis=0) % 2).astype(np.uint8)
    return [
        {
            "name": data.manifest["object"].iloc[row],
            "cutout": thumbnail(np.where(cutout[..., 3:] > 0, cutout[..., :3], squares[..., None])),
            "is_whole": bool(cutout[..., 3].all()),
            "views": list(map(thumbnail, own)),
        }
        for row, cutout, own in zip(rows, map(maker.cutouts.__getitem__, rows), views, strict=True)
    ]


def preview(source: Source, settings: Settings) -> list[dict[str, object]]:
    """The sheet of a source before any training, from a few of its images."""
    manifest = with_objects(source.manifest)
    manifest = manifest[column(manifest, "split").fillna("train") == "train"]
    if manifest.empty:
        return []
    few = source.with_rows(manifest.loc[in_turns(manifest["object"])[:_SOURCE_IMAGES]])
    return synthetic_sheet(*load_for_synthetic_views(few, settings))
