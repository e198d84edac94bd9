"""Retrieval scores, by exact search with Euclidean distance."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd

from discnn.metrics.intervals import Metric, bootstrap_mean
from discnn.metrics.search import squared_distances
from pairs.io.progress import progress
from pairs.manifest import column, label_indices
from pairs.rotations import directions

FAR_DEGREES = 60
_BAND_DEGREES = 30
ANGLE_BANDS = {f"recall_at_1_from_{low}_to_{low + 30}": (low, low + 30) for low in range(0, 180, _BAND_DEGREES)}
# An angle on an edge belongs to the band above, whichever way its cosine was rounded.
_BAND_COSINES = np.cos(np.radians(np.arange(_BAND_DEGREES, 180, _BAND_DEGREES) - 5e-5))
_RULES = ("recall_at_1", "recall_at_1_other_sequence", "recall_at_1_far", *ANGLE_BANDS)
_RANKINGS = ("recall_at_5", "retrieval_map")
MOST_QUERIES = 10_000
_MOST_FOR_MATRIX = 4000


def recall_metrics(identity: np.ndarray, table: pd.DataFrame) -> dict[str, Metric]:
    """Recall and mean average precision: how often an image's nearest neighbours show the same object.

    A query counts only if its object is among its candidates. With one object in all there is no score.

    Args:
        identity: Embeddings, (images, units).
        table: Their manifest rows, with ``object``, and ``sequence`` and angles for the recalls that need them.

    Example:
        >>> recall_metrics(model.embed(table["path"]).identity, table)["recall_at_1"].value
    """
    objects, sequences = label_indices(column(table, "object")), label_indices(column(table, "sequence"))
    if objects.max(initial=-1) < 1:
        return {}
    queries = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(objects >= 0))[:MOST_QUERIES])
    scorer, results = _QueryScorer(objects, sequences, directions(table)), defaultdict(list)
    with progress("Searching", len(queries)) as bar:
        for places, squares in squared_distances(identity[queries], identity):
            for query, row in zip(queries[places], squares, strict=True):
                for name, (value, chance) in scorer.scores(query, row).items():
                    results[name].append((value, chance, objects[query]))
            bar.advance(len(places))
    columns = {name: np.array(results[name]).T for name in (*_RULES, *_RANKINGS) if name in results}
    return {
        name: bootstrap_mean(values, groups, float(chances.mean()))
        for name, (values, chances, groups) in columns.items()
    }


class _QueryScorer:
    """Scores one query at a time. Only the images up to its object's farthest view are ever sorted."""

    def __init__(self, objects: np.ndarray, sequences: np.ndarray, direction: np.ndarray) -> None:
        self._objects, self._sequences, self._size = objects, sequences, len(objects) - 1
        self._members = pd.Series(objects).groupby(objects).indices
        self._sequence_sizes = np.bincount(sequences + 1)
        known = np.nan_to_num(direction)
        self._directions, self._facing, self._counts = np.unique(known, axis=0, return_inverse=True, return_counts=True)
        self._unknown = np.count_nonzero(self._directions, axis=1) == 0
        self._harmonic = (1 / np.arange(1, len(objects))).sum()

    def scores(self, query: int, squares: np.ndarray) -> dict[str, tuple[float, float]]:
        """Each score that counts for this query, and its expectation in a random order."""
        own = self._members[self._objects[query]]
        own = own[own != query]
        if not len(own):
            return {}
        squares[query] = np.inf
        close = np.flatnonzero(squares <= squares[own].max())
        ranked = close[_stable_order(squares[close])]
        hit = self._objects[ranked] == self._objects[query]
        scores = self._ranking_scores(np.flatnonzero(hit) + 1)
        for name, (allowed, candidates) in self._rules(query, ranked).items():
            if right := np.count_nonzero(hit & allowed):
                scores[name] = hit[allowed.argmax()], right / candidates
        return scores

    def _rules(self, query: int, ranked: np.ndarray) -> dict[str, tuple[np.ndarray, int]]:
        """For each kind of recall, which of the ``ranked`` images are candidates, and how many of all images are."""
        sequence, facing = self._sequences[query], self._facing[query]
        elsewhere = self._sequences[ranked] != sequence, self._size + 1 - self._sequence_sizes[sequence + 1]
        rules = {"recall_at_1": (np.ones(len(ranked), bool), self._size), "recall_at_1_other_sequence": elsewhere}
        if self._unknown[facing]:
            return rules
        bands = (self._directions @ self._directions[facing] <= _BAND_COSINES[:, None]).sum(axis=0, dtype=np.uint8) + 1
        bands[self._unknown] = 0
        sizes, band = np.bincount(bands, self._counts, len(ANGLE_BANDS) + 1), bands[self._facing[ranked]]
        sizes[1] -= 1  # the query itself
        far = 1 + FAR_DEGREES // _BAND_DEGREES
        rules["recall_at_1_far"] = band >= far, sizes[far:].sum()
        return rules | {name: (band == number, sizes[number]) for number, name in enumerate(ANGLE_BANDS, 1)}

    def _ranking_scores(self, ranks: np.ndarray) -> dict[str, tuple[float, float]]:
        """``ranks`` count from 1."""
        size, hits, harmonic = self._size, len(ranks), self._harmonic
        none_in_five = math.prod(max(size - hits - drawn, 0) / (size - drawn) for drawn in range(min(5, size)))
        by_chance = (harmonic + (hits - 1) * (size - harmonic) / max(size - 1, 1)) / size
        return {
            "recall_at_5": (ranks[0] <= 5, 1 - none_in_five),
            "retrieval_map": ((np.arange(1, hits + 1) / ranks).mean(), by_chance),
        }


def _stable_order(values: np.ndarray) -> np.ndarray:
    """The quick sort is several times faster, and gives the same order unless two values are equal."""
    order = values.argsort()
    return order if np.diff(values[order]).all() else values.argsort(kind="stable")


def class_distances(identity: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The mean distance between different images of each two classes, (classes, classes); NaN with no such two.

    ``classes`` numbers the images' classes from 0, with -1 for none. A large set is sampled.
    """
    count = classes.max() + 1
    rows = np.random.default_rng(0).permutation(np.flatnonzero(classes >= 0))[:_MOST_FOR_MATRIX]
    member = np.eye(count)[classes[rows]]
    totals = np.zeros((count, count))
    for places, squares in squared_distances(identity[rows], identity[rows]):
        totals += member[places].T @ (np.sqrt(squares) @ member)
    sizes = member.sum(axis=0)
    pairs = np.outer(sizes, sizes) - np.diag(sizes)
    return totals / np.where(pairs > 0, pairs, np.nan)


def distance_ratio(matrix: np.ndarray) -> float | None:
    """Mean distance between classes over mean distance within them (Figure 4 of the disCNN paper)."""
    own = np.eye(len(matrix), dtype=bool)
    within, between = matrix[own & ~np.isnan(matrix)], matrix[~own & ~np.isnan(matrix)]
    return float(between.mean() / within.mean()) if len(between) and within.sum() > 0 else None
