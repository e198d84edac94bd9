"""A gallery's answers to labelled photographs, which both ``evaluate`` and ``calibrate`` go by.

A calibration's photographs are kept in the gallery as the model saw them. So after a change they can be answered
again, and the threshold refitted, without their files.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from safetensors.numpy import load, save

from discnn.gallery import calibration, locating, sources
from discnn.gallery.confidence import confidence
from discnn.gallery.features import Features
from discnn.gallery.names import Name, Names
from discnn.gallery.ranking import Ranked
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Label, Store
from discnn.metrics.search import unit
from pairs.cpus import map_on_cores
from pairs.errors import InputError, some
from pairs.images import Picture
from pairs.io.progress import progress, warn
from pairs.readers.words import spelling
from pairs.rotations import orientations

# A photograph's ranked objects, and those that it would get if the gallery lacked its true object.
_Rankings = tuple[list[Ranked], list[Ranked]]


class Outcome(NamedTuple):
    """A labelled photograph's answer, judged.

    ``rank`` is the true object's place among five candidates, from 1, and infinite if it is not there. ``is_view``
    marks a photograph that is itself in the gallery. ``confidence_without`` is the confidence of the answer that the
    gallery would give if it lacked the true object. ``weight`` is how much it counts towards a calibration.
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
    weight: float
    confidence_without: float


def _rankings(store: Store, recognizer: Recognizer, picture: Picture, features: Features, truth: str) -> _Rankings:
    ranking = recognizer.ranking(store, picture, features)
    return ranking(5, None), ranking(1, truth) if store.has_object(truth) else []


def _judge(store: Store, recognizer: Recognizer, rankings: _Rankings, label: Label) -> Outcome:
    answer, without, truth = recognizer.answer(store, rankings[0], 5), rankings[1], label.object
    names, in_gallery = [one.object for one in answer.candidates], store.has_object(truth)
    return Outcome(
        *(answer.object, answer.known, answer.confidence, answer.reason, answer.candidates, answer.rotation),
        right=answer.object == truth,
        rank=names.index(truth) + 1 if truth in names else np.inf,
        in_gallery=in_gallery,
        is_view=store.has_view(truth, label.digest),
        digest=label.digest,
        weight=label.weight,
        confidence_without=confidence(without).value if without else np.nan,
    )


def ask(store: Store, recognizer: Recognizer, table: pd.DataFrame, keep: bool = False) -> pd.DataFrame:
    """The readable rows of a table from ``sources.read_labelled``, with the columns of an ``Outcome``.

    Objects are spelled as the gallery spells them. With ``keep``, the photographs replace those that it has kept.
    """
    names, categories, outcomes = sources.names_of(table), store.objects(), {}
    objects = list(map(Names(categories).match(names).__getitem__, names))
    if doubtful := {name.full for name, own in zip(names, objects, strict=True) if _differ(name, categories.get(own))}:
        warn(f"These count as the gallery's objects of that name in another category: {some(sorted(doubtful))}.")
    # The boxes of one image, or the frames of one video, share a camera and a light, and so tell less.
    weights = (table.groupby("path")["path"].transform("size") ** -0.5).tolist()
    is_oriented = not keep and not np.isnan(orientations(table)).all()  # else no rotation is scored, so none is sought
    if keep:
        store.forget_photographs()

    def work(one: tuple[int, Picture]) -> tuple[_Rankings, bytes]:
        picture, features = one[1], recognizer.features(store, one[1])
        packed = _packed(picture, features) if keep else b""
        ranked, without = _rankings(store, recognizer, picture, features, objects[one[0]])
        if is_oriented:
            look = locating.later_glance(store, recognizer, picture)
            ranked, _ = locating.with_best_located(store, recognizer, picture, ranked, look)
        return (ranked, without), packed

    with closing(map_on_cores(work, sources.pictures(table, "Identifying"))) as results:
        for (row, picture), (rankings, packed) in results:
            category = categories.get(objects[row], names[row].category)
            label = Label(sources.digest(picture), objects[row], category, weights[row])
            outcomes[row] = _judge(store, recognizer, rankings, label)
            if keep and not outcomes[row].is_view:
                store.keep_photograph(label, packed)
    rows = list(outcomes)
    return table.assign(object=objects).iloc[rows].assign(**pd.DataFrame(outcomes.values(), table.index[rows]))


def _differ(name: Name, category: str | None) -> bool:
    return bool(name.category and category and spelling(name.category) != spelling(category))


def independent(answers: pd.DataFrame) -> pd.DataFrame:
    """The photographs that are evidence for a threshold: no view of the gallery, and no picture twice."""
    return answers[~answers["is_view"]].drop_duplicates("digest")


def calibrate(store: Store, recognizer: Recognizer, table: pd.DataFrame, precision: float, force: bool) -> dict:
    """Fit the threshold, and keep it with its photographs. Returns what ``Gallery.calibrate`` does."""
    calibration.check(len(table), precision)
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
    if not (kept := store.photographs()) or store.is_empty:
        store.set("calibration", None if store.is_empty and not kept else old | {"is_shown": False})
        return
    answers = pd.DataFrame(_kept_outcomes(store, recognizer, kept))
    # A photograph becomes a view because it was missed. The others then flatter the gallery, and show nothing.
    is_fair, answers = not answers["is_view"].any(), independent(answers)
    threshold, is_shown = calibration.refit(answers, old["precision"], old["threshold"], is_fair)
    store.set("calibration", old | {"threshold": threshold, "is_shown": is_shown})
    answered = (answers["confidence"] >= threshold)[answers["in_gallery"]]
    if not is_shown or answered.mean() < calibration.LEAST_ANSWERED:
        cause = "was refitted to its photographs" if is_shown else "is stale: its photographs no longer show it"
        share = f" The gallery now answers {answered.mean():.0%} of those of its objects." if len(answered) else ""
        warn(f"The calibration for {old['precision']} {cause}.{share} Run gallery calibrate with new photographs.")


def _kept_outcomes(store: Store, recognizer: Recognizer, kept: list[Label]) -> Iterator[Outcome]:
    names = Names(store.objects())

    def truth(label: Label) -> str:
        """Empty unless the gallery surely has this object: another may have taken a removed one's name."""
        return names.surely(Name(label.object, label.category)) or ""

    def work(label: Label) -> _Rankings:
        picture, features = _unpacked(store.photograph(label))
        if features.for_heads is None and recognizer.heads(store):  # it was kept before the gallery was trained
            features = recognizer.features(store, picture)
        return _rankings(store, recognizer, picture, features, truth(label))

    with progress("Refitting the calibration", len(kept)) as bar, closing(map_on_cores(work, kept)) as results:
        for label, rankings in results:
            yield _judge(store, recognizer, rankings, label._replace(object=truth(label)))
            bar.advance()


def _packed(picture: Picture, features: Features) -> bytes:
    Image.fromarray(picture.pixels).save(jpeg := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    tokens = features.patch_tokens * (127 / abs(features.patch_tokens).max(axis=2, keepdims=True).clip(1e-6))
    given: Iterable = {"mask": picture.mask, "crop": picture.box, "for_heads": features.for_heads}.items()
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
    return picture, Features(stored["embedding"], tokens, stored["box"], stored["outline"], stored.get("for_heads"))
