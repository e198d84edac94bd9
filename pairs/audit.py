"""Auditing a source: its counts, and the problems that would harm training or inflate scores."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.stats.contingency import association

from pairs.errors import InputError, some
from pairs.images import Framing, low_bits
from pairs.io.decoding import decode_rows
from pairs.io.progress import warn
from pairs.manifest import Source, column, has, image_names
from pairs.poses import with_poses
from pairs.splits import split_objects, splits_images, units

T = TypeVar("T")
_CHECKING = Framing(32, "stretch")
_MOST_NAMED = 10
_SAMPLED_FOR_DEPTH = 32
_UNEVEN_FROM = 0.2


def audit(source: Source, decode: bool = True) -> dict[str, object]:
    """What ``inspect`` prints. With ``decode``, every image is also opened.

    ``pose_unevenness`` is Cramér's V of category against pose: 0 if every category has the same mix of poses.
    """
    manifest = source.manifest
    problems = source.problems + label_problems(manifest)
    try:
        split_objects(manifest, seed=0)
    except InputError as error:
        problems.append(str(error))
    failures: list[str] = []
    if decode:
        results = [one if isinstance(one, InputError) else digest(one) for one in decode_rows(manifest, _CHECKING)]
        failures = [str(one) for one in results if isinstance(one, InputError)]
        problems += unreadable(failures) + depth_problems(manifest)
        problems += duplicates(manifest, [None if isinstance(one, InputError) else one for one in results])
    counts = cell_counts(manifest)
    unevenness = None if counts is None else float(association(counts))
    if counts is not None and (unevenness or 0) >= _UNEVEN_FROM:
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.to_numpy().sum()
        thin = (counts / expected).stack().sort_values(kind="stable")
        cells = (f"{name} at {pose} ({counts.loc[name, pose]})" for name, pose in thin.index[thin < 0.5])
        problems.append(
            f"Categories cover poses unevenly (Cramér's V {unevenness:.2f}), so a network can guess the category "
            f"from the pose. Add views of: {some(cells, 10) or 'the rarer poses of each category'}."
        )
    failures = list(dict.fromkeys(failures))
    return {
        "format": source.format,
        "images": len(manifest),
        "categories": column(manifest, "category").nunique(),
        "objects": column(manifest, "object").nunique(),
        **({} if unevenness is None else {"pose_unevenness": round(unevenness, 3)}),
        "problems": problems,
        **({"unreadable": failures} if len(failures) > _MOST_NAMED else {}),
    }


def cell_counts(manifest: pd.DataFrame) -> pd.DataFrame | None:
    """Images of each category in each pose class, if there are two or more of both."""
    try:
        counts = pd.crosstab(column(manifest, "category"), with_poses(manifest)["pose"])
    except InputError:
        return None
    return counts if min(counts.shape) > 1 else None


def unreadable(reasons: Collection[str]) -> list[str]:
    if not reasons:
        return []
    return [f"{some(dict.fromkeys(reasons), _MOST_NAMED)}. Images left out: {len(reasons):,}. Replace or remove them."]


def readable(results: Iterable[T | InputError]) -> Iterator[tuple[int, T]]:
    """Each row that was read, with its place. The others are left out with a warning, and none at all is an error."""
    failures, row = [], -1
    for row, result in enumerate(results):
        if isinstance(result, InputError):
            failures.append(str(result))
        else:
            yield row, result
    if failures and len(failures) == row + 1:
        raise InputError(f"None of the {row + 1:,} images can be read. {some(failures)}." if row else f"{failures[0]}.")
    warn(*unreadable(failures))


def depth_problems(manifest: pd.DataFrame) -> list[str]:
    """Say so if a sample of the images has 16-bit files whose depth had to be guessed."""
    paths = [path for path in manifest["path"].unique() if path.lower().endswith((".png", ".tif", ".tiff"))]
    found = {}
    for path in paths[:: 1 + len(paths) // _SAMPLED_FOR_DEPTH]:
        with suppress(InputError):
            if bits := low_bits(path):
                found[path] = bits
    if not found:
        return []
    depths = " or ".join(map(str, sorted(set(found.values()))))
    return [
        f"Some 16-bit files, such as {next(iter(found))}, use only their lowest {depths} bits, and are brightened to "
        "match. Each is judged by its own brightest pixel. For one scale throughout, save them with the full range."
    ]


def digest(pixels: np.ndarray) -> bytes:
    return hashlib.sha256(pixels.tobytes()).digest()[:12]


def duplicates(manifest: pd.DataFrame, digests: Iterable[bytes | None], leaks_only: bool = False) -> list[str]:
    """Pictures that occur twice. ``digests`` has one for each row, or None to skip it."""
    picture = pd.Series(list(digests), manifest.index, dtype=object).dropna()
    picture = picture[picture.duplicated(keep=False)]
    rows = manifest.loc[picture.index]
    split = column(rows, "split").mask(column(rows, "split") == "unused")
    torn = split.groupby(picture).transform("nunique") > 1

    def listed(chosen: pd.Series) -> str:
        return some(image_names(rows)[chosen].groupby(picture[chosen], sort=False).agg(" = ".join), 5)

    problems = []
    if torn.any():
        problems.append(
            f"The same picture is in two splits, which inflates the scores: {listed(torn)}. Keep one of each."
        )
    # A video that rests for a moment repeats a frame, and that does no harm.
    repeated = ~torn & (rows["path"].groupby(picture).transform("nunique") > 1)
    if repeated.any() and not leaks_only:
        problems.append(
            f"These images are duplicates: {listed(repeated)}. Keep one of each, since copies under two objects "
            "can end up in two splits."
        )
    return problems


def label_problems(manifest: pd.DataFrame) -> list[str]:
    """The checks that need names alone."""
    problems = []
    if splits_images(manifest):
        problems.append(
            "Every category is one object, so images are held out in place of objects: scores describe new "
            "views of known objects."
        )
    elif has(manifest, "category") and (alone := units(manifest).groupby(manifest["category"]).nunique() == 1).any():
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
