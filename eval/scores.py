"""All the scores that a set of views allows."""

from dataclasses import dataclass

import numpy as np

from discnn.data import Data
from discnn.model import Model
from eval.accuracy import accuracy_figures, cell_figures
from eval.angles import angle_figures
from eval.figures import Figure
from eval.retrieval import ANGLE_BANDS, class_distances, distance_ratio, recall_figures
from eval.views import Views
from pairs.manifest import codes

_MOST_FOR_VALIDATION = 4096
_MOST_CLASSES_FOR_MATRIX = 1000


@dataclass(frozen=True)
class Scores:
    """``distances`` is the matrix between the classes of ``views.class_column``."""

    views: Views
    figures: dict[str, Figure]
    distances: np.ndarray | None = None

    def values(self) -> dict[str, float]:
        return {name: figure.value for name, figure in self.figures.items()}


def score(views: Views) -> Scores:
    """Unseen cells get scores of their own, and enter no other."""
    figures = cell_figures(views.only("unseen"), "unseen")
    views = views.only("test", "val")
    if not len(views):
        return Scores(views, figures)
    figures = accuracy_figures(views) | recall_figures(views.codes.identity, views.table) | figures
    figures |= cell_figures(views, "seen") | angle_figures(views)
    by = views.class_column
    if by is None or views.table[by].nunique() > _MOST_CLASSES_FOR_MATRIX:
        return Scores(views, figures)
    distances = class_distances(views.codes.identity, codes(views.table[by]))
    if (ratio := distance_ratio(distances)) is not None:
        figures["distance_ratio"] = Figure(ratio, chance=1.0)
    return Scores(views, figures, distances)


def validate(model: Model, data: Data) -> dict[str, float]:
    """Scores on the validation images, or on a fixed sample of them if there are many."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(data.rows("val")))[:_MOST_FOR_VALIDATION]
    values = score(Views(model, data, np.sort(rows))).values()
    return {name: value for name, value in values.items() if name not in ANGLE_BANDS}
