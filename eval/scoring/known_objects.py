"""Scores of a run on synthetic views: new pictures of its training objects, searched among their own images."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from discnn.config.settings import Settings
from discnn.data.dataset import Data
from discnn.data.samplers import fixed_sample
from discnn.data.synthetic_views.maker import ViewMaker
from discnn.metrics.intervals import Metric
from discnn.metrics.recognition import recognition_metrics
from discnn.metrics.search import nearest_by_cosine
from discnn.models.encoder import Embeddings
from discnn.models.model import Model
from eval.metrics.probes import probe_metrics
from pairs.rotations import degrees_between, symmetries
from pairs.splits import in_turns

_MOST_REFERENCES = 1000
_SYNTHETIC_FOR_VALIDATION, _SYNTHETIC_FOR_PROBES = 256, 768
_MOST_PHOTOGRAPHS = 4096
_POSE_CLASSES = 6


class Queries(NamedTuple):
    """``pixels`` show the objects of manifest ``rows``, turned by (rows, 3, 3) ``rotations``, or NaN."""

    rows: np.ndarray
    pixels: np.ndarray
    rotations: np.ndarray


class KnownObjects:
    """Scores any model on the same queries: the source's own ``val`` or ``test`` photographs, or synthetic views.

    The gallery is the training images, or an even sample of them. A query's object is that of its nearest by cosine.
    Its orientation is the model's own answer or, with no such head, that of the nearest view by pose embedding.
    """

    def __init__(self, data: Data, settings: Settings) -> None:
        self._data, self._maker = data, ViewMaker(data, settings)
        self._objects, self._symmetries = self._maker.objects, symmetries(data.manifest)
        self._references = in_turns(pd.Series(self._objects)[self._maker.rows])[:_MOST_REFERENCES]
        self._is_oriented = not np.isnan(self._maker.orientations[self._references]).all()

    def synthetic(self, count: int, stream: int) -> Queries:
        """Synthetic views of the training images, by turns of each object."""
        rng, pool = np.random.default_rng([14, stream]), pd.Series(self._maker.rows)
        views = pool.groupby(self._objects[pool]).agg(list)
        rows = np.array(
            [rng.choice(views[own]) for own in np.resize(pd.unique(self._objects[self._references]), count)]
        )
        pixels, turns = self._maker.sample(rows, stream)
        return Queries(rows, pixels, turns @ self._maker.orientations[rows] if self._is_oriented else turns)

    def photographs(self, split: str) -> Queries | None:
        """The rows of a split that show an object of the gallery, if there are any."""
        rows = np.flatnonzero(self._data.rows(split) & np.isin(self._objects, self._objects[self._references]))
        rows = fixed_sample(rows, _MOST_PHOTOGRAPHS)
        return Queries(rows, self._data.store.images[rows], self._maker.orientations[rows]) if len(rows) else None

    @cached_property
    def validation(self) -> Queries:
        return self.photographs("val") or self.synthetic(_SYNTHETIC_FOR_VALIDATION, 0)

    @cached_property
    def _for_probes(self) -> Queries:
        return self.synthetic(_SYNTHETIC_FOR_PROBES, 1)

    def score(self, model: Model, *sets: Queries, probes: bool = False) -> list[dict[str, Metric]]:
        """The metrics of each set of queries. Linear probes are fitted on other synthetic views."""
        gallery = model.encode(self._data.store.images, self._references)
        fitted = model.encode(self._for_probes.pixels) if probes else None
        scores = []
        for queries in sets:
            found = model.encode(queries.pixels)
            scores.append(self._recognition(model, gallery, queries, found))
            scores[-1] |= self._probes(fitted, queries, found) if fitted else {}
        return scores

    def _recognition(self, model: Model, gallery: Embeddings, queries: Queries, found: Embeddings) -> dict[str, Metric]:
        known, truth = self._objects[self._references], self._objects[queries.rows]
        guess = known[nearest_by_cosine(found.identity, gallery.identity)]
        posed = ~np.isnan(queries.rotations[:, 0, 0])
        if not (self._is_oriented and posed.any()):
            return recognition_metrics(guess == truth, np.full(len(truth), np.nan), truth)
        if model.labels.has_orientation:
            rotations = model.rotations("orientation", found.pose)
        else:
            own_views = nearest_by_cosine(found.pose, gallery.pose, lambda places: guess[places, None] == known)
            rotations = self._maker.orientations[self._references[own_views]]
        errors = degrees_between(rotations, queries.rotations, [self._symmetries[row] for row in queries.rows])
        return recognition_metrics(guess == truth, np.where(posed, np.nan_to_num(errors, nan=180), np.nan), truth)

    def _probes(self, fitted: Embeddings, queries: Queries, found: Embeddings) -> dict[str, Metric]:
        taught, truth = self._objects[self._for_probes.rows], self._objects[queries.rows]
        metrics = probe_metrics("object", lambda: fitted, taught, found, truth, truth)
        taught_poses, poses = self._pose_classes(self._for_probes), self._pose_classes(queries)
        return metrics | probe_metrics("pose", lambda: fitted, taught_poses, found, poses, truth)

    def _pose_classes(self, queries: Queries) -> np.ndarray:
        """Sectors of azimuth. Where the source has no orientations, whether the view was turned left or right."""
        forward, sideways = -queries.rotations[:, 2], queries.rotations[:, 1, 0]
        sectors = np.arctan2(forward[:, 1], forward[:, 0]) % (2 * np.pi) // (2 * np.pi / _POSE_CLASSES)
        return np.where(np.isnan(sideways), -1, sectors if self._is_oriented else sideways > 0).astype(int)
