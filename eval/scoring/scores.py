"""All the scores that a set of views allows."""

from dataclasses import dataclass
from statistics import harmonic_mean

import numpy as np

from discnn.data.dataset import Data
from discnn.data.samplers import fixed_sample
from discnn.metrics.intervals import Metric
from discnn.metrics.retrieval import ANGLE_BANDS, class_distances, distance_ratio, recall_metrics
from discnn.models.model import Model
from eval.scoring.classification import accuracy_metrics, cell_metrics
from eval.scoring.known_objects import KnownObjects
from eval.scoring.regression import angle_metrics
from eval.scoring.views import Views
from pairs.manifest import label_indices

_MOST_FOR_VALIDATION = 4096
_MOST_CLASSES_FOR_MATRIX = 1000


@dataclass(frozen=True)
class Scores:
    """The ``metrics`` of some views by name, and the mean ``distances`` between their classes, for the report."""

    views: Views
    metrics: dict[str, Metric]
    distances: np.ndarray | None = None

    def values(self) -> dict[str, float]:
        return {name: metric.value for name, metric in self.metrics.items()}


def score(views: Views) -> Scores:
    """Every score that the views' labels allow. Unseen cells get scores of their own, and enter no other."""
    metrics = cell_metrics(views.only("unseen"), "unseen")
    views = views.only("test", "val")
    if not len(views):
        return Scores(views, metrics)
    metrics = accuracy_metrics(views) | recall_metrics(views.embeddings.identity, views.table) | metrics
    metrics |= cell_metrics(views, "seen") | angle_metrics(views)
    if {"seen_geomean", "unseen_geomean"} <= metrics.keys():
        metrics["harmonic_mean"] = Metric(
            harmonic_mean([metrics[f"{kind}_geomean"].value for kind in ("seen", "unseen")])
        )
    by = views.class_column
    if by is None or views.table[by].nunique() > _MOST_CLASSES_FOR_MATRIX:
        return Scores(views, metrics)
    distances = class_distances(views.embeddings.identity, label_indices(views.table[by]))
    if (ratio := distance_ratio(distances)) is not None:
        metrics["distance_ratio"] = Metric(ratio, chance=1.0)
    return Scores(views, metrics, distances)


def validation_views(model: Model, data: Data) -> Views:
    """The validation images, or a fixed sample of them if there are many."""
    return Views(model, data, fixed_sample(np.flatnonzero(data.rows("val")), _MOST_FOR_VALIDATION))


def validate(model: Model, data: Data) -> dict[str, float]:
    """Scores on the validation images. A run on synthetic views that has none is scored on fresh synthetic views."""
    if model.settings.made.made_views:
        known = KnownObjects(data, model.settings)
        return {name: metric.value for name, metric in known.score(model, known.validation)[0].items()}
    values = score(validation_views(model, data)).values()
    return {name: value for name, value in values.items() if name not in ANGLE_BANDS}
