"""What a mesh file is read into, whatever its format."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from trimesh.geometry import triangulate_quads
from trimesh.resolvers import FilePathResolver

from pairs.images import to_rgb

MAX_BYTES = 500 * 10**6
_LARGEST_TEXTURE = 2048


@dataclass(frozen=True, eq=False)
class Surface:
    """Triangles of one material: ``vertices`` is (vertices, 3), and ``faces`` is (faces, 3).

    ``colours`` are linear, for the whole surface, (3,), or each corner, (faces, 3, 3). They multiply the ``texture``,
    whose ``uv``, (vertices, 2), start at its top left. With neither, the surface is bare. ``sampler`` is Mitsuba's
    wrap mode and filter. ``transform``, (4, 4), places the surface among the others.
    """

    vertices: np.ndarray
    faces: np.ndarray
    colours: np.ndarray | None = None
    texture: Image.Image | None = None
    uv: np.ndarray | None = None
    sampler: tuple[str, str] = ("repeat", "bilinear")
    transform: np.ndarray = field(default_factory=lambda: np.eye(4))


class Companions:
    """The files that a mesh names, and their checksum. ``lost`` and ``ignored`` collect what it is drawn without."""

    def __init__(self, mesh: Path) -> None:
        self.digest, self.lost, self.ignored = hashlib.sha256(), set[str](), set[str]()
        self._folder = FilePathResolver(str(mesh))
        self._textures: dict[str, Image.Image | None] = {}

    def read(self, name: str) -> bytes | None:
        """A file in or below the mesh's folder. Letter case may differ, since Windows ignores it."""
        path = name.replace("\\", "/")
        present = (own.lstrip("/") for own in self._folder.keys())  # noqa: SIM118
        alike = (own for own in present if f"/{path}".lower().endswith(f"/{own}".lower()))
        for spellings in ([path], alike):
            for spelling in spellings:
                with suppress(OSError, ValueError):
                    self.digest.update(content := self._folder.get(spelling))
                    return content
        self.lost.add(name)
        return None

    def texture(self, name: str, content: bytes | None = None) -> Image.Image | None:
        """RGB or RGBA, from the file of that name or from ``content``."""
        if name not in self._textures:
            try:
                image: Image.Image = Image.open(BytesIO(content or self.read(name) or b""))
                image = (
                    image.convert("RGBA" if image.has_transparency_data else "RGB")
                    if image.mode[0] != "I"
                    else to_rgb(image)
                )
                self._textures[name] = image
            except (OSError, ValueError, SyntaxError):
                self._textures[name] = None
                self.lost.add(name)
        return self._textures[name]


def triangles(vertices: np.ndarray, polygons: Any) -> np.ndarray:
    """trimesh's triangles, except that a concave quadrilateral is cut along the diagonal that lies inside it."""
    if isinstance(polygons, np.ndarray) and polygons.shape[1:] == (4,):
        a, b, c, d = np.asarray(vertices, float)[polygons.T]
        folds = (np.cross(b - a, c - a) * np.cross(c - a, d - a)).sum(axis=1) < 0
        polygons = np.where(folds[:, None], np.roll(polygons, 1, axis=1), polygons)
    return triangulate_quads(polygons)


def opaque_pixels(texture: Image.Image) -> np.ndarray:
    """sRGB (height, width, 3), of a size that Mitsuba takes."""
    image = texture.convert("RGB")
    image.thumbnail((_LARGEST_TEXTURE, _LARGEST_TEXTURE), Image.Resampling.BOX)
    return np.asarray(image.resize(np.maximum(image.size, 2).tolist()))


def as_shares(values: Any) -> np.ndarray:
    """Normalise integers by the largest value of their type. Floats stay as they are."""
    values = np.asarray(values)
    return values / np.iinfo(values.dtype).max if values.dtype.kind in "iu" else values.astype(float)


def from_srgb(values: Any) -> np.ndarray:
    """Linear colours, from a file's numbers that run to 1, to 255, or in 16 bits."""
    values = np.asarray(values)
    most = 65535 if values.dtype.kind in "iu" and values.max() > 255 else 255
    return (values / (1 if values.dtype.kind == "f" and values.max() <= 1.5 else most)).clip(0, 1) ** 2.2
