"""Tiny datasets and runs that tests build for themselves."""

import numpy as np
import pandas as pd
from PIL import Image

from discnn.recipes import resolve

COLOURS = {"red": (220, 40, 40), "green": (40, 200, 60), "blue": (50, 70, 230)}
VIEWS = 6
TINY = {"size": 16, "width": 0.25, "features": 16, "batch": 8, "steps": 6, "precision": "fp32", "device": "cpu"}


def save(path, pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.zeros((4, 4, 3), np.uint8) if pixels is None else pixels).save(path)
    return path


def make_toys(folder, objects=4):
    """category/object/N.png: a square of the category's colour that moves across the object's own texture."""
    rng, rows = np.random.default_rng(0), []
    for category, colour in COLOURS.items():
        for number in range(objects):
            texture = rng.integers(0, 90, (24, 24, 3), np.uint8)
            for view in range(VIEWS):
                pixels = texture.copy()
                pixels[6:18, 3 * view : 3 * view + 9] = colour
                name = f"{category}/{category}{number}/{view}.png"
                save(folder / name, pixels)
                rows.append({"path": name, "category": category, "object": f"{category}{number}", "azimuth": 45 * view})
    pd.DataFrame(rows).to_csv(folder / "views.csv", index=False)
    return folder


def tiny(recipe="quick", **changes):
    return resolve(recipe, **{**TINY, **changes})


def listed(folder, paths):
    file = folder / "list.txt"
    file.write_text("\n".join(paths), encoding="utf-8")
    return file
