"""What is in a source, and what would spoil a run on it."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from pairs.decoding import decode_rows
from pairs.errors import InputError, some
from pairs.images import Framing
from pairs.manifest import column, has
from pairs.readers import read_source
from pairs.splits import split_objects, splits_images

_CHECKING = Framing(16, "stretch")


def inspect(source: str | Path, format: str | None = None, decode: bool = True) -> dict[str, object]:
    """The format, three counts and a list of problems. With ``decode``, every image is also opened."""
    found = read_source(source, format)
    manifest = found.manifest
    problems = found.problems + label_problems(manifest)
    try:
        split_objects(manifest, seed=0)
    except InputError as error:
        problems.append(str(error))
    if decode:
        results = decode_rows(manifest, _CHECKING)
        problems += unreadable([str(result) for result in results if isinstance(result, InputError)])
    return {
        "format": found.format,
        "images": len(manifest),
        "categories": column(manifest, "category").nunique(),
        "objects": column(manifest, "object").nunique(),
        "problems": problems,
    }


def unreadable(reasons: Collection[str]) -> list[str]:
    if not reasons:
        return []
    return [f"{some(reasons, 10)}. Images left out: {len(reasons):,}. Replace or remove them."]


def label_problems(manifest: pd.DataFrame) -> list[str]:
    """The checks that need names alone."""
    problems = []
    if splits_images(manifest):
        problems.append(
            "Every category is one object, so images are held out in place of objects: scores describe new "
            "views of known objects."
        )
    elif has(manifest, "category", "object"):
        groups = manifest.groupby("category")["object"]
        alone = (groups.nunique() == 1) & (groups.count() == groups.size())
        if alone.any():
            problems.append(
                f"A category with one object cannot be both trained and tested: {some(alone.index[alone], 10)}. "
                "Add a second object."
            )
    for name in ("category", "object", "pose"):
        values = pd.Series(column(manifest, name).dropna().unique(), dtype=object)
        alike = values[values.map(lambda value: "".join(value.casefold().split())).duplicated(keep=False)]
        if len(alike):
            problems.append(
                f"These {name} names differ only in letter case or spaces, and count as different: "
                f"{some(map(repr, sorted(alike, key=str.casefold)), 10)}. If they are the same, spell them alike."
            )
    return problems
