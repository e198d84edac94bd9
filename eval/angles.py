"""How far off the two regressions are, in degrees."""

import numpy as np

from eval.figures import Figure, share
from eval.views import Views
from pairs.manifest import directions
from pairs.rotations import PairRotations, degrees_between

_MOST_PAIRS = 20_000


def angle_figures(views: Views) -> dict[str, Figure]:
    """Chance is the error of always giving the mean of the right answers."""
    labels, figures = views.model.labels, {}
    truth = directions(views.table)
    if labels.has_viewpoint and (known := ~np.isnan(truth[:, 0])).any():
        truth, guesses = truth[known], views.model.logits("viewpoint", views.codes.pose[known])
        chance = float(direction_errors(truth.mean(axis=0) + 1e-9, truth).mean())
        figures["viewpoint_error_degrees"] = share(direction_errors(guesses, truth), views.groups[known], chance)
    if labels.has_rotation:
        pairs = views.pairs
        places = np.random.default_rng(0).permutation(len(pairs))[:_MOST_PAIRS]
        truth = PairRotations(views.table, pairs)(pairs.left[places], pairs.right[places])
        if (known := ~np.isnan(truth[:, 0, 0])).any():
            truth, places = truth[known], places[known]
            guesses = nearest_rotations(views.model.logits("rotation", views.pair_codes(places)).reshape(-1, 3, 3))
            chance = float(degrees_between(nearest_rotations(truth.mean(axis=0)[None]), truth).mean())
            errors = degrees_between(guesses, truth)
            figures["rotation_error_degrees"] = share(errors, views.groups[pairs.left[places]], chance)
    return figures


def direction_errors(guesses: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The angle between vectors of any length, (images, 3)."""
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(guesses, truth), axis=-1), (guesses * truth).sum(axis=-1)))


def nearest_rotations(matrices: np.ndarray) -> np.ndarray:
    u, _, vt = np.linalg.svd(matrices.astype(float))
    u[:, :, 2] *= np.linalg.det(u @ vt)[:, None]
    return u @ vt
