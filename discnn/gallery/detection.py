"""From a photograph to its objects: the detector's boxes, each named as ``identify`` would name it."""

from functools import partial

import numpy as np
from PIL import Image

from discnn.gallery import boxes, calibration, locating, sources
from discnn.gallery.answers import SURE_BOX, Answer, Candidate, Detection
from discnn.gallery.heads import DETECTOR, Heads, head_names
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Store
from pairs.cpus import map_on_cores
from pairs.errors import InputError
from pairs.images import Picture

LONGEST_SIDE = 2688  # no detail beyond this is used, so a larger photograph can be scaled down as it is read
_CANDIDATES = 3
_STRAY_SHARE = 0.1  # where the detector gives all other objects less, the pose head chooses among the meshes
_MESHES_A_BOX, _WORTH_A_POSE = 2, 0.2  # the least product of a box's score and a name's chance
_NAME_WEIGHT = 0.2
_UNEXPLAINED = "no pose explains it well"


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
    if meshes := _meshes_alone(heads, shares):
        chances = {name: shares[name] for name in meshes}
        answer = _as_answer(store, meshes[0], shares[meshes[0]])
    else:
        # Templates are slow. They are needed only to verify a mesh that the detector's name cannot speak for.
        answer = _identified(store, recognizer, _cropped(picture.pixels, box), orient=not heads.is_current)
        chances = {answer.object: max(answer.confidence, shares.get(answer.object, 0))}
    likely = [name for name, chance in chances.items() if score * chance >= _WORTH_A_POSE]
    if not (surfaces := {name: surface for name in likely if (surface := heads.surface(store, name))}):
        return _boxed(answer, box, score)
    if not (located := locating.locate(recognizer.pose_reader(store), picture, surfaces, box, score)):
        return None
    name, chance = _likeliest(chances, {name: one.odds for name, one in located.items()})
    # A pose fits any twin of that shape, so it cannot lift a doubt that comes from the crop's colours or print.
    chance = chance if meshes else min(chance, chances[name])
    answer = answer if name == answer.object else _as_answer(store, name, shares[name])
    is_named = chance >= calibration.threshold(store.setting("calibration"))
    found = _posed(Answer(answer, known=is_named, confidence=chance), located[name])
    if picture.intrinsics:
        found |= {"pose": located[name].pose.tolist(), "pose_confidence": located[name].pose_confidence}
        found |= {"symmetries": count} if (count := len(surfaces[name].viewpoints.mesh.symmetries)) > 1 else {}
    return found


def _meshes_alone(heads: Heads, shares: dict[str, float]) -> list[str]:
    """The likeliest meshes, if the detector gives the box to hardly any other object."""
    meshes = [name for name in sorted(shares, key=shares.__getitem__, reverse=True) if heads.has_surface(name)]
    stray = sum(shares.values()) - sum(map(shares.__getitem__, meshes))
    return meshes[:_MESHES_A_BOX] if meshes and stray < min(_STRAY_SHARE, shares[meshes[0]]) else []


def _likeliest(before: dict[str, float], explained: dict[str, float]) -> tuple[str, float]:
    """By Bayes's rule: each name's chance, times the odds that its pose explains the box. Other names keep theirs."""
    after = {name: before[name] * odds for name, odds in explained.items()}
    best = max(after, key=after.__getitem__)
    return best, after[best] / (sum(after.values()) + max(1 - sum(map(before.__getitem__, after)), 0))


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
    reason = found.pop("reason", _UNEXPLAINED)
    found["known"] = answer.known and located.confidence >= SURE_BOX
    found["confidence"] = located.confidence * answer.confidence
    return found if found.known else Detection(found, reason=reason)


def _as_answer(store: Store, name: str, share: float) -> Answer:
    """The detector's name is worth little until a pose has checked it."""
    view = store.views(name)[0]
    candidates = [Candidate(object=name, score=round(share, 5), view=view.id, source=view.source)]
    about = {"object": name, "category": view.category, "fields": store.fields(name)}
    return Answer(
        about, known=False, confidence=share * locating.LEAST_ODDS, reason=_UNEXPLAINED, candidates=candidates
    )


def _cropped(pixels: np.ndarray, corners: np.ndarray) -> Picture:
    left, top = np.minimum(np.rint(corners[:2]), np.array(pixels.shape[1::-1]) - 1).astype(int).tolist()
    right, bottom = np.maximum(np.rint(corners[2:]), [left + 1, top + 1]).astype(int).tolist()
    picture = sources.as_picture(Image.fromarray(pixels[top:bottom, left:right]))
    return picture._replace(box=(left, top, right, bottom))
