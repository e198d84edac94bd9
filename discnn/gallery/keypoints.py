"""Geometric verification: SIFT keypoints that one affine map carries from a view to a photograph.

It uses no learned model, so a number of verified matches means the same whichever model a gallery has.
"""

from typing import NamedTuple

import cv2
import numpy as np

_MOST_KEYPOINTS, _MOST_MATCHES = 600, 150
_LEAST_CONTRAST = 0.02
_MOST_ENLARGEMENT = 2.0
_RATIO = 0.9  # Lowe's ratio test, kept loose because the geometry filters the rest
_SCALE_TOLERANCE, _ANGLE_TOLERANCE, _DRIFT = 0.45, 0.5, 0.3  # log scale, radians, and a share of the distance
_INLIER_SHARE = 0.025  # of the object's longer side
_MOST_STRETCH = 3.0
_SEEDS = 2
FEWEST_MATCHES = 4  # any three points fit an affine map


class Keypoints(NamedTuple):
    """``places`` are complex pixels, x + iy. A ``frame`` is size times exp(i angle). ``descriptors`` are RootSIFT."""

    places: np.ndarray
    frames: np.ndarray
    descriptors: np.ndarray


class Alignment(NamedTuple):
    """A (2, 3) ``affine`` map from view to photograph, and its inliers as (count, 2) pixels in each of them."""

    affine: np.ndarray
    in_view: np.ndarray
    in_photograph: np.ndarray


def detect(pixels: np.ndarray, side: int, mask: np.ndarray | None = None) -> Keypoints:
    """The keypoints of uint8 RGB pixels, inside ``mask``. They are detected at about ``side`` pixels."""
    scale = min(side / max(pixels.shape[:2]), _MOST_ENLARGEMENT)
    size = [max(1, round(scale * length)) for length in pixels.shape[1::-1]]
    resample = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), size, interpolation=resample)
    within = None if mask is None else cv2.resize(mask.astype(np.uint8), size)
    found, descriptors = cv2.SIFT.create(_MOST_KEYPOINTS, 3, _LEAST_CONTRAST).detectAndCompute(grey, within)
    x, y, sizes, angles = np.reshape([(*one.pt, one.size, one.angle) for one in found], (-1, 4)).T
    descriptors = descriptors if found else np.empty((0, 128), np.float32)
    roots = np.sqrt(descriptors / (descriptors.sum(axis=1, keepdims=True) + 1e-6))
    return Keypoints((x + 1j * y) / scale, sizes * np.exp(1j * np.radians(angles)) / scale, roots)


def align(view: Keypoints, photograph: Keypoints, side: float) -> Alignment | None:
    """The affine map with the most inliers, if one is plausible. ``side`` is the object's size in the view.

    Most matches are wrong, so RANSAC runs only on groups of matches that agree in scale, angle and place.
    """
    if min(len(view.places), len(photograph.places)) < FEWEST_MATCHES:
        return None
    own, other = _matches(view.descriptors, photograph.descriptors)
    here, there, turns = view.places[own], photograph.places[other], photograph.frames[other] / view.frames[own]
    between, steps = np.log(turns) - np.log(turns)[:, None], here - here[:, None]
    agree = (abs(between.real) < _SCALE_TOLERANCE) & (np.cos(between.imag) > np.cos(_ANGLE_TOLERANCE))
    agree &= abs((there - there[:, None]) / turns[:, None] - steps) < _INLIER_SHARE * side + _DRIFT * abs(steps)
    seeds = np.argsort(-agree.sum(axis=1), kind="stable")[:_SEEDS]
    fits = (_fit(here[agree[one]], there[agree[one]], _INLIER_SHARE * side * abs(turns[one])) for one in seeds)
    return max(filter(None, fits), key=lambda fit: len(fit.in_view), default=None)


def _matches(view: np.ndarray, photograph: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each photograph's keypoint looks for its match in the view, so that copies of an object do not compete."""
    cosines, rows = photograph @ view.T, np.arange(len(photograph))
    nearest = cosines.argmax(axis=1)
    best, cosines[rows, nearest] = cosines[rows, nearest], -1
    ratios = np.sqrt((1 - best).clip(0) / (1 - cosines.max(axis=1)).clip(1e-6))
    kept = np.argsort(ratios, kind="stable")[: min(_MOST_MATCHES, (ratios < _RATIO).sum())]
    return nearest[kept], kept


def _fit(here: np.ndarray, there: np.ndarray, tolerance: float) -> Alignment | None:
    if len(here) < FEWEST_MATCHES:
        return None
    here, there = (np.column_stack([one.real, one.imag]).astype(np.float32) for one in (here, there))
    affine, inliers = cv2.estimateAffine2D(here, there, ransacReprojThreshold=tolerance, maxIters=100)
    if affine is None or not np.isfinite(affine).all():
        return None
    longer, shorter = np.linalg.svd(affine[:, :2], compute_uv=False)
    kept = np.flatnonzero(inliers)
    kept = kept[np.unique((here[kept] / 2).round(), axis=0, return_index=True)[1]]  # SIFT repeats some places
    is_plausible = np.linalg.det(affine[:, :2]) > 0 and longer < _MOST_STRETCH * shorter
    return Alignment(affine, here[kept], there[kept]) if is_plausible and len(kept) >= FEWEST_MATCHES else None
