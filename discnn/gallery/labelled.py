"""A gallery's answers to labelled photographs, which both ``evaluate`` and ``calibrate`` go by.

A calibration's photographs are kept in the gallery as the model saw them. So after a change they can be answered
again, and the threshold refitted, without the model and without their files.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from safetensors.numpy import load, save

from discnn.gallery import calibration, sources
from discnn.gallery.confidence import confidence
from discnn.gallery.features import Features
from discnn.gallery.names import Name, Names
from discnn.gallery.ranking import Ranked
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Store
from discnn.metrics.search import unit
from pairs.cpus import map_on_cores
from pairs.errors import InputError
from pairs.images import Picture
from pairs.io.progress import progress, warn

MOST_KEPT = 5000
# A photograph's ranked objects, and those that it would get if the gallery lacked its true object.
_Rankings = tuple[list[Ranked], list[Ranked]]


class Outcome(NamedTuple):
    """A labelled photograph's answer, judged.

    ``rank`` is the true object's place among five candidates, from 1, and infinite if it is not there. ``is_view``
    marks a photograph that is itself in the gallery. ``confidence_without`` is the confidence of the answer that the
    gallery would give if it lacked the true object.
    """

    guess: str
    known: bool
    confidence: float
    reason: str | None
    candidates: list[Any]
    rotation: list[float] | None
    right: bool
    rank: float
    in_gallery: bool
    is_view: bool
    digest: bytes
    confidence_without: float


def _rankings(store: Store, recognizer: Recognizer, picture: Picture, features: Features, truth: str) -> _Rankings:
    ranking = recognizer.ranking(store, picture, features)
    return ranking(5, None), ranking(1, truth) if store.has_object(truth) else []


def _judge(store: Store, recognizer: Recognizer, rankings: _Rankings, truth: str, key: bytes) -> Outcome:
    """``truth`` is the photograph's object, and ``key`` its digest."""
    answer, without = recognizer.answer(store, rankings[0], 5), rankings[1]
    names, in_gallery = [one.object for one in answer.candidates], store.has_object(truth)
    return Outcome(
        *(answer.object, answer.known, answer.confidence, answer.reason, answer.candidates, answer.rotation),
        right=answer.object == truth,
        rank=names.index(truth) + 1 if truth in names else np.inf,
        in_gallery=in_gallery,
        is_view=store.has_view(truth, key),
        digest=key,
        confidence_without=confidence(without).value if without else np.nan,
    )


def ask(store: Store, recognizer: Recognizer, table: pd.DataFrame, keep: bool = False) -> pd.DataFrame:
    """The readable rows of a table from ``sources.read_labelled``, with the columns of an ``Outcome``.

    Objects are spelled as the gallery spells them. With ``keep``, the photographs replace those that it has kept.
    """
    names, outcomes = sources.names_of(table), {}
    objects = list(map(Names(store.objects()).match(names).__getitem__, names))
    if keep:
        store.forget_photographs()

    def work(one: tuple[int, Picture]) -> tuple[_Rankings, bytes]:
        picture, features = one[1], recognizer.features(store, one[1])
        packed = _packed(picture, features) if keep else b""
        return _rankings(store, recognizer, picture, features, objects[one[0]]), packed

    with closing(map_on_cores(work, sources.pictures(table, "Identifying"))) as results:
        for (row, picture), (rankings, packed) in results:
            outcomes[row] = _judge(store, recognizer, rankings, objects[row], sources.digest(picture))
            if keep:
                store.keep_photograph(outcomes[row].digest, *names[row], packed)
    rows = list(outcomes)
    return table.assign(object=objects).iloc[rows].assign(**pd.DataFrame(outcomes.values(), table.index[rows]))


def independent(answers: pd.DataFrame) -> pd.DataFrame:
    """The photographs that are evidence for a threshold: no view of the gallery, and no picture twice."""
    return answers[~answers["is_view"]].drop_duplicates("digest")


def calibrate(store: Store, recognizer: Recognizer, table: pd.DataFrame, precision: float, force: bool) -> dict:
    """Fit the threshold, and keep it with its photographs. Returns what ``Gallery.calibrate`` does."""
    calibration.fewest_photographs(precision)
    if len(table) > MOST_KEPT:
        raise InputError(f"{len(table):,} photographs are more than a calibration keeps. Give up to {MOST_KEPT:,}.")
    answers = independent(ask(store, recognizer, table, keep=True))
    try:
        found = calibration.fit(answers, precision, 0 if force else calibration.LEAST_ANSWERED)
    except InputError as error:
        raise InputError(f"{error} The gallery is unchanged.") from None
    store.set("calibration", {"precision": precision, "threshold": found.threshold, "is_shown": True})
    return {"photographs": len(answers), "strangers": int((~answers["in_gallery"]).sum()), **found._asdict()}


def refit(store: Store, recognizer: Recognizer) -> None:
    """Fit a calibrated gallery's threshold again, after its views have changed."""
    if not (old := store.setting("calibration")):
        return
    if store.is_empty:
        store.forget_photographs()
        store.set("calibration", None)
        return
    answers = independent(pd.DataFrame(_kept_outcomes(store, recognizer), columns=Outcome._fields))
    threshold, is_shown = calibration.refit(answers, old["precision"], old["threshold"])
    store.set("calibration", old | {"threshold": threshold, "is_shown": is_shown})
    if len(answers) and not is_shown:
        answered = (answers["confidence"] >= threshold)[answers["in_gallery"]]
        warn(
            f"The calibration's photographs no longer show a precision of {old['precision']}. To reach it, the gallery "
            f"now answers {answered.sum()} of the {len(answered)} that are of its objects. Run gallery calibrate again."
        )


def _kept_outcomes(store: Store, recognizer: Recognizer) -> Iterator[Outcome]:
    kept = {key: Name(object, category) for key, object, category in store.photographs()}
    objects = Names(store.objects()).match(kept.values())

    def work(key: bytes) -> _Rankings:
        return _rankings(store, recognizer, *_unpacked(store.photograph(key)), objects[kept[key]])

    with progress("Refitting the calibration", len(kept)) as bar, closing(map_on_cores(work, kept)) as results:
        for key, rankings in results:
            yield _judge(store, recognizer, rankings, objects[kept[key]], key)
            bar.advance()


def _packed(picture: Picture, features: Features) -> bytes:
    Image.fromarray(picture.pixels).save(jpeg := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    tokens = features.patch_tokens * (127 / abs(features.patch_tokens).max(axis=2, keepdims=True).clip(1e-6))
    given: Iterable = {"mask": picture.mask, "crop": picture.box}.items()
    return save(
        {
            "jpeg": np.frombuffer(jpeg.getvalue(), np.uint8),
            "embedding": features.embedding,
            "tokens": tokens.round().astype(np.int8),
            "box": features.box,
            "outline": features.outline,
            **{name: np.ascontiguousarray(value) for name, value in given if value is not None},
        }
    )


def _unpacked(data: bytes) -> tuple[Picture, Features]:
    stored = load(data)
    crop = tuple(stored["crop"].tolist()) if "crop" in stored else None
    tokens = unit(stored["tokens"].astype(np.float32))
    picture = Picture(np.asarray(Image.open(io.BytesIO(stored["jpeg"].tobytes()))), stored.get("mask"), crop)
    return picture, Features(stored["embedding"], tokens, stored["box"], stored["outline"])
