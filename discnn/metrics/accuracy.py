"""Top-k accuracy, from logits and labels."""

from dataclasses import dataclass

import numpy as np

from discnn.metrics.intervals import Metric, bootstrap_mean


@dataclass(frozen=True)
class Answers:
    """A classifier's results on the labelled samples, at ``places``: true class, first guess, and the truth's rank."""

    places: np.ndarray
    truth: np.ndarray
    guess: np.ndarray
    rank: np.ndarray

    def top(self, k: int, groups: np.ndarray) -> Metric:
        """Top-k accuracy, resampled by ``groups``. Chance is what always naming the k commonest classes scores."""
        chance = np.sort(np.bincount(self.truth))[-k:].sum() / len(self.truth)
        return bootstrap_mean(self.rank < k, groups[self.places], float(chance))


def ranks(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """0 where the true class is the first guess. Of equal logits the earlier class wins, as in argmax."""
    own = logits[np.arange(len(truth)), truth, None]
    earlier = np.arange(logits.shape[1]) < truth[:, None]
    return ((logits > own) | ((logits == own) & earlier)).sum(axis=1)


def worst_confusions(truth: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (true class, wrong guess) pairs that occur, (pairs, 2), and their counts, the commonest first."""
    pairs, counts = np.unique(np.column_stack([truth, guess])[truth != guess], axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return pairs[order], counts[order]
