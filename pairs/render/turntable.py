"""Objects on a turntable, seen by the cameras of iLab, of Washington RGB-D, or of a plain photo rig."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice, product
from typing import Any, NamedTuple

import numpy as np

from pairs.errors import InputError
from pairs.render import fleet, vehicles
from pairs.render.engine import Light, Stage
from pairs.render.factors import Factor, Factors, resolve
from pairs.render.mats import MATS, mat, printed_map
from pairs.render.meshes import MeshFile
from pairs.render.parts import PAINTS, Part, centred, placed, points, sheet, to_linear
from pairs.render.plan import Camera, Shot, direction
from pairs.render.vehicles import Builder, vehicle

SAMPLES = 4
POSES = 8
# Azimuth from the camera, elevation, the lamp's strength and the room's.
LIGHTS = ((65, 55, 2.2, 0.42), (-60, 40, 2.6, 0.3), (10, 25, 2.0, 0.36), (150, 45, 2.8, 0.4), (-120, 75, 1.2, 0.24))
_FIRST_BACKGROUND = 7  # iLab's 0-6 are plain, and the paper drops them.
_BACKGROUNDS = range(_FIRST_BACKGROUND, _FIRST_BACKGROUND + MATS)
_FOV = 28.0
_FILLING_DISTANCE = 1 / math.sin(math.radians(_FOV / 2))  # A sphere of radius 1 just fits the frame.
_MAT_SIDE, _TABLE_SIDE = 10.0, 400.0

# iLab's semicircle, as (side of the table, elevation): cameras 0-4 climb one side and 5-10 descend the other.
# The two chains interleave, so that no camera repeats another's view half a turn later.
_ILAB_CAMERAS = [(0, 18 + 12 * step) for step in range(5)] + [(180, 84 - 12 * step) for step in range(6)]
_RGBD_ELEVATIONS = {1: 30, 2: 45, 4: 60}
_RING_ELEVATION = 25


class Toys(NamedTuple):
    """A set of toys: so many ``objects`` a category, in these colours, each on ``backgrounds`` of the ``mats``."""

    builders: Mapping[str, Builder]
    objects: int
    paints: list[str]
    trims: list[str]
    mat: Callable[[int, np.random.Generator], np.ndarray]
    mats: int
    backgrounds: int

    def backgrounds_in(self, layout: str | None) -> int:
        return 1 if layout == "rgbd" else self.backgrounds


# By the name of their scene.
TOYS = {
    "turntable": Toys(vehicles.BUILDERS, 8, list(PAINTS)[:4], list(PAINTS)[4:8], mat, 4, 1),
    "fleet": Toys(fleet.BUILDERS, 24, list(PAINTS)[:8], list(PAINTS)[1:], printed_map, 12, 2),
}


@dataclass(frozen=True)
class Take:
    """One physical object on one background under one light."""

    category: str
    number: int
    mesh: MeshFile | None
    seed: int
    paint: str
    trim: str
    background: int
    light: int
    toys: str = "turntable"

    def shot(self, path: str, name: str, camera: Camera, turn: float, labels: Mapping[str, object]) -> Shot:
        own = {"category": self.category, "object": self.mesh.name if self.mesh else name}
        factors = {"paint": self.paint, "trim": self.trim, "background": self.background, "light": self.light}
        pose = {"pose": int(camera.azimuth * POSES // 360)}
        return Shot(path, own | pose | dict(labels) | factors, camera, self, turn)


def plan(
    asked: Mapping[str, Any],
    meshes: Sequence[MeshFile] = (),
    images: int | None = None,
    seed: int = 0,
    layout: str = "ilab",
    lights: int = 1,
    backgrounds: int = 1,
    toys: str = "turntable",
) -> list[Shot]:
    """Built-in toys come whole, from each category in turn, until there are ``images``. Meshes share them evenly."""
    own = TOYS[toys]
    if layout == "rgbd" and lights * backgrounds > 1:
        raise InputError("RGB-D's names have no place for --lights or --backgrounds. Use another --layout.")
    categories = list(dict.fromkeys(mesh.category for mesh in meshes) or own.builders)
    known = {
        "category": Factor(categories, categories),
        "pose": Factor(list(range(POSES)), range(POSES)),
        "paint": Factor(own.paints, list(PAINTS)),
        "trim": Factor(own.trims, list(PAINTS)),
        "background": Factor(list(_BACKGROUNDS[: MATS if meshes else max(backgrounds, own.mats)]), _BACKGROUNDS),
        "light": Factor(list(range(lights)), range(len(LIGHTS))),
    }
    factors = resolve(known, asked)
    shares = [factors.plain["category"], factors.plain["pose"], *(one for *_, one in factors.given.get("pose", []))]
    if any(len(set(one.weights)) > 1 for one in shares) or "pose" in map(str.lower, asked["given"]):
        raise InputError("A turntable shows all poses equally often, so give categories and poses as plain lists.")
    chosen = factors.plain["category"].values

    def shots(category: str, index: int, mesh: MeshFile | None, most: int | None = None) -> list[Shot]:
        key, poses = [seed, categories.index(category)], factors.of("pose", {"category": category}).values
        spare = most is not None and layout != "rgbd"
        takes = _takes(factors, category, index, mesh, key, lights, backgrounds, spare, toys)
        every = (shot for take in takes for shot in LAYOUTS[layout](take))
        return list(islice((shot for shot in every if shot.labels["pose"] in poses), most))

    if not meshes:
        indices = count() if images else range(own.objects)
        return list(islice((one for index in indices for name in chosen for one in shots(name, index, None)), images))
    listed = [(name, *one) for name in chosen for one in enumerate(mesh for mesh in meshes if mesh.category == name)]
    if images and images < len(listed):
        raise InputError(f"--images {images} would leave some of the {len(listed):,} meshes out. Raise it.")
    quotas = [images and (images + place) // len(listed) for place in range(len(listed))]
    planned = [shot for one, most in zip(listed, quotas, strict=True) for shot in shots(*one, most)]
    if images and len(planned) < images:
        raise InputError(f"These meshes give only {len(planned):,} different images. Lower --images.")
    return planned


def _takes(
    factors: Factors,
    category: str,
    index: int,
    mesh: MeshFile | None,
    key: list[int],
    lights: int,
    backgrounds: int,
    spare: bool,
    toys: str,
) -> Iterator[Take]:
    """Every category gets the same paints, trims and mats in its own order, so none of them predicts the category.

    With ``spare``, all other backgrounds follow those that were asked for.
    """
    drawn: dict[str, Any] = {"category": category}

    def several(name: str, wanted: int, every: bool = False) -> list[int]:
        values, first = factors.of(name, drawn).values, factors.deal(name, drawn, key, index)
        if wanted > len(values):
            raise InputError(f"--{name}s {wanted} is more than the {len(values)} that the factors allow. Pass fewer.")
        return np.roll(values, -values.index(first))[: None if every else wanted].tolist()

    for name in ("paint", "trim"):
        drawn[name] = factors.deal(name, drawn, key, index)
    own = int(np.random.default_rng([*key, 0, index]).integers(2**63))
    for background in several("background", backgrounds, spare):
        drawn["background"] = background
        for light in several("light", lights):
            yield Take(category, index + 1, mesh, own, drawn["paint"], drawn["trim"], background, light, toys)


def _ilab(take: Take) -> Iterator[Shot]:
    folder = f"{take.category}/{take.category}-{take.number:04}/background-{take.background:04}"
    name = f"{take.category}-i{take.number:04}"
    start, end = f"{name}-b{take.background:04}", f"l{take.light}-f1"
    for (camera, (side, elevation)), rotation in product(enumerate(_ILAB_CAMERAS), range(8)):
        labels = {"sequence": f"{start}-{end}", "camera": camera, "rotation": rotation, "focus": 1}
        view = Camera((45 * rotation + side) % 360, elevation, _FILLING_DISTANCE, _FOV)
        yield take.shot(f"{folder}/{start}-c{camera:02}-r{rotation:02}-{end}.png", name, view, 45 * rotation, labels)


def _rgbd(take: Take) -> Iterator[Shot]:
    name = f"{take.category}_{take.number}"
    for (video, elevation), step in product(_RGBD_ELEVATIONS.items(), range(24)):
        azimuth, frame = 15 * step, 1 + 5 * step
        labels = {"sequence": f"{name}_{video}", "camera": video, "frame": frame, "crop": "mask"}
        # The object stands off the table's middle, and so wanders through the frame.
        across, down, _ = 0.11 * direction(azimuth + 40)
        view = Camera(azimuth, elevation, 1.7 * _FILLING_DISTANCE, _FOV, (across, down / 2))
        shot = take.shot(f"{take.category}/{name}/{name}_{video}_{frame}.png", name, view, azimuth, labels)
        yield replace(shot, mask_folder="")


def _ring(take: Take) -> Iterator[Shot]:
    name = f"{take.category}-{take.number:04}"
    sequence = f"{name}/b{take.background}-l{take.light}"
    for frame in range(36):
        view = Camera(10 * frame, _RING_ELEVATION, _FILLING_DISTANCE, _FOV)
        labels = {"sequence": sequence, "frame": frame}
        yield take.shot(f"{take.category}/{sequence}/{frame:02}.png", name, view, 10 * frame, labels)


LAYOUTS: dict[str, Callable[[Take], Iterator[Shot]]] = {"ilab": _ilab, "rgbd": _rgbd, "ring": _ring}


def stage(take: Take, variant: str) -> Stage:
    rng, toys = np.random.default_rng(take.seed), TOYS[take.toys]
    paint, trim = (np.add(PAINTS[take.paint], rng.integers(-18, 19, 3)).clip(0, 255).tolist(), PAINTS[take.trim])
    subject = (
        take.mesh.parts(paint, 1)
        if take.mesh
        else centred([Part.of(vehicle(toys.builders[take.category], paint, trim, rng))], 1)
    )
    pattern = to_linear(toys.mat(take.background - _FIRST_BACKGROUND, rng))
    mirrored = np.pad(pattern, ((0, len(pattern)), (0, len(pattern)), (0, 0)), "symmetric")
    corner = (-_TABLE_SIDE / 2, -_TABLE_SIDE / 2, points(subject)[:, 2].min() - 1e-3)
    table = sheet(corner, (_TABLE_SIDE, 0, 0), (0, _TABLE_SIDE, 0), mirrored, _MAT_SIDE)
    *_, lamp, room = LIGHTS[take.light]
    # Each object's mat lies at its own angle, so that the pattern does not tell the azimuth.
    return Stage(subject, placed([table], degrees=rng.uniform(0, 360)), Light((lamp,) * 3, glow=room), variant)


def towards_lamp(shot: Shot) -> np.ndarray:
    """The lamp belongs to the room, so in the object's frame it follows the table's turn."""
    azimuth, elevation, *_ = LIGHTS[shot.labels["light"]]  # type: ignore[call-overload]
    return direction(shot.turn + azimuth, elevation)
