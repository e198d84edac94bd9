"""Which objects each scene shows.

A scene depends only on the seed, its own number and its few objects. These are chosen by rendezvous hashing, so a new
object changes few scenes, and the backbone's features of the others are found in the cache.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from discnn.data.synthetic_scenes.canvas import Scene
from discnn.data.synthetic_scenes.layouts import Layouts
from discnn.data.synthetic_scenes.scenery import Scenery
from discnn.data.synthetic_scenes.subjects import Subject

_WIDE_CAST, _CLOSE_CAST = 8, 3
_LOOKALIKE_EVERY = 5


class SceneMaker:
    """The same arguments give the same scene, on any thread."""

    def __init__(self, subjects: Sequence[Subject], scenery: Scenery, seed: int) -> None:
        self.subjects, self._scenery, self._seed = subjects, scenery, seed
        self._keys = np.array([_key(one.name) for one in subjects], np.uint64)

    def wide(self, side: int, number: int) -> Scene:
        return self._layouts(_WIDE_CAST, 0, number).wide(side)

    def close(self, side: int, subject: Subject, number: int) -> Scene:
        """Every fifth shows a look-alike in the subject's place."""
        is_lookalike = number % _LOOKALIKE_EVERY == _LOOKALIKE_EVERY - 1
        layouts = self._layouts(_CLOSE_CAST, 1, _key(subject.name), number)
        return layouts.close(side, subject, number - number // _LOOKALIKE_EVERY, is_lookalike)

    def photographed(self, side: int, subject: Subject, number: int) -> Scene:
        """A close scene of one of the subject's ``photographs``.

        One is enough. Given more, the head learns those few photographs by heart, and names all others worse.
        """
        alone = Subject(subject.number, subject.name, [subject.photographs[number]])
        return self._layouts(_CLOSE_CAST, 3, _key(subject.name), number).close(side, alone, 0, False)

    def posed(self, side: int, subject: Subject, number: int) -> Scene:
        return self._layouts(_CLOSE_CAST, 2, _key(subject.name), number).posed(side, subject)

    def _layouts(self, size: int, *stream: int) -> Layouts:
        rng = np.random.default_rng([self._seed, 21, *stream])
        salt, factor = rng.integers(2**64, size=2, dtype=np.uint64)
        order = np.argsort((self._keys ^ salt) * (factor | np.uint64(1)))
        return Layouts(rng, [self.subjects[index] for index in order[:size]], self._scenery)


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8])
