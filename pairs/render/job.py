"""The ``render`` command: check what was asked, plan the shots, and fill the folder."""

import hashlib
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from pairs.errors import InputError, unknown
from pairs.images import Picture
from pairs.render import street, turntable
from pairs.render.engine import VARIANTS, mitsuba
from pairs.render.factors import read_file
from pairs.render.folder import fill
from pairs.render.meshes import UP_AXES, check_meshes, find_meshes
from pairs.render.plan import Shot

SCENES: dict[str, Any] = {"turntable": turntable, "fleet": turntable, "street": street}
MAX_IMAGES = 100_000  # Keeps iLab's instance numbers below 200, where they start to mean augmented copies.
_LIMITS = {"size": (16, 2048), "images": (1, MAX_IMAGES), "seed": (0, 2**32 - 1), "samples": (1, 4096)}
_LIMITS |= {"lights": (1, len(turntable.LIGHTS)), "backgrounds": (1, turntable.MATS)}
_CHOICES = {"scene": SCENES, "layout": turntable.LAYOUTS, "up": UP_AXES, "variant": VARIANTS}


def render(
    out: str | Path,
    *,
    scene: str = "turntable",
    layout: str | None = None,
    size: int = 64,
    images: int | None = None,
    seed: int = 0,
    lights: int | None = None,
    backgrounds: int | None = None,
    meshes: str | Path | None = None,
    up: str | None = None,
    factors: str | Path | None = None,
    samples: int | None = None,
    shard: str = "1/1",
    variant: str = "scalar",
) -> Path:
    """Render into a new or empty folder, or finish a stopped render, and return the path of ``manifest.csv``.

    That file is written once the folder holds every image, and so by the last of several shards.
    """
    rig: dict[str, Any] = {"layout": layout, "lights": lights, "backgrounds": backgrounds}
    rig = {name: value for name, value in rig.items() if value is not None}
    _check(scene=scene, size=size, images=images, seed=seed, samples=samples, up=up, variant=variant, **rig)
    if rig and scene not in turntable.TOYS:
        raise InputError(f"--{next(iter(rig))} is for --scene turntable or fleet. Leave it out.")
    if up and meshes is None:
        raise InputError("--up is for --meshes. Leave it out.")
    own_share, module = _shard(shard), SCENES[scene]
    tables = ("factors", "cells", "given", "poses")
    asked = read_file(None if factors is None else Path(factors), tables if scene == "street" else tables[:-1])
    found = [] if meshes is None else find_meshes(Path(meshes), up)
    toys = {"toys": scene} if scene in turntable.TOYS else {}
    if toys:
        rig = {"layout": "ilab", "lights": 1, "backgrounds": turntable.TOYS[scene].backgrounds_in(layout)} | rig
    try:
        shots: list[Shot] = module.plan(asked, found, images, seed, **rig, **toys)
    except InputError as error:
        raise InputError(f"{factors}: {error}" if factors else str(error)) from None
    samples = samples or module.SAMPLES
    settings: dict[str, object] = {"scene": scene, "size": size, "images": len(shots), "seed": seed, "samples": samples}
    settings |= rig
    settings["factors"] = hashlib.sha256(ascii(asked).encode()).hexdigest()[:16] if any(asked.values()) else None
    settings["meshes"] = check_meshes(found) if found else None
    mitsuba(variant)
    stage = lru_cache(maxsize=1)(module.stage)  # the shots of one stage follow one another

    def photograph(index: int) -> tuple[Picture, float]:
        shot = shots[index]
        return stage(shot.setup, variant).photograph(shot.camera, module.towards_lamp(shot), size, samples, index)

    number, shards = own_share
    own = range((number - 1) * len(shots) // shards, number * len(shots) // shards)
    return fill(Path(out), settings, shots, size, own, photograph)


def _check(**values: Any) -> None:
    for name, value in values.items():
        if name in _CHOICES and value is not None and value not in _CHOICES[name]:
            raise unknown(f"--{name}", value, _CHOICES[name])
        if name in _LIMITS and value is not None and not _LIMITS[name][0] <= value <= _LIMITS[name][1]:
            raise InputError(f"--{name} must be from {_LIMITS[name][0]} to {_LIMITS[name][1]:,}, not {value}.")


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})\s*/\s*(\d{1,6})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--shard {text}: write it as in 2/8, for the second of eight.")
    return int(found[1]), int(found[2])
