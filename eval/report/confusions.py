"""What a model mistakes for what: a labelled matrix, and the worst confusions with their images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from discnn.data.samplers import fixed_sample
from discnn.metrics.accuracy import Answers, worst_confusions
from eval.report import parts
from eval.report.page import thumbnails
from eval.scoring.neighbours import search
from eval.scoring.views import Views
from pairs.manifest import column, image_names, label_indices, names

_CONFUSIONS_SHOWN = 6
_MISTAKEN_SHOWN, _LOOKALIKES_SHOWN = 3, 2
_MOST_QUERIES = 2000


@dataclass(frozen=True)
class Confusion:
    """``count`` of the ``total`` images of ``truth`` were taken for ``guess``. Images are (file name, picture)."""

    truth: str
    guess: str
    count: int
    total: int
    mistaken: list[tuple[str, str]]
    lookalikes: list[tuple[str, str]]


def confusion_matrix(given: Answers, classes: Sequence[str]) -> parts.Matrix | None:
    """Percentages by true and predicted class. With too many classes to label, the most confused are shown."""
    shown = np.arange(len(classes))
    if len(classes) > parts.MOST_LABELLED_CLASSES:
        shown = np.sort(pd.unique(worst_confusions(given.truth, given.guess)[0].ravel())[: parts.MOST_LABELLED_CLASSES])
    totals = np.bincount(given.truth, minlength=len(classes))
    if not len(tested := shown[totals[shown] > 0]):
        return None
    counts = np.array([np.bincount(given.guess[given.truth == row], minlength=len(classes))[shown] for row in tested])
    percent = np.where(counts > 0, 100 * counts / totals[tested, None], np.nan)
    rows, columns = ([classes[place] for place in side.tolist()] for side in (tested, shown))
    return parts.matrix(percent, rows, columns, "{:.0f}", 100)


def category_confusions(views: Views, given: Answers) -> list[Confusion]:
    """The category head's commonest mistakes, each beside training images of the category that it named."""
    trained, classes = views.data.manifest[views.data.rows("train")], views.model.labels.categories
    confusions = []
    for truth, guess, wrong, total in _worst(given.truth, given.guess):
        lookalikes = trained[trained["category"] == classes[guess]]
        mistaken = views.table.iloc[given.places[wrong]]
        pictures = _pictures(mistaken, _MISTAKEN_SHOWN), _pictures(lookalikes, _LOOKALIKES_SHOWN)
        confusions.append(Confusion(classes[truth], classes[guess], len(wrong), total, *pictures))
    return confusions


def object_confusions(views: Views) -> list[Confusion]:
    """The commonest retrieval mistakes between two objects, each with its queries and the images that they found."""
    named = column(views.table, "object")
    objects, classes = label_indices(named), names(named)
    has_other_views = np.flatnonzero((objects >= 0) & named.duplicated(keep=False))
    if len(classes) < 2 or not len(has_other_views):
        return []
    queries = fixed_sample(has_other_views, _MOST_QUERIES)
    found = np.array([place for [place] in search(views.gallery.take(queries), views.gallery, 1)])
    confusions = []
    for truth, guess, wrong, total in _worst(objects[queries], objects[found]):
        mistaken, nearest = views.table.iloc[queries[wrong]], views.table.iloc[pd.unique(found[wrong])]
        pictures = _pictures(mistaken, _MISTAKEN_SHOWN), _pictures(nearest, _LOOKALIKES_SHOWN)
        name = classes[guess] if guess >= 0 else "no named object"
        confusions.append(Confusion(classes[truth], name, len(wrong), total, *pictures))
    return confusions


def _worst(truth: np.ndarray, guess: np.ndarray) -> list[tuple[int, int, np.ndarray, int]]:
    """Each true class and wrong guess, the indices where that happened, and the size of the class."""
    pairs = worst_confusions(truth, guess)[0][:_CONFUSIONS_SHOWN]
    return [(a, b, np.flatnonzero((truth == a) & (guess == b)), int((truth == a).sum())) for a, b in pairs.tolist()]


def _pictures(rows: pd.DataFrame, most: int) -> list[tuple[str, str]]:
    spread = rows.iloc[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]
    return [(name.rpartition("/")[2], uri) for name, uri in zip(image_names(spread), thumbnails(spread), strict=True)]
