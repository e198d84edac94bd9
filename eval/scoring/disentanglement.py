"""Disentanglement: linear probes read category and pose from each of the two embeddings."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd

from discnn.data.samplers import fixed_sample
from discnn.metrics.intervals import Metric
from discnn.models.encoder import Embeddings
from eval.metrics.probes import probe_metrics
from eval.scoring.views import object_groups
from pairs.errors import InputError
from pairs.manifest import column, has, label_indices
from pairs.poses import with_poses

_MOST_FITTED = 4000
Embed = Callable[[np.ndarray], Embeddings]


def probes_of(
    manifest: pd.DataFrame, rows: np.ndarray, test: Embeddings, embed: Embed, pose_bins: int | None
) -> dict[str, Metric]:
    """Probes that are fitted on what ``embed`` gives for training rows, and scored on the ``test`` of some ``rows``."""
    if not has(manifest, "pose"):
        with suppress(InputError):
            manifest = with_poses(manifest, pose_bins)
    if not (has(manifest, "pose") or has(manifest, "object")):
        return {}
    trained = fixed_sample(np.flatnonzero(manifest["split"] == "train"), _MOST_FITTED)
    fitted, groups = cache(lambda: embed(trained)), object_groups(manifest.iloc[rows])
    metrics: dict[str, Metric] = {}
    for factor in ("category", "pose"):
        labels = label_indices(column(manifest, factor))
        metrics |= probe_metrics(factor, fitted, labels[trained], test, labels[rows], groups)
    return metrics
