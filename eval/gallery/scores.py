"""A gallery's answers to labelled photographs, and the scores that they earn."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from discnn.gallery.api import Gallery
from discnn.metrics.intervals import Metric, bootstrap_mean
from discnn.metrics.orientation import orientation_metrics
from pairs.errors import some
from pairs.io.progress import warn
from pairs.manifest import QUATERNION, quaternion_matrices
from pairs.rotations import degrees_between, orientations, symmetries

KEYS = ("object_accuracy", "object_top5", "answered", "answered_precision", "unknown_refused")


def ask(gallery: Gallery, photographs: str | Path | pd.DataFrame) -> pd.DataFrame:
    """The manifest of the readable photographs, with the gallery's answers in further columns.

    ``guess``, ``known``, ``confidence``, ``candidates`` and ``rotation`` are as in ``identify``. ``rank`` is the true
    object's place among five candidates, from 1, and infinite if it is not there. ``is_view`` marks a photograph that
    is itself in the gallery. ``degrees`` is the error of the rotation, NaN if it cannot be judged.
    """
    table, rows = gallery.read_labelled(photographs), {}
    if not table["in_gallery"].any():
        warn(
            f"The gallery has none of the photographs' objects ({some(table['object'].unique())}), so all count as "
            "strangers. A photograph's object is the folder that holds it, or a manifest's column object."
        )
    for row, picture, answer in gallery.identify_rows(table):
        truth, names = table["object"].iloc[row], [one["object"] for one in answer["candidates"]]
        rows[row] = {
            "guess": answer["object"],
            "rank": names.index(truth) + 1 if truth in names else np.inf,
            "is_view": gallery.has_view(truth, picture),
            **{key: answer.get(key) for key in ("known", "confidence", "candidates", "rotation")},
        }
    table = table.iloc[list(rows)].reset_index(drop=True).assign(**pd.DataFrame(rows.values()))
    return table.assign(right=table["rank"] == 1, degrees=_rotation_errors(gallery, table))


def _guessed_rotations(answers: pd.DataFrame) -> np.ndarray:
    """(photographs, 3, 3), NaN where the gallery gave none."""
    quaternions = [one if isinstance(one, list) else [np.nan] * 4 for one in answers["rotation"]]
    return quaternion_matrices(pd.DataFrame(quaternions, columns=list(QUATERNION)))


def _rotation_errors(gallery: Gallery, answers: pd.DataFrame) -> np.ndarray:
    """Infinite where the true object could have been oriented, and another was named."""
    truth = orientations(answers)
    is_labelled = ~np.isnan(truth).any(axis=(1, 2))
    names = answers["object"][is_labelled].unique()
    oriented = [name for name in names if any(view.rotation for view in gallery.views(name))]
    degrees = degrees_between(_guessed_rotations(answers), truth, symmetries(answers))
    degrees = np.where(answers["rank"] == 1, degrees, np.inf)
    return np.where(is_labelled & answers["object"].isin(oriented), degrees, np.nan)


def without_views(answers: pd.DataFrame) -> pd.DataFrame:
    """Leave out the photographs that are views in the gallery, unless no others of its objects would remain."""
    if not (count := answers["is_view"].sum()):
        return answers
    if count == answers["in_gallery"].sum():
        warn("These photographs are the gallery's own views, so the scores say nothing about new ones.")
        return answers
    warn(f"Photographs that are views in the gallery are left out of the scores: {count:,} of {len(answers):,}.")
    return answers[~answers["is_view"]].reset_index(drop=True)


def gallery_metrics(answers: pd.DataFrame) -> dict[str, Metric]:
    """Each score that has photographs to stand on. Intervals resample objects."""
    own, strangers = answers[answers["in_gallery"]], answers[~answers["in_gallery"]]
    shares = (own["right"], own["rank"] <= 5, own["known"], own["right"][own["known"]], ~strangers["known"])
    metrics = {
        key: bootstrap_mean(hits.to_numpy(), answers["object"][hits.index].to_numpy())
        for key, hits in zip(KEYS, shares, strict=True)
        if len(hits)
    }
    if len(turned := own.dropna(subset="degrees")):
        metrics |= orientation_metrics(*(turned[name].to_numpy() for name in ("degrees", "right", "object")))
    return metrics


def summary(answers: pd.DataFrame, metrics: dict[str, Metric]) -> dict[str, Any]:
    """What ``evaluate --json`` prints. A share of no photographs is None."""
    return {
        **dict.fromkeys(KEYS),
        **{key: metric.value for key, metric in metrics.items()},
        "photographs": len(answers),
        "strangers": int((~answers["in_gallery"]).sum()),
        "intervals": {key: list(metric.interval) for key, metric in metrics.items() if metric.interval},
    }
