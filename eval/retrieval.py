"""Exact search by Euclidean distance, and the scores built on it."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from eval.figures import Figure, share
from pairs.manifest import codes, column, directions

FAR_DEGREES = 60
MOST_QUERIES = 20_000
_MOST_FOR_MATRIX = 4000
_DISTANCES_A_BLOCK = 2**22

# Takes the places of some queries, and says which of the gallery each may find: boolean (queries, gallery).
Candidates = Callable[[np.ndarray], np.ndarray]


def squared_distances(queries: np.ndarray, gallery: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Block by block: the places of some queries, and their squared distances, (queries, gallery).

    In float32 the expanded square would lose the order of close neighbours, so this is float64.
    """
    gallery = gallery.astype(np.float64)
    norms = np.einsum("ij,ij->i", gallery, gallery)
    step = max(1, _DISTANCES_A_BLOCK // max(len(gallery), 1))
    for start in range(0, len(queries), step):
        block = queries[start : start + step].astype(np.float64)
        squares = norms - 2 * block @ gallery.T + np.einsum("ij,ij->i", block, block)[:, None]
        yield start + np.arange(len(block)), np.maximum(squares, 0, out=squares)


def nearest(
    queries: np.ndarray, gallery: np.ndarray, k: int, candidates: Candidates | None = None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each query, the places and distances of its k nearest candidates, or of all if there are fewer."""
    found = []
    for places, squares in squared_distances(queries, gallery):
        if candidates is not None:
            squares[~candidates(places)] = np.inf
        for row in squares:
            close = np.flatnonzero(row <= np.partition(row, min(k, len(row)) - 1)[min(k, len(row)) - 1])
            best = close[np.argsort(row[close], kind="stable")][:k]
            best = best[np.isfinite(row[best])]
            found.append((best, np.sqrt(row[best])))
    return found


def recall_figures(identity: np.ndarray, table: pd.DataFrame) -> dict[str, Figure]:
    """How often an image's nearest candidate shows the same object.

    A query counts only if its object is among its candidates. With one object in all there is no score.
    """
    objects, sequences = codes(column(table, "object")), codes(column(table, "sequence"))
    if objects.max(initial=-1) < 1:
        return {}
    direction = directions(table)
    limit = np.cos(np.radians(FAR_DEGREES)) + 1e-9
    rules: dict[str, Candidates] = {
        "recall_at_1": lambda at: at[:, None] != np.arange(len(table)),
        "recall_at_1_far": lambda at: direction[at] @ direction.T <= limit,
        "recall_at_1_other_sequence": lambda at: sequences[at, None] != sequences,
    }
    queries = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(objects >= 0))[:MOST_QUERIES])
    right, chance = ({name: np.zeros(len(queries)) for name in rules} for _ in range(2))
    for places, squares in squared_distances(identity[queries], identity):
        same = objects[queries[places], None] == objects
        for name, rule in rules.items():
            allowed = rule(queries[places])
            right[name][places] = same[np.arange(len(places)), np.where(allowed, squares, np.inf).argmin(axis=1)]
            chance[name][places] = (same & allowed).sum(axis=1) / np.maximum(allowed.sum(axis=1), 1)
    return {
        name: share(right[name][fair], objects[queries[fair]], float(chance[name][fair].mean()))
        for name in rules
        if (fair := chance[name] > 0).any()
    }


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
