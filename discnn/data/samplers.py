"""Which images go into each step. A draw depends on the seed and the step alone, so a resumed run is exact."""

from functools import lru_cache

import numpy as np

from pairs.schemes import Pairs

NO_PARTNER = -1
Draw = tuple[np.ndarray, np.ndarray, np.ndarray]


def fixed_sample(rows: np.ndarray, most: int) -> np.ndarray:
    """Up to ``most`` of some rows, in order, and the same ones under any seed."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


class PairSampler:
    """Draws batches of pairs for any training loop: each pair once an epoch, in an order that the seed decides.

    ``sampler[step]`` gives three arrays of shape (batch,): the manifest rows of the left and right views, and each
    pair's label. The last two are -1 for a single image. A batch at the end of an epoch is filled from the next.

    Args:
        pairs: From ``make_pairs``.
        batch: The batch size, in pairs.
        singles: Manifest rows that have no partner and are drawn alone.

    Example:
        >>> left, right, label = PairSampler(make_pairs(manifest, "gaps:1,2"), batch=32)[0]
    """

    def __init__(self, pairs: Pairs, batch: int, seed: int = 0, singles: np.ndarray | None = None) -> None:
        alone = np.zeros(0, np.int64) if singles is None else singles
        blank = np.full(len(alone), NO_PARTNER)
        self._samples = np.hstack([[pairs.left, pairs.right, pairs.label], [alone, blank, blank]])
        self.batch, self.seed = batch, seed
        self.steps_per_epoch = self._samples.shape[1] / batch

    def __getitem__(self, step: int) -> Draw:
        epochs, places = np.divmod(step * self.batch + np.arange(self.batch), self._samples.shape[1])
        chosen = [self._chosen(int(epoch), places[epochs == epoch]) for epoch in np.unique(epochs)]
        left, right, label = self._samples[:, np.concatenate(chosen)]
        return left, right, label

    def _chosen(self, epoch: int, places: np.ndarray) -> np.ndarray:
        """The indices of the samples at these positions of an epoch."""
        return _order(self.seed, epoch, self._samples.shape[1])[places]


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 2, epoch]).permutation(count)


class ObjectSampler(PairSampler):
    """Draws like ``PairSampler``, each pair once an epoch, but in runs of ``together`` random pairs of one object.

    The two views of a pair are neighbours in one sequence. The others of the run show a contrastive loss the same
    object from afar and in other sequences. ``objects`` has an integer for each manifest row.
    """

    def __init__(
        self, pairs: Pairs, batch: int, objects: np.ndarray, together: int, seed: int, singles: np.ndarray
    ) -> None:
        super().__init__(pairs, batch, seed, singles)
        self._objects, self._together = objects[self._samples[0]], together
        self._epoch: tuple[int, np.ndarray] | None = None

    def _chosen(self, epoch: int, places: np.ndarray) -> np.ndarray:
        if (known := self._epoch) is None or known[0] != epoch:
            order = _order(self.seed, epoch, len(self._objects))
            by_object, runs = order[np.argsort(self._objects[order], kind="stable")], np.arange(len(order))
            turns = np.random.default_rng([self.seed, 15, epoch]).permutation(len(order))[runs // self._together]
            self._epoch = known = epoch, by_object[np.argsort(turns, kind="stable")]
        return known[1][places]


class TieSampler:
    """Draws each of ``rows`` in turn, with a random partner among them: the same group in another pose.

    ``group`` and ``pose`` are integers for each manifest row, -1 where unknown. A row with no such partner
    comes alone. An epoch is as many images as there are rows, partners included.
    """

    def __init__(self, rows: np.ndarray, group: np.ndarray, pose: np.ndarray, batch: int, seed: int = 0) -> None:
        self._firsts = PairSampler(Pairs.none(), batch, seed, rows)
        self.steps_per_epoch = self._firsts.steps_per_epoch / 2
        self._poses = int(pose.max()) + 1
        self._key = np.where((group >= 0) & (pose >= 0), group * self._poses + pose, -1)
        known = rows[self._key[rows] >= 0]
        self._sorted_rows = known[np.argsort(self._key[known], kind="stable")]
        self._sorted_keys = self._key[self._sorted_rows]

    def __getitem__(self, step: int) -> Draw:
        left, right, label = self._firsts[step]
        key = self._key[left]
        base = key - key % self._poses
        # In sorted order a group is one run of rows, and the image's own pose a run inside it to jump over.
        start, own, after, end = np.searchsorted(self._sorted_keys, [base, key, key + 1, base + self._poses])
        choices = np.where(key >= 0, (end - start) - (after - own), 0)
        place = start + np.random.default_rng([self._firsts.seed, 6, step]).integers(np.maximum(choices, 1))
        place += (place >= own) * (after - own)
        right[choices > 0] = self._sorted_rows[place[choices > 0]]
        return left, right, label
