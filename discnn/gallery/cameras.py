"""Which camera took an image: the one that the user names, or else the one that its manifest or dataset states."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from pairs.errors import InputError
from pairs.images import Intrinsics
from pairs.io.calibration import read_lens
from pairs.io.progress import warn
from pairs.lens import Lens
from pairs.manifest import INTRINSICS
from pairs.readers import bop_scenes

GivenIntrinsics: TypeAlias = Sequence[float] | np.ndarray | str | Path | Lens | None
_SHORTEST_FOCAL = 0.05  # of the longer side, which is a field of view of 169 degrees
_OFF_CENTRE = 0.35  # of a side


class Cameras:
    """``given`` is as ``Gallery.detect`` takes it. With "none", no image has a camera."""

    def __init__(self, given: GivenIntrinsics) -> None:
        self.is_declined = isinstance(given, str) and given.lower() == "none"
        self._given = None if given is None or self.is_declined else _as_lens(given)
        self._first_size: tuple[int, int] | None = None

    def stated(self, manifest: pd.DataFrame) -> list[dict[str, float]]:
        """What each row says of its camera, or else its BOP scene."""
        if self._given or self.is_declined:
            return [{}] * len(manifest)
        own = manifest.reindex(columns=list(INTRINSICS)).astype(float)
        lacks_focal = own[["fx", "fy", "fov"]].isna().all(axis=1)
        own.update(bop_scenes.intrinsics(manifest["path"][lacks_focal]))
        return [{key: value for key, value in row.items() if not np.isnan(value)} for row in own.to_dict("records")]

    def covers(self, stated: dict[str, float]) -> bool:
        return not self.is_declined and bool(self._given or stated.keys() & {"fx", "fy", "fov"})

    def lens(self, name: str, size: tuple[int, int], stated: dict[str, float]) -> Lens | None:
        """The lens of a whole upright image of this width and height. Messages call the image ``name``."""
        if not self.covers(stated):
            return None
        try:
            lens = self._given_for(self._given, size) if self._given else Lens(_completed(stated, size), size=size)
            if not min(lens.intrinsics[:2]) >= _SHORTEST_FOCAL * max(size):
                raise InputError("Give fx, fy, cx and cy in pixels, and not in millimetres or shares of the image.")
        except InputError as error:
            raise InputError(f"The intrinsics do not fit {name}. {error}") from None
        return lens

    def _given_for(self, lens: Lens, size: tuple[int, int]) -> Lens:
        """Intrinsics that state no image size hold for one size only."""
        if lens.size is None and self._first_size is None:
            self._first_size = size
            if abs(np.divide(lens.intrinsics[2:], size) - 0.5).max() > _OFF_CENTRE:
                warn(
                    f"cx and cy are far from the middle of an image of {size[0]} x {size[1]} pixels. If the intrinsics "
                    "are for another size, every pose will be wrong."
                )
        if self._first_size not in (None, size):
            raise InputError(
                "It has {} x {} pixels, and an earlier image has {} x {}. Give the images of each size by themselves, "
                "or a calibration file that states its size.".format(*size, *self._first_size or ())
            )
        return lens.at(*size)


def as_stated(intrinsics: Intrinsics | None) -> dict[str, float]:
    return dict(zip(INTRINSICS, intrinsics or (), strict=False))


def _completed(stated: dict[str, float], size: tuple[int, int]) -> Intrinsics:
    """Pixels are square and the axis is in the middle, unless stated. ``fov`` is that of the longer side."""
    if not (focal := stated.get("fx", stated.get("fy"))):
        if not 0 < stated.get("fov", 0) < 180:
            raise InputError("Its fx must be above 0, or its fov between 0 and 180 degrees.")
        focal = max(size) / 2 / float(np.tan(np.radians(stated["fov"]) / 2))
    return focal, stated.get("fy", focal), stated.get("cx", (size[0] - 1) / 2), stated.get("cy", (size[1] - 1) / 2)


def _as_lens(given: GivenIntrinsics) -> Lens:
    if isinstance(given, Lens):
        return given
    if isinstance(given, str | Path) and ("," not in str(given) or Path(given).suffix[1:].isalpha()):
        return read_lens(given)
    try:
        values = np.array(
            str(given).strip("[]() ").split(",") if isinstance(given, str | Path) else given, float
        ).ravel()
    except (ValueError, TypeError):
        values = np.empty(0)
    if values.size == 9 and values[[3, 6, 7, 8]].tolist() == [0, 0, 0, 1]:
        values = values[[0, 4, 2, 5]]
    if values.size != 4 or not np.isfinite(values).all() or values[:2].min() <= 0:
        raise InputError(f"--intrinsics {given}: give FX,FY,CX,CY in pixels, as in 600,600,319.5,239.5, or a file.")
    fx, fy, cx, cy = values.tolist()
    return Lens((fx, fy, cx, cy))
