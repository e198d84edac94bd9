"""The files of a folder that are not views: masks, depth maps, meshes and their textures."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from pairs.errors import some
from pairs.media import CAD_SUFFIXES, MESH_SUFFIXES, is_image, is_mesh
from pairs.readers import words
from pairs.readers.listing import Listing

_MAPS = {"normal", "normals", "nrm", "roughness", "metallic", "metalness", "specular", "glossiness", "albedo", "ao"}
_MAPS |= {"diffuse", "basecolor", "occlusion", "emissive", "displacement", "bump", "opacity", "texture", "textures"}
_LONGEST_PLY_HEADER = 2**16


def without_masks(listing: Listing) -> tuple[Listing, dict[str, str], list[str]]:
    """The listing without masks and depth maps, each image's mask, and what was left out.

    ``cup.jpg`` has the mask ``cup_mask.png``, or ``masks/cup.png`` beside it or beside its ``images`` folder.
    """
    doubtful = [file for file in listing.images if "mask" in (lower := file.lower()) or "depth" in lower]
    if not doubtful:
        return listing, {}, []
    images = defaultdict(list)
    for file in listing.images:
        folder, name = posixpath.split(file)
        homes = [folder, *[posixpath.dirname(folder)] * words.is_container(posixpath.basename(folder))]
        for key in {f"{home}/{one}" for home in homes for one in (name, name.rpartition(".")[0])}:
            images[key].append(file)
    masks: dict[str, str] = {}
    depths = []
    for file in doubtful:
        stem = file.rpartition(".")[0]
        if found := re.fullmatch(r"(.*)_(mask|depth)()|(.*)/(mask|depth)s?(/[^/]*)", stem, re.IGNORECASE):
            start, kind, end = (part for part in found.groups() if part is not None)
            if kind.lower() == "mask":
                masks |= dict.fromkeys(images.get(start + end, ()), file)
            elif start + end in images:
                depths.append(file)
    problems = [f"Left out as depth maps: {some(depths)}."] if depths else []
    if lossy := sorted({file for file in masks.values() if file.lower().endswith((".jpg", ".jpeg"))}):
        problems.append(f"Taken as masks: {some(lossy)}. Rename any that is a photograph, such as of a face mask.")
    return _without(listing, {*masks.values(), *depths}), masks, problems


def without_textures(listing: Listing) -> tuple[Listing, list[str]]:
    """The listing without the images that belong to meshes. Those that no material names are reported."""
    if not (meshes := [file for file in listing.files if file.lower().endswith((*MESH_SUFFIXES, *CAD_SUFFIXES))]):
        return listing, []
    images = defaultdict(list)
    for file in listing.images:
        images[posixpath.basename(file).casefold()].append(file)
    named = {texture for file in listing.files for texture in _textures(file, images)}
    homes = {_home(mesh) for mesh in meshes}
    maps = [file for file in listing.images if file not in named and _is_map(Path(file), homes)]
    return _without(listing, {*named, *maps}), [f"Left out as a mesh's textures: {some(maps)}."] if maps else []


def find_meshes(listing: Listing) -> tuple[list[str], list[str]]:
    """The files that hold a surface, and a problem for each kind of 3D file that is left out."""
    files = list(filter(is_mesh, listing.files))
    clouds = set(filter(_is_point_cloud, files))
    meshes = [file for file in files if file not in clouds]
    stems = {file.rpartition(".")[0] for file in meshes}
    unread = [file for file in listing.files if file.lower().endswith(CAD_SUFFIXES)]
    problems = [f"Left out as point clouds, which have no surface: {some(sorted(clouds))}."] if clouds else []
    if unread := [file for file in unread if file.rpartition(".")[0] not in stems]:
        problems.append(f"Left out: {some(unread, 10)}. Export them as one of {' '.join(MESH_SUFFIXES)}.")
    return meshes, problems


def _without(listing: Listing, files: set[str]) -> Listing:
    return replace(listing, files=[file for file in listing.files if file not in files]) if files else listing


def _home(mesh: str) -> Path:
    """The folder in or below which a mesh's textures lie."""
    folder = Path(mesh).parent
    return folder.parent if words.is_container(folder.name) or folder.name == "source" else folder


def _is_map(image: Path, homes: set[Path]) -> bool:
    if image.parent.name.lower() in ("textures", "texture", "materials"):
        return not homes.isdisjoint(image.parents[:3])
    return bool(words.words_of(image.stem) & _MAPS) and _home(str(image)) in homes


def _textures(file: str, images: dict[str, list[str]]) -> Iterator[str]:
    """The images that a file names. Exporters often write a wrong folder, so the nearest of that name counts."""
    for reference in _references(file):
        reference = reference.strip().strip('"').replace("\\", "/")
        meant = posixpath.normpath(posixpath.join(posixpath.dirname(file), reference))
        # In an MTL file, options may stand before a name, which may itself have spaces.
        parts = posixpath.basename(reference).casefold().split(" ")
        found = next(filter(None, (images.get(" ".join(parts[start:])) for start in range(len(parts)))), [])
        near = [one for one in found if Path(one).is_relative_to(_home(file))]
        if meant in found:
            yield meant
        elif near or len(found) == 1:
            yield min(near or found, key=len)


def _references(file: str) -> list[str]:
    suffix = file.rpartition(".")[2].lower()
    if suffix == "ply":
        return re.findall(r"(?im)^comment\s+TextureFile\s+(.+)", _ply_header(file))
    if suffix not in ("mtl", "gltf") or not Path(file).is_file():
        return []
    text = Path(file).read_text("utf-8", "surrogateescape")
    if suffix == "mtl":
        return list(filter(lambda line: is_image(line.strip('" \t')), re.findall(r"(?m)^[ \t]*\w+[ \t]+(.+)", text)))
    uris = re.findall(r'"uri"\s*:\s*"(?!data:)([^"]*)"', text.replace("\\/", "/"))
    return [unquote(re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), uri)) for uri in uris]


def _ply_header(file: str) -> str:
    if not Path(file).is_file():
        return ""
    with Path(file).open("rb") as opened:
        return os.fsdecode(opened.read(_LONGEST_PLY_HEADER).partition(b"end_header")[0])


def _is_point_cloud(file: str) -> bool:
    """Whether a PLY file has vertices and no faces, as a capture's points or Gaussian splats have."""
    header = _ply_header(file) if file.lower().endswith(".ply") else ""
    return "element vertex" in header and not re.search(r"element\s+(face|tristrips)\s+0*[1-9]", header)
