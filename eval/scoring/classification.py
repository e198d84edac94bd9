"""How often each head is right."""

from collections.abc import Iterator

import numpy as np

from discnn.metrics.accuracy import Answers, ranks
from discnn.metrics.intervals import Metric
from eval.scoring.views import Views
from pairs.manifest import column, label_indices

_BLOCK = 8192
_LOGITS_A_BLOCK = 2**22


def answers(views: Views, head: str) -> Answers | None:
    """Run one classifier over the views. None if the model lacks it, or no view has a label that it knows."""
    labels = views.model.labels
    if head == "transformation":
        known = {name: place for place, name in enumerate(labels.transformations)}
        truth = np.array([known.get(name, -1) for name in views.pairs.labels] + [-1])[views.pairs.label]
    elif head == "category":
        truth = label_indices(column(views.table, head), [] if labels.are_objects else labels.categories)
    else:
        truth = label_indices(column(views.table, head), labels.poses)
    places = np.flatnonzero(truth >= 0)
    if not len(places):
        return None
    guesses, rank, done = [], [], 0
    for logits in _logits(views, head, places):
        part, done = places[done : done + len(logits)], done + len(logits)
        guesses.append(logits.argmax(axis=1))
        rank.append(ranks(logits, truth[part]))
    return Answers(places, truth[places], np.concatenate(guesses), np.concatenate(rank))


def _logits(views: Views, head: str, places: np.ndarray) -> Iterator[np.ndarray]:
    block = min(_BLOCK, 1 + _LOGITS_A_BLOCK // max(len(views.model.labels.transformations), 1))
    for part in np.array_split(places, 1 + len(places) // block):
        if head == "transformation":
            yield views.model.logits(head, views.pair_embeddings(part))
        else:
            yield from views.model.class_logits(head, views.embeddings.take(part))


def accuracy_metrics(views: Views) -> dict[str, Metric]:
    """Category and transformation accuracy, for the heads that the model has."""
    metrics = {}
    if category := answers(views, "category"):
        metrics["category_accuracy"] = category.top(1, views.groups)
        if len(views.model.labels.categories) >= 5:
            metrics["category_top5"] = category.top(5, views.groups)
    if transformation := answers(views, "transformation"):
        metrics["transformation_accuracy"] = transformation.top(1, views.groups[views.pairs.left])
    return metrics


def cell_metrics(views: Views, kind: str) -> dict[str, Metric]:
    """Category accuracy, pose accuracy and their geometric mean, for views of ``seen`` or ``unseen`` cells."""
    if not views.model.labels.poses and not views.model.settings.grid.is_on:
        return {}
    found = {head: given.top(1, views.groups) for head in ("category", "pose") if (given := answers(views, head))}
    metrics = {f"{kind}_{head}_accuracy": metric for head, metric in found.items()}
    if len(found) == 2:
        value, chance = np.sqrt(np.prod([(metric.value, metric.chance or 0) for metric in found.values()], axis=0))
        metrics[f"{kind}_geomean"] = Metric(float(value), float(chance))
    return metrics
