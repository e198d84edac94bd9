"""Is it disentangled? Linear probes read category and pose from each of the two codes."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from discnn.data.feature_cache import encode_rows
from discnn.data.samplers import fixed_sample
from discnn.metrics.intervals import Metric, bootstrap_mean
from discnn.metrics.probes import MOST_CLASSES, probe
from discnn.models.model import Embeddings
from eval.scoring.views import Views, object_groups
from pairs.errors import InputError
from pairs.manifest import column, has, label_indices
from pairs.poses import with_poses

_MOST_FITTED = 4000


def probe_metrics(test: Views) -> dict[str, Metric]:
    """``probe_<factor>_from_<code>``, fitted on training images and scored on ``test``. It needs poses or objects."""
    model, data = test.model, test.data
    embeddings = test.embeddings
    if model.network.has_one_code:
        embeddings = Embeddings(embeddings.identity, embeddings.identity)
    return probes_of(
        data.manifest, test.rows, embeddings, partial(encode_rows, model, data.store), model.settings.grid.pose_bins
    )


def probes_of(
    manifest: pd.DataFrame,
    rows: np.ndarray,
    test: Embeddings,
    embed: Callable[[np.ndarray], Embeddings],
    pose_bins: int | None,
) -> dict[str, Metric]:
    """The same for any embeddings: ``test`` are those of some ``rows``, and ``embed`` gives those of training rows."""
    if not has(manifest, "pose"):
        with suppress(InputError):
            manifest = with_poses(manifest, pose_bins)
    trained = np.flatnonzero(manifest["split"] == "train")
    if not (len(rows) and len(trained) and (has(manifest, "pose") or has(manifest, "object"))):
        return {}
    trained = fixed_sample(trained, _MOST_FITTED)
    fitted, groups, metrics = None, object_groups(manifest.iloc[rows]), {}
    for factor in ("category", "pose"):
        labels = label_indices(column(manifest, factor))
        taught, asked = labels[trained], labels[rows]
        fit, scored = taught >= 0, asked >= 0
        if not 2 <= len(np.unique(taught[fit])) <= MOST_CLASSES or not scored.any():
            continue
        fitted, chance = fitted or embed(trained), float(np.bincount(asked[scored]).max() / scored.sum())
        for code in ("identity", "pose"):
            if code == "identity" or test.pose is not test.identity:  # one code needs one probe
                guesses = probe(getattr(fitted, code)[fit], taught[fit], getattr(test, code)[scored])
            metrics[f"probe_{factor}_from_{code}"] = bootstrap_mean(guesses == asked[scored], groups[scored], chance)
        metrics[f"probe_{factor}_chance"] = Metric(chance)
    return metrics
