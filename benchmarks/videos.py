"""Rendered videos whose true orientations are known, for the benchmark of ``discnn motion``."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from pairs.images import decode
from pairs.io.tables import write_table
from pairs.readers import read_source
from pairs.render import turntable
from pairs.render.meshes import MeshFile
from pairs.render.plan import Camera, direction
from pairs.rotations import orientations, with_orientations
from tests.toys import film, stone

# Frames, pixels and field of view.
KINDS = {
    "turntable": (36, 256, 28),
    "still room": (36, 320, 40),
    "shaken room": (36, 320, 40),
    "walk": (60, 384, 60),
    "poster": (24, 480, 55),
    "pan": (24, 480, 55),
}


def rendered_video(folder: Path, kind: str, seed: int) -> Path:
    """Film a mottled stone or a poster, unless ``folder`` has it already. Returns a manifest of the truth."""
    manifest = folder / f"{kind}-{seed}.csv"
    if not manifest.exists():
        frames, rotations = zip(*(_flat if kind in ("poster", "pan") else _stone)(folder, kind, seed), strict=True)
        _write(manifest, frames, np.array(rotations))
    return manifest


def there_and_back(source: Path, folder: Path, count: int) -> Path:
    """One video of ``count`` frames that plays a source's images forwards and backwards. Returns its manifest."""
    known = read_source(source).manifest
    images = [np.asarray(decode(path)) for path in known["path"]]
    order = np.pad(np.arange(len(known)), (0, count), "reflect")[:count]
    _write(
        manifest := folder / f"{source.stem}-{count}.csv", [images[one] for one in order], orientations(known)[order]
    )
    return manifest


def _write(manifest: Path, frames: Sequence[np.ndarray], rotations: np.ndarray) -> None:
    video = film(manifest.with_suffix(".mp4"), frames)
    rows = pd.DataFrame({"path": video.name, "object": manifest.stem, "frame": range(len(frames))})
    write_table(with_orientations(rows, rotations), manifest)


def _pattern(rng: np.random.Generator, size: int) -> np.ndarray:
    layers = (cv2.resize(rng.normal(size=(size // n, size // n, 3)), (size, size)) for n in (5, 12, 30))
    return (128 + 45 * sum(layers)).clip(0, 255).astype(np.uint8)


def _stone(folder: Path, kind: str, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A turntable that fills the view, one before a room that stands still or shakes a little, or a walk round it."""
    (count, size, fov), rng = KINDS[kind], np.random.default_rng(seed)
    stone(path := folder / f"{seed}.glb", seed)
    take = turntable.Take("stone", 1, MeshFile("stone", "stone", path, "y"), seed, "red", "red", 7 + seed % 16, 0)
    stage, room, phases = turntable.stage(take, "scalar"), _pattern(rng, size), rng.uniform(0, 6, 4)
    distance = (1 if kind == "turntable" else 1.3) / np.sin(np.radians(fov / 2))
    for frame in range(count):
        azimuth, sway = (
            360 * frame / count,
            np.sin(frame * np.array([0.11, 0.07, 0.23, 0.31]) + phases) * (kind == "walk"),
        )
        camera = Camera(azimuth, 25 + 12 * sway[0], distance * (1 + 0.15 * sway[1]), fov, tuple(0.08 * sway[2:]))
        (image, mask, *_), _ = stage.photograph(camera, direction(65 + azimuth * (kind != "walk"), 55), size, 4, frame)
        shake = Rotation.from_rotvec(rng.normal(0, 0.3, 3) * (kind == "shaken room"), degrees=True).as_matrix()
        if kind.endswith("room"):
            lens = _lens(size, fov)
            image = np.where(mask[..., None] > 0, image, room)
            image = cv2.warpPerspective(image, lens @ shake @ np.linalg.inv(lens), (size, size))
        yield image, shake @ camera.axes


def _flat(folder: Path, kind: str, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A camera that circles before a poster, or that only turns on the spot."""
    count, size, fov = KINDS[kind]
    poster = _pattern(np.random.default_rng(seed), 3 * size)
    to_plane = np.linalg.inv(_lens(len(poster), 110))
    for step in np.linspace(-1, 1, count):
        turn = Rotation.from_euler("yx", [35 * step, 10 * np.sin(3 * step + seed)], degrees=True).as_matrix()
        shift = np.eye(3)[2] - turn[:, 2] if kind == "poster" else np.zeros(3)
        warp = _lens(size, fov) @ (turn + np.outer(shift, [0, 0, 1])) @ to_plane
        yield cv2.warpPerspective(poster, warp, (size, size)), turn


def _lens(size: int, fov: float) -> np.ndarray:
    focal, middle = size / 2 / np.tan(np.radians(fov / 2)), (size - 1) / 2
    return np.array([[focal, 0, middle], [0, focal, middle], [0, 0, 1]])
