"""MNIST-Position and MNIST-Scale (Madan et al.), from MNIST's IDX files."""

import re

import pandas as pd

from pairs.errors import InputError
from pairs.io.digits import POSES, read_idx
from pairs.manifest import Source
from pairs.readers.listing import Listing

_NAME = re.compile(r".*/(train|t10k)-(images|labels)[-.]idx[13][-.]ubyte(\.gz)?", re.IGNORECASE)


def has_files(listing: Listing) -> bool:
    return any(map(_NAME.fullmatch, listing.files))


def read(listing: Listing, kind: str) -> Source:
    """Digits 0-8, each once, with poses assigned in turn. The grid split reassigns the training digits' poses."""
    files = {(m[1].lower(), m[2].lower()): m[0] for m in map(_NAME.fullmatch, listing.files) if m}
    if len(files) < 4:
        raise InputError(
            f"{listing.origin} lacks some of MNIST's four files: train-images-idx3-ubyte, train-labels-idx1-ubyte, "
            "t10k-images-idx3-ubyte and t10k-labels-idx1-ubyte, gzipped or not."
        )
    parts = []
    for name, split in (("train", "train"), ("t10k", "test")):
        digits = pd.Series(read_idx(files[name, "labels"], dimensions=1))
        digits = digits[digits < POSES]
        pose = digits.groupby(digits).cumcount() % POSES
        columns = {"frame": digits.index, "category": digits.astype(str), "pose": pose.astype(str)}
        parts.append(pd.DataFrame({"path": files[name, "images"], **columns, "draw": kind, "split": split}))
    return Source(f"mnist-{kind}", pd.concat(parts, ignore_index=True))
