"""From a photograph to its objects: the detector's boxes, each named as ``identify`` would name it."""

from discnn.gallery.answers import Detection
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Store
from pairs.errors import InputError
from pairs.images import Picture

LONGEST_SIDE = 2688  # no detail beyond this is used, so a larger photograph can be scaled down as it is read


def check_trained(store: Store) -> None:
    if not store.setting("heads"):
        raise InputError(f"{store.folder} has not been trained to detect. Run: discnn gallery train {store.folder}")


def detect(store: Store, recognizer: Recognizer, picture: Picture) -> list[Detection]:
    """The surest box first. Boxes are in the picture's pixels. It uses all cores."""
    check_trained(store)
    raise NotImplementedError
