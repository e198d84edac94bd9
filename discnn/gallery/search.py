"""The first stage: the views whose global codes are nearest to a photograph's.

Codes are compared by their cosine after the gallery's mean is taken off, which leaves what tells its objects apart.
Photographs differ from studio views in ways that say nothing of the object, so each kind has a mean of its own.
"""

import zlib
from typing import NamedTuple

import numpy as np

from discnn.gallery.encoder import unit
from discnn.gallery.storage import CODES, Store
from pairs.errors import InputError

MOST_EXACT = 30_000
_SHORTLIST = 1024
_CHUNK = 16_384
_PRIOR_VIEWS = 4  # the model's own centre counts as so many views, which steadies the mean of a tiny gallery


class Hit(NamedTuple):
    """A view's ``row`` among the codes. ``likeness`` is a ``similarity`` that does not depend on the other views.

    It is their cosine, rescaled so that 0 is what each has with unrelated generated images and 1 stays 1. That gives
    it one scale for models whose embeddings crowd together, as SigLIP's do, and for those whose do not.
    """

    row: int
    is_cut_out: bool
    similarity: float
    likeness: float


class Index:
    """The codes of one state of a gallery. If that state only adds to ``older``'s, only the new codes are read.

    Up to ``MOST_EXACT`` views are all compared. Beyond, FAISS picks a shortlist by the signs of the centred codes.
    """

    def __init__(self, store: Store, centre: np.ndarray, older: "Index | None" = None) -> None:
        self._owners, self._codes, self._centre = store.owners(), store.codes(), centre
        self._checksum: int = store.setting(CODES)["checksum"]
        if older and not (self._continues(older) and len(self._codes) <= 1.1 * older._read_whole):
            older = None
        if older is None:
            store.check_records()
        if older is None or older._is_exact:
            self._codes = store.codes(check=True)
        self._read_whole: int = older._read_whole if older else len(self._codes)
        new = self._owners[len(older._owners) if older else 0 :]
        self._sums: np.ndarray = older._sums.copy() if older else np.zeros((2, len(centre)))
        for part in _chunks(new):
            self._sums += np.eye(2, dtype=np.float32)[part[:, 2]].T @ self._codes[part[:, 0]].astype(np.float32)
        self._means = self._kind_means()
        self._is_exact: bool = older._is_exact if older else len(new) <= MOST_EXACT
        if self._is_exact:
            self._table: np.ndarray = self._centred(self._owners)
        else:
            signs = [np.packbits(self._centred(part) > 0, axis=1) for part in _chunks(new)]
            self._table = np.concatenate([older._table, *signs] if older else signs)

    def _continues(self, older: "Index") -> bool:
        """Whether this has all of ``older``'s codes under the same objects, whichever gallery that was made from."""
        return (
            np.array_equal(self._centre, older._centre)
            and np.array_equal(self._owners[: len(older._owners)], older._owners)
            and zlib.crc32(self._codes[len(older._codes) :].tobytes(), older._checksum) == self._checksum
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
        return unit(self._codes[owners[:, 0]].astype(np.float32) - self._means[owners[:, 2]])

    def search(self, code: np.ndarray, is_cut_out: bool, objects: int) -> list[list[Hit]]:
        """For each of the nearest ``objects``, best first, its nearest view of each kind, best first."""
        query = unit(code - self._means[int(is_cut_out)])
        if self._is_exact:
            return self._by_object(self._owners, self._table @ query, code, objects)
        owners, signs = self._owners, self._table
        found: list[list[Hit]] = []
        while True:
            shortlist = owners[_nearest_signs(signs, query)]
            found += self._by_object(shortlist, self._centred(shortlist) @ query, code, objects - len(found))
            # A few objects with many like views can fill a shortlist. The next one is drawn from the others.
            if len(found) == objects or not (others := ~np.isin(owners[:, 1], shortlist[:, 1])).any():
                return found
            owners, signs = owners[others], signs[others]

    def _by_object(
        self, owners: np.ndarray, similarities: np.ndarray, code: np.ndarray, objects: int
    ) -> list[list[Hit]]:
        order = np.argsort(-similarities, kind="stable")
        owners, similarities, found = owners[order], similarities[order], []
        for first in np.sort(np.unique(owners[:, 1], return_index=True)[1])[:objects]:
            own = np.flatnonzero(owners[:, 1] == owners[first, 1])
            hits = []
            for place in np.sort(own[np.unique(owners[own, 2], return_index=True)[1]]):
                row, _, kind = owners[place].tolist()
                unrelated = (self._codes[row] + code) @ self._centre / 2
                likeness = (self._codes[row] @ code - unrelated) / max(1 - unrelated, 1e-6)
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
