"""The scores that a gallery earns on labelled photographs."""

from typing import Any

import numpy as np
import pandas as pd

from discnn.gallery import calibration, labelled
from discnn.gallery.orientation import mesh_symmetries
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Store
from discnn.metrics.intervals import Metric, bootstrap_mean
from discnn.metrics.recognition import recognition_metrics
from pairs.errors import InputError, some
from pairs.io.progress import warn
from pairs.manifest import QUATERNION, image_names, quaternion_matrices
from pairs.rotations import degrees_between, orientations, symmetries

KEYS = ("object_accuracy", "object_top5", "answered", "answered_precision", "unknown_refused")
PRECISIONS = (0.8, 0.9, 0.95, 0.98, 0.99)


class Evaluation(dict[str, Any]):
    """The keys of ``evaluate --json``. A share of no photographs is None.

    Attributes:
        answers: a row for each scored photograph: its manifest's columns, those of a ``labelled.Outcome``, and the
            error of the rotation in ``degrees``, NaN where it cannot be judged.
        metrics: each score with its interval.
    """

    def __init__(self, answers: pd.DataFrame, unreadable: list[str]) -> None:
        self.answers, self.metrics = answers, gallery_metrics(answers)
        super().__init__(
            dict.fromkeys(KEYS) | {key: metric.value for key, metric in self.metrics.items()},
            photographs=len(answers),
            strangers=int((~answers["in_gallery"]).sum()),
            unreadable=unreadable,
            intervals={key: list(metric.interval) for key, metric in self.metrics.items() if metric.interval},
            calibrations={str(precision): _calibrated(answers, precision) for precision in PRECISIONS},
        )


def evaluate(store: Store, recognizer: Recognizer, table: pd.DataFrame) -> Evaluation:
    """``table`` comes from ``sources.read_labelled``."""
    answers = labelled.ask(store, recognizer, table)
    if not answers["in_gallery"].any():
        warn(
            f"The gallery has none of the photographs' objects ({some(answers['object'].unique())}), so all count as "
            "unknown. A photograph's object is the folder that holds it, or a manifest's column object."
        )
    if kept := answers["digest"].isin([label.digest for label in store.photographs()]).sum():
        warn(f"The gallery was calibrated on {kept:,} of these photographs, which flatters its precision.")
    unreadable = image_names(table).drop(answers.index).tolist()
    answers = _without_views(answers).reset_index(drop=True)
    return Evaluation(answers.assign(degrees=_rotation_errors(store, answers)), unreadable)


def _calibrated(answers: pd.DataFrame, precision: float) -> dict[str, Any]:
    """What ``calibrate`` gives on these photographs, or the ``refusal`` that it ends with."""
    try:
        return calibration.fit(labelled.independent(answers), precision)._asdict()
    except InputError as error:
        return {"refusal": str(error)}


def _guessed_rotations(answers: pd.DataFrame) -> np.ndarray:
    """(photographs, 3, 3), NaN where the gallery gave none."""
    quaternions = [one if isinstance(one, list) else [np.nan] * 4 for one in answers["rotation"]]
    return quaternion_matrices(pd.DataFrame(quaternions, columns=list(QUATERNION)))


def _rotation_errors(store: Store, answers: pd.DataFrame) -> np.ndarray:
    """Infinite where the true object could have been oriented, and another was named."""
    truth = orientations(answers)
    is_labelled = ~np.isnan(truth).any(axis=(1, 2))
    names = answers["object"][is_labelled].unique()
    oriented = [name for name in names if any(view.rotation for view in store.views(name))]
    of_meshes = {name: mesh_symmetries(store, name) for name in oriented}
    rows = zip(answers["object"], symmetries(answers), strict=True)
    groups = [declared if len(declared) > 1 else of_meshes.get(name, declared) for name, declared in rows]
    degrees = degrees_between(_guessed_rotations(answers), truth, groups)
    degrees = np.where(answers["rank"] == 1, degrees, np.inf)
    return np.where(is_labelled & answers["object"].isin(oriented), degrees, np.nan)


def _without_views(answers: pd.DataFrame) -> pd.DataFrame:
    """Leave out the photographs that are views in the gallery, unless no others of its objects would remain."""
    if not (count := answers["is_view"].sum()):
        return answers
    if count == answers["in_gallery"].sum():
        warn("These photographs are the gallery's own views, so the scores say nothing about new ones.")
        return answers
    warn(f"Photographs that are views in the gallery are left out of the scores: {count:,} of {len(answers):,}.")
    return answers[~answers["is_view"]]


def gallery_metrics(answers: pd.DataFrame) -> dict[str, Metric]:
    """Each score that has photographs to stand on. Intervals resample objects."""
    own, unknown = answers[answers["in_gallery"]], answers[~answers["in_gallery"]]
    shares = (own["rank"] <= 5, own["known"], answers["right"][answers["known"]], ~unknown["known"])
    metrics = (
        recognition_metrics(*(own[name].to_numpy() for name in ("right", "degrees", "object"))) if len(own) else {}
    )
    return metrics | {
        key: bootstrap_mean(hits.to_numpy(), answers["object"][hits.index].to_numpy())
        for key, hits in zip(KEYS[1:], shares, strict=True)
        if len(hits)
    }
