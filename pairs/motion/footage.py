"""The views of one sequence or object, and the matches between them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from pairs.motion.features import match
from pairs.motion.views import KeypointView

Link = tuple[int, int]

_GAPS = (1, 2, 4, 8, 16, 32)


def sequential_links(views: int) -> set[Link]:
    """Each view with its neighbours, and some with distant views, which give a slow video its baseline."""
    return {(view, view + gap) for gap in _GAPS for view in range(0, views - gap, 1 if gap <= 4 else gap // 2)}


class Footage:
    """Matches the ``links`` between ``views`` as they arrive, and keeps a view's descriptors no longer than that.

    ``views`` maps the place of each readable view to it, and ``matches`` a link to both ends of its matches.
    """

    def __init__(self, views: Iterable[KeypointView | None], links: Iterable[Sequence[int]]) -> None:
        self.views: dict[int, KeypointView] = {}
        self.matches: dict[Link, tuple[np.ndarray, np.ndarray]] = {}
        due, waiting = defaultdict(list), Counter[int]()
        for first, last in sorted({(min(link), max(link)) for link in links}):
            due[last].append(first)
            waiting.update((first, last))
        for last, view in enumerate(views):
            if view:
                self.views[last] = view
            for first in due[last]:
                if view and first in self.views:
                    self.matches[first, last] = match(self.views[first].features, view.features)
                waiting.subtract((first, last))
            for end in (*due[last], last):
                if not waiting[end] and (done := self.views.get(end)):
                    self.views[end] = done._replace(features=done.features._replace(descriptors=np.zeros((0, 128))))

    def rays(self, link: Link, focals: Sequence[float]) -> tuple[np.ndarray, np.ndarray, float]:
        """Both ends of a link's matches as (matches, 3) rays with z = 1, and the size of a pixel there."""
        views = [self.views[end] for end in link]
        left, right = (
            np.column_stack([view.centred(points) / focal, np.ones(len(points))])
            for view, points, focal in zip(views, self.matches[link], focals, strict=True)
        )
        return left, right, float(np.mean(np.divide([view.pixel for view in views], focals)))
