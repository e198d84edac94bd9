"""Toy vehicles on a turntable, under the file names of iLab or Washington RGB-D."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pairs.errors import InputError, unknown
from pairs.render.folder import fill
from pairs.render.mats import mat
from pairs.render.plan import LAYOUTS, Shot, Toy, plan
from pairs.render.vehicles import vehicle

if TYPE_CHECKING:
    from pairs.render.scene import Turntable

MIN_SIZE, MAX_SIZE = 16, 2048
MAX_IMAGES = 100_000  # Keeps iLab's instance numbers below 200, where they start to mean augmented copies.


def render_turntable(
    out: Path, *, layout: str = "ilab", size: int = 64, images: int | None = None, seed: int = 0
) -> Path:
    """Render into a new or empty folder, or finish a stopped render, and return the path of ``manifest.csv``.

    By default there are eight objects in each of six categories: 4,224 images in the ``ilab`` layout and
    3,456 with masks in ``rgbd``. ``images`` cuts that list short, or lengthens it with further objects.
    """
    if layout not in LAYOUTS:
        raise unknown("--layout", layout, LAYOUTS)
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise InputError(f"--size must be from {MIN_SIZE} to {MAX_SIZE:,} pixels, not {size}.")
    if images is not None and not 1 <= images <= MAX_IMAGES:
        raise InputError(f"--images must be from 1 to {MAX_IMAGES:,}, not {images}.")
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    shots = plan(layout, images, seed)
    settings = {"scene": "turntable", "layout": layout, "size": size, "images": len(shots), "seed": seed}
    set_table = lru_cache(maxsize=1)(_set_table)  # A toy's shots follow one another.
    return fill(Path(out), settings, shots, lambda shot: _photograph(set_table(shot.toy, size), shot))


def _photograph(table: "Turntable", shot: Shot) -> dict[str, np.ndarray]:
    files = {shot.path: table.image(shot.view)}
    if shot.mask:
        files[shot.mask] = table.mask(shot.view)
    return files


def _set_table(toy: Toy, size: int) -> "Turntable":
    from pairs.render.scene import Turntable

    rng = np.random.default_rng(toy.seed)
    mesh = vehicle(toy.category, toy.paint, toy.trim, rng)
    # Each toy's mat lies at its own angle, so that the pattern does not tell the azimuth.
    return Turntable(mesh, mat(toy.mat, rng), rng.uniform(0, 360), size)
