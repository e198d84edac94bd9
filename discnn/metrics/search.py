"""Exact nearest-neighbour search, for every score, for ``retrieve`` and for a gallery."""

from collections.abc import Callable, Iterator

import numpy as np

_VALUES_A_PART = 2**24
_DISTANCES_A_BLOCK = 2**24

# Takes the places of some queries, and says which of the gallery each may find: boolean (queries, gallery).
Candidates = Callable[[np.ndarray], np.ndarray]
# Block by block: the places of some queries, and their distances, (queries, gallery).
Blocks = Iterator[tuple[np.ndarray, np.ndarray]]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors along the last axis to length 1."""
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + 1e-12)[..., None]


def squared_distances(queries: np.ndarray, gallery: np.ndarray) -> Blocks:
    """Euclidean, in float64, since in float32 the expanded square would lose the order of close neighbours."""
    parts = np.array_split(gallery, 1 + gallery.size // _VALUES_A_PART)
    parts = [parts[0].astype(np.float64)] if len(parts) == 1 else parts  # a large gallery is never copied whole
    norms = np.concatenate([np.einsum("ij,ij->i", part, part, dtype=np.float64) for part in parts])
    for places in _blocks(queries, gallery):
        block = queries[places].astype(np.float64)
        squares = np.hstack([block @ part.astype(np.float64, copy=False).T for part in parts])
        squares *= -2
        squares += norms
        squares += np.einsum("ij,ij->i", block, block)[:, None]
        yield places, np.maximum(squares, 0, out=squares)


def negative_cosines(queries: np.ndarray, gallery: np.ndarray) -> Blocks:
    """For vectors of length 1."""
    return ((places, -(queries[places] @ gallery.T)) for places in _blocks(queries, gallery))


def _blocks(queries: np.ndarray, gallery: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, _DISTANCES_A_BLOCK // max(len(gallery), 1))
    return (np.arange(start, min(start + step, len(queries))) for start in range(0, len(queries), step))


def nearest(
    queries: np.ndarray,
    gallery: np.ndarray,
    k: int,
    candidates: Candidates | None = None,
    distance: Callable[[np.ndarray, np.ndarray], Blocks] = squared_distances,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each query, the places of its k nearest candidates, or of all if there are fewer, and their ``distance``.

    Of two that are equally near, the earlier comes first.
    """
    found, last = [], min(k, len(gallery)) - 1
    for places, distances in distance(queries, gallery):
        if candidates is not None:
            distances[~candidates(places)] = np.inf
        for row in distances:
            close = np.flatnonzero((row <= np.partition(row, last)[last]) & np.isfinite(row))
            best = close[np.argsort(row[close], kind="stable")][:k]
            found.append((best, row[best]))
    return found


def nearest_by_cosine(queries: np.ndarray, gallery: np.ndarray, candidates: Candidates | None = None) -> np.ndarray:
    """The place of each query's one nearest candidate."""
    return np.array([best[0] for best, _ in nearest(unit(queries), unit(gallery), 1, candidates, negative_cosines)])
