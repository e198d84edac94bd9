"""``identify``: one answer a picture, with what a trained gallery's detector and pose head add to it."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from discnn.gallery import boxes, detecting, frames, locating
from discnn.gallery.answers import SURE_BOX, Answer
from discnn.gallery.cameras import GivenIntrinsics
from discnn.gallery.frames import Images
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Store
from pairs.cpus import map_on_cores
from pairs.images import Picture

_CLUTTERED, _COMPARABLE = 0.1, 0.4  # shares: of the patches that show other objects, and of the largest box's area


def identify_each(
    store: Store,
    recognizer: Recognizer,
    images: Images,
    k: int,
    points: bool,
    intrinsics: GivenIntrinsics,
    fps: float | None,
) -> Iterator[tuple[Picture, Answer]]:
    untrained, read = detecting.UntrainedMeshes(store, recognizer), frames.photographs(images, intrinsics, fps)
    with closing(map_on_cores(lambda one: _answer(store, recognizer, one[1], k, points), read)) as results:
        for (address, picture), found in results:
            if intrinsics is not None and picture.intrinsics and "pose" not in found:
                untrained.check([found.object])
            yield picture, Answer(address | found)


def _answer(store: Store, recognizer: Recognizer, picture: Picture, k: int, points: bool) -> Answer:
    ranked = recognizer.ranking(store, picture, recognizer.features(store, picture))(k, None)
    look = locating.later_glance(store, recognizer, picture)
    ranked, located = locating.with_best_located(store, recognizer, picture, ranked, look)
    answer = recognizer.answer(store, ranked, k, points)
    is_alone = answer.known and not (ranked[0].verdict and ranked[0].verdict.others > _CLUTTERED)
    if look and not is_alone and _are_several(look(), answer.known):
        answer["several"] = True
    if located and picture.intrinsics:
        answer |= {"pose": located.pose.tolist(), "pose_confidence": located.pose_confidence}
    return answer


def _are_several(found: boxes.Boxes, is_known: bool) -> bool:
    areas = np.prod(found.corners[:, 2:] - found.corners[:, :2], axis=1)[found.scores >= SURE_BOX]
    # Small objects behind a known one are its setting, but with no known one they are what the picture shows.
    return bool((areas >= (_COMPARABLE * areas.max(initial=0) if is_known else 0)).sum() > 1)
