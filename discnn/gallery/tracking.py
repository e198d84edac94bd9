"""Following objects through a video, so that each is named by all its frames and counted once.

The tracker is motpy's, with a Kalman filter for each box. It works in the coordinates of a shot's first frame, so
that the camera's own motion, which is large between sampled frames, does not move the boxes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import motpy
import numpy as np
from motpy.tracker import KalmanTracker
from scipy.ndimage import gaussian_filter
from scipy.optimize import linear_sum_assignment

from discnn.gallery.answers import Detection, Detections, counts, is_shown

_MOTION_SIDE = 640
_LEAST_KEYPOINTS, _LEAST_INLIERS = 200, 12  # two frames this rich with fewer matches have a cut between them
_LEAST_OVERLAP, _LEAST_LIKENESS = 0.2, 0.3
_EDGE = 0.01  # of the frame's longer side
_SECONDS_HIDDEN = 2  # after this long in view and not found, a track ends
_SECONDS_TO_NEIGHBOUR = 0.5
_NAMING = ("object", "category", "fields", "candidates")


class _Step(NamedTuple):
    """A frame's detections, its ``shot``, and the 3 x 3 matrix from its pixels to those of the shot's first frame."""

    result: Detections
    shot: int
    to_first: np.ndarray

    def sees(self, box: np.ndarray) -> bool:
        """Whether all of a box of the shot's first frame is in view."""
        corners = _moved(box, np.linalg.inv(self.to_first)).reshape(2, 2)
        return bool((corners >= 0).all() and (corners <= self.result.size).all())


def follow(frames: Iterable[tuple[np.ndarray, Detections]], fps: float) -> list[Detections]:
    """From one video's pixels and detections, frame by frame, to the same detections named by their tracks."""
    camera, tracker, steps = _Camera(), _Tracker(fps), []
    for pixels, result in frames:
        steps.append(step := _Step(result, *camera.moved_to(pixels, result.size[0])))
        followed = list(filter(is_shown, result.detections))
        looks = [_colours(pixels, np.multiply(one.box, pixels.shape[1] / result.size[0])) for one in followed]
        for one, track in zip(followed, tracker.tracks(step, [one.box for one in followed], looks), strict=True):
            one["track"] = track
    tracks: dict[int, list[tuple[int, Detection]]] = defaultdict(list)
    for place, step in enumerate(steps):
        for one in step.result.detections:
            if one.track:
                tracks[one.track].append((place, one))
    for (place, first), *rest in tracks.values():
        _name([first, *(one for _, one in rest)])
        if first.known and not rest and _is_missed_nearby(steps, place, first.box):
            first.update(known=False, reason="found in one frame only")
    in_all = counts(track[0][1] for track in tracks.values())
    return [Detections(step.result, counts=counts(step.result.detections), video_counts=in_all) for step in steps]


def _name(track: list[Detection]) -> None:
    """Give all of a track's detections one answer. Each frame's vote weighs as much as its confidence."""
    votes: dict[str, float] = defaultdict(float)
    for one in track:
        votes[one.object] += one.confidence
    name = max(votes, key=votes.__getitem__)
    own = sorted((one for one in track if one.object == name), key=lambda one: -one.confidence)
    trusted = [one.confidence for one in own if one.known]
    known = bool(trusted) and sum(trusted) >= sum(votes.values()) / 2
    reasons = Counter(one.reason if one.object == name else "its frames disagree" for one in track)
    answer = {key: own[0][key] for key in _NAMING if key in own[0]}
    answer |= {"known": known, "confidence": round(votes[name] / len(track), 4)}
    answer["reason"] = None if known else next((reason for reason, _ in reasons.most_common() if reason), None)
    for one in track:
        for key in (*_NAMING, "pose", "pose_confidence", "rotation") if one.object != name else ():
            one.pop(key, None)
        one.update(answer)


def _is_missed_nearby(steps: list[_Step], place: int, box: list[float]) -> bool:
    """Whether the frames just before and after had a box's place in view."""
    step = steps[place]
    near = [other for other in steps[max(place - 1, 0) : place + 2] if other is not step and other.shot == step.shot]
    near = [other for other in near if abs(other.result["time"] - step.result["time"]) < _SECONDS_TO_NEIGHBOUR]
    return len(near) == 2 and all(other.sees(_moved(box, step.to_first)) for other in near)


class _Tracker:
    """Tracks that the camera has turned away from are set aside, and go on when their place is in view again."""

    def __init__(self, fps: float) -> None:
        self._tracker = motpy.MultiObjectTracker(
            dt=1,
            model_spec={"order_pos": 1, "order_size": 0},
            matching_fn=self._matches,
            tracker_kwargs={"max_staleness": max(2, _SECONDS_HIDDEN * fps), "smooth_feature_gamma": 0.5},
        )
        self._shot, self._numbers = 0, dict[str, int]()
        self._aside: list[KalmanTracker] = []
        self._last_boxes: dict[str, np.ndarray] = {}
        self._cut_off: set[str] = set()
        self._is_cut_off: list[bool] = []
        self._matched: dict[int, KalmanTracker] = {}

    def tracks(self, step: _Step, boxes: list[list[float]], looks: list[np.ndarray]) -> list[int]:
        """The number of each box's track, from 1."""
        if step.shot != self._shot:
            self._shot, self._aside, self._tracker.trackers = step.shot, [], []
        self._set_aside(step)
        found = [
            motpy.Detection(_moved(box, step.to_first), 1, feature=look) for box, look in zip(boxes, looks, strict=True)
        ]
        self._is_cut_off = [_is_at_edge(box, step.result.size) for box in boxes]
        before = {one.id for one in self._tracker.trackers}
        self._tracker.step(found)
        new = [one for one in self._tracker.trackers if one.id not in before]
        numbers = []
        for place, one in enumerate(found):
            own = self._matched.get(place) or min(new, key=lambda track: abs(track.box() - one.box).sum())
            if own.feature is None:  # motpy leaves it out of a new track
                own.feature = one.feature
            self._last_boxes[own.id] = one.box
            if self._is_cut_off[place] or own.id in self._cut_off:  # its middle moves as more or less of it shows
                self._tracker.trackers[self._tracker.trackers.index(own)] = self._at_rest(own)
            (self._cut_off.add if self._is_cut_off[place] else self._cut_off.discard)(own.id)
            numbers.append(self._numbers.setdefault(own.id, len(self._numbers) + 1))
        return numbers

    def _set_aside(self, step: _Step) -> None:
        def is_near(track: KalmanTracker) -> bool:
            left, top, right, bottom = _moved(self._last_boxes[track.id], np.linalg.inv(step.to_first))
            return right > 0 and bottom > 0 and left < step.result.size[0] and top < step.result.size[1]

        active, aside = self._tracker.trackers, self._aside
        self._aside = [track for track in active + aside if not is_near(track)]
        self._tracker.trackers = [*filter(is_near, active), *map(self._at_rest, filter(is_near, aside))]

    def _at_rest(self, track: KalmanTracker) -> KalmanTracker:
        fresh = KalmanTracker(box0=self._last_boxes[track.id], **self._tracker.tracker_kwargs)
        fresh.id, fresh.feature = track.id, track.feature
        return fresh

    def _matches(self, tracks: Sequence[KalmanTracker], found: Sequence[motpy.Detection]) -> np.ndarray:
        """By overlap, unless the colours show that another object has taken the place.

        A box that the frame's edge cuts off is only a part of its object, so it need only lie inside the other.
        """
        expected = np.reshape([track.box() for track in tracks], (-1, 1, 2, 2))
        seen = np.reshape([one.box for one in found], (1, -1, 2, 2))
        low, high = np.maximum(expected, seen)[:, :, 0], np.minimum(expected, seen)[:, :, 1]
        shared = (high - low).clip(0).prod(axis=2)
        first, second = (np.diff(boxes, axis=2).prod(axis=(2, 3)) for boxes in (expected, seen))
        is_part = np.logical_or.outer([track.id in self._cut_off for track in tracks], self._is_cut_off)
        overlap = shared / np.where(is_part, np.minimum(first, second), first + second - shared)
        for row, column in np.argwhere(overlap > 0):
            if tracks[row].feature @ found[column].feature < _LEAST_LIKENESS:
                overlap[row, column] = 0
        pairs = np.column_stack(linear_sum_assignment(overlap, maximize=True))
        pairs = pairs[overlap[tuple(pairs.T)] >= _LEAST_OVERLAP]
        self._matched = {column: tracks[row] for row, column in pairs}
        return pairs


class _Camera:
    """The camera's motion from frame to frame, as the shift, turn and zoom that most SIFT keypoints share."""

    def __init__(self) -> None:
        self._shot, self._to_first = 0, np.eye(3)
        self._points: np.ndarray = np.zeros((0, 2))
        self._descriptors: np.ndarray = np.zeros((0, 128), np.float32)

    def moved_to(self, pixels: np.ndarray, width: int) -> tuple[int, np.ndarray]:
        """The shot that a frame belongs to, and its matrix. ``width`` is the original's."""
        scale = min(1, _MOTION_SIDE / max(pixels.shape))
        grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), None, None, scale, scale, cv2.INTER_AREA)
        keypoints, descriptors = cv2.SIFT.create(1000).detectAndCompute(grey, None)
        points = np.array([one.pt for one in keypoints]).reshape(-1, 2) * (width / grey.shape[1])
        if (motion := self._motion(points, descriptors, 4 * width / grey.shape[1])) is not None:
            self._to_first = self._to_first @ np.vstack([motion, [0, 0, 1]])
        elif min(len(points), len(self._points)) >= _LEAST_KEYPOINTS:
            self._shot, self._to_first = self._shot + 1, np.eye(3)
        self._points, self._descriptors = points, descriptors
        return self._shot, self._to_first

    def _motion(self, points: np.ndarray, descriptors: np.ndarray, tolerance: float) -> np.ndarray | None:
        if min(len(points), len(self._points)) < _LEAST_INLIERS:
            return None
        nearest = cv2.BFMatcher().knnMatch(descriptors, self._descriptors, 2)
        pairs = np.array(
            [(best.queryIdx, best.trainIdx) for best, second in nearest if best.distance < 0.75 * second.distance]
        )
        if len(pairs) < _LEAST_INLIERS:
            return None
        motion, inliers = cv2.estimateAffinePartial2D(
            points[pairs[:, 0]], self._points[pairs[:, 1]], ransacReprojThreshold=tolerance
        )
        is_sound = motion is not None and inliers.sum() >= _LEAST_INLIERS and 0.25 < np.linalg.det(motion[:, :2]) < 4
        return motion if is_sound else None


def _moved(box: Sequence[float] | np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """A box's middle is moved and its size scaled. It is not turned, which would make it grow."""
    low, high = np.reshape(box, (2, 2))
    middle = matrix[:2] @ [*(low + high) / 2, 1]
    half = np.maximum(high - low, 1e-3) / 2 * np.sqrt(np.linalg.det(matrix[:2, :2]))
    return np.concatenate([middle - half, middle + half])


def _is_at_edge(box: list[float], size: list[int]) -> bool:
    return min(*box[:2], size[0] - box[2], size[1] - box[3]) < _EDGE * max(size)


def _colours(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    """A coarse colour histogram of length 1, whose dot product with another is their Bhattacharyya coefficient."""
    left, top, right, bottom = box.astype(int)
    histogram = cv2.calcHist([pixels[top : bottom + 1, left : right + 1]], [0, 1, 2], None, [4] * 3, [0, 256] * 3)
    smooth = gaussian_filter(histogram, 0.5).ravel()  # a change of light moves colours into the next bin
    return np.sqrt(smooth / max(smooth.sum(), 1))
