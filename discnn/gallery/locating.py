"""A trained mesh in a detector's box: its pose, which also checks the detection and gives a better box."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from discnn.gallery import poses
from discnn.gallery.heads import POSE
from discnn.gallery.poses.estimation import PoseReader, Surface
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import POSE_MODEL, Store
from discnn.models.patch_features import patch_features
from pairs.images import Picture

LEAST_CONFIDENCE = 0.03  # a detection that the pose head believes less is dropped
_USUAL_AGREEMENT = 0.15  # stands in until a pose is refined, so that hopeless boxes need not be


class Located(NamedTuple):
    """The ``box`` that the mesh fills, with the ``confidence`` that it is there, and the same for its ``pose``."""

    box: np.ndarray
    confidence: float
    pose: np.ndarray
    pose_confidence: float


def box_chance(score: float, fit: float, agreement: float = _USUAL_AGREEMENT) -> float:
    """docs/meshes.md says what the weights of this and the next were fitted on."""
    return float(expit(0.6 * np.log(score) + 9.3 * fit + 23 * agreement - 8.5))


def pose_chance(refined: poses.Refined) -> float:
    """That the pose of a right detection is within a fifth of the diameter, by MSSD."""
    return float(expit(15 * refined.agreement - 1.4 * np.log(refined.uncertainty + 1e-3) - 7.1))


def locate(
    store: Store, recognizer: Recognizer, picture: Picture, surface: Surface, box: np.ndarray, score: float
) -> Located | None:
    """None if no pose explains the box. Without intrinsics a usual lens is assumed, and only the box is of use."""
    heads, encoder = recognizer.heads(store), recognizer.encoder(store, POSE_MODEL)
    assert heads is not None
    reader = PoseReader(lambda crop: heads.run(POSE, patch_features(encoder, crop)), encoder.framing.size)
    first = reader.first_look(picture.pixels, surface, box)[0]
    if box_chance(score, first.fit) < LEAST_CONFIDENCE:
        return None
    second = reader.second_look(picture.pixels, surface, first)[0]
    if box_chance(score, fit := (first.fit + second.fit) / 2) < LEAST_CONFIDENCE:
        return None
    height, width = picture.pixels.shape[:2]
    intrinsics = picture.intrinsics or (max(width, height), max(width, height), (width - 1) / 2, (height - 1) / 2)
    mesh, rough = surface.viewpoints.mesh, surface.viewpoints.pose(second, intrinsics)
    refined = poses.refine(mesh, rough, picture._replace(intrinsics=intrinsics))
    if (confidence := box_chance(score, fit, refined.agreement)) < LEAST_CONFIDENCE:
        return None
    corners = poses.box(mesh, refined.pose, intrinsics).clip(0, [width, height] * 2)
    return Located(corners, confidence, refined.pose, confidence * pose_chance(refined))
