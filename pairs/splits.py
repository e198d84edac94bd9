"""Splits by physical object: a pure function of the manifest, the shares and the seed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pairs.errors import InputError, some
from pairs.io.progress import warn
from pairs.manifest import column, has

_COSTLY_SHARE = 0.18


def splits_images(manifest: pd.DataFrame) -> bool:
    """Whether every category is one object, so that no whole object can be held out."""
    if not has(manifest, "object") or manifest["object"].isna().any():
        return False
    category = column(manifest, "category").groupby(manifest["object"]).first()
    return bool(category.fillna("").is_unique)


def split_objects(
    manifest: pd.DataFrame,
    seed: int,
    test_share: float = 0.25,
    val_share: float = 0.0,
    test_objects: Sequence[str] | None = None,
) -> pd.Series:
    """Each row's split. An image with no object counts as an object of its own.

    ``test_share`` of each category's objects, rounded half up, are held out, unless ``test_objects`` or the
    manifest's own ``split`` column says which. ``val_share`` of the rest are for validation: at least one in
    a category with three or more. A category always keeps one object for training.
    """
    rng = np.random.default_rng([seed, 1])
    given = column(manifest, "split")
    if test_objects is not None:
        given = _named(manifest, test_objects).mask(given == "unused", "unused")
    elif splits_images(manifest):
        if given.isin(["train", "val", "test", "unseen"]).any() or given.notna().all():
            return given.fillna("train")
        return given.fillna(_split_blocks(manifest[given.isna()], rng, test_share, val_share))
    unit = units(manifest)
    used = given.mask(given == "unused").replace("unseen", "test")
    if (torn := used.groupby(unit).transform("nunique") > 1).any():
        named = column(manifest, "object").fillna(column(manifest, "sequence"))
        raise InputError(
            f"These objects are in two splits, which would inflate every score: "
            f"{some(named[torn].unique())}. Keep all images of an object in one split."
        )
    kept = given != "unused"
    split = used[kept].groupby(unit[kept]).first().astype(object)
    category = column(manifest, "category")[kept].groupby(unit[kept]).first().fillna("")
    if not (split == "test").any():
        # As in ImageNet, a validation set with no test set beside it is the test set.
        drawn = _draw(category[split.isna()], test_share, rng)
        split[split == "val" if (split == "val").any() else drawn] = "test"
    split = split.fillna("train")
    if val_share and not (split == "val").any():
        split[_draw(category[split == "train"], val_share, rng, one_from=3)] = "val"
    return unit.map(split).astype(object).mask(given.isin(["unused", "unseen"]), given)


def units(manifest: pd.DataFrame) -> pd.Series:
    """A number for each object, or else sequence, or else image."""
    unit = np.arange(len(manifest))
    for name in ("sequence", "object"):
        number = pd.factorize(column(manifest, name), sort=True)[0]
        unit = np.where(number >= 0, unit.max() + 1 + number, unit)
    return pd.Series(unit, manifest.index)


def in_turns(groups: pd.Series, rng: np.random.Generator | int = 0) -> np.ndarray:
    """The index in a random order that takes one row of each group in turn, so that any start of it is balanced."""
    shuffled = groups.sample(frac=1, random_state=rng)
    return shuffled.groupby(shuffled).cumcount().sort_values(kind="stable").index.to_numpy()


def _named(manifest: pd.DataFrame, test_objects: Sequence[str]) -> pd.Series:
    objects = column(manifest, "object")
    held_out = objects.isin(test_objects)
    spelled = {name.casefold() for name in set(test_objects) - set(objects.dropna())}
    held_out |= objects.map(str.casefold, na_action="ignore").isin(spelled)
    if not held_out.any():
        raise InputError(
            f"No object of --test-instances ({some(test_objects)}) is in the source, whose objects are "
            f"{some(objects.dropna().unique()) or 'not named'}."
        )
    present = {name.casefold() for name in objects[held_out].unique()}
    if absent := [name for name in test_objects if name.casefold() not in present]:
        warn(f"These objects of --test-instances are not in the source: {some(absent, 10)}. Check their spelling.")
    return held_out.map({True: "test", False: "train"}).astype(object)


def _half_up(count: pd.Series, share: float) -> pd.Series:
    return np.floor(count * share + 0.5 + 1e-9)


def _draw(category: pd.Series, share: float, rng: np.random.Generator, one_from: int | None = None) -> pd.Index:
    """The index of a random share of each category."""
    shuffled = category.iloc[rng.permutation(len(category))]
    groups = shuffled.groupby(shuffled)
    size = groups.transform("size")
    wanted = _half_up(size, share)
    if one_from is not None:
        wanted = np.maximum(wanted, size >= one_from)
    return shuffled.index[groups.cumcount() < np.minimum(wanted, size - 1)]


def _split_blocks(manifest: pd.DataFrame, rng: np.random.Generator, test_share: float, val_share: float) -> pd.Series:
    """Hold out one unbroken block of each sequence, since neighbouring frames are near copies."""
    order = _frame_order(manifest)
    ordered = manifest.sort_values(order, kind="stable") if order else manifest.sample(frac=1, random_state=rng)
    groups = ordered.groupby("sequence")
    size = groups["path"].transform("size")
    start = np.floor(rng.random(groups.ngroups)[groups.ngroup()] * size)
    test = np.minimum(_half_up(size, test_share), size - 1)
    val = np.minimum(_half_up(size - test, val_share), size - test - 1)
    place = (groups.cumcount() - start) % size
    split = np.select([place < test, place < test + val], ["test", "val"], "train")
    return pd.Series(split, ordered.index, dtype=object).reindex(manifest.index)


def _frame_order(manifest: pd.DataFrame) -> list[str]:
    return [name for name in ("frame", "rotation", "azimuth") if has(manifest, name)]


def is_held_out_in_blocks(manifest: pd.DataFrame) -> bool:
    """Whether each sequence's test images are one unbroken run of frames, which may wrap round its end."""
    if not (order := _frame_order(manifest)) or not has(manifest, "sequence"):
        return False
    ordered = manifest[manifest["split"] != "unused"].sort_values(order, kind="stable")
    held_out = ordered["split"].isin(("test", "unseen")).astype(int)
    edges = held_out.groupby(ordered["sequence"]).diff().abs().groupby(ordered["sequence"]).sum()
    return bool((edges <= 2).all())


def validation_cost(manifest: pd.DataFrame, split: pd.Series, val_share: float) -> list[str]:
    """A warning if rounding up to one object or image per category made validation far larger than ``val_share``."""
    drawn = (split == "val") & (column(manifest, "split") != "val")
    share = drawn.sum() / max((drawn | (split == "train")).sum(), 1)
    if share < max(_COSTLY_SHARE, 1.5 * val_share):
        return []
    return [
        f"Validation takes {share:.0%} of the images that could be trained on ({drawn.sum():,}), since it needs "
        "something of each category. To train on them too, pass --set val_share=0."
    ]


def take_shots(manifest: pd.DataFrame, split: pd.Series, shots: int, seed: int) -> pd.Series:
    """The split with ``shots`` training images of each category. With one seed, smaller subsets are nested.

    Where a category has too few, images that were drawn for validation go back to training: the shots come first.
    """
    category = column(manifest, "category")
    spare = (split == "val") & (column(manifest, "split") != "val") & column(manifest, "object").isna()
    order = pd.Series(np.random.default_rng([seed, 7]).random(len(manifest)), manifest.index) + spare
    pool = ((split == "train") | spare) & category.notna()
    if not pool.any():
        raise InputError("--shots counts images per category, and the training images have no categories.")
    counts = category[pool].value_counts()
    if len(short := counts[counts < shots]):
        listed = some(f"{name} has {count}" for name, count in short.sort_index().items())
        raise InputError(f"--shots {shots} needs that many training images per category, but {listed}. Lower --shots.")
    taken = (order[pool].groupby(category[pool]).rank(method="first") <= shots).reindex(split.index, fill_value=False)
    return split.mask(split == "train", "unused").mask(taken, "train")
