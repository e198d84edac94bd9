"""Writing a render's folder so that a stopped render can resume.

The settings are written first and the manifest last. Every file is renamed into place, so one that exists
is whole. Each mask carries its image's visible share, so shards need to exchange nothing but their files.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from pairs.errors import InputError, some
from pairs.images import Picture
from pairs.io.files import is_hidden, replacing, write_text
from pairs.io.progress import console, progress
from pairs.io.tables import write_table
from pairs.render.plan import Shot
from pairs.render.sheet import write_contact_sheets

SETTINGS_FILE = "render.json"
MANIFEST_FILE = "manifest.csv"
# Raise this when a change makes the same settings give other images, so that no folder mixes old and new.
VERSION = 1
_FORMAT = "discnn-render"


def fill(
    out: Path,
    settings: Mapping[str, object],
    shots: Sequence[Shot],
    size: int,
    own: range,
    photograph: Callable[[int], tuple[Picture, float]],
) -> Path:
    """Write those of the ``own`` shots that ``out`` lacks. ``settings`` is keyed by flag name."""
    try:
        _claim(out, settings)
        missing = [index for index in own if not _is_written(out, shots[index])]
        with progress("Rendering", len(own), done=len(own) - len(missing)) as bar:
            for index in missing:
                picture, visible = photograph(index)
                _write_png(out / shots[index].path, picture.pixels)
                _write_png(out / shots[index].mask, 255 * np.array(picture.mask, np.uint8), visible=f"{visible:.4f}")
                bar.advance()
        if others := sum(not _is_written(out, shot) for shot in shots):
            console.print(
                f"This shard is done, and {others:,} images of other shards are not in {out}. Once they are, run the "
                f"command again to write {MANIFEST_FILE}."
            )
        elif not (out / MANIFEST_FILE).exists():
            write_contact_sheets(out, shots, size)
            rows = [shot.row(size) | {"visible": _visible(out / shot.mask)} for shot in shots]
            write_table(pd.DataFrame(rows), out / MANIFEST_FILE)
    except OSError as error:
        raise InputError(
            f"Cannot write the render to {out}: {error.strerror or error}. "
            "Fix that and run the command again, or choose another folder."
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
            "Use the same settings to continue it, or choose a new or empty folder."
        )


def _read_settings(path: Path) -> dict[str, object]:
    try:
        found = json.loads(path.read_bytes())
    except (FileNotFoundError, IsADirectoryError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def _is_written(out: Path, shot: Shot) -> bool:
    return (out / shot.path).exists() and (out / shot.mask).exists()


def _write_png(target: Path, pixels: np.ndarray, **notes: str) -> None:
    info = PngInfo()
    for key, text in notes.items():
        info.add_text(key, text)
    with replacing(target) as partial:
        Image.fromarray(pixels).save(partial, compress_level=3, pnginfo=info)


def _visible(mask: Path) -> float:
    with Image.open(mask) as image:
        if "visible" not in image.info:
            raise InputError(f"{mask} was changed after it was rendered. Delete it and run the command again.")
        return float(image.info["visible"])
