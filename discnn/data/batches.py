"""Building each training batch: the rows that a sampler draws, and their labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.stats import entropy
from torch import Tensor

from discnn.config.methods import METHODS
from discnn.config.settings import Settings
from discnn.data.augmentation import draw
from discnn.data.dataset import Data
from discnn.data.samplers import NO_PARTNER, ObjectSampler, PairSampler, TieSampler
from discnn.data.view_sharing import BlockSampler, linked
from discnn.losses import UNLABELLED, Targets, sample_counts
from discnn.models.heads import Labels
from pairs.errors import InputError
from pairs.manifest import QUATERNION, column, has, has_orientation, label_indices, names
from pairs.rotations import PairRotations, directions, orientations, symmetries


def find_labels(data: Data, settings: Settings) -> Labels:
    """Which heads the method trains on this data, and the class names of each."""
    method, train = METHODS[settings.method], data.manifest[data.rows("train")]
    if settings.made.made_views:
        return _synthetic_view_labels(train, settings)
    categories = names(column(train, "category"))
    # Without a classification loss, the tie would collapse all identity embeddings to one point.
    are_objects = len(categories) < 2 and column(train, "object").nunique() > 1
    if are_objects:
        categories = names(train["object"])
    transformations = data.pairs.labels if method.transformation else []
    weight, has_angles = settings.loss.rotation_weight, has_orientation(train)
    has_rotation = method.transformation and (settings.data.motion is not None if weight is None else weight > 0)
    if has_rotation and not (has_angles or settings.data.motion):
        raise InputError("rotation_weight needs angles: an azimuth column, quaternions, --turn, or a --motion file.")
    if not categories and not transformations and not has_rotation:
        raise InputError("The training images have neither categories nor objects, so there is nothing to learn.")
    if settings.topology == "object-code" and not (has(train, "object") or has(train, "sequence")):
        raise InputError("object_code needs an object or a sequence column. Add one, or use --recipe quick.")
    poses = names(column(train, "pose")) if method.pose else []
    has_viewpoint = has_angles and settings.loss.viewpoint != "off" and (method.transformation or method.pose)
    is_turned = has(train, *QUATERNION) or has(train, "azimuth", "roll")  # otherwise viewpoint is all there is
    oriented = is_turned and settings.loss.orientation != "off" and (method.transformation or method.pose)
    return Labels(categories, transformations, poses, are_objects, has_viewpoint, has_rotation, oriented, oriented)


def _synthetic_view_labels(train: pd.DataFrame, settings: Settings) -> Labels:
    """The classes are the objects, and pose is continuous: a pair's rotation, and each view's orientation."""
    method, objects, is_oriented = METHODS[settings.method], names(train["object"]), has_orientation(train)
    if len(objects) < 2 and not is_oriented:
        raise InputError("Synthetic views need two objects or more to tell apart, or one with orientations to learn.")
    can_orient = (method.transformation or method.pose) and (is_oriented or len(objects) == len(train))
    return Labels(
        objects,
        are_objects=True,
        has_rotation=method.transformation and settings.loss.weight("rotation") > 0,
        has_orientation=can_orient and settings.loss.orientation != "off",
        is_oriented=is_oriented,
    )


def symmetric_rotations(rotations: np.ndarray, groups: Sequence[np.ndarray], since: np.ndarray | None = None) -> Tensor:
    """The symmetric equivalents of (count, 3, 3) orientations, as float (count, alternatives, 9), zero where unknown.

    Args:
        groups: Each one's ``symmetry_group``.
        since: Reference orientations. If given, the result holds the relative rotations from them.
    """
    most = max(map(len, groups), default=1)
    alike = rotations[:, None] @ np.reshape([np.resize(group, (most, 3, 3)) for group in groups], (-1, most, 3, 3))
    alike = alike if since is None else alike @ since.swapaxes(1, 2)[:, None]
    return torch.from_numpy(alike).flatten(2).float().nan_to_num()


def spared_cells(category: np.ndarray, pose: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The cells that logit adjustment masks, having no training image: boolean (categories + 1, poses + 1).

    The last row and column are for label -1. A cell is masked only if seen cells link its row to its column.
    Otherwise no loss would compare the two groups of classes, and with one pose per category there would be no loss.
    """
    known = (category != UNLABELLED) & (pose != UNLABELLED)
    group = linked(category[known], shape[0] + pose[known], sum(shape))
    spared = np.pad(group[: shape[0], None] == group[shape[0] :], (0, 1))
    spared[category, pose] = False
    return spared


class Batch(NamedTuple):
    """One process's part of a training step.

    Attributes:
        rows: The manifest rows of its images, (images,).
        draws: The random numbers of their augmentation, (images, 8).
        shares: A factor on each loss term, so that the mean over processes is the term of the whole batch.
        pairs_drawn, images_drawn: The size of the whole batch.
        images: Synthetic views, (images, 3, size, size), in place of the store's rows.
        groups: A number for each image, shared by all that pairs connect, (images,).
    """

    rows: Tensor
    targets: Targets
    draws: Tensor
    shares: dict[str, float]
    pairs_drawn: int
    images_drawn: int
    images: Tensor | None = None
    groups: Tensor | None = None


class Batches:
    """The batches of a run. ``batches[step]`` depends on the seed and the step alone, and gives this rank's part."""

    def __init__(self, data: Data, labels: Labels, settings: Settings, rank: int = 0, ranks: int = 1) -> None:
        method, manifest, train = METHODS[settings.method], data.manifest, settings.train
        self._category = label_indices(
            column(manifest, "object" if labels.are_objects else "category"), labels.categories
        )
        self._pose = label_indices(column(manifest, "pose"), labels.poses)
        objects, sequences = (label_indices(column(manifest, name)) for name in ("object", "sequence"))
        self._spared = None
        # A sequence shows one object, even if the manifest does not say which.
        self._object = np.where((objects < 0) & (sequences >= 0), objects.max() + 1 + sequences, objects)
        if settings.loss.spare_unseen and labels.categories and labels.poses:
            trained, shape = data.rows("train"), (len(labels.categories), len(labels.poses))
            self._spared = spared_cells(self._category[trained], self._pose[trained], shape)
        self._viewpoints = directions(manifest) if labels.has_viewpoint else None
        self._rotations = PairRotations(manifest, data.pairs) if labels.has_rotation else None
        is_symmetric = labels.has_rotation and has(manifest, "symmetry") and data.pairs.rotation is None
        self._has_orientation, self._is_symmetric = labels.has_orientation, is_symmetric
        if labels.has_orientation or is_symmetric:
            self._orientations, self._symmetries = orientations(manifest), symmetries(manifest)
        self._label_both = settings.loss.views == "both"
        self._right_views = self._label_both or method.tie
        self._seed, self._ranks = settings.seed, ranks
        self._own = slice(rank * train.batch // ranks, (rank + 1) * train.batch // ranks)
        labelled = data.rows("train") & ((self._category != UNLABELLED) | (self._pose != UNLABELLED))
        shares = np.unique(self._category[labelled & (self._category != UNLABELLED)], return_counts=True)[1]
        # The category loss of a network that knows how common each category is, and nothing else.
        self.blind_loss = float(entropy(shares)) if len(shares) else 0.0
        self.sampler: PairSampler | TieSampler
        if method.tie and not method.transformation:
            by_category = np.where(self._category >= 0, objects.max() + 1 + self._category, -1)
            group = np.where(objects >= 0, objects, by_category)
            self.sampler = TieSampler(np.flatnonzero(labelled), group, self._pose, train.batch, settings.seed)
            return
        pairs = data.pairs.within(data.rows("train"))
        labelled[pairs.left] = labelled[pairs.right] = False
        singles, block = np.flatnonzero(labelled), train.batch // train.blocks
        if train.share_views and block > 1 and len(pairs):
            self.sampler = BlockSampler(pairs, train.batch, block, settings.seed, singles)
        elif (together := min(train.pairs_per_object, train.batch // ranks // 2)) > 1:  # two objects a process
            self.sampler = ObjectSampler(pairs, train.batch, self._object, together, settings.seed, singles)
        else:
            self.sampler = PairSampler(pairs, train.batch, settings.seed, singles)

    def __getitem__(self, step: int) -> Batch:
        firsts, partners, transformation = self.sampler[step]
        paired = (partners != NO_PARTNER) & self._right_views
        rows = np.concatenate([firsts, partners[paired]])
        places = np.arange(len(rows))
        if isinstance(self.sampler, BlockSampler):
            rows, places = np.unique(rows, return_inverse=True)
        first, second = places[: len(firsts)], np.full(len(firsts), NO_PARTNER)
        second[paired] = places[len(firsts) :]
        connected = linked(first[paired], second[paired], len(rows))
        draws = draw(np.random.default_rng([self._seed, 10, step]), connected)
        whole = self._targets(rows, first, second, transformation)
        used, targets = whole
        if self._ranks > 1:
            used, targets = self._targets(rows, first[self._own], second[self._own], transformation[self._own])
        own, everyone = sample_counts(targets), sample_counts(whole[1])
        shares = {name: self._ranks * count / max(everyone[name], 1) for name, count in own.items()}
        drawn = int((partners != NO_PARTNER).sum())
        own_rows, own_draws, groups = map(
            torch.from_numpy, (rows[used], draws[used], np.unique(connected[used], return_inverse=True)[1])
        )
        return Batch(own_rows, targets, own_draws, shares, drawn, len(rows), groups=groups)

    def _targets(
        self, rows: np.ndarray, first: np.ndarray, second: np.ndarray, transformation: np.ndarray
    ) -> tuple[np.ndarray, Targets]:
        """Which of ``rows`` these samples use, and their targets. ``first`` and ``second`` index ``rows``."""
        paired = second != NO_PARTNER
        used = np.union1d(first, second[paired])
        if len(used) == 1:  # BatchNorm needs two images
            used = used.repeat(2)
        first, second = np.searchsorted(used, first), np.searchsorted(used, second[paired])
        uses = np.bincount(np.concatenate([first, second]) if self._label_both else first, minlength=len(used))
        category, pose = (np.where(uses, labels[rows[used]], UNLABELLED) for labels in (self._category, self._pose))
        arrays = category, pose, first[paired], second, transformation[paired], uses
        own = rows[used]
        viewpoint = None if self._viewpoints is None else self._viewpoints[own]
        rotation = self._rotations and self._rotations(own[first[paired]], own[second]).reshape(-1, 9)
        angles = (None if one is None else torch.from_numpy(one).float().nan_to_num() for one in (viewpoint, rotation))
        spared = () if self._spared is None else (self._spared[:-1, pose].T, self._spared[category, :-1])
        more = map(torch.from_numpy, (self._object[own], *spared))
        targets = Targets(*map(torch.from_numpy, arrays), *angles, *more)
        if self._has_orientation:
            targets = targets._replace(orientation=self._alike(own))
        if self._is_symmetric:
            targets = targets._replace(rotation=self._alike(own[second], self._orientations[own[first[paired]]]))
        return used, targets

    def _alike(self, rows: np.ndarray, since: np.ndarray | None = None) -> Tensor:
        return symmetric_rotations(self._orientations[rows], [self._symmetries[row] for row in rows], since)
