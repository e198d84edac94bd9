"""A torch Dataset as a source: its images are saved once, and its labels become a manifest."""

import hashlib
from collections.abc import Iterable, Mapping, Sized
from pathlib import Path
from typing import Any

import pandas as pd
from torch.utils.data import IterableDataset

from discnn.models.inputs import as_image
from pairs.errors import InputError
from pairs.io.files import replacing
from pairs.io.progress import progress
from pairs.readers.spreadsheet import MAX_ROWS


def manifest_of(dataset: Any, folder: Path) -> pd.DataFrame:
    """Read each item once, in order, and save the images that are not files yet as PNG in ``folder``.

    An item is a dict with ``image`` (a path, a PIL image, an array or a tensor) and any manifest columns. Files are
    named by their index and a hash of their pixels, so a changed dataset overwrites nothing.
    """
    is_indexed = isinstance(dataset, Sized) and hasattr(dataset, "__getitem__")
    if not (is_indexed or isinstance(dataset, IterableDataset)):
        raise InputError(f"Expected a path, a DataFrame or a torch Dataset, not a {type(dataset).__name__}.")
    count = len(dataset) if isinstance(dataset, Sized) else None
    if count is None or not 0 < count <= MAX_ROWS:
        raise InputError(f"A Dataset needs a length from 1 to {MAX_ROWS:,}, and this one has {count}.")
    items: Iterable[object] = (
        dataset if isinstance(dataset, IterableDataset) else map(dataset.__getitem__, range(count))
    )
    rows = []
    with progress("Reading the dataset", count) as bar:
        for number, item in zip(range(count), items, strict=False):
            try:
                rows.append(_row(item, folder / f"{number:08}"))
            except InputError as error:
                raise InputError(f"Item {number} of the Dataset: {error}") from None
            bar.advance()
    return pd.DataFrame(rows)


def _row(item: object, stem: Path) -> dict[str, object]:
    if not isinstance(item, Mapping) or "image" not in item:
        raise InputError("expected a dict with 'image' and any manifest columns, such as 'category' and 'object'.")
    path = item["image"]
    if not isinstance(path, str | Path):
        image = as_image(path)
        path = Path(f"{stem}-{hashlib.sha256(image.tobytes()).hexdigest()[:12]}.png").absolute()
        if not path.exists():
            with replacing(path) as partial:
                image.save(partial, compress_level=1)
    labels = {name: value for name, value in item.items() if name != "image"}
    # Labels often come as tensors or NumPy scalars.
    labels = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in labels.items()}
    return labels | {"path": str(path)}
