"""Running the detector over photographs and videos."""

from collections.abc import Iterator

from discnn.gallery import detection
from discnn.gallery.answers import Detections
from discnn.gallery.frames import GivenIntrinsics, Images
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Store


def detect_each(
    store: Store, recognizer: Recognizer, images: Images, intrinsics: GivenIntrinsics, fps: float | None
) -> Iterator[Detections]:
    detection.check_trained(store)
    raise NotImplementedError
