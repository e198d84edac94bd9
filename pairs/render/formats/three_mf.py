"""3MF: a ZIP archive of XML models. trimesh's reader drops their colours."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from zipfile import ZipFile

import numpy as np

from pairs.errors import InputError
from pairs.render.formats.surface import MAX_BYTES, Companions, Surface, from_srgb

_PATH = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_WRAPS = {"wrap": "repeat", "mirror": "mirror", "clamp": "clamp", "none": "clamp"}
_MOST_PLACED = 100_000


def read(path: Path, files: Companions) -> Iterator[Surface]:
    """What the file builds, where it places it, in its own unit of length."""
    with ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_BYTES // 10**6} MB, which is the limit. Simplify it.")
        package = _Package(archive, files)
        links = ElementTree.fromstring(package.content("_rels/.rels"))
        root = next(link.attrib["Target"] for link in links if link.attrib["Type"].endswith("/3dmodel"))
        placed = [(root, item, np.eye(4)) for item in package.model(root).iterfind("{*}build/{*}item")]
        for part, reference, outer in placed:  # grows by each object's components
            part, number = reference.get(_PATH, part), reference.attrib["objectid"]
            transform = outer @ _matrix(reference.get("transform", "1 0 0 0 1 0 0 0 1 0 0 0"))
            if (thing := package.resources(part)[number]).get("type", "model") != "model":  # a printer's supports
                continue
            yield from (replace(surface, transform=transform) for surface in package.surfaces(part, number))
            placed += [(part, one, transform) for one in thing.iterfind("{*}components/{*}component")]
            if len(placed) > _MOST_PLACED:
                raise InputError(f"{path} has over {_MOST_PLACED:,} components, or one that holds itself. Simplify it.")


def _matrix(text: str) -> np.ndarray:
    return np.vstack([np.array(text.split(), float).reshape(4, 3).T, [0, 0, 0, 1]])


class _Package:
    """The parts of an archive, each parsed once."""

    def __init__(self, archive: ZipFile, files: Companions) -> None:
        self._archive, self._files = archive, files
        self._entries = {unquote(name).lower(): name for name in archive.namelist()}
        self._models: dict[str, Element] = {}
        self._resources: dict[str, dict[str, Element]] = {}
        self._surfaces: dict[tuple[str, str], list[Surface]] = {}

    def content(self, part: str) -> bytes:
        return self._archive.read(self._entries[unquote(part).lstrip("/").lower()])

    def model(self, part: str) -> Element:
        if part not in self._models:
            self._models[part] = ElementTree.fromstring(self.content(part))
        return self._models[part]

    def resources(self, part: str) -> dict[str, Element]:
        if part not in self._resources:
            self._resources[part] = {one.get("id", ""): one for one in self.model(part).iterfind("{*}resources/*")}
        return self._resources[part]

    def surfaces(self, part: str, number: str) -> list[Surface]:
        if (part, number) not in self._surfaces:
            self._surfaces[part, number] = list(self._read_object(self.resources(part), number))
        return self._surfaces[part, number]

    def _read_object(self, resources: dict[str, Element], number: str) -> Iterator[Surface]:
        """A surface for each group of properties that its triangles use."""
        thing = resources[number]
        vertices = np.array([[one.get(axis) for axis in "xyz"] for one in thing.iterfind(".//{*}vertex")], float)
        groups: dict[str, list[list[str]]] = {}
        for triangle in (one.attrib for one in thing.iterfind(".//{*}triangle")):
            first = triangle.get("p1", thing.get("pindex", "0"))
            row = [triangle["v1"], triangle["v2"], triangle["v3"], first]
            row += [triangle.get("p2", first), triangle.get("p3", first)]
            groups.setdefault(triangle.get("pid", thing.get("pid", "")), []).append(row)
            if any(key.endswith(("paint_color", "mmu_segmentation")) for key in triangle):
                self._files.ignored.add("the colours that were painted on it in a slicer")
        for group, rows in groups.items():
            faces, properties = np.hsplit(np.array(rows, int), 2)
            surface = Surface(vertices, faces)
            yield self._coloured(surface, properties, resources[group], resources) if group else surface

    def _coloured(
        self, bare: Surface, properties: np.ndarray, group: Element, resources: dict[str, Element]
    ) -> Surface:
        kind = group.tag.rpartition("}")[2]
        if kind in ("basematerials", "colorgroup"):
            palette = [list(bytes.fromhex(one.get("displaycolor", one.get("color", ""))[1:7])) for one in group]
            return replace(bare, colours=from_srgb(palette)[properties])
        if kind != "texture2dgroup":
            self._files.ignored.add("its mixed and layered materials")
            return bare
        image = resources[group.attrib["texid"]].attrib
        if (texture := self._files.texture(image["path"], self.content(image["path"]))) is None:
            return bare
        uv = np.array([[one.get("u"), one.get("v")] for one in group], float)[properties.ravel()] * (1, -1) + (0, 1)
        corners, faces = bare.vertices[bare.faces.ravel()], np.arange(bare.faces.size).reshape(-1, 3)
        return Surface(corners, faces, np.ones(3), texture, uv, (_WRAPS[image.get("tilestyleu", "wrap")], "bilinear"))
