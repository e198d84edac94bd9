"""The report of ``gallery train``: whether training worked, and what to fix."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from discnn.config.heads import HeadSettings
from discnn.gallery import training_records
from discnn.gallery.api import Gallery
from discnn.gallery.cast import scene_maker
from discnn.gallery.heads import DETECTOR, head_names
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import transaction
from eval.gallery import fresh_scenes, scene_sheets, tiles
from eval.report.page import write_page
from pairs.errors import InputError

_SCENES, _MOST_CONFUSIONS = 4, 12
_LEAST_NAMED, _LEAST_FOUND = 0.7, 0.5  # below these shares, the page says that training went badly
_LOSSES = {
    "identity/identity": "Which object a patch shows",
    "identity/main": "Whether a patch is on the main object",
    "identity/place": "Where on its object a patch lies",
    "identity/tie": "The tie between two views of one place",
    "detector/score": "Whether a cell is on an object",
    "detector/box": "The box that a cell votes for",
    "detector/identity": "Which object a cell shows",
    "pose/fragment": "Which part of the mesh a cell shows",
    "pose/mask": "Whether a cell is on the mesh",
}


def write_report(folder: Path) -> Path:
    """Test the gallery as it is now, and write the page into its folder ``training``."""
    gallery, recognizer, typed = Gallery(folder, create=False), Recognizer(), shlex.quote(str(folder))
    with transaction(gallery.folder) as store:
        if not ((heads := recognizer.heads(store)) and heads.objects):
            raise InputError(
                f"{folder} is a gallery with no trained objects. To train it: discnn gallery train {typed}\n"
                f"To score it on photographs: discnn evaluate {typed} PHOTOS --out scores.html"
            )
        metrics, changed = training_records.read_metrics(store), training_records.changed_objects(store)
        used = metrics["settings"] if metrics else {}
        backgrounds = path if (path := used.get("backgrounds")) and Path(path).exists() else None
        maker = scene_maker(store, HeadSettings(seed=used.get("seed", 0), backgrounds=backgrounds))
        named = fresh_scenes.named(store, recognizer, maker, [s for s in maker.subjects if s.name in heads.objects])
        boxed = fresh_scenes.boxed(store, recognizer, maker) if DETECTOR in head_names(store) else None
        own = named[~named["is_lookalike"]]
        confusions = _confusions(own)
        for one in confusions:
            one["own_view"] = store.views(one["object"])[0].id
        cutouts = scene_sheets.cutouts(maker.subjects, [one["object"] for one in confusions])
        scenes = scene_sheets.scenes(maker, _SCENES)
    right, right_untrained = (int((own[guess] == own["object"]).sum()) for guess in ("guess", "untrained_guess"))
    write_page(
        page := gallery.folder / training_records.FOLDER / training_records.REPORT,
        "gallery_training.html",
        name=gallery.folder.name,
        folder=shlex.quote(str(gallery.folder)),
        metrics=metrics,
        used=used,
        lost_backgrounds=bool(path) and not backgrounds,
        trained=len(heads.objects),
        tested=own["object"].nunique(),
        changed=changed,
        headlines=_headlines(named, boxed),
        names_badly=right < _LEAST_NAMED * len(own),
        lost=right_untrained - right,
        finds_badly=boxed and boxed["found"] < _LEAST_FOUND * boxed["objects"],
        can_detect=boxed is not None,
        confusions=confusions,
        curves=[_curve(name, points) for name, points in (metrics["curves"] if metrics else {}).items() if points],
        cutouts=cutouts,
        scenes=scenes,
        views=tiles.ViewPictures(gallery),
    )
    return page


def _confusions(own: pd.DataFrame) -> list[dict[str, Any]]:
    """The commonest first, each with its first scene."""
    groups = own[own["guess"] != own["object"]].groupby(["object", "guess"])
    found = [rows.iloc[0].to_dict() | {"count": len(rows)} for _, rows in groups]
    return sorted(found, key=lambda one: -one["count"])[:_MOST_CONFUSIONS]


def _headlines(named: pd.DataFrame, boxed: dict[str, int] | None) -> dict[str, dict[str, str | None]]:
    own, alike = named[~named["is_lookalike"]], named[named["is_lookalike"]]
    right, before = ((own[guess] == own["object"]).sum() for guess in ("guess", "untrained_guess"))
    refused, refused_before = ((~alike[known]).sum() for known in ("known", "untrained_known"))
    counts = {
        "Named rightly": (right, len(own), f"Close scenes of one object. Without training: {before}."),
        "Look-alikes refused": (
            refused,
            len(alike),
            f"An object with other print. Without training: {refused_before}.",
        ),
    }
    if boxed:
        sure = boxed["found"] + boxed["false_finds"]
        counts["Objects found"] = boxed["found"], boxed["objects"], "In wide scenes, by a sure box at an IoU of 0.5."
        counts["Boxes that are right"] = boxed["found"], sure, "The other sure boxes fit no object."
    return {
        title: {"title": title, "value": f"{hits} of {total}", "meaning": meaning, "chance": None, "interval": None}
        for title, (hits, total, meaning) in counts.items()
        if total
    }


def _curve(name: str, points: list[list[float]]) -> dict[str, Any]:
    """``line`` runs through a box of 100 by 100, from step 0 and a loss of 0."""
    steps, losses = np.array(points).T
    places = np.column_stack([steps / steps[-1], 1 - losses / max(losses.max(), 1e-9)]) * 100
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
    figures = {"first": losses[0], "last": losses[-1], "top": losses.max(), "steps": int(steps[-1])}
    return {"name": name, "meaning": _LOSSES.get(name, ""), "line": line} | figures
