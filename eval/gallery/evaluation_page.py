"""The page of ``evaluate GALLERY``: what goes wrong, and what to do about it."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from discnn.gallery import trials
from discnn.gallery.api import Gallery
from discnn.gallery.evaluation import Evaluation
from discnn.metrics.intervals import Metric
from eval.gallery import captions, findings, tiles
from eval.report.page import write_page
from pairs.io.files import check_output
from pairs.manifest import addresses, column, image_names
from pairs.rotations import orientations, to_quaternions

MEANINGS = {
    "object_accuracy": ("Top-1", "The best guess is the object, whether or not it was answered."),
    "object_top5": ("Top-5", "One of five candidates is the object."),
    "answered": ("Answered", "Of the photographs of its objects, the share that it called known."),
    "answered_precision": ("Right when answered", "Of all that it called known, unknown objects included."),
    "unknown_refused": ("Unknown refused", "An object that is not in the gallery was called unknown."),
    "orientation_median_degrees": ("Orientation error", "The median angle, where the object is right."),
    "orientation_within_10": ("Within 10°", "The object is right, and its rotation less than 10° off."),
    "orientation_within_20": ("Within 20°", "The object is right, and its rotation less than 20° off."),
}
# These bound the page's size, however many photographs there are.
_CONFUSIONS, _EXAMPLES, _WEAK_OBJECTS, _DUPLICATES, _TURNED, _CURVE_POINTS = 8, 2, 8, 12, 200, 400
_MOST_SEARCHED = 2000
_UNREADABLE = 50
_TRIED_VIEWS, _TRIED_OBJECTS = 4, 2  # each trial answers many photographs again


def evaluate_with_page(gallery: Gallery, photographs: Path | pd.DataFrame, page: Path, **reading: Any) -> Evaluation:
    """Score as ``Gallery.evaluate`` does, and write a page."""
    check_output(page, ".html", mark=b"<title>Gallery: ")
    scores = gallery.evaluate(photographs, **reading)
    source = ["PHOTOS" if isinstance(photographs, pd.DataFrame) else str(photographs.absolute())]
    source += [f"--column={one}" for one in reading.get("columns", ())]
    source += [f"--{name}={reading[name]}" for name in ("format", "encoding") if reading.get(name)]
    write(page, gallery, scores, source)
    return scores


def write(target: Path, gallery: Gallery, scores: Evaluation, source: list[str]) -> None:
    """``source`` names the photographs, in the words that a command takes."""
    answers, metrics = scores.answers, scores.metrics
    about, own = gallery.summary(), answers[answers["in_gallery"]]
    fits = {precision: fit for precision, fit in scores["calibrations"].items() if "refusal" not in fit}
    offered = max(fits, key=lambda precision: (float(precision) <= 0.98, precision), default=None)
    confusions, weak = findings.confusions(answers), findings.weak_objects(answers)
    worst = confusions.groupby("in_gallery").head(_CONFUSIONS)
    worst = worst.assign(rows=[rows[:_EXAMPLES] for rows in worst["rows"]])
    turned = own[own["right"] & own["rotation"].notna()].sort_values("degrees", ascending=False)
    some_turned = findings.spread(turned, _TURNED)
    shown = answers.loc[sorted({*worst["rows"].explode(), *weak["row"][:_WEAK_OBJECTS], *some_turned.index})]
    photographed = list(own["object"].unique())
    searched = None if about["objects"] <= _MOST_SEARCHED else [*dict.fromkeys([*weak["object"], *photographed])]
    duplicates = gallery.near_duplicates(among=searched and searched[:_MOST_SEARCHED])
    alike = [set(pair["objects"]) for pair in duplicates]
    tried = _tried(gallery, answers, weak["row"].tolist(), [rows[0] for rows in worst["rows"][~worst["in_gallery"]]])
    write_page(
        target,
        "gallery_evaluation.html",
        name=gallery.folder.name,
        about=about,
        folder=shlex.quote(str(gallery.folder)),
        source=shlex.join(source),
        own=len(own),
        unknown=scores["strangers"],
        unreadable=scores["unreadable"][:_UNREADABLE],
        unreadable_count=len(scores["unreadable"]),
        photographed=len(photographed),
        are_views=bool(own["is_view"].any()),
        headlines={key: _headline(key, metrics[key]) for key in MEANINGS if key in metrics},
        photographs=_photographs(shown.assign(caption=pd.Series(captions.distinct(addresses(answers)))[shown.index])),
        views=tiles.ViewPictures(gallery),
        wrong=int((~own["right"]).sum()),
        refused=int((own["right"] & ~own["known"]).sum()),
        accepted=int((answers["known"] & ~answers["in_gallery"]).sum()),
        pairs=int(confusions["in_gallery"].sum()),
        confusions=[_confusion(gallery, answers, one, alike) for one in worst.to_dict("records")],
        weak_count=len(weak),
        tried=tried,
        advised=[one for one in tried.values() if one["command"]],
        weak=[_weak_object(gallery, answers, one) for one in weak[:_WEAK_OBJECTS].to_dict("records")],
        duplicate_count=len(duplicates),
        duplicates=duplicates[:_DUPLICATES],
        searched_all=searched is None,
        curve=_curve(findings.trade_off(answers), metrics) if len(own) else None,
        calibrations=scores["calibrations"],
        offered=offered,
        could_answer_more=bool(offered and fits[offered]["answered"] > scores["answered"]),
        far_off=int((turned["degrees"] >= 20).sum()),
        turned_count=len(turned),
        turned=_turned(gallery, some_turned),
    )


def _headline(key: str, metric: Metric) -> dict[str, str | None]:
    shown = ("{:.1f}°" if key.endswith("degrees") else "{:.1%}").format
    (title, meaning), interval = MEANINGS[key], metric.interval and " to ".join(map(shown, metric.interval))
    return {"title": title, "meaning": meaning, "value": shown(metric.value), "chance": None, "interval": interval}


def _photographs(rows: pd.DataFrame) -> dict[int, dict[str, Any]]:
    pictures, named = tiles.photographs(rows), rows.assign(name=image_names(rows) if len(rows) else None)
    columns = named[["name", "caption", "known", "confidence", "reason"]].to_dict("index")
    return {row: one | {"picture": pictures.get(row)} for row, one in columns.items()}


def _view_of(gallery: Gallery, answer: pd.Series) -> int:
    """The true object's nearest view, or its first if it was no candidate."""
    found = [one["view"] for one in answer["candidates"] if one["object"] == answer["object"]]
    return found[0] if found else gallery.views(answer["object"])[0].id


def _tried(gallery: Gallery, answers: pd.DataFrame, missed: list[int], unknown: list[int]) -> dict[int, dict[str, Any]]:
    """The trials of the first few of these rows. One that helps has the ``command`` that makes it a view."""
    # No command adds a frame, a box or a masked image by itself.
    is_file = np.array([set(one) == {"path"} for one in addresses(answers)]) & column(answers, "mask").isna()
    rows = [row for row in missed[:_WEAK_OBJECTS] if is_file[row]][:_TRIED_VIEWS]
    rows += [row for row in unknown if is_file[row]][:_TRIED_OBJECTS]
    found = {}
    for row, trial in trials.try_adding(gallery.folder, answers, rows).items():
        name, file = answers["object"][row], Path(answers["path"][row]).expanduser().absolute()
        command = shlex.join(["discnn", "gallery", "add", str(gallery.folder), str(file), "--object", name])
        found[row] = trial._asdict() | {"object": name, "command": command if trial.helps else None}
    return found


def _confusion(gallery: Gallery, answers: pd.DataFrame, found: dict[str, Any], alike: list[set[str]]) -> dict[str, Any]:
    surest = answers.loc[found["rows"][0]]
    return found | {
        "of": int((answers["object"] == found["object"]).sum()),
        "wrong_view": surest["candidates"][0]["view"],
        "right_view": _view_of(gallery, surest) if found["in_gallery"] else None,
        "are_duplicates": {found["object"], found["guess"]} in alike,
    }


def _weak_object(gallery: Gallery, answers: pd.DataFrame, found: dict[str, Any]) -> dict[str, Any]:
    return found | {
        "view": _view_of(gallery, answers.loc[found["row"]]),
        "views": len(gallery.views(found["object"])),
    }


def _curve(trade_off: pd.DataFrame, metrics: dict[str, Metric]) -> dict[str, Any]:
    lowest = trade_off["precision"][trade_off["answered"] >= 0.1].min()
    keys = ("answered", "answered_precision", "unknown_refused")
    return {
        "points": findings.spread(trade_off, _CURVE_POINTS).to_dict("records"),
        "floor": next(floor for floor in (0.9, 0.8, 0.5, 0.0) if floor <= lowest or not floor),
        "now": [metrics[key].value if key in metrics else None for key in keys],
    }


def _turned(gallery: Gallery, rows: pd.DataFrame) -> list[dict[str, Any]]:
    of_views = {view.id: view.rotation for name in rows["object"].unique() for view in gallery.views(name)}
    return [
        {
            "row": row,
            "object": answer["object"],
            "view": (view := answer["candidates"][0]["view"]),
            "degrees": None if pd.isna(answer["degrees"]) else answer["degrees"],
            "axes": tiles.axes(answer["rotation"]),
            "view_axes": tiles.axes(of_views[view]),
            "true_axes": tiles.axes(truth),
        }
        for (row, answer), truth in zip(rows.iterrows(), to_quaternions(orientations(rows)), strict=True)
    ]
