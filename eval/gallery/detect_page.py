"""The page of ``detect``: a table of counts, and the boxes on each photograph."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from discnn.gallery.answers import Detection, Detections
from discnn.gallery.api import Gallery
from eval.gallery import captions, overlays, tallies, tiles
from eval.gallery.outlines import Outlines
from eval.gallery.overlays import Mark
from eval.report.page import write_page
from pairs.io.files import check_output

MOST_PHOTOGRAPHS = 40
_MOST_WITH_VIEWS = 500
_GOLDEN_ANGLE = 137.5  # sets each object's hue far from its neighbours'


def check(page: Path) -> None:
    check_output(page, ".html", mark=b"<title>Detected: ")


def write(page: Path, gallery: Gallery, results: Sequence[Detections], asked: Sequence[pd.DataFrame]) -> None:
    """``asked`` has the manifests that gave the results. Of very many photographs, an even spread is drawn."""
    objects = tallies.distinct(results)
    counted = tallies.counted(objects)
    numbers = {one.object: number for number, (one, _) in enumerate(counted, 1)}
    places = np.unique(np.linspace(0, len(results) - 1, MOST_PHOTOGRAPHS).round().astype(int))
    chosen, names = [results[place] for place in places], captions.distinct(results)

    outlines = Outlines(gallery, chosen)

    def rows(counted: list[tuple[Detection, int]]) -> list[dict[str, Any]]:
        return [
            {**one, "count": count, "number": (at := numbers[one.object]), "hue": _hue(at)} for one, count in counted
        ]

    photographs = [
        {
            "name": names[places[place]],
            "path": chosen[place].path,
            "scene": overlays.drawn(frame, [_mark(one, numbers) for one in reversed(shown)], outlines(chosen[place])),
            "counts": rows(tallies.counted(shown)),
            "unknown": sum(not one.known for one in shown),
        }
        for place, frame in overlays.read_again(chosen)
        for shown in [tallies.shown(chosen[place].detections)]
    ]
    read = {result.path for result in results}
    write_page(
        page,
        "gallery_detect.html",
        name=gallery.folder.name,
        stills=sum(result.video_counts is None for result in results),
        videos=len({result.path for result in results if result.video_counts is not None}),
        count=len(results),
        known=sum(one.known for one in objects),
        unknown=sum(not one.known for one in objects),
        counts=rows(counted),
        pictures={one.object: _view(gallery, one.object) for one, _ in counted[:_MOST_WITH_VIEWS]},
        unreadable=[path for table in asked for path in table["path"].unique() if path not in read],
        photographs=photographs,
    )


def _hue(number: int) -> int:
    return round(number * _GOLDEN_ANGLE) % 360


def _view(gallery: Gallery, name: str) -> tiles.Photograph:
    return tiles.photograph(np.asarray(gallery.thumbnail(gallery.views(name)[0].id)), 96)


def _mark(one: Detection, numbers: dict[str, int]) -> Mark:
    said = f"{one.object}, confidence {one.confidence:.0%}"
    if not one.known:
        return Mark(one.box, "unknown", f"Unknown: {one.reason}. Nearest: {said}", "?")
    return Mark(one.box, "", said, str(numbers[one.object]), one.object, _hue(numbers[one.object]))
