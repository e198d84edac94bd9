"""The parts that pages share: headline figures, matrices and strips of neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from discnn.metrics.intervals import Metric
from discnn.metrics.retrieval import FAR_DEGREES
from discnn.models.inference import EmbeddedImages
from eval.report.page import data_uri, thumbnails
from eval.scoring.neighbours import judge, search
from eval.scoring.scores import Scores
from pairs.manifest import image_names, names

MOST_LABELLED_CLASSES = 24
_INK = np.array([31, 95, 166])
MEANINGS = {
    "unseen_geomean": ("Unseen cells", "Geometric mean of category and pose accuracy on combinations never trained."),
    "unseen_category_accuracy": ("Unseen cells, category", "The category is right, in a pose never trained with it."),
    "unseen_pose_accuracy": ("Unseen cells, pose", "The pose is right, for a category never trained in it."),
    "harmonic_mean": ("Seen and unseen", "Harmonic mean of the scores on seen and on unseen cells."),
    "seen_geomean": ("Seen cells", "Geometric mean of category and pose accuracy on trained combinations."),
    "seen_pose_accuracy": ("Seen cells, pose", "Top-1 accuracy of the pose class."),
    "object_accuracy": ("Object accuracy", "The nearest training image shows the right object."),
    "orientation_within_20": ("Orientation within 20°", "The share of images whose whole rotation is that close."),
    "orientation_median_degrees": ("Orientation error", "Median angle between the predicted and the true rotation."),
    "category_accuracy": ("Category accuracy", "Top-1: the highest-scoring category is the right one."),
    "category_top5": ("Category, top-5", "The right category is among the five highest-scoring."),
    "recall_at_1": ("Recall at 1", "The nearest other image shows the same object."),
    "recall_at_1_far": ("Recall at 1, far views", f"The same, among views {FAR_DEGREES} degrees or more away."),
    "recall_at_1_other_sequence": ("Recall at 1, other sequences", "The same, outside the image's own sequence."),
    "recall_at_5": ("Recall at 5", "One of the five nearest other images shows the same object."),
    "retrieval_map": ("Retrieval mAP", "Mean average precision: how early all views of the object are found."),
    "transformation_accuracy": ("Transformation accuracy", "A pair's change of view is classified correctly."),
    "viewpoint_error_degrees": ("Viewpoint error", "Mean angle between the predicted and the true viewing direction."),
    "rotation_error_degrees": ("Rotation error", "Mean angle between a pair's predicted and true rotation."),
    "distance_ratio": ("Distance ratio", "Distance between classes over distance within them."),
}


@dataclass(frozen=True)
class Headline:
    title: str
    meaning: str
    value: str
    chance: str | None
    interval: str | None


def headline(name: str, figure: Metric) -> Headline:
    shown = ("{:.2f}" if name == "distance_ratio" else "{:.1f}°" if name.endswith("degrees") else "{:.1%}").format
    chance = None if figure.chance is None else shown(figure.chance)
    interval = figure.interval and " to ".join(map(shown, figure.interval))
    return Headline(*MEANINGS.get(name, (name, "")), shown(figure.value), chance, interval)


def headlines(scores: Scores) -> dict[str, Headline]:
    return {name: headline(name, scores.metrics[name]) for name in MEANINGS if name in scores.metrics}


@dataclass(frozen=True)
class Matrix:
    """``cells`` holds rows of (text, shade from 0 to 1)."""

    rows: Sequence[str]
    columns: Sequence[str]
    cells: list[list[tuple[str, float]]]


def shaded(shades: np.ndarray) -> str:
    """A picture with one pixel for each value, from white at 0 to blue at 1."""
    return data_uri((255 + np.nan_to_num(shades)[..., None] * (_INK - 255)).astype(np.uint8))


def matrix(values: np.ndarray, rows: Sequence[str], columns: Sequence[str], pattern: str, top: float) -> Matrix:
    """``top`` is the value that gets the darkest shade. NaN is left blank."""
    shades = np.nan_to_num(values / (top or 1)).clip(0, 1)
    cells = [
        [
            ("" if np.isnan(value) else pattern.format(value), round(float(shade), 2))
            for value, shade in zip(*row, strict=True)
        ]
        for row in zip(values, shades, strict=True)
    ]
    return Matrix(rows, columns, cells)


def distance_matrix(scores: Scores) -> Matrix | None:
    if scores.distances is None:
        return None
    classes = names(scores.views.table[scores.views.class_column])
    # With too many classes to label, show those that lie closest to another.
    others = np.where(np.eye(len(classes), dtype=bool) | np.isnan(scores.distances), np.inf, scores.distances)
    shown = np.sort(np.argsort(others.min(axis=1), kind="stable")[:MOST_LABELLED_CLASSES])
    distances, labels = scores.distances[np.ix_(shown, shown)], [classes[i] for i in shown]
    top = float(np.nan_to_num(distances).max())
    return matrix(distances, labels, labels, "{:.0f}" if top >= 100 else "{:.1f}" if top >= 1 else "{:.2f}", top)


@dataclass(frozen=True)
class Tile:
    caption: str
    detail: str
    verdict: str = "query"


def tile(gallery: EmbeddedImages, place: int, verdict: str = "query", distance: float | None = None) -> Tile:
    row = gallery.table.iloc[place]
    name = PurePosixPath(image_names(gallery.table.iloc[[place]]).iloc[0]).name
    caption = next((row[key] for key in ("object", "category") if pd.notna(row.get(key))), name)
    return Tile(caption, name if distance is None else f"{name}, distance {distance:.3g}", verdict)


def strips(queries: EmbeddedImages, gallery: EmbeddedImages, k: int, embedding: str) -> list[list[tuple[Tile, str]]]:
    """A row of tiles and their pictures for each query: itself, then its neighbours."""
    rows, shown = [], []
    for place, hits in enumerate(search(queries, gallery, k, embedding)):
        query, found = queries.table.iloc[[place]], [gallery.table.iloc[[hit]] for hit in hits]
        verdicts = [judge(query, row, embedding) for row in found]
        rows.append(
            [
                tile(queries, place),
                *(tile(gallery, h, v, hits[h]) for h, v in zip(hits, verdicts, strict=True)),
            ]
        )
        shown += [query, *found]
    pictures = iter(thumbnails(pd.concat(shown)))
    return [[(one, next(pictures)) for one in row] for row in rows]
