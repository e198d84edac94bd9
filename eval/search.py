"""Nearest neighbours of single images, with a verdict on each."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from eval.retrieval import nearest
from eval.views import Views
from pairs.manifest import codes, column, directions

SAME_POSE_DEGREES = 30
Verdict = Literal["right", "near", "wrong", "unknown"]


@dataclass(frozen=True)
class Hit:
    """``place`` counts within the gallery. ``near`` is another object of the right category."""

    place: int
    distance: float
    verdict: Verdict


def example_places(views: Views, count: int = 8) -> np.ndarray:
    """A fixed random choice of images, from each class in turn. It does not look at the results."""
    classes = codes(column(views.table, views.class_column or "category"))
    shuffled = pd.Series(classes).sample(frac=1, random_state=0)
    chosen = shuffled.groupby(shuffled).cumcount().sort_values(kind="stable").index[:count].to_numpy()
    return chosen[np.argsort(classes[chosen], kind="stable")]


def search(queries: Views, gallery: Views, k: int, code: str = "identity") -> list[list[Hit]]:
    """Each query's k nearest gallery images, never itself.

    By pose, the query's own object is left out too: the question is whether the view carries over to others.
    """
    barred = [(_real_paths(queries), _real_paths(gallery))]
    if code == "pose" and gallery.groups.min() != gallery.groups.max():
        barred.append((_names(queries, "object"), _names(gallery, "object")))

    def candidates(places: np.ndarray) -> np.ndarray:
        return ~np.any([own[places, None] == other for own, other in barred], axis=0)

    found = nearest(getattr(queries.codes, code), getattr(gallery.codes, code), k, candidates)
    judge = _judge_identity if code == "identity" else _judge_pose
    return [
        [
            Hit(int(place), float(distance), judge(queries.table.iloc[[query]], gallery.table.iloc[[place]]))
            for place, distance in zip(places, distances, strict=True)
        ]
        for query, (places, distances) in enumerate(found)
    ]


def _real_paths(views: Views) -> np.ndarray:
    frames = column(views.table, "frame").where(column(views.table, "draw").notna())
    return np.array(
        [f"{Path(path).resolve()}#{frame}" for path, frame in zip(views.table["path"], frames, strict=True)],
        object,
    )


def _names(views: Views, name: str) -> np.ndarray:
    return column(views.table, name).to_numpy(object, na_value=np.nan)  # NaN equals nothing


def _same(first: pd.DataFrame, second: pd.DataFrame, *names: str) -> bool | None:
    """Whether two one-row tables agree in these columns, or None if either lacks a value."""
    a, b = ([column(row, name).iloc[0] for name in names] for row in (first, second))
    return None if any(map(pd.isna, a + b)) else a == b


def _judge_identity(query: pd.DataFrame, found: pd.DataFrame) -> Verdict:
    same_object, same_category = _same(query, found, "object"), _same(query, found, "category")
    if same_object is None:
        return _verdict(same_category)
    return "near" if same_category and not same_object else _verdict(same_object)


def _judge_pose(query: pd.DataFrame, found: pd.DataFrame) -> Verdict:
    cosine = directions(query)[0] @ directions(found)[0]
    if not np.isnan(cosine):
        return _verdict(cosine >= np.cos(np.radians(SAME_POSE_DEGREES)) - 1e-9)
    same_class = _same(query, found, "pose")
    return _verdict(_same(query, found, "camera", "rotation") if same_class is None else same_class)


def _verdict(right: bool | None) -> Verdict:
    return "unknown" if right is None else "right" if right else "wrong"
