"""Batches of pairs of synthetic views. The known transform between a pair's views is its pose label."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
import torch

from discnn.config.settings import Settings
from discnn.data.batches import Batch, symmetric_rotations
from discnn.data.dataset import Data
from discnn.data.samplers import PairSampler
from discnn.data.synthetic_views.composing import lookalike
from discnn.data.synthetic_views.maker import SyntheticView, ViewMaker
from discnn.losses import UNLABELLED, Targets, sample_counts
from discnn.models.heads import Labels
from discnn.models.inputs import as_tensor
from pairs.cpus import usable_cpus
from pairs.manifest import label_indices
from pairs.rotations import symmetries
from pairs.schemes import Pairs

_POINTS_A_PAIR = 24


class _Pair(NamedTuple):
    rows: tuple[int, int]
    views: tuple[SyntheticView, SyntheticView]
    is_lookalike: bool
    points: np.ndarray


class SyntheticBatches:
    """Like ``Batches``, but each batch carries its own images: all left views, then all right ones.

    Every pair has a random generator of its own, so a batch is the same after a resume and in any number of processes.
    """

    def __init__(self, data: Data, labels: Labels, settings: Settings, rank: int = 0, ranks: int = 1) -> None:
        self._maker, self._labels, self._settings = ViewMaker(data, settings), labels, settings
        rows, batch = self._maker.rows, settings.train.batch
        self.sampler = PairSampler(Pairs.none(), batch, settings.seed, rows)
        self.blind_loss = float(np.log(len(labels.categories)))
        self._own = range(rank * batch // ranks, (rank + 1) * batch // ranks)
        self._share = ranks * len(self._own) / batch
        self._category = label_indices(data.manifest["object"], labels.categories)
        self._views_of = {key: part.to_numpy() for key, part in pd.Series(rows).groupby(self._category[rows])}
        self._symmetries, self._orientations = symmetries(data.manifest), self._maker.orientations
        if not labels.is_oriented:  # orientations are then relative to the source image
            self._orientations = np.broadcast_to(np.eye(3), self._orientations.shape)
        self._threads = ThreadPoolExecutor(max(1, min(usable_cpus() // ranks // 2, 16)))

    def __getitem__(self, step: int) -> Batch:
        drawn = self.sampler[step][0]
        pairs = list(self._threads.map(lambda number: self._pair(step, number, drawn), self._own))
        views = [pair.views[side] for side in (0, 1) for pair in pairs]
        rows = np.array([pair.rows for pair in pairs]).T.ravel()
        targets = self._targets(pairs, rows, np.array([view.placement.rotation for view in views]))
        shares, images = dict.fromkeys(sample_counts(targets), self._share), np.stack([view.pixels for view in views])
        draws = torch.zeros(len(rows), 8)
        return Batch(torch.from_numpy(rows), targets, draws, shares, len(drawn), 2 * len(drawn), as_tensor(images))

    def _pair(self, step: int, number: int, drawn: np.ndarray) -> _Pair:
        maker, chances = self._maker, self._settings.made
        rng = np.random.default_rng([self._settings.seed, 12, step, number])
        # A lookalike (a hard negative) alters the previous pair's object, so that the batch holds both.
        is_lookalike = bool(rng.random() < chances.lookalikes)
        left = right = int(drawn[number - is_lookalike])
        cutouts = [maker.cutouts[left]] * 2
        if is_lookalike:
            cutouts = [lookalike(rng, cutouts[0], maker.cutouts[rng.choice(maker.rows)])] * 2
        elif rng.random() < chances.other_views:
            right = int(rng.choice(self._views_of[self._category[left]]))
            cutouts[1] = maker.cutouts[right]
        first = maker.view(rng, left, cutouts[0])
        second = (
            maker.studio_view(rng, cutouts[1])
            if rng.random() < chances.studio_views
            else maker.view(rng, right, cutouts[1])
        )
        points = _corresponding(rng, first, second) if left == right else np.full((2, _POINTS_A_PAIR, 2), np.nan)
        return _Pair((left, right), (first, second), is_lookalike, points)

    def _targets(self, pairs: list[_Pair], rows: np.ndarray, turns: np.ndarray) -> Targets:
        count, labels = len(pairs), self._labels
        left, right = np.arange(count), count + np.arange(count)
        is_lookalike = np.tile([pair.is_lookalike for pair in pairs], 2)
        category = np.where(is_lookalike, UNLABELLED, self._category[rows])
        objects = np.where(is_lookalike, len(labels.categories) + np.tile(left, 2), category)
        absolute, groups = turns @ self._orientations[rows], [self._symmetries[row] for row in rows]
        relative = symmetric_rotations(absolute[right], groups[count:], absolute[left])
        if not labels.is_oriented:
            relative[rows[left] != rows[right]] = 0
        none = np.full(2 * count, UNLABELLED)
        return Targets(*map(torch.from_numpy, (category, none, left, right, none[:count])))._replace(
            rotation=relative if labels.has_rotation else None,
            object=torch.from_numpy(objects),
            orientation=symmetric_rotations(absolute, groups) if labels.has_orientation else None,
            points=torch.from_numpy(np.concatenate(np.stack([pair.points for pair in pairs], axis=1))).float(),
        )


def _corresponding(rng: np.random.Generator, first: SyntheticView, second: SyntheticView) -> np.ndarray:
    """Points of the object that both views show, (2, points, 2): x and y from -1 to 1, and NaN where hidden."""
    size, shown = len(first.visible), np.argwhere(first.visible)[:, ::-1]
    if not len(shown):
        return np.full((2, _POINTS_A_PAIR, 2), np.nan)
    here = shown[rng.integers(len(shown), size=_POINTS_A_PAIR)].astype(float)
    there = cv2.perspectiveTransform(
        here[None], second.placement.homography @ np.linalg.inv(first.placement.homography)
    )[0]
    x, y = there.round().astype(int).clip(-1, size).T + 1
    points = (2 * np.stack([here, there]) + 1) / size - 1
    return np.where(np.pad(second.visible, 1)[y, x, None], points, np.nan)
