"""What ``detect`` found, in the order and the totals that people are shown."""

from collections import Counter
from collections.abc import Iterable, Sequence

from natsort import natsorted

from discnn.gallery.answers import Detection, Detections, is_shown


def shown(detections: Iterable[Detection]) -> list[Detection]:
    """The known by name, and then the unknown that surely are objects."""
    return natsorted(filter(is_shown, detections), key=lambda one: (not one.known, one.object if one.known else ""))


def tracks(frames: Iterable[Detections]) -> list[tuple[Detection, float, float]]:
    """Each of a video's objects, with the times at which it was first and last found."""
    seen: dict[int | None, tuple[Detection, float, float]] = {}
    for frame in frames:
        for one in filter(is_shown, frame.detections):
            first, start, _ = seen.get(one.track, (one, frame["time"], 0))
            seen[one.track] = first, start, frame["time"]
    return [seen[one.track] for one in shown(first for first, *_ in seen.values())]


def distinct(results: Sequence[Detections]) -> list[Detection]:
    """Every object that is shown. One that a video follows is there once."""
    once = {
        (result.path, one.track) if one.track else (place, order): one
        for place, result in enumerate(results)
        for order, one in enumerate(result.detections)
    }
    return shown(once.values())


def counted(detections: Iterable[Detection]) -> list[tuple[Detection, int]]:
    """One detection of each known object, and how many it has."""
    known = [one for one in shown(detections) if one.known]
    counts = Counter(one.object for one in known)
    return [(one, counts[name]) for name, one in {one.object: one for one in known}.items()]
