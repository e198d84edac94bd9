"""What ``identify`` and ``detect`` give: dicts with the keys of ``--json``, which are attributes too."""

from collections import Counter
from collections.abc import Iterable, Mapping
from inspect import get_annotations
from typing import Any

from natsort import natsorted

SURE_BOX = 0.5  # the least box_confidence at which people are shown a detection that is not known


class _Result(dict[str, Any]):
    """An attribute is None where the key is absent."""

    def __getattr__(self, name: str) -> Any:
        if name not in get_annotations(type(self)):
            raise AttributeError(f"{type(self).__name__} has no '{name}'")
        return self.get(name)


class Candidate(_Result):
    """An object that a photograph may show.

    Attributes:
        object: its name.
        score: higher is better. Scores compare only within one answer.
        view: the ``id`` of the view that earned the score, for ``Gallery.thumbnail``.
        source: the file that this view came from.
        points: if asked for, the verified keypoints: rows of x and y in the photograph and x and y in the view, each
            a share of the image's width or height.
    """

    object: str
    score: float
    view: int
    source: str
    points: list[list[float]] | None


class Answer(_Result):
    """Which object a photograph shows.

    Attributes:
        path: the photograph's file, and None for an image in memory.
        frame: its place in a video.
        time: that frame's seconds from the video's start.
        box: the part of the photograph that was answered for, as ``[x0, y0, x1, y1]`` in pixels.
        object: always the best guess.
        category: that object's category.
        fields: the catalogue's other columns for that object, under the user's headers.
        known: whether to trust the guess.
        confidence: from 0 to 1.
        reason: why the answer is not ``known``.
        candidates: best first.
        rotation: the best guess's ``[qw, qx, qy, qz]``, from object to camera, if its views have orientations.
        symmetries: if its mesh is symmetric, how many rotations look alike. ``rotation`` is any one of them.
        pose: from a trained gallery with the object's mesh, and with intrinsics. It is as in a ``Detection``.
        pose_confidence: that the pose is right.
        several: true if a trained gallery sees several objects, which is a job for ``detect``.
    """

    path: str | None
    frame: int | None
    time: float | None
    box: list[int] | None
    object: str
    category: str | None
    fields: dict[str, str]
    known: bool
    confidence: float
    reason: str | None
    candidates: list[Candidate]
    rotation: list[float] | None
    symmetries: int | None
    pose: list[list[float]] | None
    pose_confidence: float | None
    several: bool | None


class Detection(_Result):
    """One object that was found in a photograph.

    Attributes:
        box: ``[x0, y0, x1, y1]`` in the upright image's pixels. It holds the whole object, hidden parts too.
        box_confidence: that the box holds one object like the gallery's, whichever.
        object: always the best guess.
        category: that object's category.
        fields: the catalogue's other columns for that object, under the user's headers.
        known: whether to trust the guess.
        confidence: that box and name are both right, from 0 to 1.
        reason: why the name is not ``known``.
        candidates: best first.
        pose: with a mesh and intrinsics, a 4 x 4 matrix from the mesh file's axes, origin and units to the camera's.
        pose_confidence: that the pose is right.
        symmetries: if the mesh is symmetric, how many poses look alike. ``pose`` is any one of them.
        track: in a video, a number that the same object has in every frame.
    """

    box: list[float]
    box_confidence: float
    object: str
    category: str | None
    fields: dict[str, str]
    known: bool
    confidence: float
    reason: str | None
    candidates: list[Candidate]
    pose: list[list[float]] | None
    pose_confidence: float | None
    symmetries: int | None
    track: int | None


class Detections(_Result):
    """The objects in one photograph.

    Attributes:
        path: the photograph's file, and None for an image in memory.
        frame: its place in a video.
        time: that frame's seconds from the video's start.
        size: the upright image's width and height.
        intrinsics: fx, fy, cx and cy in its pixels, if they are known.
        distortion: OpenCV's coefficients, if the lens has any. With ``is_fisheye`` they are its fisheye model's.
        detections: the surest box first.
        counts: for each object, how many of its detections are ``known``.
        video_counts: the same for this frame's whole video, where each track counts once.
    """

    path: str | None
    frame: int | None
    time: float | None
    size: list[int]
    intrinsics: list[float] | None
    distortion: list[float] | None
    is_fisheye: bool | None
    detections: list[Detection]
    counts: dict[str, int]
    video_counts: dict[str, int] | None


def is_shown(detection: Detection) -> bool:
    """Whether people should see it. The doubtful boxes that are left are there for scoring."""
    return detection["known"] or detection["box_confidence"] >= SURE_BOX


def pose_score(detection: Mapping[str, Any]) -> float:
    """What ranks the poses of one object, for BOP's recalls and in its results file."""
    return detection["confidence"] * detection["pose_confidence"]


def counts(detections: Iterable[Detection]) -> dict[str, int]:
    return dict(natsorted(Counter(one.object for one in detections if one.known).items()))
