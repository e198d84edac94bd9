"""What a gallery makes of a mesh file: its stored form, and views from all round."""

from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

import numpy as np

from pairs.errors import unknown
from pairs.images import Picture
from pairs.io.progress import progress
from pairs.mesh import Render, render
from pairs.mesh.mesh import sphere_points
from pairs.render.meshes import UP_AXES, USUAL_UP, MeshFile, check_meshes
from pairs.render.packing import pack
from pairs.render.plan import Camera
from pairs.rotations import symmetry_group

VIEWS = 300  # about 12 degrees apart
_SIZE, _DETAIL, _FOV = 168, 1.5, 20.0
_DISTANCE = 1.02 / np.sin(np.radians(_FOV / 2))  # in radii
_TOWARDS_LAMP = np.array([0.25, -0.5, -0.83])  # in the camera's frame: above it


def checked(paths: list[Path], up: str | None, symmetry: str | None = None) -> list[MeshFile]:
    """Open every mesh before the first is rendered. ``symmetry`` is as in a manifest, in the files' axes, or none."""
    if up is not None and up not in UP_AXES:
        raise unknown("--up", up, UP_AXES)
    if symmetry is not None:
        symmetry_group(symmetry := "" if symmetry.strip().lower() == "none" else symmetry)
    meshes = [MeshFile("", path.stem, path, up or USUAL_UP[path.suffix.lower()], symmetry) for path in paths]
    check_meshes(meshes)
    return meshes


def packed(mesh: MeshFile) -> bytes:
    """What a gallery stores of a mesh, and ``pairs.mesh.Mesh.from_bytes`` reads."""
    return pack(mesh).to_bytes()


def renders(file: MeshFile) -> Generator[tuple[np.ndarray, Picture], None, None]:
    """Upright views from all round, on white, each with its (3, 3) rotation from object to camera."""
    mesh = pack(replace(file, symmetry=""))
    with progress(f"Rendering {file.path.name}", VIEWS) as bar:
        for x, y, z in sphere_points(VIEWS):
            camera = Camera(np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z)), _DISTANCE, _FOV)
            pose, intrinsics = np.eye(4), camera.intrinsics(_SIZE)
            pose[:3, :3] = camera.axes @ mesh.upright
            pose[:3, 3] = (0, 0, _DISTANCE * mesh.radius) - pose[:3, :3] @ mesh.centre
            seen = render(mesh, pose, intrinsics, (_SIZE, _SIZE), _DETAIL)
            yield camera.axes, Picture(_lit(seen, camera.axes), seen.mask, intrinsics=intrinsics)
            bar.advance()


def _lit(seen: Render, rotation: np.ndarray) -> np.ndarray:
    """Under a lamp, and a room's light of which more falls on tops than on sides, and on sides than on ends."""
    normals, pixels = seen.normals[seen.mask], np.full(seen.colours.shape, 255, np.uint8)
    _, sideways, upwards = (normals @ rotation).T
    light = 0.375 + 0.125 * upwards + 0.1 * np.abs(sideways) + 0.51 * (normals @ _TOWARDS_LAMP).clip(0)
    pixels[seen.mask] = (seen.colours[seen.mask] * light[:, None] ** (1 / 2.2)).round().clip(0, 255)
    return pixels
