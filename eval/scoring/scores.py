"""All the scores that a set of views allows."""

from dataclasses import dataclass
from functools import partial
from statistics import harmonic_mean

import numpy as np
import pandas as pd

from discnn.data.feature_cache import encode_rows
from discnn.metrics.intervals import Metric
from discnn.metrics.retrieval import class_distances, distance_ratio, recall_metrics
from discnn.models.encoder import Embeddings
from eval.scoring.classification import accuracy_metrics, cell_metrics
from eval.scoring.disentanglement import Embed, probes_of
from eval.scoring.regression import angle_metrics
from eval.scoring.views import Views, class_column
from pairs.manifest import label_indices

_MOST_CLASSES_FOR_MATRIX = 1000


@dataclass(frozen=True)
class Scores:
    """The ``metrics`` of some views by name, and the mean ``distances`` between their classes, for the report."""

    views: Views
    metrics: dict[str, Metric]
    distances: np.ndarray | None = None

    def values(self) -> dict[str, float]:
        return {name: metric.value for name, metric in self.metrics.items()}


def score_embeddings(
    manifest: pd.DataFrame,
    rows: np.ndarray,
    found: Embeddings,
    embed: Embed | None = None,
    pose_bins: int | None = None,
) -> tuple[dict[str, Metric], np.ndarray | None]:
    """Every score that needs only the embeddings ``found`` for some ``rows``, and the distances between classes.

    ``evaluate``, ``score`` and a run's report all come here. With ``embed``, which gives the embeddings of other rows,
    linear probes are fitted on the training images.
    """
    table = manifest.iloc[rows].reset_index(drop=True)
    metrics, distances = recall_metrics(found.identity, table), None
    if (by := class_column(table)) and table[by].nunique() <= _MOST_CLASSES_FOR_MATRIX:
        distances = class_distances(found.identity, label_indices(table[by]))
        if (ratio := distance_ratio(distances)) is not None:
            metrics["distance_ratio"] = Metric(ratio, chance=1.0)
    return metrics | (probes_of(manifest, rows, found, embed, pose_bins) if embed else {}), distances


def score(views: Views, probes: bool = False) -> Scores:
    """The scores of a model's embeddings and heads. Unseen cells get scores of their own, and enter no other."""
    unseen, views = cell_metrics(views.only("unseen"), "unseen"), views.only("test", "val")
    if not len(views):
        return Scores(views, unseen)
    model, data = views.model, views.data
    embed = partial(encode_rows, model, data.store) if probes else None
    found, distances = score_embeddings(
        data.manifest, views.rows, views.embeddings, embed, model.settings.grid.pose_bins
    )
    metrics = accuracy_metrics(views) | found | unseen | cell_metrics(views, "seen") | angle_metrics(views)
    if {"seen_geomean", "unseen_geomean"} <= metrics.keys():
        means = [metrics[f"{kind}_geomean"].value for kind in ("seen", "unseen")]
        metrics["harmonic_mean"] = Metric(harmonic_mean(means))
    return Scores(views, metrics, distances)
