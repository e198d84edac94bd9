"""From a study's results to a gain with its interval, and from that to yes or no."""

from typing import Literal, NamedTuple

import pandas as pd

from eval.paper.plan import Row, Side
from eval.study.statistics import Estimate, estimate

Verdict = Literal["yes", "no", "unsettled"]


class Finding(NamedTuple):
    """In points of a hundred, over the seeds that every run of the row has finished."""

    metric: str
    first: Estimate
    second: Estimate
    gain: Estimate
    verdict: Verdict


def verdict(gain: Estimate, least: float) -> Verdict:
    """Yes if the interval lies above zero. No if it rules out a gain of ``least``, which takes enough seeds."""
    if gain.margin is None:
        return "unsettled"
    return "yes" if gain.mean > gain.margin else "no" if gain.mean + gain.margin < least else "unsettled"


def finding(row: Row, results: pd.DataFrame, metric: str, least: float) -> Finding | None:
    """``results`` has a row for each run of the row's study. None if no seed has all the scores."""
    if metric not in results:
        return None
    scores = 100 * results.pivot(index="seed", columns="variant", values=metric)[list(set(row.variants))].dropna()

    def values(side: Side) -> pd.Series:
        return scores[side] if isinstance(side, str) else scores[side[0]] - scores[side[1]]

    first, second = values(row.first), values(row.second)
    before, after, gain = map(estimate, (first, second, second - first))
    return Finding(metric, before, after, gain, verdict(gain, least)) if before and after and gain else None
