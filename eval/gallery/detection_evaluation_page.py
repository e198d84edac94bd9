"""The page of ``evaluate --detect``: the scores, and the wrong names, misses and false finds behind them."""

from pathlib import Path
from typing import Any

import pandas as pd

from discnn.gallery.api import Gallery
from discnn.gallery.detection_evaluation import DetectionEvaluation
from discnn.metrics.intervals import Metric
from eval.gallery import captions, overlays, tiles
from eval.gallery.outlines import Outlines
from eval.gallery.overlays import Mark
from eval.report.page import write_page
from pairs.io.files import check_output
from pairs.manifest import BOX

MEANINGS = {
    "map_50": (
        "mAP50",
        "Average precision of box and name, where half the overlap is enough. Each object counts alike.",
    ),
    "map": ("mAP", "The same, averaged over overlaps from 50% to 95%, so it rewards tight boxes."),
    "box_ap_50": ("Box AP50", "Average precision of the boxes alone, whatever they were named."),
    "count_error": ("Count error", "Objects counted too many or too few, in the average photograph."),
    "mssd_recall": ("MSSD recall", "Poses whose surface is within 5% to 50% of the object's diameter of the true one."),
    "mspd_recall": ("MSPD recall", "Poses whose surface is within 5 to 50 pixels of the true one, at a width of 640."),
}
# Each verdict's CSS class and label.
_STYLES = {"right": ("right", "✓"), "wrong name": ("wrong", "✗"), "refused": ("near", "?")}
_STYLES |= {"unknown": ("unknown", "?"), "false find": ("false", "+")}
_MISTAKES = ["wrong name", "refused", "missed", "false find"]
# These bound the page's size, however many photographs there are.
_PHOTOGRAPHS, _EXAMPLES, _OBJECTS, _UNREADABLE = 12, 12, 8, 50


def evaluate_with_page(
    gallery: Gallery, scenes: Path | pd.DataFrame, page: Path, **options: Any
) -> DetectionEvaluation:
    """Score as ``Gallery.evaluate`` does with these ``options``, which include ``detect=True``, and write a page."""
    check_output(page, ".html", mark=b"<title>Detection: ")
    scores: DetectionEvaluation = gallery.evaluate(scenes, **options)
    cases, names = _cases(scores), captions.distinct(scores.results)
    mistakes = cases[cases["verdict"].isin(_MISTAKES)]
    per_image = mistakes["image"].value_counts().reindex(range(len(scores.results)), fill_value=0)
    worst = per_image.sort_values(ascending=False, kind="stable")[:_PHOTOGRAPHS]
    examples = {verdict: _examples(mistakes[mistakes["verdict"] == verdict]) for verdict in _MISTAKES}
    cropped = pd.concat(examples.values())
    images = sorted({*worst.index, *cropped["image"]})
    outlines = Outlines(gallery, [scores.results[image] for image in worst.index])
    drawn, crops = {}, dict[int, Any]()
    for place, frame in overlays.read_again([scores.results[image] for image in images]):
        image = images[place]
        if image in worst:
            marks = [_mark(one) for one in cases[cases["image"] == image].to_dict("records")]
            drawn[image] = overlays.drawn(frame, marks, outlines(scores.results[image]))
        own = cropped[cropped["image"] == image]
        crops |= {row: overlays.crop(frame, box) for row, box in zip(own.index, own[list(BOX)].to_numpy(), strict=True)}

    def example(row: int, one: dict[str, Any]) -> dict[str, Any]:
        views = {key: one[key] and next(iter(gallery.views(one[key])), None) for key in ("object", "true_object")}
        return one | {"crop": crops[row], "name": names[one["image"]], "views": views}

    write_page(
        page,
        "gallery_detection_evaluation.html",
        name=gallery.folder.name,
        scores=scores,
        unreadable=scores["unreadable"][:_UNREADABLE],
        headlines={key: _headline(key, scores.metrics[key]) for key in MEANINGS if key in scores.metrics},
        totals=cases["verdict"].value_counts().to_dict(),
        objects=_by_object(cases),
        examples={
            verdict: [example(row, one) for row, one in rows.to_dict("index").items() if row in crops]
            for verdict, rows in examples.items()
        },
        photographs=[
            {"name": names[image], "mistakes": count, "scene": drawn[image]}
            for image, count in worst.items()
            if image in drawn
        ],
        views=tiles.ViewPictures(gallery),
    )
    return scores


def _cases(scores: DetectionEvaluation) -> pd.DataFrame:
    """A row for each judged detection and each miss, with its ``verdict``, ``true_object`` and ``listed``."""
    truth = scores.truth.rename(columns={"object": "true_object"})
    found = scores.found[scores.found["verdict"].isin(_STYLES)].join(truth[["true_object", "listed"]], on="truth")
    missed = truth[truth["missed"]].assign(verdict="missed", confidence=0.0, known=False)
    cases = pd.concat([missed, found], ignore_index=True)
    names = cases[["object", "true_object"]].astype(object)
    return cases.assign(**names.where(names.notna(), None), listed=cases["listed"].eq(True))


def _examples(mistakes: pd.DataFrame) -> pd.DataFrame:
    """The surest mistakes first, and each kind once before any comes again."""
    surest = mistakes.sort_values(["listed", "confidence"], ascending=False, kind="stable")
    repeats = surest.groupby(["object", "true_object"], dropna=False).cumcount()
    return surest.loc[repeats.sort_values(kind="stable").index[:_EXAMPLES]]


def _by_object(cases: pd.DataFrame) -> list[dict[str, Any]]:
    """The gallery's objects that were most often not named rightly, with a count of each verdict."""
    own = cases[cases["listed"]]
    verdicts = ["right", "wrong name", "refused", "missed"]
    table = pd.crosstab(own["true_object"], own["verdict"]).reindex(columns=verdicts, fill_value=0)
    table = table.assign(lost=table[verdicts[1:]].sum(axis=1)).query("lost > 0")
    return table.sort_values("lost", ascending=False, kind="stable")[:_OBJECTS].reset_index().to_dict("records")


def _mark(one: dict[str, Any]) -> Mark:
    box, true = [one[side] for side in BOX], one["true_object"] or "an object with no name"
    if one["verdict"] == "missed":
        return Mark(box, "missed", f"Missed: {true}")
    kind, label = _STYLES[one["verdict"]]
    title = f"{one['verdict'].capitalize()}. Best guess: {one['object']}, confidence {one['confidence']:.0%}."
    return Mark(
        box, kind, title + (f" It is {true}." if one["truth"] >= 0 else ""), label, one["object"] * one["known"]
    )


def _headline(key: str, metric: Metric) -> dict[str, str | None]:
    shown = ("{:.1f}" if key == "count_error" else "{:.1%}").format
    (title, meaning), interval = MEANINGS[key], metric.interval and " to ".join(map(shown, metric.interval))
    return {"title": title, "meaning": meaning, "value": shown(metric.value), "chance": None, "interval": interval}
