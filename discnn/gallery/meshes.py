"""The views that a gallery renders of a mesh."""

from collections.abc import Generator
from pathlib import Path

import numpy as np

from pairs.errors import unknown
from pairs.images import Picture
from pairs.io.progress import progress
from pairs.render.engine import Light, Stage
from pairs.render.meshes import UP_AXES, USUAL_UP, MeshFile, check_meshes
from pairs.render.packing import pack
from pairs.render.plan import Camera

VIEWS = 300  # about 12 degrees apart
_SIZE, _SAMPLES, _FOV = 168, 2, 20.0
_PAINT = (170, 170, 170)
_LIGHT = Light((1.6, 1.6, 1.6), glow=0.5)
_TOWARDS_LAMP = np.array([0.25, -0.5, -0.83])  # in the camera's frame: above it


def checked(paths: list[Path], up: str | None) -> list[MeshFile]:
    """Open every mesh before the first is rendered."""
    if up is not None and up not in UP_AXES:
        raise unknown("--up", up, UP_AXES)
    meshes = [MeshFile("", path.stem, path, up or USUAL_UP[path.suffix.lower()]) for path in paths]
    check_meshes(meshes)
    return meshes


def packed(mesh: MeshFile) -> bytes:
    """What a gallery stores of a mesh, and ``pairs.mesh.Mesh.from_bytes`` reads."""
    return pack(mesh).to_bytes()


def renders(mesh: MeshFile) -> Generator[tuple[np.ndarray, Picture], None, None]:
    """Upright views from all round, on white, each with its (3, 3) rotation from object to camera."""
    stage, distance = Stage(mesh.parts(_PAINT, 1), [], _LIGHT), 1.02 / np.sin(np.radians(_FOV / 2))
    with progress(f"Rendering {mesh.path.name}", VIEWS) as bar:
        for step in range(VIEWS):  # a Fibonacci lattice
            azimuth, elevation = step * 180 * (3 - 5**0.5), np.degrees(np.arcsin(1 - (2 * step + 1) / VIEWS))
            camera = Camera(azimuth % 360, elevation, distance, _FOV)
            picture, _ = stage.photograph(camera, _TOWARDS_LAMP @ camera.axes, _SIZE, _SAMPLES)
            on_white = np.where(np.array(picture.mask)[..., None], picture.pixels, np.uint8(255))
            yield camera.axes, picture._replace(pixels=on_white)
            bar.advance()
