"""Scores of any detector's boxes: COCO's average precision (Lin et al., 2014), and the error of its counts.

Both tables have a row for each box, with its ``image`` (from 0), ``x0``, ``y0``, ``x1``, ``y1`` and ``object``.

- ``truth`` may have ``ignored``, for an object that need not be found, and ``crowd``, for a region of many such.
  A detection of either is neither right nor wrong.
- ``found`` has ``confidence``, ``box_confidence`` and ``known``.
"""

import io
from collections.abc import Collection
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from discnn.metrics.intervals import Metric, bootstrap_mean
from pairs.manifest import BOX

_OVERLAPS = np.linspace(0.5, 0.95, 10)
_RESAMPLES, _RESAMPLES_AT_ONCE = 1000, 100
_FEWEST_IMAGES = 5


def detection_metrics(
    truth: pd.DataFrame, found: pd.DataFrame, images: int, objects: Collection[str]
) -> dict[str, Metric]:
    """Each score that has true boxes to stand on. Intervals resample images.

    Args:
        truth: the true boxes, as the module describes them.
        found: the detections.
        images: how many were searched, those without any box included.
        objects: the names that the detector knows. Other true objects count towards ``box_ap_50`` alone.

    Returns:
        ``map`` and ``map_50`` over those of ``objects`` that occur, by ``confidence``. ``box_ap_50`` of any object,
        by ``box_confidence``. ``count_error``: the differences between each object's true count and its count of
        ``known`` detections, summed over an image and averaged over images.
    """
    truth, metrics = _with_flags(truth), {}
    listed = truth[truth["object"].isin(objects)]
    if not listed["ignored"].all():
        named = _evaluated(listed, found, "confidence", images, _OVERLAPS)
        metrics["map"], metrics["map_50"] = _average_precisions(named, images)
    if not truth["ignored"].all():
        unnamed = _evaluated(truth.assign(object=""), found.assign(object=""), "box_confidence", images, _OVERLAPS[:1])
        metrics["box_ap_50"] = _average_precisions(unnamed, images)[1]
    errors = _count_errors(truth, found[found["known"].astype(bool)], images, objects)
    return metrics | {"count_error": bootstrap_mean(errors, np.arange(images), shares=False)}


def matches(truth: pd.DataFrame, found: pd.DataFrame) -> np.ndarray:
    """For each detection, the place in ``truth`` of the box that it found, whatever its name, or -1.

    Detections choose in their table's order, by COCO's rule at an intersection over union of 0.5.
    """
    matched = np.full(len(found), -1)
    if len(truth) and len(found):
        ranked = found.assign(object="", rank=-np.arange(len(found)))
        images = int(max(truth["image"].max(), found["image"].max())) + 1
        evaluated = _evaluated(_with_flags(truth).assign(object=""), ranked, "rank", images, _OVERLAPS[:1])
        for image in filter(None, evaluated.evalImgs):
            matched[np.array(image["dtIds"], int) - 1] = image["dtMatches"][0] - 1
    return matched


def _with_flags(truth: pd.DataFrame) -> pd.DataFrame:
    flags = truth.reindex(columns=["ignored", "crowd"], fill_value=False).astype(bool)
    return truth.assign(crowd=flags["crowd"], ignored=flags.any(axis=1))


def _count_errors(truth: pd.DataFrame, counted: pd.DataFrame, images: int, objects: Collection[str]) -> np.ndarray:
    counted = counted.sort_values("confidence", ascending=False, kind="stable")
    is_excused = np.append(truth["ignored"].to_numpy(), False)[matches(truth, counted)]
    wanted = truth[truth["object"].isin(objects) & ~truth["ignored"]]
    counts = [table.groupby(["image", "object"]).size() for table in (counted[~is_excused], wanted)]
    errors = counts[0].sub(counts[1], fill_value=0).abs().groupby("image").sum()
    return errors.reindex(range(images), fill_value=0).to_numpy(float)


def _evaluated(truth: pd.DataFrame, found: pd.DataFrame, score: str, images: int, overlaps: np.ndarray) -> COCOeval:
    """pycocotools' matching. A box's id is its place in its table, from 1."""
    names = pd.Index(truth["object"].unique())

    def dataset(boxes: pd.DataFrame, **more: object) -> COCO:
        corners = boxes[list(BOX)].to_numpy(float)
        columns = {
            "id": np.arange(len(boxes)) + 1,
            "image_id": boxes["image"].to_numpy(int),
            "category_id": names.get_indexer(boxes["object"]),
            "bbox": np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).tolist(),
        }
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image} for image in range(images)],
            "categories": [{"id": place} for place in range(len(names))],
            "annotations": pd.DataFrame(columns | more).to_dict("records"),
        }
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        # pycocotools has no flag for a single ignored object, but it ignores one whose area is out of range.
        true = dataset(truth, area=np.where(truth["ignored"], -1, 1), iscrowd=truth["crowd"].to_numpy(int))
        evaluated = COCOeval(true, dataset(found, area=1, score=found[score].to_numpy(float)), "bbox")
        evaluated.params.iouThrs, evaluated.params.areaRng = overlaps, [[0, 1]]
        evaluated.params.maxDets = [max(len(found), 1)]  # its usual 100 are too few for a shelf
        evaluated.evaluate()
        evaluated.accumulate()
    return evaluated


def _average_precisions(evaluated: COCOeval, images: int) -> tuple[Metric, Metric]:
    """The mean over all overlaps, and the value at the first."""
    precision = np.ma.masked_less(evaluated.eval["precision"], 0)
    values = float(precision.mean()), float(precision[0].mean())
    if images < _FEWEST_IMAGES:
        return Metric(values[0]), Metric(values[1])
    weights = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), _RESAMPLES)
    drawn = np.vstack([_resampled(evaluated, some) for some in np.split(weights, _RESAMPLES // _RESAMPLES_AT_ONCE)])

    def metric(value: float, resampled: np.ndarray) -> Metric:
        low, high = np.nanquantile(resampled, [0.025, 0.975])
        return Metric(value, None, (min(float(low), value), max(float(high), value)))

    return metric(values[0], drawn.mean(axis=1)), metric(values[1], drawn[:, 0])


def _resampled(evaluated: COCOeval, weights: np.ndarray) -> np.ndarray:
    """Mean average precision (resamples, overlaps), where ``weights`` say how often each resample has each image.

    This is pycocotools' ``accumulate`` for many resamples at once. It is NaN for a resample with no true box.
    """
    images, steps = weights.shape[1], evaluated.params.recThrs
    total, occurring = np.zeros((len(weights), len(evaluated.params.iouThrs))), np.zeros((len(weights), 1))
    for start in range(0, len(evaluated.evalImgs), images):
        own = list(filter(None, evaluated.evalImgs[start : start + images]))
        drawn = weights[:, [one["image_id"] for one in own]]
        wanted = drawn @ np.array([[np.sum(one["gtIgnore"] == 0)] for one in own])
        order = np.argsort(-np.concatenate([one["dtScores"] for one in own]), kind="stable")
        copies = drawn.repeat([len(one["dtScores"]) for one in own], axis=1)[:, order]
        matched, ignored = (np.hstack([one[key] for one in own])[:, order] > 0 for key in ("dtMatches", "dtIgnore"))
        for overlap, (is_hit, counts) in enumerate(zip(matched & ~ignored, ~ignored, strict=True)):
            hits, said = copies[:, is_hit].cumsum(axis=1), (copies * counts).cumsum(axis=1)[:, is_hit]
            best_from_here = np.maximum.accumulate((hits / said.clip(1))[:, ::-1], axis=1)[:, ::-1]
            reached = np.searchsorted(steps, hits / wanted.clip(1), side="right")
            total[:, overlap] += (best_from_here * np.diff(reached, prepend=0)).sum(axis=1) / len(steps)
        occurring += wanted > 0
    return total / np.where(occurring, occurring, np.nan)
