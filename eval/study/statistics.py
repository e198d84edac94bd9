"""Means and paired differences over seeds, with 95% intervals from Student's t."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
from scipy import stats


class Estimate(NamedTuple):
    """The interval is ``mean`` plus or minus ``margin``, which one seed cannot give."""

    mean: float
    margin: float | None
    seeds: int


def estimate(values: pd.Series) -> Estimate | None:
    known = values.dropna().to_numpy(float)
    if len(known) < 2:
        return Estimate(float(known[0]), None, 1) if len(known) else None
    margin = stats.t.ppf(0.975, len(known) - 1) * stats.sem(known)
    return Estimate(float(known.mean()), float(margin), len(known))


def by_case(results: pd.DataFrame, keys: Sequence[str], metric: str) -> dict[tuple, pd.Series]:
    """Each case's values, indexed by seed."""
    return {case: rows.set_index("seed")[metric] for case, rows in results.groupby(list(keys), sort=False)}


def means(results: pd.DataFrame, keys: Sequence[str], metric: str) -> dict[tuple, Estimate]:
    return {case: found for case, values in by_case(results, keys, metric).items() if (found := estimate(values))}


def differences(results: pd.DataFrame, keys: Sequence[str], metric: str) -> dict[tuple, Estimate]:
    """Each case minus the one with the first value of the first key, seed by seed.

    Two runs with one seed meet the same objects and cells, so much of the noise cancels.
    """
    cases, first = by_case(results, keys, metric), results[keys[0]].iloc[0]
    return {
        case: found
        for case, values in cases.items()
        if case[0] != first and (rival := (first, *case[1:])) in cases and (found := estimate(values - cases[rival]))
    }
