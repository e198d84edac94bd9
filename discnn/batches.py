"""From drawn rows to the tensors of one step."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import entropy
from torch import Tensor

from discnn.data import Data
from discnn.losses import UNLABELLED, Targets
from discnn.methods import METHODS
from discnn.network import Labels
from discnn.samplers import NO_PARTNER, PairSampler, TieSampler
from discnn.settings import Settings
from pairs.errors import InputError
from pairs.manifest import codes, column, names


def as_tensor(inputs: np.ndarray) -> Tensor:
    """The store's (images, size, size, 3) become channels-last (images, 3, size, size). Features stay as they are."""
    tensor = torch.from_numpy(np.require(inputs, requirements=["C", "W"]))
    return tensor.permute(0, 3, 1, 2) if tensor.ndim == 4 else tensor


def find_labels(data: Data, settings: Settings) -> Labels:
    """The classes of the heads that this method trains on this data."""
    method, train = METHODS[settings.method], data.manifest[data.rows("train")]
    categories = names(column(train, "category"))
    # With no class to keep them apart, the tie would pull every identity code to one point.
    are_objects = len(categories) < 2 and column(train, "object").nunique() > 1
    if are_objects:
        categories = names(train["object"])
    transformations = data.pairs.labels if method.transformation else []
    if not categories and not transformations:
        raise InputError("The training images have neither categories nor objects, so there is nothing to learn.")
    return Labels(categories, transformations, names(column(train, "pose")) if method.pose else [], are_objects)


@dataclass(frozen=True)
class Batch:
    """The left views and single images, then the right views. ``rows`` are their manifest rows."""

    rows: np.ndarray
    images: Tensor
    targets: Targets
    pairs_drawn: int


class Batches:
    def __init__(self, data: Data, labels: Labels, settings: Settings, features: np.ndarray | None = None) -> None:
        """A frozen backbone's ``features`` take the place of the images."""
        method, manifest = METHODS[settings.method], data.manifest
        self._images = data.store.images if features is None else features
        self._category = codes(column(manifest, "object" if labels.are_objects else "category"), labels.categories)
        self._pose = codes(column(manifest, "pose"), labels.poses)
        self._label_both = settings.loss.views == "both"
        self._right_views = self._label_both or method.tie
        labelled = data.rows("train") & ((self._category != UNLABELLED) | (self._pose != UNLABELLED))
        shares = np.unique(self._category[labelled & (self._category != UNLABELLED)], return_counts=True)[1]
        # The category loss of a network that knows how common each category is, and nothing else.
        self.blind_loss = float(entropy(shares)) if len(shares) else 0.0
        self.sampler: PairSampler | TieSampler
        if method.tie and not method.transformation:
            objects = codes(column(manifest, "object"))
            by_category = np.where(self._category >= 0, objects.max() + 1 + self._category, -1)
            group = np.where(objects >= 0, objects, by_category)
            self.sampler = TieSampler(np.flatnonzero(labelled), group, self._pose, settings.train.batch, settings.seed)
        else:
            pairs = data.pairs.within(data.rows("train"))
            labelled[pairs.left] = labelled[pairs.right] = False
            self.sampler = PairSampler(pairs, settings.train.batch, settings.seed, np.flatnonzero(labelled))

    def __getitem__(self, step: int) -> Batch:
        firsts, partners, transformation = self.sampler[step]
        paired = partners != NO_PARTNER
        left = np.flatnonzero(paired & self._right_views)
        rows = np.concatenate([firsts, partners[left]])
        right = np.arange(len(firsts), len(rows))
        category, pose = self._category[rows], self._pose[rows]
        if not self._label_both:
            category[right] = pose[right] = UNLABELLED
        targets = Targets(*map(torch.from_numpy, (category, pose, left, right, transformation[left])))
        return Batch(rows, as_tensor(self._images[rows]), targets, int(paired.sum()))
