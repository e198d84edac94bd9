"""From settings to a split: by object, and on a category-pose grid where one is asked for."""

from pathlib import Path

import pandas as pd

from discnn.config.methods import METHODS
from discnn.config.settings import DataSettings, Settings
from pairs.errors import InputError
from pairs.grid import Grid, marked_grid
from pairs.io.progress import console, warn
from pairs.manifest import Source, column, has
from pairs.poses import with_factor, with_poses
from pairs.readers import eth80, rgbd
from pairs.splits import split_objects, splits_images, take_shots, validation_cost


def trial_objects(settings: DataSettings) -> list[str] | None:
    """The test objects that ``test_instances`` and ``trial`` name, or None if the seed is to choose them."""
    if settings.test_instances is None:
        if settings.trial != 1:
            raise InputError("--trial needs --test-instances, the file that lists the trials.")
        return None
    return rgbd.read_trial(Path(settings.test_instances), settings.trial)


def grid_rows(source: Source, settings: Settings) -> pd.DataFrame:
    """The rows that can go on a category-pose grid, with the column ``factor`` as their pose if that is set."""
    manifest, factor = source.manifest, settings.grid.factor
    if factor is not None:
        if settings.grid.pose_bins:
            raise InputError("factor and pose_bins both say what the grid's columns are. Keep one.")
        return with_factor(manifest, factor)
    return eth80.grid_subset(manifest) if settings.grid.is_on and source.format == "eth80" else manifest


def posed(source: Source, settings: Settings) -> pd.DataFrame:
    """The rows that a run works on, with pose classes if its grid or its method needs them."""
    manifest = grid_rows(source, settings)
    needed = settings.grid.is_on or METHODS[settings.method].pose
    return with_poses(manifest, settings.grid.pose_bins) if needed else manifest


def _by_object(manifest: pd.DataFrame, settings: Settings) -> pd.Series:
    data = settings.data
    if data.train_on_all:
        if settings.grid.is_on or data.test_instances:
            raise InputError("train_on_all holds nothing out, so it does not work with a grid or --test-instances.")
        return column(manifest, "split").where(column(manifest, "split") == "unused", "train")
    return split_objects(manifest, settings.seed, data.test_share, data.val_share, trial_objects(data))


def make_grid(source: Source, settings: Settings) -> Grid:
    """Lay the source out by category and pose, and choose the unseen cells."""
    manifest = units = posed(source, settings)
    if splits_images(manifest):  # a block of each pose, or the held-out frames would all lie in a few cells
        units = manifest.assign(sequence=manifest["sequence"] + "/" + manifest["pose"].fillna(""))
    return Grid.of(manifest, _by_object(units, settings), settings.seed, settings.grid.cells)


def split_source(source: Source, settings: Settings) -> pd.DataFrame:
    """The manifest with its ``split`` column."""
    asked = settings.grid
    if not asked.is_on:
        manifest = posed(source, settings).drop(columns=["pool", "cell"], errors="ignore")
        split = _by_object(manifest, settings)
        if settings.data.shots is None:
            warn(*validation_cost(manifest, split, settings.data.val_share))
            return manifest.assign(split=split)
        # Drop unused rows, or a five-shot run on ImageNet would first decode a million images.
        split = take_shots(manifest, split, settings.data.shots, settings.seed)
        return manifest.assign(split=split)[split != "unused"].reset_index(drop=True)
    if settings.data.shots:
        raise InputError("--shots does not work with a grid of seen cells. Use --set train_images=N there.")
    if asked.own_cells and (column(source.manifest, "split") == "unseen").any():
        return _own_grid(posed(source, settings), settings)
    grid = make_grid(source, settings)
    if grid.cells.seen(asked.seen).sum() < (asked.fewest_seen or 0):
        raise InputError(f"--seen {asked.seen} is below fewest_seen={asked.fewest_seen}. Lower that setting.")
    most = grid.most_training_images(asked.fewest_seen)
    if (asked.train_images or 0) > most:
        warn(
            f"Training on {most:,} images, not {asked.train_images:,}: no more can be spread evenly at every level "
            f"from {asked.fewest_seen or min(grid.cells.levels)} seen cells up (the setting fewest_seen)."
        )
    manifest = grid.split(asked.seen, min(asked.train_images or most, most), asked.val_images)
    trained = manifest[manifest["split"] == "train"].groupby(["category", "pose"]).ngroups
    if trained < (wanted := grid.cells.seen(asked.seen).sum()):
        raise InputError(
            f"{trained} training images cannot cover {wanted} seen cells. Raise train_images, or raise fewest_seen "
            "if the smallest cells are the limit."
        )
    if not has(manifest, "draw"):
        _say_what_is_left_out(manifest, "the same number is trained at every level of --seen")
    return manifest


def _own_grid(manifest: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    asked = settings.grid
    if asked.cells != "any":
        raise InputError("The source marks its own unseen rows. Leave out the setting cells, or --set own_cells=false.")
    manifest = marked_grid(manifest, settings.seed, asked.train_images, asked.val_images)
    cells = manifest[manifest["split"] == "train"].groupby(["category", "pose"]).ngroups
    if asked.seen not in (None, cells):
        raise InputError(
            f"The source marks its own unseen rows, and trains on {cells} cells, not --seen {asked.seen}. Leave that "
            "out and use a grid- recipe, or pass --set own_cells=false to have the cells drawn anew."
        )
    _say_what_is_left_out(manifest, f"train_images is {asked.train_images}")
    return manifest


def _say_what_is_left_out(manifest: pd.DataFrame, limit: str) -> None:
    pool = manifest[manifest["pool"] == "train"]
    spare = pool["cell"][pool["split"] == "unused"]
    reasons = {
        "lie outside the seen cells": (spare != "seen").sum(),
        f"are spare, since {limit}": (spare == "seen").sum(),
    }
    if len(spare):
        listed = " and ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        console.print(f"Training on {len(pool) - len(spare):,} of {len(pool):,} training images: {listed}.")
