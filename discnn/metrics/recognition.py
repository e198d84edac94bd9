"""How often the object is named correctly, and how far off its predicted direction and rotation are."""

import numpy as np

from discnn.metrics.intervals import Metric, bootstrap_mean


def direction_errors(guesses: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The angle between vectors of any length, (images, 3)."""
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(guesses, truth), axis=-1), (guesses * truth).sum(axis=-1)))


def orientation_metrics(degrees: np.ndarray, right: np.ndarray, groups: np.ndarray) -> dict[str, Metric]:
    """The median error where the object is right, and the shares that are right and within 10 and 20 degrees.

    Args:
        degrees: Each photograph's geodesic error, (photographs,).
        right: Whether its object was named correctly.
        groups: What the intervals resample.
    """
    within = {f"orientation_within_{limit}": bootstrap_mean(right & (degrees < limit), groups) for limit in (10, 20)}
    return within | ({"orientation_median_degrees": Metric(float(np.median(degrees[right])))} if right.any() else {})


def recognition_metrics(right: np.ndarray, degrees: np.ndarray, objects: np.ndarray) -> dict[str, Metric]:
    """Top-1 accuracy on photographs of known ``objects``, and orientation scores where ``degrees`` is not NaN."""
    chance, posed = np.unique(objects, return_counts=True)[1].max() / len(objects), ~np.isnan(degrees)
    metrics = {"object_accuracy": bootstrap_mean(right, objects, float(chance))}
    return metrics | (orientation_metrics(degrees[posed], right[posed], objects[posed]) if posed.any() else {})
