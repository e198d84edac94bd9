"""Running the detector over photographs and videos."""

from collections.abc import Iterator
from itertools import groupby

from discnn.gallery import detection, frames
from discnn.gallery.answers import Detection, Detections, counts
from discnn.gallery.frames import Frame, GivenIntrinsics, Images
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Store

DEFAULT_FPS = 5


def detect_each(
    store: Store, recognizer: Recognizer, images: Images, intrinsics: GivenIntrinsics, fps: float | None
) -> Iterator[Detections]:
    detection.check_trained(store)
    fps = DEFAULT_FPS if fps is None else fps
    for source in frames.each(images):
        read = frames.whole(source, detection.LONGEST_SIDE, intrinsics, fps)
        for video, run in groupby(read, lambda frame: "time" in frame.address and frame.address["path"]):
            found = ((frame.picture.pixels, detect_in(store, recognizer, frame)) for frame in run)
            if video:
                from discnn.gallery.tracking import follow  # slow to import

                yield from follow(found, fps)
            else:
                yield from (result for _, result in found)


def detect_in(store: Store, recognizer: Recognizer, frame: Frame) -> Detections:
    """One frame by itself, with boxes in the original's pixels."""
    found = detection.detect(store, recognizer, frame.picture)
    placed = [Detection(one, box=frame.in_original(one.box)) for one in found]
    camera = {"intrinsics": list(frame.intrinsics)} if frame.intrinsics else {}
    return Detections(frame.address, size=list(frame.size), **camera, detections=placed, counts=counts(placed))
