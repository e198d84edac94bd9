"""A coloured mesh with its symmetries, and its stored form."""

from dataclasses import dataclass, field, fields
from functools import cached_property

import cv2
import numpy as np
import safetensors.numpy
from scipy.spatial.distance import cdist

from pairs.mesh.texture import Texture
from pairs.mesh.triangles import Triangles

_FIXED_DIRECTION = np.array([0.8, 0.5, 0.33])
_FEW_FACES = 2000  # fewer render no faster


@dataclass(frozen=True, eq=False)
class Mesh(Triangles):
    """Triangles in the mesh file's own axes, origin and units.

    ``has_colour`` is false if the file gave none, and the mesh is then grey. Pose ``P`` looks like ``P @ S`` for each
    of the (count, 4, 4) ``symmetries``, of which the identity is the first. ``upright``, (3, 3), turns the file's axes
    into those that a gallery's ``rotation`` starts from, whose z is up.
    """

    has_colour: bool = True
    symmetries: np.ndarray = field(default_factory=lambda: np.eye(4)[None])
    upright: np.ndarray = field(default_factory=lambda: np.eye(3))
    _levels: dict[int, Triangles] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def centre(self) -> np.ndarray:
        """The middle of the bounding box."""
        return (self.vertices.min(axis=0) + self.vertices.max(axis=0)) / 2

    @cached_property
    def radius(self) -> float:
        """The distance from ``centre`` to the farthest vertex."""
        return float(np.linalg.norm(self.vertices - self.centre, axis=1).max())

    @cached_property
    def extremes(self) -> np.ndarray:
        """The vertices that lie farthest in each of 500 directions: nearly the convex hull."""
        centred = (self.vertices - self.centre).T.astype(np.float32, order="C")
        farthest = [(some @ centred).argmax(axis=1) for some in np.split(sphere_points(500).astype(np.float32), 25)]
        return self.vertices[np.unique(farthest)]

    @cached_property
    def diameter(self) -> float:
        """The largest distance between two vertices, as in BOP."""
        ends = self.extremes[np.argsort(-cdist(self.extremes, self.extremes).max(axis=1))[:10]]
        for _ in range(3):
            distances = cdist(ends, self.vertices)
            ends = self.vertices[distances.argmax(axis=1)]
        return float(distances.max())

    def seen_along(self, forward: np.ndarray, distance: float, roll: float = 0) -> np.ndarray:
        """The pose for a camera that looks at ``centre`` along a unit vector, from ``distance`` radii.

        The mesh stands upright in the image, and is then rolled clockwise by ``roll`` degrees.
        """
        right = np.cross(forward, self.upright[2])
        right /= np.linalg.norm(right)
        rotation = cv2.Rodrigues(np.radians([0, 0, roll]))[0] @ [right, np.cross(forward, right), forward]
        pose = np.eye(4)
        pose[:3] = np.column_stack([rotation, [0, 0, self.radius * distance] - rotation @ self.centre])
        return pose

    def places(self, points: np.ndarray, forward: np.ndarray) -> np.ndarray:
        """Points that are seen along ``forward``, in the unit ball.

        Poses that look alike get the same places: those of the one whose camera is nearest to a fixed direction.
        """
        symmetry = self.symmetries[(self.symmetries[:, :3, :3] @ forward @ _FIXED_DIRECTION).argmax()]
        return (points @ symmetry[:3, :3].T + symmetry[:3, 3] - self.centre) / self.radius

    def level_of_detail(self, length: float) -> Triangles:
        """The mesh without the details that are shorter than ``length``. Levels are half an octave apart, and kept."""
        if length < self.radius / 256 or len(self.faces) < _FEW_FACES:
            return self
        level = max(int(np.ceil(2 * np.log2(self.radius / length))), 6)
        if level not in self._levels:
            simpler = self.simplified(self.radius / 2 ** (level / 2))
            self._levels[level] = simpler if len(simpler.faces) < 0.8 * len(self.faces) else self
        return self._levels[level]

    def to_bytes(self) -> bytes:
        """A safetensors file, with the textures as PNG."""
        arrays = {one.name: getattr(self, one.name) for one in fields(Triangles) if one.name != "textures"}
        arrays |= {"faces": self.faces.astype(np.int32), "has_colour": np.array([self.has_colour])}
        arrays |= {"symmetries": self.symmetries, "upright": self.upright}
        arrays["texels"] = np.array([texture.texel for texture in self.textures], float)
        for number, texture in enumerate(self.textures):
            arrays[f"texture.{number}"] = cv2.imencode(".png", texture.pixels[..., ::-1])[1]
            arrays[f"wrap.{number}"] = np.frombuffer(texture.wrap.encode(), np.uint8)
        return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Mesh":
        arrays = safetensors.numpy.load(content)
        textures = tuple(
            Texture(
                np.asarray(cv2.imdecode(arrays.pop(f"texture.{number}"), cv2.IMREAD_COLOR_RGB)),
                texel,
                arrays.pop(f"wrap.{number}").tobytes().decode(),
            )
            for number, texel in enumerate(arrays.pop("texels").tolist())
        )
        faces, has_colour = arrays.pop("faces").astype(np.intp), bool(arrays.pop("has_colour")[0])
        return cls(faces=faces, textures=textures, has_colour=has_colour, **arrays)


def sphere_points(count: int) -> np.ndarray:
    """(count, 3) unit vectors that are spread evenly from the top down: a Fibonacci lattice."""
    steps = np.arange(count)
    heights, azimuths = 1 - (2 * steps + 1) / count, steps * np.pi * (3 - 5**0.5)
    return np.column_stack([*(np.sqrt(1 - heights**2) * [np.cos(azimuths), np.sin(azimuths)]), heights])
