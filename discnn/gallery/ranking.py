"""Re-ranking: from the search's similarities and each view's match to one score an object.

docs/gallery.md says what the weights were chosen on.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from discnn.gallery.heads import Verdict
from discnn.gallery.matching import PRINTED, Match
from discnn.gallery.orientation import Pose, rolled
from discnn.gallery.search import Hit
from discnn.gallery.storage import View

SHORTLIST, _ALWAYS_MATCHED = 20, 3  # objects
_REACH = 0.3  # in similarity: an object that is further behind the nearest is not matched, which saves time
_PATCHES_WEIGHT, _COLOUR_WEIGHT, _VERIFIED_WEIGHT, _POSE_WEIGHT, _HEAD_WEIGHT = 0.5, 0.3, 0.2, 5.0, 0.5
_SAME_SIGHT = 20  # verified keypoints
_SURROUNDINGS_HANDICAP = 0.6
_ANOTHER_SIDE = 1.5  # so much verified evidence, where no cut-out view has any, is of a side that they lack
_UNMATCHED = Match(0.0, 0.0, 1.0)


class Ranked(NamedTuple):
    """An object's ``score``, and the ``view`` that earned it with its ``likeness`` and its ``match``.

    With orientations it has a ``rotation``, and the ``fit`` of the best template if that is on a known scale. If the
    identity head was trained on it, it has the head's ``cosine``, and the head's whole ``verdict``.
    """

    view: View
    score: float
    likeness: float
    match: Match
    rotation: np.ndarray | None = None
    fit: float = 0.0
    cosine: float | None = None
    verdict: Verdict | None = None


def rank(
    nearest: list[list[tuple[Hit, View]]], match: Callable[[View], Match], shows: Callable[[int, int], bool]
) -> list[Ranked]:
    """The objects that the search found, each by the best of its nearest views, best first.

    ``shows`` says whether a view that is a photograph shows the print of a cut-out view, by their ids.
    """
    least = nearest[0][0][0].similarity - _REACH
    count = max(_ALWAYS_MATCHED, sum(views[0][0].similarity >= least for views in nearest[:SHORTLIST]))
    matched = [[(hit, view, match(view)) for hit, view in views] for views in nearest[:count]]
    # Where each colour lies tells printed things apart, and misleads on fruit, of which no two have the same marks.
    is_printed = any(found.verified >= PRINTED for views in matched for *_, found in views)
    is_explained = any(view.is_cut_out and found.verified >= PRINTED for views in matched for _, view, found in views)
    # Blur can leave a picture of print unverified. The gallery's own photographs still tell that its cut-outs serve.
    mixed = (sorted((view for _, view, _ in own), key=lambda view: view.is_cut_out) for own in matched if len(own) > 1)
    do_cut_outs_serve = is_explained or any(shows(photograph.id, cut_out.id) for photograph, cut_out in mixed)

    def scored(hit: Hit, view: View, found: Match) -> Ranked:
        gain = _PATCHES_WEIGHT * found.patches + _VERIFIED_WEIGHT * found.verified
        gain += _COLOUR_WEIGHT * found.colour * is_printed
        return Ranked(view, hit.similarity + max(gain, 0), hit.likeness, found)

    def best_of(views: list[tuple[Hit, View, Match]]) -> Ranked:
        own = [scored(*one) for one in views]
        if do_cut_outs_serve and any(one.view.is_cut_out for one in own):
            own = list(map(held_back, own))
        return max(own, key=_score)

    def held_back(one: Ranked) -> Ranked:
        # Any two photographs from shops share hands, shelves and light, which a studio view cannot match.
        is_free = not one.match.has_surroundings or (not is_explained and one.match.verified >= _ANOTHER_SIDE)
        return one if is_free else one._replace(score=one.score - _SURROUNDINGS_HANDICAP)

    best = list(map(best_of, matched))
    return _in_order(best, [scored(*views[0], _UNMATCHED) for views in nearest[count:]])


def with_head(ranked: list[Ranked], verdict: Verdict | None) -> list[Ranked]:
    """Rank the trained objects again, with the identity head. The best of them keeps the best's score.

    So an object or a view that came after training wins whenever it would have won with no training. So does a view
    that is a whole photograph, of which the head has learned little.
    """
    # The head knows each object from a few views, which serves for print and meshes, and misleads on fruit.
    if verdict is None or not any(one.match.verified >= PRINTED or one.view.rotation for one in ranked[:SHORTLIST]):
        return ranked
    compared = [one._replace(verdict=verdict) for one in ranked[:SHORTLIST]]
    trained = [
        row
        for row, one in enumerate(compared)
        if one.view.object in verdict.cosines and one.view.id <= verdict.last_view and not one.match.has_surroundings
    ]
    cosines = [verdict.cosines[compared[row].view.object] for row in trained]
    scores = [compared[row].score + _HEAD_WEIGHT * cosine for row, cosine in zip(trained, cosines, strict=True)]
    for row, score, cosine in zip(trained, scores, cosines, strict=True):
        compared[row] = compared[row]._replace(score=score - max(scores) + ranked[trained[0]].score, cosine=cosine)
    return _in_order(compared, ranked[SHORTLIST:])


def with_poses(ranked: list[Ranked], poses: dict[str, Pose], is_fit_scaled: bool) -> list[Ranked]:
    """Rank the objects that have orientations again, by how well these fit. The best of them keeps the best's score."""
    if not (oriented := [one for one in ranked if one.view.object in poses]):
        return ranked
    scores = np.array([one.score + _POSE_WEIGHT * poses[one.view.object].score for one in oriented])
    scores += oriented[0].score - scores.max()
    turned = {}
    for one, score in zip(oriented, scores.tolist(), strict=True):
        pose = poses[one.view.object]
        # A view with no outline makes a poor template. Where keypoints prove that it is the same sight, it answers.
        if one.view.rotation and not pose.view.is_cut_out and len(one.match.points) >= _SAME_SIGHT:
            pose = Pose(0.0, one.view, rolled(one.view.rotation, one.match.roll))
        match = one.match if pose.view == one.view else one.match._replace(points=_UNMATCHED.points)
        fit = pose.score if is_fit_scaled and pose.view.is_cut_out else 0.0
        turned[one.view.object] = one._replace(
            view=pose.view, score=score, match=match, rotation=pose.rotation, fit=fit
        )
    last = ranked.index(oriented[-1]) + 1
    return _in_order([turned.get(one.view.object, one) for one in ranked[:last]], ranked[last:])


def _in_order(compared: list[Ranked], rest: list[Ranked]) -> list[Ranked]:
    """Those that were not compared stay behind those that were, so that listing more changes no answer."""
    compared = sorted(compared, key=_score, reverse=True)
    return compared + [one._replace(score=min(one.score, compared[-1].score)) for one in rest]


def _score(candidate: Ranked) -> float:
    return candidate.score
