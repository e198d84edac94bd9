"""Linear probes: how well a label can be read from an embedding."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from discnn.metrics.intervals import Metric, bootstrap_mean
from discnn.models.encoder import Embeddings

MOST_CLASSES = 200


def probe(fitted: np.ndarray, labels: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Fit a logistic regression to standardised (samples, units) embeddings, and give its labels for ``tested``."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=200, tol=1e-3))
        return classifier.fit(fitted, labels).predict(tested)


def probe_metrics(
    factor: str,
    fitted: Callable[[], Embeddings],
    taught: np.ndarray,
    tested: Embeddings,
    truth: np.ndarray,
    groups: np.ndarray,
) -> dict[str, Metric]:
    """``probe_<factor>_from_identity``, ``_from_pose`` and ``_chance``, or nothing if the labels allow no probe.

    Args:
        fitted: Gives the embeddings to fit on, if they are needed.
        taught, truth: The classes of those and of the ``tested`` embeddings, with -1 for none.
        groups: What the intervals resample, for each tested embedding.
    """
    fit, scored = taught >= 0, truth >= 0
    if not (2 <= len(np.unique(taught[fit])) <= MOST_CLASSES and scored.any()):
        return {}
    metrics, chance = {}, float(np.bincount(truth[scored]).max() / scored.sum())
    for name in ("identity", "pose"):
        if name == "identity" or tested.pose is not tested.identity:  # one embedding needs one probe
            guesses = probe(getattr(fitted(), name)[fit], taught[fit], getattr(tested, name)[scored])
        metrics[f"probe_{factor}_from_{name}"] = bootstrap_mean(guesses == truth[scored], groups[scored], chance)
    return metrics | {f"probe_{factor}_chance": Metric(chance)}
