"""From a mesh file to the ``Mesh`` that a gallery keeps."""

import re
from dataclasses import replace

import numpy as np

from pairs.errors import InputError
from pairs.io.progress import warn
from pairs.mesh import Mesh, symmetry
from pairs.mesh.texture import Texture
from pairs.mesh.triangles import Triangles, distinct_rows
from pairs.readers.cameras import read_json, reading
from pairs.render.formats.surface import Companions
from pairs.render.meshes import MeshFile, load
from pairs.render.parts import Part

_GREY = (170, 170, 170)
_MOST_FACES = 200_000
_MOST_TEXELS = 1024  # along the mesh's diagonal


def pack(file: MeshFile) -> Mesh:
    """The mesh in its file's own coordinates, with no more faces and texels than a photograph of it can show."""
    loaded = load(file, Companions(file.path))
    parts = [part.painted(_GREY) if is_bare else part for part, is_bare in loaded]
    textured: dict[tuple[int, str], list[Part]] = {}
    for part in parts:
        if part.texture is not None:
            textured.setdefault((id(part.texture), part.sampler[0]), []).append(part)
    numbers = {part: number for number, group in enumerate(textured.values()) for part in group}
    whole = triangles = _indexed(parts, [numbers.get(part, -1) for part in parts])
    diagonal = float(np.linalg.norm(np.ptp(whole.vertices, axis=0)))
    cell = (3 * np.linalg.norm(whole.area_vectors, axis=1).sum() / _MOST_FACES) ** 0.5
    # Many faces in one place have a large area, and thin ones survive clustering.
    for step in range(8):
        if len(triangles.faces) > _MOST_FACES:
            triangles = triangles.simplified(min(cell, diagonal / 256) * 2 ** (step / 2))
    mesh = Mesh(
        *(triangles.vertices, triangles.faces, triangles.normals, triangles.colours, triangles.uv),
        triangles.texture_ids,
        textures=tuple(_texture(group).reduced(diagonal / _MOST_TEXELS) for group in textured.values()),
        has_colour=not all(is_bare for _, is_bare in loaded),
        upright=file.upright,
    )
    return replace(mesh, symmetries=_symmetries(file, mesh))


def _symmetries(file: MeshFile, mesh: Mesh) -> np.ndarray:
    """Those that were declared, or else those that BOP lists for the file, or else those that the mesh shows."""
    if file.symmetry is not None:
        return symmetry.from_text(mesh, file.symmetry)
    listing, number = file.path.with_name("models_info.json"), re.fullmatch(r"obj_(\d+)", file.path.stem)
    if number and listing.exists():
        with reading(listing, InputError):
            if (info := {int(key): one for key, one in read_json(listing).items()}.get(int(number[1]))) is not None:
                return symmetry.from_bop(info)
    if found := symmetry.find(mesh):
        warn(f"{file.path} looks alike when it is turned by '{found}'. If the object does not, pass --symmetry none.")
    return symmetry.from_text(mesh, found)


def _indexed(parts: list[Part], texture_ids: list[int]) -> Triangles:
    parts = [replace(part, uv=np.zeros((len(part.corners), 3, 2))) if part.uv is None else part for part in parts]
    vertices, normals, colours, uv = (
        np.concatenate([getattr(part, name).reshape(3 * len(part.corners), -1) for part in parts])
        for name in ("corners", "normals", "colours", "uv")
    )
    ids = np.repeat(np.array(texture_ids, np.int32), [3 * len(part.corners) for part in parts])
    first, faces = distinct_rows(vertices, normals, colours, uv, ids[:, None])
    order = np.argsort(first)  # the file's order keeps neighbours close in memory
    first, faces = first[order], np.argsort(order)[faces].reshape(-1, 3)
    uv = np.nan_to_num(uv[first].astype(np.float32), posinf=0, neginf=0)
    return Triangles(vertices[first], faces, normals[first], _to_srgb(colours[first]), uv, ids[first], ())


def _texture(parts: list[Part]) -> Texture:
    """The texture that these parts share."""
    corners, uv = (np.concatenate([getattr(part, name) for part in parts]) for name in ("corners", "uv"))
    pixels = _to_srgb(np.asarray(parts[0].texture))
    area = np.linalg.norm(np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)), axis=1).sum()
    texels = np.nansum(np.abs(np.linalg.det(uv[:, 1:] - uv[:, :1]))) * pixels.shape[0] * pixels.shape[1]
    return Texture(pixels, float(np.sqrt(area / max(texels, 1))), parts[0].sampler[0])


def _to_srgb(linear: np.ndarray) -> np.ndarray:
    return (255 * linear.clip(0, 1) ** (1 / 2.2)).round().astype(np.uint8)
