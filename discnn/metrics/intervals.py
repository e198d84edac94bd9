"""A score with what a reader needs beside it: the chance level and an interval."""

from dataclasses import dataclass

import numpy as np

_RESAMPLES = 1000
_FEWEST_GROUPS = 5


@dataclass(frozen=True)
class Metric:
    """A score, with the level that chance would reach and its 95% interval, where they are known."""

    value: float
    chance: float | None = None
    interval: tuple[float, float] | None = None


def bootstrap_mean(right: np.ndarray, groups: np.ndarray, chance: float | None = None, shares: bool = True) -> Metric:
    """The mean of per-image scores, with a 95% bootstrap interval. Below five groups there is no interval.

    Args:
        right: Each image's score, such as whether it was named correctly, (images,).
        groups: What is resampled, (images,). Views of one object succeed and fail together, so give their objects.
        shares: Whether scores that all lie between 0 and 1 are shares. Their interval also allows for objects that
            would all fail, or all succeed, and are too rare to have been drawn. So it never shrinks to a point.

    Example:
        >>> bootstrap_mean(guess == truth, objects).interval
    """
    group = np.unique(groups, return_inverse=True)[1]
    hits, sizes = np.bincount(group, right), np.bincount(group)
    if len(sizes) < _FEWEST_GROUPS:
        return Metric(float(right.mean()), chance)
    # Groups with the same counts are interchangeable, which keeps this quick for many single images.
    kinds, counts = np.unique(np.stack([hits, sizes], axis=1), axis=0, return_counts=True)
    totals = np.random.default_rng(0).multinomial(len(sizes), counts / len(sizes), _RESAMPLES) @ kinds
    low, high = np.quantile(totals[:, 0] / totals[:, 1], [0.025, 0.975])
    if shares and right.min() >= 0 and right.max() <= 1:
        usual = 0.025 ** (1 / len(sizes))  # Clopper and Pearson's bound, where every group drawn was of one kind
        low, high = min(low, right.mean() * usual), max(high, 1 - (1 - right.mean()) * usual)
    return Metric(float(right.mean()), chance, (float(low), float(high)))
