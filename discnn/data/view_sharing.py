"""View sharing: pairs drawn in blocks of neighbouring views, so that one pass over a view serves several pairs."""

from collections import Counter, defaultdict
from itertools import islice

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from discnn.data.samplers import PairSampler
from pairs.schemes import Pairs

# Sequences with the same graph of pairs, such as iLab's 10,000, share this many random partitions into blocks.
_CUTS_A_SHAPE = 8
# Keeps the search linear where every view has thousands of partners.
_MOST_CANDIDATES = 64


class BlockSampler(PairSampler):
    """Draws like ``PairSampler``, each pair and single image once an epoch, but in runs of ``block`` pairs.

    The pairs of a block share most of their views. Blocks come in random order, so a batch holds about
    ``batch / block`` objects.
    """

    def __init__(self, pairs: Pairs, batch: int, block: int, seed: int = 0, singles: np.ndarray | None = None) -> None:
        super().__init__(pairs, batch, seed, singles)
        left, right, _ = self._samples
        group = linked(left, np.where(right < 0, left, right), int(self._samples[:2].max()) + 1)[left]
        order = np.lexsort((right, left, group))
        self._samples, self._block = self._samples[:, order], block
        starts, sizes = np.unique(group[order], return_index=True, return_counts=True)[1:]
        self._bounds = np.append(starts, len(order))
        counts = -(-sizes // block)
        self._group = np.repeat(np.arange(len(sizes)), counts)
        self._offset = block * (np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts))
        self._length = np.minimum(block, sizes[self._group] - self._offset)
        self._plans: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        self._cuts: dict[tuple[bytes, int], np.ndarray] = {}

    def _chosen(self, epoch: int, places: np.ndarray) -> np.ndarray:
        if epoch not in self._plans:
            rng = np.random.default_rng([self.seed, 8, epoch])
            blocks = rng.permutation(len(self._group))
            cuts = rng.integers(_CUTS_A_SHAPE, size=len(self._bounds) - 1)
            self._plans = {epoch: (blocks, self._length[blocks].cumsum(), cuts)}
        blocks, ends, cuts = self._plans[epoch]
        turns = np.searchsorted(ends, places, side="right")
        chosen = np.empty_like(places)
        for turn in np.unique(turns):
            block, here = blocks[turn], turns == turn
            within = self._offset[block] + self._length[block] - (ends[turn] - places[here])
            chosen[here] = self._ordered(self._group[block], int(cuts[self._group[block]]))[within]
        return chosen

    def _ordered(self, group: int, cut: int) -> np.ndarray:
        """The indices of a group's samples, block after block."""
        start, end = self._bounds[group : group + 2]
        if end - start <= self._block:
            return np.arange(start, end)
        links = np.unique(self._samples[:2, start:end], return_inverse=True)[1].reshape(2, -1).astype(np.int32)
        key = links.tobytes(), cut
        if key not in self._cuts:
            self._cuts[key] = _cut(links, self._block, np.random.default_rng([self.seed, 9, cut]))
        return start + self._cuts[key]


def linked(left: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    """The connected component of each of ``count`` views, in the graph whose edges are the pairs."""
    graph = sparse.csr_array((np.ones(len(left), bool), (left, right)), (count, count))
    return connected_components(graph, directed=False)[1]


def _cut(links: np.ndarray, block: int, rng: np.random.Generator) -> np.ndarray:
    """An order of the (2, pairs) ``links`` in which each run of ``block`` has few views.

    A block grows by the view that completes the most pairs. It starts at the edge of what is left, since a
    block cut from the middle would leave isolated pairs round it.
    """
    unused: dict[int, dict[int, int]] = defaultdict(dict)
    for place in rng.permutation(links.shape[1]).tolist():
        left, right = links[:, place].tolist()
        unused[left][right] = unused[right][left] = place
    fresh = list(unused)
    order: list[int] = []
    members: list[int] = []
    while len(order) < links.shape[1]:
        full, last, members = min(len(order) + block, links.shape[1]), members, []
        gains: Counter[int] = Counter()
        while len(order) < full:
            if gains:
                view = max(gains, key=lambda other: (gains[other], -len(unused[other])))
                del gains[view]
            else:
                while not unused[fresh[-1]]:
                    fresh.pop()
                view = min((one for one in last if unused[one]), key=lambda one: len(unused[one]), default=fresh[-1])
            for member in members:
                if member in unused[view] and len(order) < full:
                    order.append(unused[view].pop(member))
                    del unused[member][view]
            members.append(view)
            gains.update(islice(unused[view], _MOST_CANDIDATES))
    return np.array(order, np.int32)
