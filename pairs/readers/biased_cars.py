"""Biased-Cars (Madan et al.): five rendered car models in five bins of azimuth, labelled in one pickle."""

import pickle
import posixpath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pairs.errors import InputError, some
from pairs.manifest import Source
from pairs.readers.listing import Listing

LABEL_FILE = "att_dict_simplified.p"
_MODELS = 5
_AZIMUTH_BIN, _MODEL = 1, 3


class _ScalarsOnly(pickle.Unpickler):
    """A pickle can name any function to call. This one can build NumPy scalars and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("numpy", "dtype"):
            return np.dtype
        if name == "scalar" and module in ("numpy.core.multiarray", "numpy._core.multiarray"):
            return lambda dtype, data: np.frombuffer(data, dtype, 1)[0]
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def _label_file(listing: Listing) -> Path | None:
    inside = (Path(file) for file in listing.files if file.endswith(f"/{LABEL_FILE}"))
    beside = listing.origin.parent / LABEL_FILE
    return next(inside, beside if beside.is_file() else None)


def recognises(listing: Listing) -> bool:
    named = listing.images.str.contains(r"/(?:train|val|test)/(?:images/|labels/label_)frame_[^/]*$")
    return named.mean() > 0.5 and (_label_file(listing) is not None or "biased_cars" in listing.images[0])


def read_labels(path: Path) -> dict[str, tuple[int, int]]:
    """Each file name's car model and azimuth bin."""
    try:
        with path.open("rb") as file:
            found = _ScalarsOnly(file).load()
        return {name: (int(values[_MODEL]), int(values[_AZIMUTH_BIN])) for name, values in found.items()}
    except (pickle.UnpicklingError, EOFError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not Biased-Cars' label file: {error}. Download it again.") from None


def read(listing: Listing) -> Source:
    """The dataset's train, val and test folders are not the paper's splits, so they are ignored."""
    path = _label_file(listing)
    if path is None:
        raise InputError(f"Biased-Cars' labels are in {LABEL_FILE}. Put that file in or beside {listing.origin}.")
    labels = read_labels(path)
    frames = listing.images[listing.stems.str.startswith("frame_")]
    name = frames.map(posixpath.basename)
    problems = []
    if not (known := name.isin(labels)).all():
        problems.append(f"Left out, because {LABEL_FILE} does not list them: {some(frames[~known])}.")
    if (again := name.duplicated()).any():
        problems.append(f"Left out, because another file has the same name: {some(frames[again])}.")
    rows = [(file, *labels[posixpath.basename(file)]) for file in frames[known & ~again]]
    table = [(file, f"model{model}", f"model{model}", str(pose)) for file, model, pose in rows if model < _MODELS]
    return Source("biased-cars", pd.DataFrame(table, columns=["path", "category", "object", "pose"]), None, problems)
