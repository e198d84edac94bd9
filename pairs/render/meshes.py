"""A user's own meshes, as ``category/object.{obj,glb,ply,stl}``."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from natsort import natsorted

from pairs.errors import InputError, some
from pairs.io.files import walk
from pairs.io.progress import progress, warn
from pairs.media import CAD_SUFFIXES, ENGINEERING_SUFFIXES
from pairs.render.formats import gltf, obj, scans, step, three_mf
from pairs.render.formats.surface import MAX_BYTES, Companions, Surface, opaque_pixels
from pairs.render.parts import Part, centred, to_linear

MAX_FACES = 3_000_000
# glTF prescribes y, and most programs write OBJ so. CAD and scans use z.
USUAL_UP = {".obj": "y", ".glb": "y", ".gltf": "y", ".ply": "z", ".stl": "z"} | dict.fromkeys(ENGINEERING_SUFFIXES, "z")
UP_AXES = ("x", "y", "z", "-x", "-y", "-z")
_READERS: dict[str, Callable[[Path, Companions], Iterator[Surface]]]
_READERS = {".obj": obj.read, ".glb": gltf.read, ".gltf": gltf.read, ".ply": scans.read_ply, ".stl": scans.read_stl}
_READERS |= {".3mf": three_mf.read, ".step": step.read, ".stp": step.read}


@dataclass(frozen=True)
class MeshFile:
    category: str
    name: str
    path: Path
    up: str
    symmetry: str | None = None  # as declared

    @property
    def upright(self) -> np.ndarray:
        """The rotation that turns ``up`` into z. The other axes follow in turn, so glTF's front, z, is the nose."""
        place, sign = "xyz".index(self.up[-1]), -1 if self.up[0] == "-" else 1
        return np.roll(np.eye(3), -place - 1, axis=0) * [[1], [sign], [sign]]

    def parts(self, paint: Any, radius: float) -> list[Part]:
        """Upright, centred and scaled. What has no colour of its own gets the paint."""
        parts = [part.painted(paint) if is_bare else part for part, is_bare in load(self, Companions(self.path))]
        turn = self.upright.T
        return centred([replace(one, corners=one.corners @ turn, normals=one.normals @ turn) for one in parts], radius)


def find_meshes(folder: Path, up: str | None) -> list[MeshFile]:
    """A mesh with no category folder is a category of its own."""
    if not folder.is_dir():
        raise InputError(f"--meshes {folder} is not a folder. Give one that holds category/object.glb and the like.")
    found: dict[tuple[str, str], MeshFile] = {}
    files = natsorted(map(Path, walk(folder)))
    readable = [file for file in files if file.suffix.lower() in USUAL_UP]
    # A CAD file often lies beside the mesh that was exported from it.
    exported = {file.with_suffix("") for file in readable if file.suffix.lower() not in ENGINEERING_SUFFIXES}
    for path in readable:
        if path.suffix.lower() in ENGINEERING_SUFFIXES and path.with_suffix("") in exported:
            continue
        first, *rest = path.relative_to(folder).with_suffix("").parts
        mesh = MeshFile(first, "/".join(rest) or first, path, up or USUAL_UP[path.suffix.lower()])
        if (other := found.setdefault((mesh.category, mesh.name), mesh)) != mesh:
            raise InputError(f"{other.path} and {path} would be one object. Keep one of them.")
    if not found:
        raise InputError(f"--meshes {folder} holds no mesh. Their names must end in {' '.join(USUAL_UP)}.")
    stems = {mesh.path.with_suffix("") for mesh in found.values()}
    if unread := [file for file in files if file.suffix.lower() in CAD_SUFFIXES and file.with_suffix("") not in stems]:
        warn(f"Left out: {some(unread, 10)}. Export them as one of {' '.join(USUAL_UP)}.")
    return list(found.values())


def check_meshes(meshes: Sequence[MeshFile]) -> str:
    """Open every mesh before the long render starts. Returns a checksum of their names and contents."""
    digest, bare = hashlib.sha256(), []
    with progress("Checking meshes", len(meshes)) as bar:
        for mesh in meshes:
            files = Companions(mesh.path)
            bare += [mesh.path] * any(is_bare for _, is_bare in load(mesh, files))
            digest.update(f"{mesh.category!a}{mesh.name!a}{mesh.up}".encode() + mesh.path.read_bytes())
            digest.update(files.digest.digest())
            if lost := some(sorted(files.lost)):
                warn(f"{mesh.path} is drawn without {lost}: missing or damaged. Put it beside the mesh.")
            if ignored := some(sorted(files.ignored), 20):
                warn(f"{mesh.path} may look different in a viewer. It is drawn without {ignored}.")
            bar.advance()
    if bare:
        warn(f"These meshes have no colours, or their material files are missing, so they are painted: {some(bare)}.")
    return digest.hexdigest()[:16]


def _surfaces(path: Path, files: Companions) -> list[Surface]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, which is the limit. Simplify it.")
    surfaces = [surface for surface in _READERS[path.suffix.lower()](path, files) if len(surface.faces)]
    if (faces := sum(len(surface.faces) for surface in surfaces)) > MAX_FACES:
        raise InputError(f"{path} has {faces:,} faces, and the limit is {MAX_FACES:,}. Simplify it.")
    return surfaces


def load(mesh: MeshFile, files: Companions) -> list[tuple[Part, bool]]:
    """Each part in the file's own coordinates, and whether it lacks a colour."""
    textures: dict[tuple[int, bytes], np.ndarray] = {}
    try:
        loaded = [(_part(one, textures, files), one.colours is None) for one in _surfaces(mesh.path, files)]
    except InputError:
        raise
    except Exception as error:  # trimesh's parsers raise all kinds of errors on a damaged file
        raise InputError(f"Cannot read {mesh.path} ({error!r}). Export it again, or remove it.") from None
    if not (parts := [(part, is_bare) for part, is_bare in loaded if part]):
        raise InputError(f"{mesh.path} has no surface: it is empty, damaged or a point cloud. Fix or remove it.")
    return parts


def _part(surface: Surface, textures: dict[tuple[int, bytes], np.ndarray], files: Companions) -> Part | None:
    """None if it has no area. Surfaces with one image and one tint share an array of ``textures``."""
    vertices = trimesh.transform_points(surface.vertices, surface.transform)
    kept = np.isfinite(vertices)[surface.faces].all(axis=(1, 2))
    colours = np.broadcast_to(1.0 if surface.colours is None else surface.colours, (len(kept), 3, 3))[kept]
    piece = trimesh.Trimesh(np.nan_to_num(vertices, posinf=0, neginf=0), surface.faces[kept], process=False)
    if not piece.area > 0:
        return None
    if _has_folds(piece):
        files.ignored.add("the true outline of its concave faces (export them as triangles)")
    part = replace(Part.of(piece, colours=(0, 0, 0)), colours=colours.clip(0, 1).astype(np.float32), has_back=True)
    if surface.texture is None or surface.uv is None:
        return part
    if np.ptp(colours, axis=(0, 1)).max() > 0.02:
        files.ignored.add("the vertex colours that shade its texture")
    tint = part.colours.mean(axis=(0, 1), dtype=float).astype(np.float32)
    if (key := (id(surface.texture), tint.tobytes())) not in textures:
        textures[key] = to_linear(opaque_pixels(surface.texture)) * tint
    return replace(part, texture=textures[key], uv=surface.uv[piece.faces], sampler=surface.sampler)


def _has_folds(piece: trimesh.Trimesh) -> bool:
    """Whether a polygon was cut into a fan of triangles that doubles back on itself."""
    first, second = piece.faces[:-1], piece.faces[1:]
    in_fan = (first[:, 0] == second[:, 0]) & (first[:, 2] == second[:, 1]) & (first[:, 1] != second[:, 2])
    in_fan |= (first[:, 0] == second[:, 2]) & (first[:, 2] == second[:, 0]) & (first[:, 1] != second[:, 1])
    return bool((in_fan & ((piece.face_normals[:-1] * piece.face_normals[1:]).sum(axis=1) < -0.999)).any())
