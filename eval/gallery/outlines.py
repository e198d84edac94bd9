"""A posed mesh's outline and axes, as SVG paths in the upright original's pixels."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from discnn.gallery.answers import Detections
from discnn.gallery.api import Gallery
from discnn.gallery.detecting import meshes_of
from discnn.gallery.storage import transaction
from pairs.lens import Lens
from pairs.mesh import Mesh, render

_SIDE, _MARGIN = 320, 4  # of the render that gives an outline


class Outlines:
    """``outlines(result)`` draws the known detections that have a pose, for any of the ``results``."""

    def __init__(self, gallery: Gallery, results: Iterable[Detections]) -> None:
        with transaction(gallery.folder) as store:
            self._meshes = meshes_of(store, (one.object for result in results for one in result.detections if one.pose))

    def __call__(self, result: Detections) -> list[dict[str, Any]]:
        posed = [one for one in result.detections if one.known and one.pose and one.object in self._meshes]
        if not posed:
            return []
        lens = Lens(tuple(result["intrinsics"]), tuple(result.distortion or ()), bool(result.is_fisheye))
        return list(filter(None, (drawn(self._meshes[one.object], np.array(one.pose), lens) for one in posed)))


def drawn(mesh: Mesh, pose: np.ndarray, lens: Lens) -> dict[str, Any] | None:
    """The ``outline``, and the ``axes`` from the mesh's middle, the farthest first. None if it reaches the camera."""

    def path(points: np.ndarray) -> str:
        return "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in lens.project(points) + 0.5)

    hull, middle = (points @ pose[:3, :3].T + pose[:3, 3] for points in (mesh.extremes, mesh.centre))
    if middle[2] <= mesh.radius:
        return None
    # The mesh fills a small render of its own, whose contours are rays that the real lens then projects.
    slopes = hull[:, :2] / hull[:, 2:]
    focal = (_SIDE - 2 * _MARGIN) / np.ptp(slopes, axis=0).max()
    axis = _MARGIN - focal * slopes.min(axis=0)
    mask = render(mesh, pose, (focal, focal, *axis), (_SIDE, _SIDE)).mask
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    rays = [(cv2.approxPolyDP(one, 1, closed=True)[:, 0] - axis) / focal for one in contours]
    tips = middle + 0.8 * mesh.radius * pose[:3, :3].T
    return {
        "outline": "".join(path(np.column_stack([one, np.ones(len(one))])) + "Z" for one in rays),
        "axes": [("xyz"[which], path(np.array([middle, tips[which]]))) for which in np.argsort(-tips[:, 2])],
    }
