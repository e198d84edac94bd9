"""One object in a street that is drawn anew for each image, after Madan et al.'s Biased-Cars.

The street, the sun and the clutter are laid out relative to the camera. So only the object reveals its pose.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random import Generator

from pairs.errors import InputError
from pairs.render import props
from pairs.render.cars import MODELS, car
from pairs.render.engine import Light, Stage
from pairs.render.factors import Factor, resolve
from pairs.render.meshes import MeshFile
from pairs.render.parts import PAINTS, Part, placed, points, sheet
from pairs.render.plan import Camera, Shot, direction

SAMPLES = 9
IMAGES = 4000
_FOV = 36.0
_MESH_RADIUS = 2.2
_HALF_ROAD, _PAVEMENT, _HALF_LENGTH = 5.0, 3.0, 45.0
_COUNTS = range(21)
_NUISANCES = {
    "paint": Factor(["red", "yellow", "blue", "silver"], list(PAINTS)),
    "road": Factor(props.ROADS, props.ROADS),
    "buildings": Factor(props.BUILDINGS, props.BUILDINGS),
    "sky": Factor(list(props.SKIES), list(props.SKIES)),
    "trees": Factor({"from": 0, "to": 6}, _COUNTS),
    "furniture": Factor({"from": 0, "to": 6}, _COUNTS),
    "figures": Factor({"from": 0, "to": 5}, _COUNTS),
    "occluders": Factor({"0": 7, "1": 2, "2": 1}, _COUNTS),
    "elevation": Factor({"from": 0, "to": 50}, limits=(0, 85)),
    "distance": Factor({"from": 7.2, "to": 8.6}, limits=(4, 40)),
    "shift_x": Factor({"from": -0.05, "to": 0.05}, limits=(-0.5, 0.5)),
    "shift_y": Factor({"from": -0.05, "to": 0.05}, limits=(-0.5, 0.5)),
    "street_angle": Factor({"from": -90, "to": 90}, limits=(-180, 180)),
    "sun_azimuth": Factor({"from": -180, "to": 180}, limits=(-180, 180)),
    "sun_elevation": Factor({"from": 30, "to": 75}, limits=(1, 89)),
}


@dataclass(frozen=True, eq=False)
class Street:
    factors: Mapping[str, Any]
    mesh: MeshFile | None
    camera: Camera
    key: tuple[int, int]


def plan(
    asked: Mapping[str, Any], meshes: Sequence[MeshFile] = (), images: int | None = None, seed: int = 0
) -> list[Shot]:
    """Plan the shots. Categories and poses are balanced, and all else is drawn from the seed and the index."""
    start, span, bins = _arc(asked["poses"])
    objects: dict[str, list[MeshFile]] = {}
    for mesh in meshes:
        objects.setdefault(mesh.category, []).append(mesh)
    names = list(objects or MODELS)
    known = {"category": Factor(names, names), "pose": Factor(list(range(bins)), range(bins)), **_NUISANCES}
    factors, shots = resolve(known, asked), []
    for index in range(images or IMAGES):
        drawn = {"category": factors.deal("category", {}, [seed], index)}
        turn = index // len(factors.plain["category"].values)
        drawn["pose"] = factors.deal("pose", drawn, [seed, names.index(drawn["category"])], turn)
        for name in _NUISANCES:
            drawn[name] = factors.draw(name, drawn, [seed, index])
        rng, own = np.random.default_rng([seed, index]), objects.get(drawn["category"])
        azimuth = round(start + span * (drawn["pose"] + rng.uniform(0.001, 0.999)) / bins, 4) % 360
        camera = Camera(azimuth, drawn["elevation"], drawn["distance"], _FOV, (drawn["shift_x"], drawn["shift_y"]))
        chosen = own[rng.integers(len(own))] if own else None
        labels = {"category": drawn["category"], "object": chosen.name if chosen else drawn["category"], "frame": index}
        setup = Street(drawn, chosen, camera, (seed, index))
        shots.append(Shot(f"{drawn['category']}/{index:06}.png", labels | drawn, camera, setup))
    return shots


def _arc(written: Mapping[str, Any]) -> tuple[float, float, int]:
    arc = {"from": 0, "to": 90, "bins": 5} | {key.lower(): value for key, value in written.items()}
    are_numbers = len(arc) == 3 and all(type(value) in (int, float) for value in arc.values())
    if not (are_numbers and 0 < arc["to"] - arc["from"] <= 360 and arc["bins"] in range(1, 361)):
        raise InputError("[poses] takes from and to, at most 360 degrees apart and rising, and 1 to 360 bins.")
    return arc["from"], arc["to"] - arc["from"], int(arc["bins"])


@lru_cache(maxsize=32)
def _mesh_parts(mesh: MeshFile, paint: str) -> list[Part]:
    return mesh.parts(PAINTS[paint], _MESH_RADIUS)


def stage(street: Street, variant: str) -> Stage:
    drawn, camera = street.factors, street.camera
    paint, angle = drawn["paint"], drawn["street_angle"]
    subject = _mesh_parts(street.mesh, paint) if street.mesh else car(drawn["category"], PAINTS[paint])
    eye = camera.distance * direction(-angle, camera.elevation)  # in the street's frame, where x runs along it
    built, clutter, weather = np.random.default_rng([*street.key, 1]).spawn(3)
    parts = [*_road(drawn["road"], built), *_buildings(drawn["buildings"], eye, built), *_clutter(drawn, eye, clutter)]
    around = placed(parts, (0, 0, points(subject)[:, 2].min() - 1e-3), camera.azimuth + angle)
    return Stage(subject, around, Light(props.SKIES[drawn["sky"]][-1], props.sky(drawn["sky"], weather)), variant)


def towards_lamp(shot: Shot) -> np.ndarray:
    sun: Any = shot.labels
    return direction(shot.camera.azimuth + sun["sun_azimuth"], sun["sun_elevation"])


def _road(material: str, rng: Generator) -> Iterator[Part]:
    start, long = -300 - rng.uniform(0, props.TILE), (600, 0, 0)
    yield sheet((start, -_HALF_ROAD, 0), long, (0, 2 * _HALF_ROAD, 0), props.surface(material), props.TILE)
    pavement = props.surface("pavement")
    for side in (1, -1):
        yield sheet((start, side * _HALF_ROAD, 0.1), long, (0, side * 300, 0), pavement, props.TILE)
        yield sheet((start, side * _HALF_ROAD, 0), long, (0, 0, 0.1), pavement, props.TILE)
    if material != "cobbles":
        white, lane = np.full((2, 2, 3), 0.6, np.float32), rng.uniform(-3, 3)
        for x in np.arange(-_HALF_LENGTH, _HALF_LENGTH, 5) + rng.uniform(0, 5):
            yield sheet((x, lane, 5e-4), (2.2, 0, 0), (0, 0.12, 0), white, 1)


def _buildings(material: str, eye: np.ndarray, rng: Generator) -> Iterator[Part]:
    """A row on each side. On the camera's side it stands back far enough for the camera."""
    walls = [props.surface(material, int(kind)) for kind in rng.integers(props.KINDS_OF_EACH, size=3)]
    for side in (1, -1):
        x, line = -_HALF_LENGTH - rng.uniform(0, 9), max(_HALF_ROAD + _PAVEMENT, side * eye[1] + 1)
        while x < _HALF_LENGTH:
            wide, high = props.TILE * rng.integers(2, 5), props.TILE * rng.integers(1, 4)
            y, wall, deep = side * (line + rng.uniform(0, 2)), walls[rng.integers(3)], (0, side * 9, 0)
            for corner, along in (((x, y, 0), (wide, 0, 0)), ((x, y, 0), deep), ((x + wide, y, 0), deep)):
                yield sheet(corner, along, (0, 0, high), wall, props.TILE)
            yield sheet((x, y, high), (wide, 0, 0), deep, props.surface("pavement"), props.TILE)
            x += wide + rng.choice([0.01, 3])


def _clutter(drawn: Mapping[str, Any], eye: np.ndarray, rng: Generator) -> Iterator[Part]:
    """Trees, furniture and figures line the pavements. Occluders stand between the camera and the object."""

    def put(name: str, at: np.ndarray) -> list[Part]:
        return placed(props.prop(name, int(rng.integers(props.KINDS_OF_EACH))), at, rng.uniform(0, 360))

    towards = eye * (1, 1, 0) / np.hypot(*eye[:2])
    across = np.cross((0, 0, 1), towards)
    for name in ("trees", "furniture", "figures"):
        for _ in range(drawn[name]):
            while True:
                at = np.array([rng.normal(0, 9), rng.choice([1, -1]) * (_HALF_ROAD + rng.uniform(0.4, 2.2)), 0.1])
                if at @ towards < 0 or abs(at @ across) > 3:  # a crown round the camera would hide everything
                    break
            yield from put(name, at)
    for _ in range(drawn["occluders"]):
        yield from put(
            rng.choice(["figures", "furniture"]), rng.uniform(2.7, 3.2) * towards + rng.uniform(-1.3, 1.3) * across
        )
