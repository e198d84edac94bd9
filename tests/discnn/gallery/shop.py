"""Made-up products, and a stored gallery whose tiny model serves the tests without torch."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from discnn.gallery.api import Gallery
from discnn.gallery.storage import transaction
from tests.toys import save

STORED = Path(__file__).parent / "v1"


def label(seed):
    """A product's print: uint8 (80, 80, 3) of coloured blocks."""
    blocks = np.random.default_rng(seed).integers(0, 2, (4, 4, 3)) * 200 + 15
    return cv2.resize(blocks.astype(np.uint8), (80, 80), interpolation=cv2.INTER_NEAREST)


def studio(seed):
    return np.pad(label(seed), [(12, 12), (12, 12), (0, 0)], constant_values=255)


def photograph(seed, shot=0, degrees=0):
    """The product among clutter, a little shifted and dimmed, and turned anticlockwise by ``degrees``."""
    rng = np.random.default_rng([seed, shot])
    scene = cv2.resize(rng.integers(40, 200, (12, 12, 3), np.uint8), (96, 96))
    affine = cv2.getRotationMatrix2D((39.5, 39.5), degrees, rng.uniform(1, 1.1) if not degrees else 0.85)
    affine[:, 2] += 8 + rng.uniform(-2, 2, 2)
    dimmed = (label(seed) * rng.uniform(0.85, 1)).astype(np.uint8)
    return cv2.warpAffine(dimmed, affine, (96, 96), scene, borderMode=cv2.BORDER_TRANSPARENT)


def studio_folder(folder, seeds):
    for seed in seeds:
        save(folder / f"p{seed}.png", studio(seed))
    return folder


def photograph_folder(folder, seeds, shots):
    for seed in seeds:
        for shot in shots:
            save(folder / f"p{seed}/{shot}.png", photograph(seed, shot))
    return folder


def new_gallery(folder, seeds=()):
    """A gallery of the products ``p<seed>``."""
    gallery = Gallery(shutil.copytree(STORED, folder))
    gallery.remove(*gallery.objects())
    for seed in seeds:
        gallery.add(studio(seed), f"p{seed}")
    return gallery


def embeddings(gallery):
    """The stored embeddings, in rows that views name."""
    with transaction(gallery.folder) as store:
        return store.embeddings().astype(float)


def state(folder):
    """All that a gallery can tell, by a fresh reader."""
    gallery = Gallery(folder, create=False)
    answers = gallery.identify([photograph(seed) for seed in (0, 2)], points=True)
    views = gallery.views()
    return answers, gallery.summary(), gallery.objects(), views, [gallery.thumbnail(one.id).tobytes() for one in views]


def records(folder):
    """All that a gallery has stored, as SQLite gives it, but for the counters and unused embeddings."""
    with closing(sqlite3.connect(folder / "gallery.sqlite")) as database:
        tables = ("objects", "views", "parts", "object_parts", "blobs", "photographs")
        found = {table: set(database.execute(f"select * from {table}")) for table in tables}
        settings = json.loads(database.execute("select json from settings").fetchone()[0])
    return found | {name: value for name, value in settings.items() if name not in ("changes", "codes.f16")}


def store_heads(gallery, version=b"1"):
    """Stores what training does."""
    with transaction(gallery.folder, write=True, change="train") as store:
        store.set_blobs({"head": version * 30_000})
        store.set("heads", {"version": version.decode()})
        for name in store.objects():
            store.set_object_part(name, "prototypes", name.encode() + version)
