"""Is it disentangled? Linear probes read category and pose from each of the two codes."""

import warnings
from contextlib import suppress

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from eval.figures import Figure, share
from eval.views import Views
from pairs.errors import InputError
from pairs.manifest import codes, column, has
from pairs.poses import with_poses

_MOST_FITTED = 4000
_MOST_CLASSES = 200


def probe(fit_codes: np.ndarray, fit_labels: np.ndarray, test_codes: np.ndarray) -> np.ndarray:
    """The guesses of a logistic regression on standardised codes."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=200, tol=1e-3))
        return classifier.fit(fit_codes, fit_labels).predict(test_codes)


def probe_figures(test: Views) -> dict[str, Figure]:
    """``probe_<factor>_from_<code>``, fitted on training images and scored on ``test``. It needs poses or objects."""
    model, manifest = test.model, test.data.manifest
    if not has(manifest, "pose"):
        with suppress(InputError):
            manifest = with_poses(manifest, model.settings.grid.pose_bins)
    if not len(test) or not (has(manifest, "pose") or has(manifest, "object")):
        return {}
    rows = np.random.default_rng(0).permutation(np.flatnonzero(test.data.rows("train")))[:_MOST_FITTED]
    fitted, figures = Views(model, test.data, np.sort(rows)), {}
    for factor in ("category", "pose"):
        labels = codes(column(manifest, factor))
        taught, asked = labels[fitted.rows], labels[test.rows]
        fit, scored = taught >= 0, asked >= 0
        if not 2 <= len(np.unique(taught[fit])) <= _MOST_CLASSES or not scored.any():
            continue
        chance = float(np.bincount(asked[scored]).max() / scored.sum())
        for code in ("identity", "pose"):
            if code == "identity" or model.network.parting != "nowhere":  # one code needs one probe
                guesses = probe(getattr(fitted.codes, code)[fit], taught[fit], getattr(test.codes, code)[scored])
            figures[f"probe_{factor}_from_{code}"] = share(guesses == asked[scored], test.groups[scored], chance)
        figures[f"probe_{factor}_chance"] = Figure(chance)
    return figures
