"""Nearest neighbours of single images, with a verdict on each."""

import os
from typing import Literal

import numpy as np
import pandas as pd

from discnn.metrics.search import nearest
from discnn.models.inference import EmbeddedImages
from pairs.manifest import column, inner_frames, label_indices
from pairs.rotations import directions
from pairs.splits import in_turns

SAME_POSE_DEGREES = 30
Verdict = Literal["right", "near", "wrong", "unknown"]


def examples(gallery: EmbeddedImages, count: int = 8) -> EmbeddedImages:
    """A fixed random choice of images, from each class in turn. It does not look at the results."""
    classes = label_indices(column(gallery.table, "category").fillna(column(gallery.table, "object")))
    chosen = in_turns(pd.Series(classes))[:count]
    return gallery.take(chosen[np.argsort(classes[chosen], kind="stable")])


def search(queries: EmbeddedImages, gallery: EmbeddedImages, k: int, by: str = "identity") -> list[dict[int, float]]:
    """The places and distances of each query's k nearest gallery images, nearest first and never itself.

    By pose, the query's own object is left out too: the question is whether the view carries over to others.
    """
    both = pd.concat([queries.labels, gallery.labels], ignore_index=True)
    frames = inner_frames(both).tolist()
    barred = [pd.factorize(pd.Series(zip(map(os.path.realpath, both["path"]), frames, strict=True)))[0]]
    if by == "pose" and column(gallery.table, "object").nunique() > 1:
        barred.append(label_indices(both["object"]))

    def candidates(places: np.ndarray) -> np.ndarray:
        same = [(ids[places, None] == ids[len(queries.table) :]) & (ids[places, None] >= 0) for ids in barred]
        return ~np.any(same, axis=0)

    found = nearest(getattr(queries.embeddings, by), getattr(gallery.embeddings, by), k, candidates)
    return [dict(zip(places.tolist(), np.sqrt(squares).tolist(), strict=True)) for places, squares in found]


def judge(query: pd.DataFrame, found: pd.DataFrame, by: str) -> Verdict:
    """Compare two one-row tables. ``near`` is another object of the right category."""
    if by == "identity":
        same_object, same_category = _same(query, found, "object"), _same(query, found, "category")
        if same_object is None:
            return _verdict(same_category)
        return "near" if same_category and not same_object else _verdict(same_object)
    cosine = directions(query)[0] @ directions(found)[0]
    if not np.isnan(cosine):
        return _verdict(cosine >= np.cos(np.radians(SAME_POSE_DEGREES)) - 1e-9)
    same_class = _same(query, found, "pose")
    return _verdict(_same(query, found, "camera", "rotation") if same_class is None else same_class)


def _same(first: pd.DataFrame, second: pd.DataFrame, *names: str) -> bool | None:
    a, b = ([column(row, name).iloc[0] for name in names] for row in (first, second))
    return None if any(map(pd.isna, a + b)) else a == b


def _verdict(right: bool | None) -> Verdict:
    return "unknown" if right is None else "right" if right else "wrong"
