"""A trained mesh in a detector's box: its pose, which also checks the detection and gives a better box."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit

from discnn.gallery import boxes, poses
from discnn.gallery.heads import DETECTOR, head_names
from discnn.gallery.poses.comparing import USUAL_SHADING
from discnn.gallery.poses.estimation import PoseReader, Surface
from discnn.gallery.poses.geometry import placed
from discnn.gallery.poses.viewpoints import Placed
from discnn.gallery.ranking import Ranked
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Store
from discnn.metrics.pose import mssd
from pairs.images import Picture
from pairs.mesh import Mesh

LEAST_ODDS = 0.03  # a detection that the pose head believes less is dropped
_WORTH_ANOTHER_SIDE, _CLOSE_FIT = 0.1, 0.15  # its least odds, and how much worse than the first it may fit
_NEAR = 0.2  # of the diameter, by MSSD
_PLACES = 2  # the boxes in which identify looks for its answer
_USUAL_AGREEMENT = 0.15  # stands in until a pose is refined, so that hopeless boxes need not be


class Located(NamedTuple):
    """The ``box`` that the mesh fills, the ``odds`` that it is there, and its ``pose``."""

    box: np.ndarray
    odds: float
    pose: np.ndarray
    pose_confidence: float

    @property
    def confidence(self) -> float:
        return self.odds / (1 + self.odds)


def box_odds(score: float, fit: float, agreement: float = _USUAL_AGREEMENT, shading: float = USUAL_SHADING) -> float:
    """docs/meshes.md says what the weights of this and the next were fitted on."""
    return float(score**0.6 * np.exp(9.3 * fit + 23 * agreement + 3 * shading - 10))


def pose_chance(refined: poses.Refined) -> float:
    """That the pose of a right detection is within a fifth of the diameter, by MSSD."""
    by_edges = expit(15 * refined.agreement - 1.4 * np.log(refined.uncertainty + 1e-3) - 7.1)
    return float(by_edges * expit(12 * (refined.shading - 0.3)))


def later_glance(store: Store, recognizer: Recognizer, picture: Picture) -> Callable[[], boxes.Boxes] | None:
    """What gives the detector's boxes, and finds them only once. None for a crop, or with no detector."""
    if picture.box or DETECTOR not in head_names(store):
        return None
    return cache(lambda: boxes.glance(recognizer.detector(store), picture.pixels))


def with_best_located(
    store: Store, recognizer: Recognizer, picture: Picture, ranked: list[Ranked], look: Callable[[], boxes.Boxes] | None
) -> tuple[list[Ranked], Located | None]:
    """If the best candidate has a trained mesh, it is looked for, and its pose gives it its ``rotation``.

    ``look`` is from ``later_glance``. Without it the object fills the picture.
    """
    heads, (best, *others) = recognizer.heads(store), ranked
    if not heads or not (surface := heads.surface(store, name := best.view.object)):
        return ranked, None
    places = [(np.array([0.0, 0, *picture.pixels.shape[1::-1]]), 1.0)]
    if look:
        # Whoever gives a camera wants a pose, even of a small object in a whole frame.
        seen = boxes.find(recognizer.detector(store), picture.pixels) if picture.intrinsics else look()
        chances = seen.scores * [heads.shares(one)[name] for one in seen.embeddings]
        rows = [row for row in np.argsort(-chances)[:_PLACES] if chances[row] >= chances.max() / 2]
        places = [(seen.corners[row], chances[row]) for row in rows if chances[row] >= LEAST_ODDS] or places
    reader = recognizer.pose_reader(store)
    tried = [one for place in places for one in locate(reader, picture, {name: surface}, *place).values()]
    if not (found := max(tried, key=lambda one: one.odds, default=None)):
        return ranked, None
    mesh = surface.viewpoints.mesh
    sight = Rotation.align_vectors([placed(mesh.centre, found.pose)], [[0, 0, 1]])[0].as_matrix()
    return [best._replace(rotation=sight.T @ found.pose[:3, :3] @ mesh.upright.T), *others], found


def locate(
    reader: PoseReader, picture: Picture, surfaces: Mapping[str, Surface], box: np.ndarray, score: float
) -> dict[str, Located]:
    """Each of the meshes of which some pose explains the box.

    Without intrinsics a usual lens is assumed, and the distance is of no use.
    """
    reading, found = reader.first_look(picture.pixels, box), {}
    for name, surface in surfaces.items():
        first, *others = reading.placings(surface)
        # A plain part looks much the same from two sides, so even a pose that fits well is not yet the right one.
        close = [one for one in others if one.fit >= first.fit - _CLOSE_FIT]
        starts = [first, *(one for one in close if box_odds(score, one.fit) >= _WORTH_ANOTHER_SIDE)]
        if tried := list(filter(None, (_followed(reader, picture, surface, one, score) for one in starts))):
            found[name] = _against_the_others(tried, surface.viewpoints.mesh)
    return found


def _against_the_others(tried: list[Located], mesh: Mesh) -> Located:
    """The surest, whose pose is as much in doubt as a different one explains the picture too."""
    best = max(tried, key=lambda one: one.odds)
    odds = np.array([one.odds for one in tried])
    is_near = [mssd(one.pose, best.pose, mesh.extremes, mesh.symmetries) < _NEAR * mesh.diameter for one in tried]
    return best._replace(pose_confidence=best.pose_confidence * float(odds[is_near].sum() / odds.sum()))


def _followed(reader: PoseReader, picture: Picture, surface: Surface, first: Placed, score: float) -> Located | None:
    """From a first placing to a refined pose, unless it proves hopeless on the way."""
    if box_odds(score, first.fit) < LEAST_ODDS:
        return None
    second = reader.second_look(picture.pixels, surface, first).placings(surface, near=first)[0]
    if box_odds(score, fit := (first.fit + second.fit) / 2) < LEAST_ODDS:
        return None
    height, width = picture.pixels.shape[:2]
    intrinsics = picture.intrinsics or (max(width, height), max(width, height), (width - 1) / 2, (height - 1) / 2)
    mesh, rough = surface.viewpoints.mesh, surface.viewpoints.pose(second, intrinsics)
    refined = poses.refine(mesh, rough, picture._replace(intrinsics=intrinsics))
    if (odds := box_odds(score, fit, refined.agreement, refined.shading)) < LEAST_ODDS:
        return None
    corners = poses.box(mesh, refined.pose, intrinsics).clip(0, [width, height] * 2)
    return Located(corners, odds, refined.pose, odds / (1 + odds) * pose_chance(refined))
