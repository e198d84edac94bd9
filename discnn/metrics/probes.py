"""Linear probes: how well a label can be read from an embedding."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

MOST_CLASSES = 200


def probe(fit_codes: np.ndarray, fit_labels: np.ndarray, test_codes: np.ndarray) -> np.ndarray:
    """Fit a logistic regression to standardised (samples, units) codes, and give its labels for ``test_codes``."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=200, tol=1e-3))
        return classifier.fit(fit_codes, fit_labels).predict(test_codes)
