import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from discnn.metrics import detection
from discnn.metrics.detection import detection_metrics, matches
from pairs.manifest import BOX


def truth(*rows):
    return pd.DataFrame(
        [(*row, False, False)[:8] for row in rows], columns=["image", "object", *BOX, "ignored", "crowd"]
    )


def found(*rows):
    table = pd.DataFrame(rows, columns=["image", "object", *BOX, "confidence"])
    return table.assign(box_confidence=table["confidence"], known=table["confidence"] >= 0.5)


def values(*arguments):
    return {key: metric.value for key, metric in detection_metrics(*arguments).items()}


def test_scores_worked_by_hand():
    true = truth(
        (0, "a", 0, 0, 10, 10), (0, "a", 20, 0, 30, 10), (1, "b", 0, 0, 10, 10), (1, "unlisted", 20, 0, 30, 10)
    )
    said = found(
        (0, "a", 0, 0, 10, 10, 0.9),
        (1, "a", 20, 0, 30, 10, 0.8),  # a good box with a wrong name
        (0, "a", 20, 0, 30, 7.2, 0.7),  # overlaps by 0.72, so it is right at five of the ten thresholds
        (2, "c", 0, 0, 10, 10, 0.6),  # c occurs nowhere, so it has no average precision
    )
    # Of 101 recall levels, 51 are reached at a precision of 1, and 50 at 2/3. b is never found.
    loose, tight = (51 + 50 * 2 / 3) / 101, 51 / 101
    assert values(true, said, 3, ["a", "b", "c"]) == pytest.approx(
        {"map": (loose + tight) / 4, "map_50": loose / 2, "box_ap_50": 76 / 101, "count_error": (0 + 2 + 1) / 3}
    )
    assert matches(true, said).tolist() == [0, 3, 1, -1]


def test_an_ignored_object_excuses_one_box_on_it_and_a_crowd_any_inside_it():
    true = truth((0, "a", 0, 0, 10, 10), (0, "a", 20, 0, 60, 40, True), (0, "a", 100, 0, 200, 99, False, True))
    right, excused = (0, "a", 0, 0, 10, 10, 0.6), [(0, "a", 20, 0, 60, 40, 0.9), *[(0, "a", 110, 0, 120, 9, 0.9)] * 2]
    perfect = pytest.approx({"map": 1, "map_50": 1, "box_ap_50": 1, "count_error": 0})
    assert values(true, found(right), 1, ["a"]) == perfect and values(true, found(right, *excused), 1, ["a"]) == perfect
    inside = values(true, found(right, (0, "a", 25, 5, 35, 15, 0.9)), 1, ["a"])
    assert inside == pytest.approx({"map": 0.5, "map_50": 0.5, "box_ap_50": 0.5, "count_error": 1})


def test_a_shelf_may_hold_more_than_a_hundred():
    rows = [(0, "a", 10 * place, 0, 10 * place + 9, 9) for place in range(130)]
    scores = values(truth(*rows), found(*[(*row, 0.9) for row in rows]), 1, ["a"])
    assert scores == pytest.approx({"map": 1, "map_50": 1, "box_ap_50": 1, "count_error": 0})


def test_nothing_found_scores_zero_and_nothing_to_find_has_no_score():
    rows = [(image, "a", 0, 0, 9, 9) for image in range(6)]
    assert values(truth(*rows), found(), 6, ["a"]) == {"map": 0, "map_50": 0, "box_ap_50": 0, "count_error": 1}
    assert values(truth(), found((0, "a", 0, 0, 9, 9, 0.9)), 2, ["a"]) == {"count_error": 0.5}


def plain_coco(true, said, images):
    """pycocotools as its own demo runs it, on the listed images, which may repeat."""

    def rows(table):
        return [
            {"image_id": place, "category_id": ord(row.object), "score": getattr(row, "confidence", 1)}
            | {"bbox": [row.x0, row.y0, row.x1 - row.x0, row.y1 - row.y0], "area": 1, "iscrowd": 0}
            for place, image in enumerate(images)
            for row in table[table["image"] == image].itertuples()
        ]

    coco = COCO()
    coco.dataset = {"info": {}, "images": [{"id": place} for place in range(len(images))]}
    coco.dataset["categories"] = [{"id": ord(name)} for name in "abc"]
    coco.dataset["annotations"] = [row | {"id": id} for id, row in enumerate(rows(true), 1)]
    coco.createIndex()
    scorer = COCOeval(coco, coco.loadRes(rows(said)), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    return scorer.stats[:2]


@pytest.mark.parametrize("seed", range(3))
def test_scores_and_resamples_are_those_of_plain_pycocotools(seed):
    rng = np.random.default_rng(seed)
    rows = [(rng.integers(8), rng.choice([*"abc"]), 30 * place, 0, 30 * place + 20, 20) for place in range(30)]
    near = [
        (row[0], row[1] if rng.random() < 0.8 else "a", *row[2:] + rng.normal(0, 2, 4), rng.random()) for row in rows
    ]
    true, said = truth(*rows), found(*near[4:], *[(*row[:6], rng.random()) for row in near[-6:]])
    metrics = detection_metrics(true, said, 8, [*"abc"])
    assert [metrics["map"].value, metrics["map_50"].value] == pytest.approx(plain_coco(true, said, range(8)))
    assert all(one.interval[0] < one.value < one.interval[1] for one in metrics.values())
    drawn = rng.integers(8, size=8)
    evaluated = detection._evaluated(true, said, "confidence", 8, detection._OVERLAPS)
    resampled = detection._resampled(evaluated, np.bincount(drawn, minlength=8)[None])[0]
    assert [resampled.mean(), resampled[0]] == pytest.approx(plain_coco(true, said, drawn))
