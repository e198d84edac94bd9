"""The images that ``identify`` and ``detect`` are asked about, one by one, with where each came from."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from PIL import Image

from discnn.gallery import sources
from discnn.gallery.sources import One
from pairs.images import Picture
from pairs.manifest import addresses
from pairs.media import is_image

Images: TypeAlias = One | Picture | pd.DataFrame | Iterable[One | Picture | pd.DataFrame]
GivenIntrinsics: TypeAlias = Sequence[float] | np.ndarray | str | Path | None


def each(images: Images) -> Iterable[Any]:
    """A list's or a stack's images, or else the one that was given."""
    is_one = isinstance(images, str | Path | Image.Image | Picture | pd.DataFrame) or not np.iterable(images)
    return [images] if is_one or (isinstance(images, np.ndarray) and images.ndim in (2, 3)) else images  # type: ignore[return-value]


def photographs(
    images: Images, intrinsics: GivenIntrinsics = None, fps: float | None = None
) -> Iterator[tuple[dict[str, object], Picture]]:
    """Each readable image as ``identify`` takes it, with the keys that say where it is."""
    for one in each(images):
        if isinstance(one, str | Path) and is_image(str(one)) and not Path(one).is_dir():
            yield {"path": str(one)}, sources.as_picture(one)
        elif isinstance(one, str | Path | pd.DataFrame):
            where = addresses(table := sources.read_photographs(one))
            yield from ((where[row], picture) for row, picture in sources.pictures(table, "Identifying"))
        else:
            yield {"path": None}, sources.as_picture(one)
