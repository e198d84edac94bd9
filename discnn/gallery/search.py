"""The first stage: the views whose embeddings are nearest to a photograph's.

Embeddings are compared by cosine after the gallery's mean is taken off, which leaves what tells its objects apart.
Photographs differ from studio views in ways that say nothing of the object, so each kind has a mean of its own.
"""

from typing import NamedTuple

import numpy as np

from discnn.metrics.search import nearest, negative_cosines, unit
from pairs.errors import InputError

MOST_EXACT = 30_000
_SHORTLIST = 1024
_CHUNK = 16_384
_PRIOR_VIEWS = 4  # the model's own centre counts as so many views, which steadies the mean of a tiny gallery


class Hit(NamedTuple):
    """A view's ``row`` among the embeddings. ``likeness`` is a ``similarity`` that does not depend on the other views.

    It is their cosine, rescaled so that 0 is what each has with unrelated generated images and 1 stays 1. That gives
    it one scale for models whose embeddings crowd together, as SigLIP's do, and for those whose do not.
    """

    row: int
    is_cut_out: bool
    similarity: float
    likeness: float


class Index:
    """Up to ``MOST_EXACT`` views are all compared. Beyond, FAISS picks a shortlist by the embeddings' signs.

    Args:
        embeddings: (rows, units), of length 1.
        owners: For each view its row, its object's number, and whether it is cut out: (views, 3).
        centre: The model's mean embedding.
        older: An index that ``can_extend`` to these, so that only the new embeddings are read.
    """

    def __init__(
        self, embeddings: np.ndarray, owners: np.ndarray, centre: np.ndarray, older: "Index | None" = None
    ) -> None:
        self._embeddings, self._owners, self._centre = embeddings, owners, centre
        self._read_whole: int = older._read_whole if older else len(embeddings)
        new = owners[len(older._owners) if older else 0 :]
        self._sums: np.ndarray = older._sums.copy() if older else np.zeros((2, len(centre)))
        for part in _chunks(new):
            self._sums += np.eye(2, dtype=np.float32)[part[:, 2]].T @ embeddings[part[:, 0]].astype(np.float32)
        self._means = self._kind_means()
        self.is_exact: bool = older.is_exact if older else len(new) <= MOST_EXACT
        if self.is_exact:
            self._table: np.ndarray = self._centred(owners)
        else:
            signs = [np.packbits(self._centred(part) > 0, axis=1) for part in _chunks(new)]
            self._table = np.concatenate([older._table, *signs] if older else signs)

    def can_extend(self, rows: int, owners: np.ndarray, centre: np.ndarray) -> bool:
        """Whether these only add to this index's views, and so few that the means hardly move."""
        return (
            rows <= 1.1 * self._read_whole
            and np.array_equal(centre, self._centre)
            and np.array_equal(owners[: len(self._owners)], self._owners)
        )

    def _kind_means(self) -> np.ndarray:
        """(2, units): of photographs and of cut-out views. A kind that the gallery lacks takes the other's."""
        counts = np.bincount(self._owners[:, 2], minlength=2)[:, None]
        means = np.where(counts, self._sums / counts.clip(1), self._sums.sum(axis=0) / max(counts.sum(), 1))
        larger = int(counts.argmax())
        # The mean of a few views is mostly their objects, so it leans on the other kind's, and that on the model's.
        means[larger] = (self._sums[larger] + _PRIOR_VIEWS * self._centre) / (counts[larger] + _PRIOR_VIEWS)
        fewer = 1 - larger
        means[fewer] = (self._sums[fewer] + _PRIOR_VIEWS * means[larger]) / (counts[fewer] + _PRIOR_VIEWS)
        return means.astype(np.float32)

    def _centred(self, owners: np.ndarray) -> np.ndarray:
        return unit(self._embeddings[owners[:, 0]].astype(np.float32) - self._means[owners[:, 2]])

    def search(self, embedding: np.ndarray, is_cut_out: bool, objects: int) -> list[list[Hit]]:
        """For each of the nearest ``objects``, best first, its nearest view of each kind, best first."""
        query = unit(embedding - self._means[int(is_cut_out)])
        if self.is_exact:
            return self._by_object(self._owners, self._table, query, embedding, objects)
        owners, signs = self._owners, self._table
        found: list[list[Hit]] = []
        while True:
            shortlist = owners[_nearest_signs(signs, query)]
            found += self._by_object(shortlist, self._centred(shortlist), query, embedding, objects - len(found))
            # A few objects with many like views can fill a shortlist. The next one is drawn from the others.
            if len(found) == objects or not (others := ~np.isin(owners[:, 1], shortlist[:, 1])).any():
                return found
            owners, signs = owners[others], signs[others]

    def _by_object(
        self, owners: np.ndarray, table: np.ndarray, query: np.ndarray, embedding: np.ndarray, objects: int
    ) -> list[list[Hit]]:
        [(order, distances)] = nearest(query[None], table, len(table), distance=negative_cosines)
        owners, similarities, found = owners[order], -distances, []
        for first in np.sort(np.unique(owners[:, 1], return_index=True)[1])[:objects]:
            own = np.flatnonzero(owners[:, 1] == owners[first, 1])
            hits = []
            for place in np.sort(own[np.unique(owners[own, 2], return_index=True)[1]]):
                row, _, kind = owners[place].tolist()
                unrelated = (self._embeddings[row] + embedding) @ self._centre / 2
                likeness = (self._embeddings[row] @ embedding - unrelated) / max(1 - unrelated, 1e-6)
                hits.append(Hit(row, bool(kind), float(similarities[place]), float(likeness)))
            found.append(hits)
        return found


def _chunks(owners: np.ndarray) -> list[np.ndarray]:
    return [owners[start : start + _CHUNK] for start in range(0, len(owners), _CHUNK)]


def _nearest_signs(signs: np.ndarray, query: np.ndarray) -> np.ndarray:
    try:
        import faiss
    except ImportError:
        raise InputError(
            f"A gallery of over {MOST_EXACT:,} views needs an extra. In discnn's folder, run: pip install '.[faiss]'"
        ) from None
    return faiss.knn_hamming(np.packbits(query > 0)[None], signs, min(_SHORTLIST, len(signs)))[1][0]
