"""From a photograph to its objects: the detector's boxes, each named as ``identify`` would name it."""

from functools import partial

import numpy as np
from PIL import Image

from discnn.gallery import boxes, calibration, locating, sources
from discnn.gallery.answers import SURE_BOX, Answer, Candidate, Detection
from discnn.gallery.heads import DETECTOR, head_names
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Store
from pairs.cpus import map_on_cores
from pairs.errors import InputError
from pairs.images import Picture

LONGEST_SIDE = 2688  # no detail beyond this is used, so a larger photograph can be scaled down as it is read
_CANDIDATES = 3
_SURE_SHARE = 0.9  # a mesh that the detector names so surely goes straight to the pose head, which checks the name
_WORTH_A_POSE, _NAME_WEIGHT = 0.3, 0.2


def check_trained(store: Store) -> None:
    if DETECTOR not in head_names(store):
        raise InputError(f"{store.folder} has not been trained to detect. Run: discnn gallery train {store.folder}")


def detect(store: Store, recognizer: Recognizer, picture: Picture) -> list[Detection]:
    """The surest box first. Boxes are in the picture's pixels. It uses all cores."""
    check_trained(store)
    found = boxes.find(recognizer.detector(store), picture.pixels)
    describe = partial(_described, store, recognizer, picture)
    described = [one for _, one in map_on_cores(lambda row: describe(*row), zip(*found, strict=True)) if one]
    kept: list[Detection] = []
    for one in sorted(described, key=lambda one: -one.box_confidence):
        # A pose moves its box, so the boxes of an object's parts may have become one.
        same = np.reshape([other.box for other in kept if other.object == one.object], (-1, 4))
        if not (boxes.overlaps(np.array(one.box), same)[0] >= boxes.SAME_OBJECT).any():
            kept.append(one)
    return kept


def _described(
    store: Store, recognizer: Recognizer, picture: Picture, box: np.ndarray, score: float, embedding: np.ndarray
) -> Detection | None:
    """None for a box that is named as a mesh, and that no pose of it explains."""
    heads = recognizer.heads(store)
    assert heads is not None
    # After a change the detector's own names are out of date: it would give a removed object to its look-alike.
    shares = heads.shares(embedding) if heads.is_current else {}
    guess = max(shares, key=shares.__getitem__, default="")
    if shares.get(guess, 0) >= _SURE_SHARE and heads.surface(store, guess):
        answer = _as_answer(store, guess, shares[guess])
    else:
        # Templates are slow. They are needed only to verify a mesh that the detector's name cannot speak for.
        answer = _identified(store, recognizer, _cropped(picture.pixels, box), orient=not heads.is_current)
    surface, named = heads.surface(store, answer.object), max(answer.confidence, shares.get(answer.object, 0))
    if not surface or named < _WORTH_A_POSE:
        return _boxed(answer, box, score)
    if not (located := locating.locate(recognizer.pose_reader(store), picture, surface, box, score)):
        return None
    is_named = named >= calibration.threshold(store.setting("calibration"))
    found = _posed(Answer(answer, known=is_named, confidence=named), located)
    if picture.intrinsics:
        found |= {"pose": located.pose.tolist(), "pose_confidence": located.pose_confidence}
        found |= {"symmetries": count} if (count := len(surface.viewpoints.mesh.symmetries)) > 1 else {}
    return found


def _identified(store: Store, recognizer: Recognizer, crop: Picture, orient: bool) -> Answer:
    ranking = recognizer.ranking(store, crop, recognizer.features(store, crop), orient)
    answer = recognizer.answer(store, ranking(_CANDIDATES, None), _CANDIDATES)
    return Answer({key: value for key, value in answer.items() if key not in ("rotation", "symmetries")})


def _boxed(answer: Answer, box: np.ndarray, score: float) -> Detection:
    # A crop that is even a little like one of the objects is likelier to be an object at all.
    sure = float((1 - _NAME_WEIGHT) * score + _NAME_WEIGHT * answer.confidence**0.3)
    doubt = {"known": False, "reason": "the box is doubtful"} if answer.known and sure < SURE_BOX else {}
    own = {"box": box.tolist(), "box_confidence": sure}
    return Detection(own | answer | doubt, confidence=sure * answer.confidence)


def _posed(answer: Answer, located: locating.Located) -> Detection:
    found = Detection({"box": located.box.tolist(), "box_confidence": located.confidence} | answer)
    reason = found.pop("reason", "no pose explains it well")
    found["known"] = answer.known and located.confidence >= SURE_BOX
    found["confidence"] = located.confidence * answer.confidence
    return found if found.known else Detection(found, reason=reason)


def _as_answer(store: Store, name: str, share: float) -> Answer:
    view = store.views(name)[0]
    candidates = [Candidate(object=name, score=round(share, 5), view=view.id, source=view.source)]
    about = {"object": name, "category": view.category, "fields": store.fields(name)}
    return Answer(about, known=True, confidence=share, candidates=candidates)


def _cropped(pixels: np.ndarray, corners: np.ndarray) -> Picture:
    left, top = np.minimum(np.rint(corners[:2]), np.array(pixels.shape[1::-1]) - 1).astype(int).tolist()
    right, bottom = np.maximum(np.rint(corners[2:]), [left + 1, top + 1]).astype(int).tolist()
    picture = sources.as_picture(Image.fromarray(pixels[top:bottom, left:right]))
    return picture._replace(box=(left, top, right, bottom))
