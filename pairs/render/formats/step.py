"""STEP, which Open CASCADE turns into triangles."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from pairs.errors import InputError
from pairs.io.progress import warn
from pairs.render.formats import gltf
from pairs.render.formats.surface import Companions, Surface

_PREFIXES = {"$": 1.0, ".KILO.": 1e3, ".DECI.": 0.1, ".CENTI.": 0.01, ".MILLI.": 1e-3, ".MICRO.": 1e-6, ".NANO.": 1e-9}


def read(path: Path, files: Companions) -> Iterator[Surface]:
    """In the file's own unit of length."""
    content, metres = _converted(path, path.read_bytes())
    for surface in gltf.read(path, files, content):
        yield replace(surface, transform=np.diag([*[1 / metres] * 3, 1]) @ surface.transform)


@lru_cache(maxsize=1)
def _converted(path: Path, content: bytes) -> tuple[bytes, float]:
    """A GLB file in metres, and the metres in the STEP file's unit."""
    if not find_spec("cascadio"):
        raise InputError(
            f"{path} is a STEP file, which needs an extra. In discnn's folder, run: pip install '.[step]'."
        )
    import cascadio

    is_whole = b"END-ISO-10303-21" in content
    if not (converted := is_whole and cascadio.load(content, tol_linear=0.01, tol_angular=0.25, tol_relative=True)):
        raise InputError(f"{path} is no STEP file, or is damaged or cut short, or has no surface. Export it again.")
    if len(units := _units(content.decode("latin-1"))) > 1:
        warn(f"The parts of {path} have different units, so it is read in millimetres.")
    return converted, units.pop() if len(units) == 1 else 1e-3


def _units(text: str) -> set[float]:
    """The metres in each unit of length that some geometry is given in."""
    statements = "".join(re.sub(r"(?s)'[^']*'|/\*.*?\*/", "", text).split()).split(";")
    entities = dict(one.split("=", 1) for one in statements if "UNIT" in one and "=" in one)

    def metres(entity: str) -> float:
        if converted := re.search(r"CONVERSION_BASED_UNIT\(,(#\d+)", entity):  # such as an inch
            factor, base = re.findall(r"\(([-+.\dEe]+)\)?,(#\d+)\)", entities[converted[1]])[0]
            return float(factor) * metres(entities[base])
        return _PREFIXES[re.findall(r"SI_UNIT\(([^,]*),", entity)[0]]

    contexts = re.findall(r"GLOBAL_UNIT_ASSIGNED_CONTEXT\(\(([^)]*)", ";".join(entities.values()))
    used = (entities.get(name, "") for context in contexts for name in context.split(","))
    return {round(metres(entity), 12) for entity in used if "LENGTH_UNIT" in entity}
