"""The contact sheet of a render: a few views of every object, and warnings about those that came out black or blank."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from pairs.errors import some
from pairs.images import Framing, load, read_mask
from pairs.io.files import CONTACT_SHEET, replacing
from pairs.io.progress import console, warn
from pairs.render.plan import Shot

_VIEWS, _OBJECTS_A_SHEET, _LINE, _GUTTER = 6, 48, 22, 12
_SIDES = 96, 192
_BLACK_BELOW, _BLANK_BELOW = 12, 0.003


def write_contact_sheets(out: Path, shots: Sequence[Shot], size: int) -> None:
    """``contact-sheet.png``, then ``contact-sheet-2.png`` and so on, from the images in ``out``."""
    objects, faults = defaultdict(list), defaultdict(list)
    for shot in shots:
        objects["/".join(dict.fromkeys(str(shot.labels[key]) for key in ("category", "object")))].append(shot)
    names, side = list(objects), int(np.clip(size, *_SIDES))
    across, wide, high = 2 if len(names) > 6 else 1, _VIEWS * side + _GUTTER, side + _LINE
    for number, first in enumerate(range(0, len(names), _OBJECTS_A_SHEET), 1):
        shown = names[first : first + _OBJECTS_A_SHEET]
        sheet = Image.new("RGB", (across * wide - _GUTTER, -(-len(shown) // across) * high), "white")
        for place, name in enumerate(shown):
            own, left, top = objects[name], place % across * wide, place // across * high
            views = [own[one] for one in np.unique(np.arange(_VIEWS) * len(own) // _VIEWS)]
            for column, shot in enumerate(views):
                sheet.paste(Image.fromarray(load(out / shot.path, Framing(side))), (left + column * side, top + _LINE))
            if fault := _fault(out, views, size):
                faults[fault].append(name)
            label = (f"{name}: {fault}" if fault else name).encode(errors="replace").decode()
            ImageDraw.Draw(sheet).text((left + 2, top + 4), label, "red" if fault else "black", font_size=14)
        with replacing(out / f"{CONTACT_SHEET}{f'-{number}' * (number > 1)}.png") as partial:
            sheet.save(partial)
    if faults["black"]:
        warn(f"These objects render black: {some(faults['black'], 10)}. If they are not, check their materials.")
    if faults["blank"]:
        warn(f"These objects hardly show: {some(faults['blank'], 10)}. Look for stray parts far from the rest.")
    more = " and the sheets after it" if len(names) > _OBJECTS_A_SHEET else ""
    console.print(f"Look at every object in {out / CONTACT_SHEET}.png{more}.")


def _fault(out: Path, views: Sequence[Shot], size: int) -> str:
    pixels = [load(out / shot.path, Framing(size))[read_mask(out / shot.mask)] for shot in views]
    if max(map(len, pixels)) < _BLANK_BELOW * size**2:
        return "blank"
    # The outline's pixels are partly background, so the median decides.
    return "black" if np.median(np.concatenate(pixels).max(axis=1)) < _BLACK_BELOW else ""
