"""Improving a pose by rendering it and comparing the render with the photograph, from coarse to fine."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from discnn.gallery.poses.comparing import Crop, Lines
from discnn.gallery.poses.geometry import box, cropped, motion_between, moved, placed, slopes
from pairs.images import Intrinsics, Picture
from pairs.mesh import Mesh, render

# The object's size in the crop, how far a line reaches, and how many renders.
_SEARCH = ((64, 10, 3), (64, 6, 1))
_POLISH = ((96, 6, 2), (128, 5, 2))
_STARTS = (0, -0.1, 0.1)  # changes of distance, which is what a first pose most often has wrong
_TURN_SPREAD, _SIDEWAYS_SPREAD, _DISTANCE_SPREAD = 0.2, 0.1, 0.1  # of a first pose: radians, radii, and a share
_INDEPENDENT = 30  # neighbouring lines err together, so an outline's lines count as this many
_OUTLIERS = 1.0  # the odds that a line does not show its edge
_MARGIN = 0.3


class Refined(NamedTuple):
    """A ``pose``, and how far to trust it.

    Attributes:
        agreement: from 0 to 1, how clearly the photograph shows the render's edges. It is about 0.3 for a right pose.
        uncertainty: the error, in diameters, that follows if these edges are a pixel off. It is large for a distant
            object, and for one that is symmetric about an axis.
        shading: up to 1, how well the render explains the light and dark inside its outline. A plain part that is
            taken from the wrong side has the right outline, and a shading near 0.
    """

    pose: np.ndarray
    agreement: float
    uncertainty: float
    shading: float = 0.0


def refine(mesh: Mesh, pose: np.ndarray, picture: Picture) -> Refined:
    """The pose near this one that best explains a picture, which must have intrinsics.

    Args:
        mesh: it needs no colours.
        pose: right to about 20 degrees, a tenth of the object's size sideways, and a fifth of its distance.
        picture: the whole photograph, or a crop with a margin of a third of the object's size.
    """
    if picture.intrinsics is None:
        raise ValueError("Refining a pose needs the picture's intrinsics.")
    intrinsics, centre = picture.intrinsics, placed(mesh.centre, pose) / mesh.radius
    ray, distance = centre / np.linalg.norm(centre), np.linalg.norm(centre)
    prior = np.diag(np.repeat([_TURN_SPREAD**-2, _SIDEWAYS_SPREAD**-2], 3))
    prior[3:, 3:] += np.outer(ray, ray) * ((_DISTANCE_SPREAD * distance) ** -2 - _SIDEWAYS_SPREAD**-2)
    candidates = [moved(mesh, pose, np.r_[0, 0, 0, share * centre]) for share in _STARTS]
    for stages in (_SEARCH, _POLISH):
        crops = {span: _crop(mesh, candidates[0], picture.pixels, intrinsics, span) for span, *_ in stages}
        plan = [(crops[span], reach) for span, reach, renders in stages for _ in range(renders)]
        if not (results := list(filter(None, (_descend(mesh, one, plan, pose, prior) for one in candidates)))):
            return Refined(pose, 0.0, np.inf)
        best = max(results, key=lambda result: result[0])[1]
        candidates = [best.pose]
    crop = plan[-1][0]
    return best._replace(shading=crop.shading(render(mesh, best.pose, crop.intrinsics, crop.size)))


def _crop(mesh: Mesh, pose: np.ndarray, pixels: np.ndarray, intrinsics: Intrinsics, span: int) -> Crop:
    low, high = box(mesh, pose, intrinsics).reshape(2, 2) - 0.5
    # The whole diameter sets the scale, unless perspective makes the object larger than that.
    diameters = 2 * mesh.radius * np.array(intrinsics[:2]) / max(placed(mesh.centre, pose)[2], mesh.radius)
    scale = span / diameters / max(((high - low) / diameters).max() / 1.2, 1)
    corner, size = low - _MARGIN * span / scale, np.ceil((high - low) * scale + 2 * _MARGIN * span).astype(int).tolist()

    def cut(image: np.ndarray, bounds: Sequence[float], interpolation: int, border: int) -> np.ndarray:
        """The crop's part of an image that covers these bounds."""
        step = np.subtract(bounds[2:], bounds[:2]) / image.shape[1::-1]
        matrix = np.column_stack([np.diag(step * scale), (bounds[:2] + (step - 1) / 2 - corner) * scale])
        return cv2.warpAffine(image, matrix, size, flags=interpolation, borderMode=border)

    whole = (0, 0, *pixels.shape[1::-1])
    x0, y0 = (corner - 2).clip(0, np.subtract(whole[2:], 1)).astype(int)
    x1, y1 = (corner + size / scale + 3).clip((x0 + 1, y0 + 1), whole[2:]).astype(int)
    part, bounds = pixels[y0:y1, x0:x1], (x0, y0, x1, y1)
    if scale.max() < 0.5:
        smaller = np.ceil(2 * scale * part.shape[1::-1]).astype(int).tolist()
        part = cv2.resize(part, smaller, interpolation=cv2.INTER_AREA)
    if (reduction := part.shape[1] / (x1 - x0) / scale[0]) > 1.1:
        part = cv2.GaussianBlur(part, (0, 0), 0.45 * np.sqrt(reduction**2 - 1))
    inside = cut(np.ones(part.shape[:2], np.float32), bounds, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
    shown = cut(part, bounds, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    return Crop(shown, cropped(intrinsics, corner, scale), span, scale[0], inside)


def _descend(
    mesh: Mesh, pose: np.ndarray, plan: list[tuple[Crop, int]], first: np.ndarray, prior: np.ndarray
) -> tuple[float, Refined] | None:
    """Move a pose once for each crop and reach. Returns its log posterior too, or None if it is out of view."""
    for crop, reach in plan:
        if not (compared := crop.compare(render(mesh, pose, crop.intrinsics, crop.size), reach)):
            return None
        outline, lines = compared[0], Lines(*map(np.concatenate, zip(*compared, strict=True)))
        lines = lines._replace(weights=lines.weights * _INDEPENDENT / len(outline.weights))
        # How far each point must move in space to move one pixel along its line.
        gradients = lines.directions * crop.intrinsics[:2] / lines.points[:, 2:]
        gradients = np.column_stack([gradients, -(gradients * lines.points[:, :2]).sum(axis=1) / lines.points[:, 2]])
        jacobian, so_far = slopes(mesh, pose, lines.points, gradients), motion_between(mesh, first, pose)
        motion, likelihoods = _best_motion(lines, jacobian, prior, so_far)
        pose = moved(mesh, pose, motion)
    score = lines.weights @ np.log((likelihoods + _OUTLIERS) / (1 + _OUTLIERS))
    found = lines.weights * ((likelihoods - 1) / (likelihoods + 1)).clip(0)
    agreement = float(found.mean() * len(outline.weights) / _INDEPENDENT)
    uncertainty = float(np.sqrt(np.trace(np.linalg.inv((jacobian.T * found) @ jacobian + prior))) / 2)
    return score - (so_far + motion) @ prior @ (so_far + motion) / 2, Refined(pose, agreement, uncertainty)


def _best_motion(
    lines: Lines, jacobian: np.ndarray, prior: np.ndarray, so_far: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The motion that brings the most lines to their edges, and each line's likelihood after it.

    A line may show several edges. Its likelihoods are blurred widely at first, so that all lines choose together.
    """
    reach, motion = lines.likelihoods.shape[1] // 2, np.zeros(6)
    for blur in np.repeat(np.geomspace(reach / 2.5, 0.8, 5), 3):
        offsets = np.arange(-reach, reach + 1) - (jacobian @ motion)[:, None]
        kernel = np.exp(-0.5 * (offsets / blur) ** 2) / (blur * np.sqrt(2 * np.pi))
        gains = (lines.likelihoods - 1) * kernel  # beyond a line's ends, the likelihood is that of chance
        likelihoods = 1 + gains.sum(axis=1)
        trust = lines.weights / (likelihoods + _OUTLIERS) / blur**2
        hessian = (jacobian.T * (0.7 * trust * (gains + kernel).sum(axis=1))) @ jacobian + prior
        motion += np.linalg.solve(
            hessian, jacobian.T @ (trust * (gains * offsets).sum(axis=1)) - prior @ (so_far + motion)
        )
    return motion, likelihoods.clip(0)
