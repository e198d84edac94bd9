"""A gallery's cut-outs and synthetic scenes with their labels, for ``inspect`` and for the report on its training."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from discnn.config.heads import HeadSettings
from discnn.data.synthetic_scenes.canvas import BACKGROUND, UNKNOWN, Scene
from discnn.data.synthetic_scenes.maker import SceneMaker
from discnn.data.synthetic_scenes.subjects import Subject, cutout_of
from discnn.gallery.cast import scene_maker
from discnn.gallery.storage import transaction
from eval.gallery import tiles
from eval.report.page import data_uri, write_page
from pairs.io.files import check_output

T = TypeVar("T")
_SIDES = {"wide": 336, "close": 224, "posed": 168}
_MOST_CUTOUTS, _VIEWS_AN_OBJECT, _CUTOUT_SIDE = 240, 3, 128
_SCENES_TO_INSPECT, _LABELS_A_SIDE = 10, 84
_GREYS = {BACKGROUND: 24, UNKNOWN: 255}
_HOW = {"mesh": "mesh", "cutout": "plain backdrop", "crop": "whole image", "photograph": "guessed"}


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most ``most``, evenly spaced from the first to the last."""
    return [items[place] for place in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def inspect_gallery(folder: Path, page: Path, settings: HeadSettings) -> dict[str, object]:
    """Write the page of ``inspect GALLERY``, and count the shown views by how their outlines were found."""
    check_output(page, ".html", mark=b"<title>Synthetic scenes: ")
    with transaction(folder) as store:
        maker = scene_maker(store, settings)
        shown, drawn = cutouts(maker.subjects), scenes(maker, _SCENES_TO_INSPECT)
        counts = store.counts()
    write_page(page, "gallery_scenes.html", name=folder.name, settings=settings, cutouts=shown, scenes=drawn)
    return {**counts, "guessed_outlines": shown["guessed"], "page": str(page)}


def cutouts(subjects: Sequence[Subject], first: Sequence[str] = ()) -> dict[str, Any]:
    """What the template's macro of this name takes. The objects that are named ``first`` are never left out."""
    chosen = [one for one in subjects if one.name in first]
    chosen += spread([one for one in subjects if one.name not in first], max(_MOST_CUTOUTS - len(chosen), 0))
    each = max(min(_VIEWS_AN_OBJECT, _MOST_CUTOUTS // len(chosen)), 1)
    shown = [tile for subject in chosen for tile in _cutouts_of(subject, each)]
    guessed = list(dict.fromkeys(one["object"] for one in shown if one["how"] == _HOW["photograph"]))
    return {"tiles": shown, "objects": len(chosen), "of": len(subjects), "guessed": guessed}


def _cutouts_of(subject: Subject, most: int) -> list[dict[str, Any]]:
    found = []
    if subject.mesh:
        rng = np.random.default_rng(0)
        found.append((subject.look(rng, 0).draw(rng, _CUTOUT_SIDE, 0).pixels, _HOW["mesh"]))
    for read in spread([*subject.views, *subject.photographs], most - len(found)):
        cutout = cutout_of(read)
        is_masked = cutout.kind == "cutout" and read().mask is not None
        mask = "keypoints" if read in subject.photographs else "mask"
        found.append((cutout.pixels, mask if is_masked else _HOW[cutout.kind]))
    return [{"object": subject.name, "how": how, "picture": _on_chequers(pixels)} for pixels, how in found]


def _on_chequers(pixels: np.ndarray) -> tiles.Photograph:
    """What was cut away shows faintly through the squares."""
    squares = 120 + 40 * ((np.indices(pixels.shape[:2]) * 16 // max(pixels.shape[:2])).sum(axis=0) % 2)
    alpha = np.maximum(pixels[..., 3:] / 255, 0.15)
    return tiles.photograph((alpha * pixels[..., :3] + (1 - alpha) * squares[..., None]).astype(np.uint8), _CUTOUT_SIDE)


def scenes(maker: SceneMaker, count: int) -> dict[str, list[dict[str, Any]]]:
    """So many scenes of each kind that the gallery has, for the template's macro of this name."""
    own, meshes = spread(maker.subjects, count), spread([one for one in maker.subjects if one.mesh], count)
    drawn = {
        "wide": [maker.wide(_SIDES["wide"], number) for number in range(count)],
        "close": [maker.close(_SIDES["close"], own[number % len(own)], number + 1) for number in range(count)],
        "posed": [maker.posed(_SIDES["posed"], meshes[n % len(meshes)], n) for n in range(count if meshes else 0)],
    }
    names = {one.number: one.name for one in maker.subjects} | {UNKNOWN: "unknown"}
    return {kind: [_labelled(scene, names) for scene in some] for kind, some in drawn.items() if some}


def square(scene: Scene) -> tiles.Photograph:
    """Stretched, as the backbone is given it."""
    return tiles.photograph(cv2.resize(scene.pixels, (int(scene.size.max()),) * 2))


def _labelled(scene: Scene, names: dict[int, str]) -> dict[str, Any]:
    labels, boxes = scene.labels(_LABELS_A_SIDE), list[dict[str, Any]]()
    for row in np.unique(labels.instance[labels.instance >= 0]):
        one = scene.instances[row]
        left, top, right, bottom = (100 * np.divide(one.box, np.tile(scene.size, 2))).round(1).tolist()
        name = f"a look-alike of {names[one.object]}" if one.is_lookalike and one.object >= 0 else names[one.object]
        boxes.append({"at": (left, top, right - left, bottom - top), "colour": _colour(one.object), "name": name})
        boxes[-1] |= {"is_main": one.is_main, "is_lookalike": one.is_lookalike}
    numbers, at = np.unique(labels.object, return_inverse=True)
    objects = np.array([_colour(number) for number in numbers], np.uint8)[at.reshape(labels.object.shape)]
    # On a view, the third coordinate only counts the views, in steps of 4.
    places = np.dstack([labels.place[..., :2], (labels.place[..., 2] + 2) % 4 - 2]).clip(-1, 1)
    places = np.where(labels.instance[..., None] >= 0, 127.5 * (places + 1), _GREYS[BACKGROUND]).astype(np.uint8)
    main = [one["name"] for one in boxes if one["is_main"]]
    return {
        "caption": main[0] if main else f"{len(boxes)} object{'' if len(boxes) == 1 else 's'}",
        "picture": square(scene),
        "boxes": boxes,
        "objects": data_uri(objects),
        "places": data_uri(places),
    }


def _colour(number: int) -> list[int]:
    """Steps of the golden ratio keep the hues of near numbers apart."""
    if number < 0:
        return [_GREYS[number]] * 3
    return cv2.cvtColor(np.array([[[number * 0.618 % 1 * 180, 220, 245]]], np.uint8), cv2.COLOR_HSV2RGB)[0, 0].tolist()
