"""How often each head is right."""

from dataclasses import dataclass

import numpy as np

from eval.figures import Figure, share
from eval.views import Views
from pairs.manifest import codes, column

_BLOCK = 8192


@dataclass(frozen=True)
class Answers:
    """For the labelled samples, at ``places``: the true class, the first guess and the true class's rank."""

    places: np.ndarray
    truth: np.ndarray
    guess: np.ndarray
    rank: np.ndarray

    def top(self, k: int, groups: np.ndarray) -> Figure:
        """Chance is what always naming the k commonest classes would score."""
        chance = np.sort(np.bincount(self.truth))[-k:].sum() / len(self.truth)
        return share(self.rank < k, groups[self.places], float(chance))

    def confusion(self, classes: int) -> np.ndarray:
        """Counts, (true class, guess)."""
        return np.bincount(self.truth * classes + self.guess, minlength=classes**2).reshape(classes, classes)


def ranks(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """0 where the true class is the first guess. Of equal logits the earlier class wins, as in argmax."""
    own = logits[np.arange(len(truth)), truth, None]
    earlier = np.arange(logits.shape[1]) < truth[:, None]
    return ((logits > own) | ((logits == own) & earlier)).sum(axis=1)


def answers(views: Views, head: str) -> Answers | None:
    """None if the model lacks the head, or if no sample has a label that it knows."""
    labels = views.model.labels
    if head == "transformation":
        known = {name: place for place, name in enumerate(labels.transformations)}
        truth = np.array([known.get(name, -1) for name in views.pairs.labels] + [-1])[views.pairs.label]
    elif head == "category":
        truth = codes(column(views.table, head), [] if labels.are_objects else labels.categories)
    else:
        truth = codes(column(views.table, head), labels.poses)
    places = np.flatnonzero(truth >= 0)
    if not len(places):
        return None
    guesses, rank = [], []
    for part in np.array_split(places, 1 + len(places) // _BLOCK):
        logits = views.model.logits(head, _inputs(views, head, part))
        guesses.append(logits.argmax(axis=1))
        rank.append(ranks(logits, truth[part]))
    return Answers(places, truth[places], np.concatenate(guesses), np.concatenate(rank))


def _inputs(views: Views, head: str, places: np.ndarray) -> np.ndarray:
    if head == "transformation":
        return views.pair_codes(places)
    return (views.codes.identity if head == "category" else views.codes.pose)[places]


def accuracy_figures(views: Views) -> dict[str, Figure]:
    figures = {}
    if category := answers(views, "category"):
        figures["category_accuracy"] = category.top(1, views.groups)
        if len(views.model.labels.categories) >= 5:
            figures["category_top5"] = category.top(5, views.groups)
    if transformation := answers(views, "transformation"):
        figures["transformation_accuracy"] = transformation.top(1, views.groups[views.pairs.left])
    return figures


def cell_figures(views: Views, kind: str) -> dict[str, Figure]:
    """Category accuracy, pose accuracy and their geometric mean, for views of ``seen`` or ``unseen`` cells."""
    if not views.model.labels.poses and not views.model.settings.grid.is_on:
        return {}
    found = {head: given.top(1, views.groups) for head in ("category", "pose") if (given := answers(views, head))}
    figures = {f"{kind}_{head}_accuracy": figure for head, figure in found.items()}
    if len(found) == 2:
        value, chance = np.sqrt(np.prod([(figure.value, figure.chance or 0) for figure in found.values()], axis=0))
        figures[f"{kind}_geomean"] = Figure(float(value), float(chance))
    return figures
