"""Exact search by Euclidean distance, and the scores built on it."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from eval.figures import Figure, share
from pairs.manifest import codes, column, directions

FAR_DEGREES = 60
ANGLE_BANDS = {f"recall_at_1_from_{low}_to_{low + 30}": (low, low + 30) for low in range(0, 180, 30)}
MOST_QUERIES = 10_000
_VALUES_A_PART = 2**24
_MOST_FOR_MATRIX = 4000
_DISTANCES_A_BLOCK = 2**22

# Takes the places of some queries, and says which of the gallery each may find: boolean (queries, gallery).
Candidates = Callable[[np.ndarray], np.ndarray]


def squared_distances(queries: np.ndarray, gallery: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Block by block: the places of some queries, and their squared distances, (queries, gallery).

    In float32 the expanded square would lose the order of close neighbours, so this is float64.
    """
    parts = np.array_split(gallery, 1 + gallery.size // _VALUES_A_PART)
    parts = [parts[0].astype(np.float64)] if len(parts) == 1 else parts  # a large gallery is never copied whole
    norms = np.concatenate([np.einsum("ij,ij->i", part, part, dtype=np.float64) for part in parts])
    step = max(1, _DISTANCES_A_BLOCK // max(len(gallery), 1))
    for start in range(0, len(queries), step):
        block = queries[start : start + step].astype(np.float64)
        products = np.hstack([block @ part.astype(np.float64, copy=False).T for part in parts])
        squares = norms - 2 * products + np.einsum("ij,ij->i", block, block)[:, None]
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
    """How often an image's nearest candidates show the same object.

    A query counts only if its object is among its candidates. With one object in all there is no score.
    """
    objects, sequences = codes(column(table, "object")), codes(column(table, "sequence"))
    if objects.max(initial=-1) < 1:
        return {}
    direction = directions(table)
    queries = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(objects >= 0))[:MOST_QUERIES])
    results: dict[str, list[np.ndarray]] = defaultdict(list)
    for places, squares in squared_distances(identity[queries], identity):
        at = queries[places]
        same, other = objects[at, None] == objects, at[:, None] != np.arange(len(table))
        rules = {"recall_at_1": other, "recall_at_1_other_sequence": sequences[at, None] != sequences}
        if not np.isnan(direction).all():
            angle = np.degrees(np.arccos((direction[at] @ direction.T).clip(-1, 1))).round(4).clip(max=179.9)
            rules["recall_at_1_far"] = angle >= FAR_DEGREES
            rules |= {name: other & (angle >= low) & (angle < high) for name, (low, high) in ANGLE_BANDS.items()}
        for name, allowed in rules.items():
            right = same[np.arange(len(at)), np.where(allowed, squares, np.inf).argmin(axis=1)]
            chance = (same & allowed).sum(axis=1) / np.maximum(allowed.sum(axis=1), 1)
            results[name].append(np.stack([right, chance]))
        ranked = np.take_along_axis(same, np.where(other, squares, np.inf).argsort(kind="stable"), axis=1)[:, :-1]
        for name, result in _ranking_scores(ranked).items():
            results[name].append(result)
    figures = {}
    for name, blocks in results.items():
        right, chance = np.hstack(blocks)
        if (fair := chance > 0).any():
            figures[name] = share(right[fair], objects[queries[fair]], float(chance[fair].mean()))
    return figures


def _ranking_scores(ranked: np.ndarray) -> dict[str, np.ndarray]:
    """Each query's score and its expectation in a random order, from (queries, candidates) hits, nearest first."""
    size, hits = ranked.shape[1], ranked.sum(axis=1)
    rank = np.arange(1, size + 1)
    precision = (ranked * ranked.cumsum(axis=1) / rank).sum(axis=1) / np.maximum(hits, 1)
    harmonic = (1 / rank).sum()
    by_chance = (hits > 0) * (harmonic + (hits - 1) * (size - harmonic) / max(size - 1, 1)) / size
    none_in_five = np.prod(
        [(size - hits - drawn).clip(min=0) / (size - drawn) for drawn in range(min(5, size))], axis=0
    )
    return {
        "recall_at_5": np.stack([ranked[:, :5].any(axis=1), 1 - none_in_five]),
        "retrieval_map": np.stack([precision, by_chance]),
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
