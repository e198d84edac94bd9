"""The page of ``identify``: each photograph with its candidates, and what matched."""

import heapq
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from discnn.gallery.answers import Answer
from discnn.gallery.api import Gallery
from discnn.gallery.sources import place_of, read_photographs
from eval.gallery import captions, tiles
from eval.report.page import write_page
from pairs.io.files import check_output
from pairs.manifest import addresses

MOST_PHOTOGRAPHS = 200
_MOST_CANDIDATES = 5


def identify_with_page(
    gallery: Gallery, images: Iterable[Path | pd.DataFrame], k: int, page: Path, **options: Any
) -> list[Answer]:
    """Answer as ``Gallery.identify`` does, and write a page. Of very many photographs it shows the least sure."""
    check_output(page, ".html", mark=b"<title>Identified: ")
    answers: list[Answer] = []
    kept: list[tuple[float, int, tiles.Photograph, list]] = []
    asked = [read_photographs(source) for source in images]
    for picture, answer in gallery.identify_each(asked, k, points=True, **options):
        points = [candidate.pop("points") for candidate in answer.candidates][:_MOST_CANDIDATES]
        heapq.heappush(kept, (-answer.confidence, len(answers), tiles.photograph(picture.pixels), points))
        if len(kept) > MOST_PHOTOGRAPHS:
            heapq.heappop(kept)
        answers.append(answer)
    names, rows = captions.distinct(answers), [address for table in asked for address in addresses(table)]
    answered = {place_of(_without_frame(answer)) for answer in answers}
    places = dict.fromkeys(place_of(_without_frame(address)) for address in rows)
    write_page(
        page,
        "gallery_identify.html",
        name=gallery.folder.name,
        about=gallery.summary(),
        count=len(answers),
        unreadable=[place for place in places if place not in answered],
        known=sum(answer["known"] for answer in answers),
        answers=[
            _shown(answers[at], names[at], small, points)
            for _, at, small, points in sorted(kept, key=lambda one: one[1])
        ],
        views=tiles.ViewPictures(gallery),
        dots=tiles.dots,
    )
    return answers


def _without_frame(address: Mapping[str, Any]) -> dict[str, Any]:
    """A video that was sampled at another rate has been answered all the same."""
    return {key: address[key] for key in ("path", "box") if key in address}


def _shown(answer: Answer, name: str, picture: tiles.Photograph, points: list) -> dict[str, Any]:
    return answer | {
        "name": name,
        "picture": picture,
        "axes": tiles.axes(answer.rotation if answer.known else None),
        "candidates": [one | {"points": own} for one, own in zip(answer["candidates"], points, strict=False)],
    }
