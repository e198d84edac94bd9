"""What goes wrong in the answers of an ``Evaluation``. Each finding is a table, the worst first."""

import numpy as np
import pandas as pd


def confusions(answers: pd.DataFrame) -> pd.DataFrame:
    """For each ``object`` and wrong ``guess``: the ``rows``, surest first, their ``count``, and how many are known.

    The guess for an unknown object counts only where it was not refused.
    """
    wrong = answers[~answers["right"] & (answers["in_gallery"] | answers["known"])]
    groups = wrong.sort_values("confidence", ascending=False).reset_index().groupby(["in_gallery", "object", "guess"])
    found = groups.agg(rows=("index", list), count=("index", "size"), known=("known", "sum"), top=("confidence", "max"))
    return found.reset_index().sort_values(["count", "top"], ascending=False)


def weak_objects(answers: pd.DataFrame) -> pd.DataFrame:
    """The objects with photographs that were ``wrong``, or right but ``refused``, and the ``row`` of the worst one."""
    own = answers[answers["in_gallery"]]
    own = own.assign(wrong=~own["right"], refused=own["right"] & ~own["known"])
    worst_first = own.assign(merit=own["confidence"].where(own["right"], -own["confidence"])).sort_values("merit")
    groups = worst_first.reset_index().groupby("object")
    found = groups.agg(
        row=("index", "first"), photographs=("index", "size"), wrong=("wrong", "sum"), refused=("refused", "sum")
    )
    found["missed"] = found["wrong"] + found["refused"]
    return found[found["missed"] > 0].reset_index().sort_values(["missed", "wrong"], ascending=False)


def trade_off(answers: pd.DataFrame) -> pd.DataFrame:
    """For each ``threshold`` of confidence, from high to low: the share ``answered``, and the ``precision``.

    A name for an unknown object counts as a wrong answer.
    """
    so_far = answers.assign(named=1).groupby("confidence")[["named", "in_gallery", "right"]].sum()[::-1].cumsum()
    shares = {
        "answered": so_far["in_gallery"] / answers["in_gallery"].sum(),
        "precision": so_far["right"] / so_far["named"],
    }
    return pd.DataFrame(shares).reset_index(names="threshold")


def spread(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """At most ``most`` rows, evenly spaced from the first to the last."""
    return table if len(table) <= most else table.iloc[np.linspace(0, len(table) - 1, most).round().astype(int)]
