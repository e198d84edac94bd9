"""How far off the two regressions are, in degrees."""

import numpy as np

from discnn.metrics.intervals import Metric, bootstrap_mean
from discnn.metrics.recognition import direction_errors, orientation_metrics
from eval.scoring.views import Views
from pairs.manifest import has
from pairs.rotations import PairRotations, degrees_between, directions, nearest_rotations, orientations, symmetries

_MOST_PAIRS = 20_000


def angle_metrics(views: Views) -> dict[str, Metric]:
    """Mean viewpoint and rotation errors in degrees. Chance is the error of always giving the mean answer."""
    labels, metrics = views.model.labels, {}
    truth = directions(views.table)
    if labels.has_viewpoint and (known := ~np.isnan(truth[:, 0])).any():
        truth, guesses = truth[known], views.model.logits("viewpoint", views.embeddings.pose[known])
        chance = float(direction_errors(truth.mean(axis=0) + 1e-9, truth).mean())
        metrics["viewpoint_error_degrees"] = bootstrap_mean(
            direction_errors(guesses, truth), views.groups[known], chance, shares=False
        )
    truth = orientations(views.table)
    if labels.has_orientation and labels.is_oriented and (known := ~np.isnan(truth[:, 0, 0])).any():
        guesses = views.model.rotations("orientation", views.embeddings.pose[known])
        errors = degrees_between(guesses, truth[known], symmetries(views.table[known]))
        metrics |= orientation_metrics(errors, np.ones(len(errors), bool), views.groups[known])
    if labels.has_rotation:
        pairs = views.pairs
        places = np.random.default_rng(0).permutation(len(pairs))[:_MOST_PAIRS]
        truth = PairRotations(views.table, pairs)(pairs.left[places], pairs.right[places])
        if (known := ~np.isnan(truth[:, 0, 0])).any():
            truth, places = truth[known], places[known]
            guesses = views.model.rotations("rotation", views.pair_embeddings(places))
            chance = float(degrees_between(nearest_rotations(truth.mean(axis=0)[None]), truth).mean())
            errors = degrees_between(guesses, truth)
            if has(views.table, "symmetry") and pairs.rotation is None:  # compare the right views that they lead to
                before, groups = orientations(views.table)[pairs.left[places]], symmetries(views.table)
                errors = degrees_between(guesses @ before, truth @ before, [groups[row] for row in pairs.right[places]])
            metrics["rotation_error_degrees"] = bootstrap_mean(
                errors, views.groups[pairs.left[places]], chance, shares=False
            )
    return metrics
