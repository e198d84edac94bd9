"""What a gallery's synthetic scenes are made of: its objects, the user's labelled photographs, and backgrounds."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from natsort import natsorted

from discnn.config.heads import HeadSettings
from discnn.data.synthetic_scenes.canvas import UNKNOWN
from discnn.data.synthetic_scenes.maker import SceneMaker
from discnn.data.synthetic_scenes.scenery import Scenery
from discnn.data.synthetic_scenes.subjects import Subject
from discnn.gallery import sources
from discnn.gallery.names import Names
from discnn.gallery.storage import Store
from pairs.errors import InputError, some
from pairs.images import Picture
from pairs.io.progress import warn
from pairs.media import is_mesh
from pairs.mesh.mesh import Mesh
from pairs.thumbnails import read_thumbnail

_MOST_BACKGROUNDS, _BACKGROUND_SIDE = 500, 512
_MOST_PHOTOGRAPHS_AN_OBJECT = 50


def scene_maker(store: Store, settings: HeadSettings) -> SceneMaker:
    """Its subjects are the gallery's objects, numbered from 0, and then those that only ``photos`` has."""
    meshes = {name: Mesh.from_bytes(data) for name, data in store.object_parts("mesh").items()}
    views: dict[str, list[Callable[[], Picture]]] = {name: [] for name in sorted(store.objects())}
    if not views:
        raise InputError(f"{store.folder} has no objects. Add some with: discnn gallery add {store.folder} SOURCE")
    for view in store.views():
        if not (view.object in meshes and is_mesh(view.source)):
            views[view.object].append(partial(store.picture, view.id))
    photographs = _photographs(store, settings.photos) if settings.photos else {}
    subjects = [
        Subject(number, name, [*own, *photographs.pop(name, [])], meshes.get(name))
        for number, (name, own) in enumerate(views.items())
    ]
    if photographs:
        warn(
            f"The gallery lacks these objects of --photos, so they teach it to say unknown: {some(list(photographs))}."
        )
    subjects += [Subject(UNKNOWN, name, own) for name, own in photographs.items()]
    return SceneMaker(
        subjects, Scenery(_backgrounds(settings.backgrounds) if settings.backgrounds else ()), settings.seed
    )


def _photographs(store: Store, source: str) -> dict[str, list[Callable[[], Picture]]]:
    table = sources.read_labelled(source)
    names = sources.names_of(table)
    table = table.assign(object=list(map(Names(store.objects()).match(names).__getitem__, names)))
    if not table["object"].map(store.has_object).any():
        raise InputError(
            f"The gallery has none of the objects of --photos ({some(table['object'].unique())}). A photograph's "
            "object is the folder that holds it, or a manifest's column object."
        )
    table = table.sample(frac=1, random_state=0).groupby("object").head(_MOST_PHOTOGRAPHS_AN_OBJECT).sort_index()
    table, found = table.reset_index(drop=True), defaultdict(list)
    for row, _ in sources.pictures(table, "Reading photographs"):
        found[table["object"][row]].append(partial(_picture, table.iloc[[row]].reset_index(drop=True)))
    return dict(sorted(found.items()))


def _picture(row: pd.DataFrame) -> Picture:
    return next(sources.pictures(row, "Reading"))[1]


def _backgrounds(folder: str) -> list[np.ndarray]:
    paths = natsorted(sources.read_photographs(folder)["path"].unique())
    found = []
    for path in paths[:: -(-len(paths) // _MOST_BACKGROUNDS)]:
        try:
            found.append(read_thumbnail(path, _BACKGROUND_SIDE).pixels)
        except InputError as error:
            warn(f"{error}. It is left out of the backgrounds.")
    if not found:
        raise InputError(f"--backgrounds {folder} holds no readable photograph.")
    return found
