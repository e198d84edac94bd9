"""Compares one view with a photograph: by patch tokens, keypoints, colour and shape."""

import io
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from safetensors.numpy import load, save

from discnn.gallery import colour, keypoints
from discnn.gallery.features import Features
from discnn.gallery.keypoints import Alignment, Keypoints
from pairs.images import Picture, border
from pairs.outline import is_cropped, outline

PRINTED = 0.5  # so much verified evidence says that two images show the same print
_SIGN_COSINE = np.sqrt(2 / np.pi)  # between a normal vector and its signs
KEYPOINT_SIDE = 256  # at which keypoints are detected
_ALIGNED_SIDE, _SHADING_BLUR, _FEWEST_ALIGNED = 48, 3, 30  # in pixels of the aligned images
_SAMPLES_A_SIDE = 4
_MIDDLE_SPREAD, _LEAST_WEIGHT = 0.25, 0.2
_NARROWING, _SURROUNDINGS = 6, 0.5  # the power of those weights that leaves the very middle, and the weight beyond it
_BACKDROP_TOLERANCE = 30  # grey levels
_KEPT_REFERENCES = 512


class Query(NamedTuple):
    """A photograph, ready to be matched: (patches, units) ``tokens`` and (patches, samples, 3) ``colours``."""

    picture: Picture
    is_cut_out: bool
    tokens: np.ndarray
    colours: np.ndarray
    keypoints: Keypoints


class Reference(NamedTuple):
    """A view, ready to be matched.

    ``weights`` say for each of its ``pixels`` how surely it shows the object. The packed ``signs`` of the patch tokens,
    their ``colours`` and ``patch_weights`` cover the patches inside the outline.
    """

    is_cut_out: bool
    pixels: np.ndarray
    weights: np.ndarray
    corners: np.ndarray
    signs: np.ndarray
    colours: np.ndarray
    patch_weights: np.ndarray
    keypoints: Keypoints


class Match(NamedTuple):
    """The evidence that a photograph shows the object of a view.

    Attributes:
        patches: the mean cosine of the photograph's best quarter of patch tokens with their nearest in the view.
        colour: the correlation between the colours of the view's patches and those of their nearest patches.
        hue_distance: how far the hues of those two sets of patches are apart, from 0 to 1.
        setting: how well the view's surroundings are found in the photograph, as a mean cosine. For a cut-out view it
            is the share of the photograph's border that has its backdrop, and 1 if the photograph is cut out too.
        hollow: for a view with no outline, how much worse its middle is found in the photograph than its surroundings,
            as a share. It is high where the same background has another object before it.
        verified: the log of the number of verified keypoints, times how well the images correlate once aligned by them.
        misshape: the log of the ratio between the proportions of the view and of the photograph's box, if it has one.
        points: the verified keypoints as (count, 4): x and y in the photograph, then in the view, in shares of each.
        roll: the radians by which they are turned clockwise from the view to the photograph.
        has_surroundings: whether the view is a whole photograph, neither cut out nor cropped to its object.
    """

    patches: float
    colour: float
    hue_distance: float
    setting: float = 0.0
    hollow: float = 0.0
    verified: float = 0.0
    misshape: float = 0.0
    points: np.ndarray = np.empty((0, 4))
    roll: float = 0.0
    has_surroundings: bool = False


def pack(features: Features) -> bytes:
    """The patch tokens inside a view's outline, at one bit a unit, with their places."""
    within = inside(features.outline, len(features.patch_tokens))
    places = _places(features.box, len(within))[within.ravel()].astype(np.float16)
    return save({"middle": np.packbits(features.patch_tokens[within] > 0, axis=1), "places": places})


def signs(bits: np.ndarray, units: int | None = None) -> np.ndarray:
    """Packed signs as vectors whose product with a vector of length 1 estimates the original's cosine with it."""
    step = np.float32(1 / np.sqrt(units or 8 * bits.shape[-1]) / _SIGN_COSINE)
    return np.unpackbits(bits, axis=-1, count=units) * (2 * step) - step


def inside(outline: np.ndarray, side: int) -> np.ndarray:
    """The patches of a (side, side) grid that are mostly inside an outline, and at least one."""
    shares = cv2.resize(outline.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    return shares >= shares.max() / 2


def query(picture: Picture, features: Features) -> Query:
    tokens = features.patch_tokens
    colours = _sampled(picture.pixels, _places(features.box, len(tokens)))
    found = keypoints.detect(picture.pixels, KEYPOINT_SIDE, picture.mask)
    return Query(picture, features.is_cut_out, tokens.reshape(-1, tokens.shape[2]), colours, found)


@lru_cache(_KEPT_REFERENCES)
def reference(thumbnail: bytes, packed: bytes, is_cut_out: bool) -> Reference:
    """From a view's stored JPEG and what ``pack`` made of it."""
    pixels, stored = np.asarray(Image.open(io.BytesIO(thumbnail))), load(packed)
    places = stored["places"].astype(np.float32)
    marked = _outline(pixels, places) if is_cut_out else np.ones(pixels.shape[:2], bool)
    weights = marked.astype(np.float32) if is_cut_out else _middle(*pixels.shape[:2])
    return Reference(
        is_cut_out,
        pixels,
        weights,
        cv2.convexHull(cv2.findNonZero(marked.astype(np.uint8))).reshape(-1, 2),
        stored["middle"],
        _sampled(pixels, places),
        _sampled(weights, places).mean(axis=1) + 1e-3,
        keypoints.detect(pixels, KEYPOINT_SIDE, weights > _LEAST_WEIGHT),
    )


def match(view: Reference, photograph: Query) -> Match:
    cosines = signs(view.signs, photograph.tokens.shape[1]) @ photograph.tokens.T
    own, other = view.colours, photograph.colours[cosines.argmax(axis=1)]
    found = Match(
        float(np.sort(cosines.max(axis=0))[-(cosines.shape[1] // 4 + 1) :].mean()),
        colour.correlation(colour.lab(own).mean(axis=1), colour.lab(other).mean(axis=1), view.patch_weights),
        colour.hue_distance(own.reshape(-1, 3), other.reshape(-1, 3), view.patch_weights.repeat(own.shape[1])),
        *_setting(view, photograph, cosines.max(axis=1)),
        has_surroundings=not (view.is_cut_out or is_cropped(view.pixels)),
    )
    aligned, verified = _verified(view, pixels := photograph.picture.pixels, photograph.keypoints)
    # Without keypoints, a cut-out view may show the object from another side, and so in other proportions.
    if photograph.picture.box and (aligned if view.is_cut_out else is_cropped(view.pixels)):
        found = found._replace(misshape=_misshape(view, pixels, aligned))
    if not aligned:
        return found
    return found._replace(
        verified=verified,
        points=np.hstack([aligned.in_photograph / pixels.shape[1::-1], aligned.in_view / view.pixels.shape[1::-1]]),
        roll=float(np.arctan2(aligned.affine[1, 0] - aligned.affine[0, 1], np.trace(aligned.affine))),
    )


def outline_in(pixels: np.ndarray, found: Keypoints, views: Iterable[Reference]) -> np.ndarray | None:
    """Where a photograph shows an object: the outline of the cut-out view that keypoints verify best, if any."""
    tried = [(*_verified(view, pixels, found), view) for view in views]
    aligned, verified, view = max(tried, key=lambda one: one[1], default=(None, 0.0, None))
    if not aligned or not view or verified < PRINTED:
        return None
    return cv2.warpAffine(view.weights, aligned.affine, pixels.shape[1::-1]) > 0.5


def _verified(view: Reference, pixels: np.ndarray, found: Keypoints) -> tuple[Alignment | None, float]:
    side = float(np.ptp(view.corners, axis=0).max() + 1)
    if not (aligned := keypoints.align(view.keypoints, found, side)):
        return None, 0.0
    agreement = _aligned_correlation(view, pixels, aligned.affine, _ALIGNED_SIDE / side)
    return aligned, float(np.log(len(aligned.in_view) + 2 - keypoints.FEWEST_MATCHES)) * agreement


def _backdrop_share(view: Reference, photograph: Query) -> float:
    """How much of the photograph's border has the colour of a cut-out view's backdrop."""
    if photograph.is_cut_out:
        return 1.0
    own, other = border(view.pixels), border(photograph.picture.pixels)
    return float((abs(other - np.median(own, axis=0)).max(axis=1) < _BACKDROP_TOLERANCE).mean())


def _setting(view: Reference, photograph: Query, found: np.ndarray) -> tuple[float, float]:
    """A ``Match``'s ``setting`` and ``hollow``. ``found`` is the best cosine of each of the view's patches."""
    if view.is_cut_out:
        return _backdrop_share(view, photograph), 0.0
    weights = view.patch_weights
    if not len(around := found[weights < _SURROUNDINGS]):
        return 0.0, 0.0
    return float(around.mean()), float(1 - np.average(found, weights=weights**_NARROWING) / max(around.mean(), 1e-6))


def _aligned_correlation(view: Reference, pixels: np.ndarray, affine: np.ndarray, scale: float) -> float:
    """How well the view and the warped photograph correlate, in colour and in fine detail."""
    size = view.pixels.shape[1::-1]
    warped, is_seen = (
        cv2.warpAffine(one, affine, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        for one in (pixels, np.ones(pixels.shape[:2], np.uint8))
    )
    small = [max(1, round(scale * length)) for length in size]
    *images, weights, overlap = (
        cv2.resize(one, small, interpolation=cv2.INTER_AREA)
        for one in (view.pixels, warped, view.weights, (is_seen * (view.weights > 0)).astype(np.float32))
    )
    if (kept := overlap > 0.9).sum() < _FEWEST_ALIGNED:
        return 0.0
    own, other = map(colour.lab, images)
    for one in (own, other):
        one[..., 0] -= cv2.GaussianBlur(one[..., 0], (0, 0), _SHADING_BLUR)
    return colour.correlation(own[kept], other[kept], weights[kept])


def _misshape(view: Reference, pixels: np.ndarray, aligned: Alignment | None) -> float:
    """The view is taken as it is, or turned as the photograph shows it, whichever fits the box better."""
    left, _, right = np.linalg.svd(aligned.affine[:, :2] if aligned else np.eye(2))
    widths, heights = np.ptp([view.corners, view.corners @ (left @ right).T], axis=1).T + 1
    return float(abs(np.log(widths / heights * pixels.shape[0] / pixels.shape[1])).min())


def _places(box: np.ndarray, side: int) -> np.ndarray:
    steps = (np.arange(side) + 0.5) / side
    return (box[:2] + np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2) * (box[2:] - box[:2])).astype("f4")


def _pitch(places: np.ndarray) -> np.ndarray:
    """The width and height of a patch, in shares of the image."""
    return np.array([np.diff(np.unique(along)).min(initial=1) for along in places.T])


def _sampled(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(patches, samples, ...) values on a grid inside each patch."""
    offsets = _places(np.concatenate([-_pitch(places), _pitch(places)]) / 2, _SAMPLES_A_SIDE)
    points = ((places[:, None] + offsets) * image.shape[1::-1] - 0.5).astype(np.float32)
    return cv2.remap(image, points[..., 0], points[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _outline(pixels: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A cut-out view's outline: what stands out from the backdrop, within the patches that were kept of it."""
    kept, reach = np.zeros(pixels.shape[:2], np.uint8), _pitch(places) / 2
    for corners in (np.stack([places - reach, places + reach], axis=1) * pixels.shape[1::-1]).astype(int).tolist():
        cv2.rectangle(kept, corners[0], corners[1], 1, cv2.FILLED)
    marked = outline(pixels) & (kept > 0)
    return marked if 2 * marked.sum() > kept.sum() else kept > 0


def _middle(height: int, width: int) -> np.ndarray:
    """Weights for a view with no outline. Its object is near the middle, and its background must not decide."""
    rows, columns = (((np.arange(length) + 0.5) / length - 0.5) / _MIDDLE_SPREAD for length in (height, width))
    return np.exp(-(rows[:, None] ** 2 + columns**2) / 2).astype(np.float32)
