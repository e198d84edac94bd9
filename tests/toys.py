"""Tiny datasets and runs that tests build for themselves."""

import cv2
import numpy as np
import pandas as pd
import trimesh
from PIL import Image

from discnn.recipes import resolve
from pairs.audit import audit
from pairs.readers import read_source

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


def inspect(source, format=None, decode=True):
    return audit(read_source(source, format), decode)


def contents(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def film(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def stone(path, seed):
    """A lumpy, mottled mesh, each with its own shape and pattern."""
    rng, ball = np.random.default_rng(seed), trimesh.creation.icosphere(3)
    lumps = 1 + 0.06 * np.sin(ball.vertices @ rng.normal(0, 2.5, (3, 5)) + rng.uniform(0, 6, 5)).sum(axis=1)
    ball.vertices = ball.vertices * lumps[:, None] * rng.uniform(0.7, 1, 3)
    layers = [cv2.resize(rng.normal(size=(n, n, 3)), (512, 512), interpolation=cv2.INTER_CUBIC) for n in (24, 64, 128)]
    picture = Image.fromarray((140 + 35 * sum(layers)).clip(0, 255).astype(np.uint8))
    ball.unmerge_vertices()
    # Each face takes the pattern from the side that it faces most, and each side has its own part of it.
    side = np.abs(ball.face_normals).argmax(axis=1).repeat(3)
    across = np.take_along_axis(ball.vertices, (side[:, None] + [1, 2]) % 3, axis=1)
    ball.visual = trimesh.visual.TextureVisuals(0.3 * across + 0.37 * side[:, None], image=picture)
    ball.visual.material.diffuse = [255] * 4
    path.parent.mkdir(parents=True, exist_ok=True)
    ball.export(path)
