"""The grid split of Madan et al.: train on some category-pose cells, and test on cells never seen."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pairs.cells import Cells, Purpose, choose_cells
from pairs.errors import InputError, some
from pairs.manifest import column, has, label_indices, names
from pairs.splits import in_turns


@dataclass(frozen=True)
class Grid:
    """``pool`` is each row's split by object. ``category`` and ``pose`` are its indices in the grid, or -1."""

    manifest: pd.DataFrame
    pool: np.ndarray
    category: np.ndarray
    pose: np.ndarray
    cells: Cells
    seed: int

    @classmethod
    def of(cls, manifest: pd.DataFrame, pool: pd.Series, seed: int, purpose: Purpose = "any") -> "Grid":
        """``manifest`` needs ``category`` and ``pose``. A cell is empty unless it has training and test images.

        For the ``purpose`` of validation, the validation objects are scored in place of the test objects.
        """
        category, pose = label_indices(column(manifest, "category")), label_indices(column(manifest, "pose"))
        shape = category.max() + 1, pose.max() + 1
        if min(shape) < 2:
            raise InputError(
                f"A grid needs two categories and two poses or more, and this has {shape[0]} and {shape[1]}."
            )
        pools = np.where((category >= 0) & (pose >= 0), pool.replace("unseen", "test").to_numpy(object), "unused")
        trained, tested = (cell_sizes(category, pose, pools == name, shape) > 0 for name in ("train", "test"))
        for axis, name in ((1, "category"), (0, "pose")):
            if (thin := (trained & tested).sum(axis) < 2).any():
                raise InputError(
                    f"The {name} '{names(manifest[name])[thin.argmax()]}' has fewer than two cells with both "
                    "training and test images, so it cannot have a seen and an unseen one. Add images or leave it out."
                )
        cells = choose_cells(trained & tested, seed, purpose)
        if purpose == "validation":
            if not (pools == "val").any():
                raise InputError(
                    "Validation cells are scored on validation objects, and there are none. Raise val_share."
                )
            pools = pd.Series(pools).replace({"test": "unused", "val": "test"}).to_numpy(object)
        return cls(manifest, pools, category, pose, cells, seed)

    @property
    def _drawn(self) -> bool:
        """Whether poses are drawn in software, as for MNIST, so that any image can serve in any cell of its row."""
        return has(self.manifest, "draw")

    def most_training_images(self, fewest_seen: int | None = None) -> int:
        """The most that every level from ``fewest_seen`` cells up can spread evenly over its cells."""
        self.cells.seen(fewest_seen)
        counts = cell_sizes(self.category, self.pose, self.pool == "train", self.cells.unseen.shape)
        sizes = []
        for level, seen in self.cells.levels.items():
            supply = counts.sum(axis=1) // seen.sum(axis=1) if self._drawn else counts[seen]
            if level >= (fewest_seen or 0):
                sizes.append(level * int(supply.min()))
        return min(sizes)

    def split(self, seen_count: int | None, train_images: int, val_images: int | None = None) -> pd.DataFrame:
        """The manifest with ``split``, ``pool``, and ``cell`` (``seen``, ``unseen`` or ``other``).

        ``train`` and ``val`` come from seen cells. ``test`` and ``unseen`` are the held-out objects in seen and
        in unseen cells.
        """
        rng = np.random.default_rng([self.seed, 5])
        seen = self.cells.seen(seen_count)
        order = rng.permutation(len(self.pool))
        pose = self._assigned_poses(seen, order) if self._drawn else self.pose
        cell = np.where(seen, "seen", np.where(self.cells.unseen, "unseen", "other"))[self.category, pose]
        split = np.full(len(cell), "unused", object)
        split[(self.pool == "test") & (cell == "seen")] = "test"
        split[(self.pool == "test") & (cell == "unseen")] = "unseen"
        for name, most in (("train", train_images), ("val", val_images)):
            rows = order[((self.pool == name) & (cell == "seen"))[order]]
            turn = pd.Series(rows).groupby([self.category[rows], pose[rows]]).cumcount()
            split[rows[np.argsort(turn.to_numpy(), kind="stable")[:most]]] = name
        result = self.manifest.assign(split=split, pool=self.pool, cell=np.where(self.pool == "unused", None, cell))
        if not self._drawn:
            return result
        result["pose"] = np.array(names(self.manifest["pose"]), object)[pose]
        return result[(split != "unused") | (self.pool == "test")].reset_index(drop=True)

    def _assigned_poses(self, seen: np.ndarray, order: np.ndarray) -> np.ndarray:
        pose = self.pose.copy()
        for name in ("train", "val"):
            for category, line in enumerate(seen):
                rows = order[((self.pool == name) & (self.category == category))[order]]
                pose[rows] = np.resize(np.flatnonzero(line), len(rows))
        return pose


def marked_grid(manifest: pd.DataFrame, seed: int, most_train: int | None, most_val: int | None) -> pd.DataFrame:
    """As ``Grid.split``, for a manifest that marks its own ``unseen`` rows. Its splits and its cells are kept.

    An unmarked row is trained on, unless it lies in an unseen cell. Past the limits, rows are taken from each
    cell in turn.
    """
    category, pose = (label_indices(column(manifest, name)) for name in ("category", "pose"))
    cell = pd.Series(np.where((category < 0) | (pose < 0), -1, category * (pose.max() + 1) + pose), manifest.index)
    given = manifest["split"]
    is_unseen = cell.isin(cell[given == "unseen"]) & (cell >= 0)
    if (unplaced := (given == "unseen") & (cell < 0)).any():
        raise InputError(f"These unseen images need a category and a pose: {some(manifest['path'][unplaced])}.")
    if (leaks := is_unseen & given.isin(["train", "val"])).any():
        named = (manifest["category"] + " in " + manifest["pose"])[leaks].unique()
        raise InputError(f"These cells hold unseen images, and images to train or validate on too: {some(named, 5)}.")
    split = given.mask(is_unseen & (given == "test"), "unseen").fillna(is_unseen.map({True: "unused", False: "train"}))
    pool = given.fillna("train").replace("unseen", "test")
    for name, most in (("train", most_train), ("val", most_val)):
        rows = in_turns(cell[split == name], np.random.default_rng([seed, 5]))
        split[rows[most or len(rows) :]] = "unused"
    kind = np.where(is_unseen, "unseen", np.where(cell.isin(cell[split == "train"]), "seen", "other"))
    if (strays := (split == "test") & (kind == "other")).any():
        listed = some(manifest["path"][strays])
        raise InputError(f"These test images lie in cells with no training image, so mark them unseen: {listed}.")
    return manifest.assign(split=split, pool=pool, cell=kind)


def cell_sizes(category: np.ndarray, pose: np.ndarray, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How many of some ``rows`` lie in each cell, (categories, poses)."""
    return np.bincount(category[rows] * shape[1] + pose[rows], minlength=shape[0] * shape[1]).reshape(shape)
