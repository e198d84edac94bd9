"""Running the detector over photographs and videos."""

import shlex
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from discnn.gallery import detection, frames
from discnn.gallery.answers import Detection, Detections, counts
from discnn.gallery.cameras import Cameras, GivenIntrinsics
from discnn.gallery.frames import Frame, Images
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Store
from pairs.errors import some
from pairs.images import Picture
from pairs.io.progress import warn
from pairs.lens import Lens, Undistorted
from pairs.mesh import Mesh

DEFAULT_FPS = 5


def detect_each(
    store: Store, recognizer: Recognizer, images: Images, intrinsics: GivenIntrinsics, fps: float | None
) -> Iterator[Detections]:
    detection.check_trained(store)
    cameras, fps = Cameras(intrinsics), DEFAULT_FPS if fps is None else fps
    detector = Detector(store, recognizer, cameras)
    for source in frames.each(images):
        read = frames.whole(source, detection.LONGEST_SIDE, cameras, fps)
        for video, run in groupby(read, lambda frame: "time" in frame.address and frame.address["path"]):
            if video:
                from discnn.gallery.tracking import follow  # slow to import

                yield from follow(((frame.pixels, detector(frame)) for frame in run), fps)
            else:
                yield from map(detector, run)


class Detector:
    """Takes each frame by itself, and gives boxes in the original's pixels, whatever its size and lens."""

    def __init__(self, store: Store, recognizer: Recognizer, cameras: Cameras) -> None:
        self._store, self._recognizer = store, recognizer
        self._may_warn = not cameras.is_declined
        self._untrained = UntrainedMeshes(store, recognizer)

    def __call__(self, frame: Frame) -> Detections:
        picture = Picture(frame.pixels)
        pinhole = frame.lens and Undistorted(picture, frame.lens)
        scale = np.divide(frame.size, frame.pixels.shape[1::-1])
        found = []
        for one in detection.detect(self._store, self._recognizer, pinhole.picture if pinhole else picture):
            box = pinhole.box_back(one.box) if pinhole and pinhole.lens.distorts else one.box
            low, high = (np.reshape(box, (2, 2)) * scale).clip(0, frame.size).round(1)
            if (low < high).all():
                found.append(Detection(one, box=[*low.tolist(), *high.tolist()]))
        if self._may_warn and not frame.lens and any(self._store.object_part(name, "mesh") for name in counts(found)):
            self._may_warn = False
            warn(
                "No pose is given without the camera's intrinsics. Pass --intrinsics FX,FY,CX,CY or a calibration "
                "file, or give a manifest the columns fx, fy, cx and cy."
            )
        if frame.lens:
            self._untrained.check(one.object for one in found if one.known and not one.pose)
        return Detections(
            frame.address, size=list(frame.size), **_camera(frame.lens), detections=found, counts=counts(found)
        )


class UntrainedMeshes:
    """Says once of each mesh that it has no pose until the gallery is trained on it."""

    def __init__(self, store: Store, recognizer: Recognizer) -> None:
        self._store, self._recognizer, self._checked = store, recognizer, set[str]()

    def check(self, objects: Iterable[str]) -> None:
        store, heads = self._store, self._recognizer.heads(self._store)
        self._checked |= (new := set(objects) - self._checked)
        meshes = (name for name in sorted(new) if store.object_part(name, "mesh"))
        if untrained := [name for name in meshes if not (heads and heads.surface(store, name))]:
            warn(
                f"No pose is given for {some(untrained)}: training has not seen the mesh as it is now. "
                f"Run: discnn gallery train {shlex.quote(str(store.folder))}"
            )


def _camera(lens: Lens | None) -> dict[str, Any]:
    if lens is None:
        return {}
    distortion = {"distortion": list(lens.distortion), "is_fisheye": lens.is_fisheye} if lens.distorts else {}
    return {"intrinsics": list(lens.intrinsics), **distortion}


def meshes_of(store: Store, objects: Iterable[str]) -> dict[str, Mesh]:
    """The mesh of each of these objects that has one."""
    return {name: Mesh.from_bytes(stored) for name in set(objects) if (stored := store.object_part(name, "mesh"))}
