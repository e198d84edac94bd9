"""Synthetic views of a run's own images."""

from typing import NamedTuple

import cv2
import numpy as np

from discnn.config.settings import Settings
from discnn.data.dataset import Data
from discnn.data.synthetic_views.backgrounds import Backgrounds
from discnn.data.synthetic_views.composing import Placement, centred, compose, paste, place, random_placement, warp
from discnn.data.synthetic_views.cutouts import Cutouts
from pairs.manifest import label_indices
from pairs.rotations import orientations

# Tilting a flat image only approximates a 3D rotation, so a view with a known orientation is tilted this much at most.
_TILT_OF_ORIENTED = 12.0


class SyntheticView(NamedTuple):
    """``pixels`` is uint8 (size, size, 3), and ``visible`` says where the object shows."""

    pixels: np.ndarray
    visible: np.ndarray
    placement: Placement


class ViewMaker:
    """Makes views of a run's training images. The same random generator gives the same view.

    Attributes:
        rows: The training rows.
        objects: Each manifest row's object, as a number.
        orientations: Each row's rotation from object to camera, (rows, 3, 3), NaN where unknown.

    Example:
        >>> maker = ViewMaker(*load_data("studio", resolve("clutter")))
        >>> maker.view(np.random.default_rng(0), maker.rows[0]).pixels
    """

    def __init__(self, data: Data, settings: Settings) -> None:
        self.rows, self.objects = np.flatnonzero(data.rows("train")), label_indices(data.manifest["object"])
        self.orientations, self.cutouts = orientations(data.manifest), Cutouts(data, settings.data.framing)
        self._settings, self._size = settings.made, settings.data.size
        photographs = None if data.backgrounds is None else data.backgrounds.images
        self._backgrounds = Backgrounds(self.cutouts, self.rows, self._size, settings.seed, photographs)

    def view(self, rng: np.random.Generator, row: int, cutout: np.ndarray | None = None) -> SyntheticView:
        """A row's object, or ``cutout`` in its place, among clutter."""
        settings, is_oriented = self._settings, not np.isnan(self.orientations[row, 0, 0])
        tilt = min(settings.tilt_degrees, _TILT_OF_ORIENTED) if is_oriented else settings.tilt_degrees
        own = self.cutouts[row] if cutout is None else cutout
        placement = random_placement(rng, own, tilt, settings.roll_degrees)
        others = rng.choice(self.rows, rng.integers(settings.other_objects + 1))
        beside = [self.cutouts[other] for other in others if self.objects[other] != self.objects[row]]
        view = compose(rng, own, placement, self._backgrounds.draw(rng), beside, settings.occlusion)
        if is_oriented:  # the tilt is only an augmentation, so the label takes the roll alone
            (a, b), (c, d) = placement.rotation[:2, :2]
            placement = placement._replace(rotation=cv2.Rodrigues(np.array([0, 0, np.arctan2(c - b, a + d)]))[0])
        return SyntheticView(*view, placement)

    def studio_view(self, rng: np.random.Generator, cutout: np.ndarray) -> SyntheticView:
        """The object upright on its own backdrop or on white, mostly filling the frame, as a gallery holds it."""
        centring, extent = centred(cutout)
        scale = rng.uniform(0.9, 1.05) / (extent if rng.random() < 0.7 else 1)
        placement = place(self._size, (0, 0, rng.normal(0, 3)), scale, rng.normal(0, 0.015, 2))
        placement = placement._replace(homography=placement.homography @ centring)
        backdrop = np.full((self._size, self._size, 3), cutout[0, 0, :3] if rng.random() < 0.7 else 255, np.uint8)
        layer = warp(cutout, placement.homography, self._size)
        return SyntheticView(paste(backdrop, layer), layer[..., 3] > 127, placement)

    def sample(self, rows: np.ndarray, stream: int) -> tuple[np.ndarray, np.ndarray]:
        """One synthetic view of each row: uint8 (rows, size, size, 3), and each one's rotation, (rows, 3, 3).

        Training never draws these, and each ``stream`` gives others.
        """
        views = [self.view(np.random.default_rng([13, stream, place]), row) for place, row in enumerate(rows)]
        return np.stack([view.pixels for view in views]), np.stack([view.placement.rotation for view in views])
