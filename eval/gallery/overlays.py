"""A whole photograph for a page, with its boxes. Places are in the upright original's pixels."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from discnn.gallery import frames
from discnn.gallery.answers import Detections
from discnn.gallery.cameras import Cameras
from discnn.gallery.frames import Frame
from eval.gallery import tiles

_READ_SIDE, _SHOWN_SIDE = 2048, 1280
_MARGIN = 0.12  # of a crop's box, on each side
_LETTER = 0.6  # a letter's width, of the font's size


class Mark(NamedTuple):
    """A box to draw. ``kind`` is its CSS class. ``name`` follows the ``label`` where there is room for it."""

    box: Sequence[float]
    kind: str
    title: str
    label: str = ""
    name: str = ""
    hue: int | None = None


def read_again(results: Sequence[Detections]) -> Iterator[tuple[int, Frame]]:
    """The place of each result whose file can still be read, and its pixels."""
    keys = {(result.path, result.frame): place for place, result in enumerate(results)}
    table = pd.DataFrame(list(keys), columns=["path", "frame"], dtype=object)
    for frame in frames.whole(table, _READ_SIDE, Cameras("none"), title="Drawing") if keys else ():
        yield keys[frame.address["path"], frame.address.get("frame")], frame


def drawn(frame: Frame, marks: Sequence[Mark], poses: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """What the template's macro ``scene`` takes."""
    return {
        "uri": tiles.photograph(frame.pixels, _SHOWN_SIDE).uri,
        "size": frame.size,
        "marks": [_laid_out(mark, frame.size) for mark in marks],
        "poses": poses,
    }


def _laid_out(mark: Mark, size: tuple[int, int]) -> dict[str, Any]:
    """The label stands inside the box's top left corner, so that it covers no neighbour."""
    left, top, right, bottom = mark.box
    font = float(np.clip((right - left) / 2.5, size[0] / 70, size[0] / 42))
    whole = f"{mark.label} {mark.name}".strip()
    text = whole if (len(whole) + 0.5) * _LETTER * font <= right - left else mark.label
    places = {"x": left, "y": top, "width": right - left, "height": bottom - top, "font": font}
    places["text_width"] = (len(text) + 0.6) * _LETTER * font
    return mark._asdict() | {"text": text} | {key: round(value, 1) for key, value in places.items()}


def crop(frame: Frame, box: Sequence[float]) -> tuple[tiles.Photograph, list[float]]:
    """A box with a little of its surroundings, and the box's x, y, width and height on that picture's tile."""
    pixels = frame.pixels
    corners = np.reshape(box, (2, 2)) * np.divide(pixels.shape[1::-1], frame.size)
    margin = _MARGIN * np.ptp(corners, axis=0).max() + 1
    low, high = (corners + np.array([[-margin], [margin]])).round().clip(0, pixels.shape[1::-1]).astype(int)
    on_tile = 50 + (corners - (low + high) / 2) * 100 / (high - low).max()
    outline = [*on_tile[0], *on_tile[1] - on_tile[0]]
    return tiles.photograph(pixels[low[1] : high[1], low[0] : high[0]]), np.round(outline, 1).tolist()
