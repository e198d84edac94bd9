"""What motion takes from each image: its features, and what is known of its intrinsics."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import ExifTags, Image

from pairs import images
from pairs.audit import unreadable
from pairs.errors import InputError, some
from pairs.io.decoding import each_image
from pairs.io.progress import warn
from pairs.manifest import BOX, INTRINSICS, Source, boxes, column, has, image_names, normalise, number_frames
from pairs.motion.features import Keypoints, find_features
from pairs.readers.folders import FRAME_SCHEME

_SHORTEST_FOCAL = 16  # in pixels. Less is probably in millimetres, or is 3,024 misread as 3.024
_FILM_DIAGONAL = float(np.hypot(36, 24))
_USUAL_FOV = 45.0


class KeypointView(NamedTuple):
    """``size`` and ``centre`` are x then y, in pixels, and ``aspect`` is fx / fy.

    ``focal`` is the stated focal length, or None. It is in halves of the longer side, as are ``pixel`` and ``centred``.
    """

    features: Keypoints
    size: tuple[int, int]
    centre: np.ndarray
    aspect: float
    focal: float | None
    sequence: str = ""

    @property
    def camera(self) -> object:
        """Equal for views that share their intrinsics."""
        return self.sequence, self.size, self.focal

    @property
    def guess(self) -> float:
        """The focal length from which to start."""
        return self.focal or focal_of(_USUAL_FOV)

    @property
    def pixel(self) -> float:
        return 2 * self.features.pixel / max(self.size)

    def centred(self, points: np.ndarray) -> np.ndarray:
        return 2 * (points - self.centre) * (1, self.aspect) / max(self.size)


def focal_of(fov: float) -> float:
    return float(1 / np.tan(np.radians(fov) / 2))


def fov_of(focal: float) -> float:
    return float(np.degrees(2 * np.arctan(1 / focal)))


def as_footage(source: Source) -> Source:
    """A source with no objects, such as one folder of frames, is one object for each folder, in the order of names."""
    if has(source.manifest, "sequence"):
        return source
    named = source.manifest.assign(object=source.manifest["path"].str.split("/").str[-2])
    return Source(source.format, number_frames(normalise(named)), FRAME_SCHEME, source.problems)


def in_order(manifest: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    """Some rows, so that views which follow each other are likely to be alike."""
    keys = [name for name in ("sequence", "camera", "frame", "rotation", "elevation", "azimuth") if name in manifest]
    return manifest.iloc[rows].set_axis(rows).sort_values(keys, kind="stable").index.to_numpy()


def views_of(
    manifest: pd.DataFrame, groups: Sequence[np.ndarray], fov: float | None
) -> Iterator[Iterator[KeypointView | None]]:
    """For each group of rows, its views one by one, and None for an image that cannot be read.

    Features lie within the row's mask and box. Use up each group before asking for the next.
    """
    if has(manifest, "draw"):
        raise InputError("motion needs photographs of objects, and these images are drawn digits.")
    table = manifest.iloc[np.concatenate([np.zeros(0, int), *groups])]
    intrinsics, masks, cuts = _stated_intrinsics(table, fov), column(table, "mask").tolist(), boxes(table)

    def look(place: int, opened: Callable[..., Image.Image]) -> KeypointView:
        image, stated, cut = opened(), intrinsics.iloc[place], cuts[place]
        try:
            part = images.crop_to(image, cut)
        except InputError as error:
            raise InputError(f"Cannot read {table['path'].iloc[place]} ({error})") from None
        found = find_features(part, None if pd.isna(masks[place]) else images.read_mask(masks[place], cut))
        found = found._replace(points=found.points + np.maximum(cut[:2] if cut else 0, 0))
        centre = stated.fillna({"cx": (image.width - 1) / 2, "cy": (image.height - 1) / 2})[["cx", "cy"]].to_numpy()
        if pd.notna(stated["fx"]):
            aspect, focal = stated["fx"] / stated["fy"], 2 * stated["fx"] / max(image.size)
        else:
            aspect, focal = 1, focal_of(stated["fov"]) if pd.notna(stated["fov"]) else _exif(image)
        return KeypointView(found, image.size, centre, aspect, focal, table["sequence"].iloc[place])

    def readable(view: KeypointView | InputError) -> KeypointView | None:
        if isinstance(view, InputError):
            failures.append(str(view))
            return None
        return view

    failures: list[str] = []
    views = map(readable, each_image("Matching", table.drop(columns=list(BOX), errors="ignore"), look))
    for rows in groups:
        yield islice(views, len(rows))
    next(views, None)  # ends the progress bar
    warn(*unreadable(failures))


def _exif(image: Image.Image) -> float | None:
    millimetres = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    if not isinstance(millimetres, int) or millimetres <= 0:
        return None
    return 2 * millimetres / _FILM_DIAGONAL * np.hypot(*image.size) / max(image.size)


def _stated_intrinsics(manifest: pd.DataFrame, fov: float | None) -> pd.DataFrame:
    intrinsics = pd.DataFrame({name: column(manifest, name) for name in INTRINSICS})
    if fov is not None and not 1 <= fov <= 170:
        raise InputError(f"--fov must be from 1 to 170 degrees, not {fov:g}.")
    bad = (intrinsics[["fx", "fy"]] < _SHORTEST_FOCAL).any(axis=1) | (intrinsics["fov"] < 1) | (intrinsics["fov"] > 170)
    if bad.any():
        raise InputError(
            f"fx and fy must be in pixels ({_SHORTEST_FOCAL} or more, with no thousands separator), and fov from "
            f"1 to 170 degrees: {some(image_names(manifest)[bad])}."
        )
    intrinsics = intrinsics.reset_index(drop=True)
    return intrinsics.fillna({"fov": fov or np.nan, "fx": intrinsics["fy"], "fy": intrinsics["fx"]})
