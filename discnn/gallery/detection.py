"""From a photograph to its objects: the detector's boxes, each named as ``identify`` would name it."""

from functools import partial

import numpy as np
from PIL import Image

from discnn.gallery import boxes, sources
from discnn.gallery.answers import SURE_BOX, Detection
from discnn.gallery.heads import DETECTOR, head_names
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import DETECTOR_MODEL, Store
from discnn.models.patch_features import patch_features
from pairs.cpus import map_on_cores
from pairs.errors import InputError
from pairs.images import Picture

LONGEST_SIDE = 2688  # no detail beyond this is used, so a larger photograph can be scaled down as it is read
_CANDIDATES = 3


def check_trained(store: Store) -> None:
    if DETECTOR not in head_names(store):
        raise InputError(f"{store.folder} has not been trained to detect. Run: discnn gallery train {store.folder}")


def find_boxes(store: Store, recognizer: Recognizer, pixels: np.ndarray) -> boxes.Boxes:
    heads = recognizer.heads(store)
    assert heads is not None
    return boxes.find(
        pixels,
        recognizer.encoder(store, DETECTOR_MODEL).framing.size,
        lambda tile: patch_features(recognizer.encoder(store, DETECTOR_MODEL), tile),
        partial(heads.run, DETECTOR),
    )


def cropped(pixels: np.ndarray, corners: np.ndarray) -> Picture:
    left, top = np.minimum(np.rint(corners[:2]), np.array(pixels.shape[1::-1]) - 1).astype(int).tolist()
    right, bottom = np.maximum(np.rint(corners[2:]), [left + 1, top + 1]).astype(int).tolist()
    picture = sources.as_picture(Image.fromarray(pixels[top:bottom, left:right]))
    return picture._replace(box=(left, top, right, bottom))


def detect(store: Store, recognizer: Recognizer, picture: Picture) -> list[Detection]:
    """The surest box first. Boxes are in the picture's pixels. It uses all cores."""
    check_trained(store)
    found = find_boxes(store, recognizer, picture.pixels)

    def named(row: int) -> Detection:
        crop = cropped(picture.pixels, found.corners[row])
        ranked = recognizer.ranking(store, crop, recognizer.features(store, crop), orient=False)(_CANDIDATES, None)
        answer, score = recognizer.answer(store, ranked, _CANDIDATES), float(found.scores[row])
        known = answer.known and score >= SURE_BOX
        own = {"known": known, "confidence": score * answer.confidence}
        return Detection({"box": found.corners[row].tolist(), "box_confidence": score} | answer | own)

    return [one for _, one in map_on_cores(named, range(len(found.scores)))]
