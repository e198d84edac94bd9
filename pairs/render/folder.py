"""Writing a render's folder so that a stopped render goes on where it was.

The settings are written first and the manifest last. Every file is renamed into place, so one that exists
is whole.
"""

import csv
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from pairs.errors import InputError, some
from pairs.files import is_hidden, replacing, write_text
from pairs.progress import progress
from pairs.render.plan import Shot

SETTINGS_FILE = "render.json"
MANIFEST_FILE = "manifest.csv"
# Raise this when the same settings come to give other images, so that no folder mixes old and new.
VERSION = 1
_FORMAT = "discnn-render"

Photographer = Callable[[Shot], Mapping[str, np.ndarray]]  # A shot's files: pixels by relative path.


def fill(out: Path, settings: Mapping[str, object], shots: Sequence[Shot], photograph: Photographer) -> Path:
    """Write the shots that ``out`` lacks, and return the manifest. ``settings`` is keyed by flag name."""
    try:
        _claim(out, settings)
        missing = [shot for shot in shots if not _is_written(out, shot)]
        with progress("Rendering", len(shots), done=len(shots) - len(missing)) as bar:
            for shot in missing:
                for name, pixels in photograph(shot).items():
                    _write_png(out / name, pixels)
                bar.advance()
        if not (out / MANIFEST_FILE).exists():
            _write_manifest(out / MANIFEST_FILE, shots)
    except OSError as error:
        raise InputError(
            f"Cannot write the render to {out}: {error.strerror or error}. "
            "Mend that and run the command again, or choose another folder."
        ) from error
    return out / MANIFEST_FILE


def _claim(out: Path, settings: Mapping[str, object]) -> None:
    """Mark an empty folder as this render's, or check that it already is."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Choose a new or empty folder to render into.")
    names = sorted(path.name for path in out.iterdir() if not is_hidden(path.name)) if out.exists() else []
    if not names:
        record = {"format": _FORMAT, "version": VERSION, **settings}
        write_text(out / SETTINGS_FILE, json.dumps(record, indent=2) + "\n")
        return
    found = _read_settings(out / SETTINGS_FILE)
    if found.get("format") != _FORMAT:
        raise InputError(f"{out} holds {some(names)} and is not a render. Choose a new or empty folder.")
    if found.get("version") != VERSION:
        raise InputError(f"{out} was rendered by another version of discnn. Choose a new or empty folder.")
    other = [f"--{key} {found.get(key)} (not {value})" for key, value in settings.items() if found.get(key) != value]
    if other:
        raise InputError(
            f"{out} holds a render with {', '.join(other)}. "
            "Use the same settings to go on with it, or choose a new or empty folder."
        )


def _read_settings(path: Path) -> dict[str, object]:
    try:
        found = json.loads(path.read_bytes())
    except (FileNotFoundError, IsADirectoryError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def _is_written(out: Path, shot: Shot) -> bool:
    return all((out / name).exists() for name in (shot.path, shot.mask) if name)


def _write_png(target: Path, pixels: np.ndarray) -> None:
    with replacing(target) as partial:
        Image.fromarray(pixels).save(partial, compress_level=3)


def _write_manifest(target: Path, shots: Sequence[Shot]) -> None:
    with replacing(target) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(shots[0].row()), lineterminator="\n")
        writer.writeheader()
        writer.writerows(shot.row() for shot in shots)
