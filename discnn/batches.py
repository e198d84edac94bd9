"""Batches. Each is a function of the seed and the step alone, which is what makes a resumed run exact."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from discnn.data import Data
from discnn.losses import UNLABELLED, Targets
from discnn.methods import METHODS
from discnn.network import Labels
from discnn.settings import Settings
from pairs.errors import InputError
from pairs.manifest import codes, column, names
from pairs.schemes import Pairs

_NO_PARTNER = -1


class PairSampler:
    """Draws pairs and single images, each once an epoch, in an order that the seed fixes.

    ``sampler[step]`` gives three arrays of shape (batch,): left rows, right rows and labels. The last two are
    -1 for a single image. A batch that reaches the end of an epoch is filled from the next.
    """

    def __init__(self, pairs: Pairs, batch: int, seed: int = 0, singles: np.ndarray | None = None) -> None:
        alone = np.zeros(0, np.int64) if singles is None else singles
        blank = np.full(len(alone), _NO_PARTNER)
        self._samples = np.hstack([[pairs.left, pairs.right, pairs.label], [alone, blank, blank]])
        self.batch, self.seed = batch, seed
        self.epoch_size = self._samples.shape[1]

    def __getitem__(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        epochs, places = np.divmod(step * self.batch + np.arange(self.batch), self.epoch_size)
        chosen = [_order(self.seed, int(e), self.epoch_size)[places[epochs == e]] for e in np.unique(epochs)]
        left, right, label = self._samples[:, np.concatenate(chosen)]
        return left, right, label


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 2, epoch]).permutation(count)


def as_tensor(images: np.ndarray) -> Tensor:
    """From the store's (images, size, size, 3) to channels-last (images, 3, size, size), still uint8."""
    return torch.from_numpy(np.require(images, requirements="CW")).permute(0, 3, 1, 2)


def find_labels(data: Data, settings: Settings) -> Labels:
    """The classes of the heads that this method trains on this data."""
    train = data.manifest[data.rows("train")]
    categories = names(column(train, "category"))
    # With no class to keep them apart, the tie would pull every identity code to one point.
    are_objects = len(categories) < 2 and column(train, "object").nunique() > 1
    if are_objects:
        categories = names(train["object"])
    transformations = data.pairs.labels if METHODS[settings.method].transformation else []
    if not categories and not transformations:
        raise InputError("The training images have neither categories nor objects, so there is nothing to learn.")
    return Labels(categories, transformations, are_objects=are_objects)


@dataclass(frozen=True)
class Batch:
    """The left views and single images, then the right views. ``rows`` are their manifest rows."""

    rows: np.ndarray
    images: Tensor
    targets: Targets
    pairs_drawn: int


class Batches:
    def __init__(self, data: Data, labels: Labels, settings: Settings) -> None:
        self._images = data.store.images
        self._category = codes(column(data.manifest, "object" if labels.are_objects else "category"), labels.categories)
        self._pose = codes(column(data.manifest, "pose"), labels.poses)
        self._label_both = settings.loss.views == "both"
        self._right_views = self._label_both or METHODS[settings.method].tie
        pairs = data.pairs.within(data.rows("train"))
        alone = data.rows("train") & (self._category != UNLABELLED)
        alone[pairs.left] = alone[pairs.right] = False
        self.sampler = PairSampler(pairs, settings.train.batch, settings.seed, np.flatnonzero(alone))
        self.steps_per_epoch = self.sampler.epoch_size / self.sampler.batch

    def __getitem__(self, step: int) -> Batch:
        firsts, partners, transformation = self.sampler[step]
        paired = partners != _NO_PARTNER
        left = np.flatnonzero(paired & self._right_views)
        rows = np.concatenate([firsts, partners[left]])
        right = np.arange(len(firsts), len(rows))
        category, pose = self._category[rows], self._pose[rows]
        if not self._label_both:
            category[right] = pose[right] = UNLABELLED
        targets = Targets(*map(torch.from_numpy, (category, pose, left, right, transformation[left])))
        return Batch(rows, as_tensor(self._images[rows]), targets, int(paired.sum()))
