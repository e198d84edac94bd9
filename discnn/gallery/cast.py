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
from discnn.data.synthetic_scenes.subjects import Subject, is_whole_photograph
from discnn.gallery import keypoints, matching, sources
from discnn.gallery.names import Names
from discnn.gallery.recognizer import reference
from discnn.gallery.storage import Store, View
from pairs.errors import InputError, some
from pairs.images import Picture
from pairs.io.progress import warn
from pairs.media import is_mesh
from pairs.mesh.mesh import Mesh
from pairs.thumbnails import read_thumbnail

_MOST_BACKGROUNDS, _BACKGROUND_SIDE = 500, 512
_MOST_PHOTOGRAPHS_AN_OBJECT = 50
_MOST_TRIED = 24  # of an object's cut-out views, to find its outline in a photograph


def scene_maker(store: Store, settings: HeadSettings) -> SceneMaker:
    """Its subjects are the gallery's objects, numbered from 0, and then those that only ``photos`` has."""
    meshes = {name: Mesh.from_bytes(data) for name, data in store.object_parts("mesh").items()}
    views: dict[str, list[View]] = {name: [] for name in sorted(store.objects())}
    if not views:
        raise InputError(f"{store.folder} has no objects. Add some with: discnn gallery add {store.folder} SOURCE")
    for view in store.views():
        if not (view.object in meshes and is_mesh(view.source)):
            views[view.object].append(view)
    photographs = _photographs(store, settings.photos) if settings.photos else {}
    subjects = [
        _subject(store, Subject(number, name, photographs.pop(name, []), meshes.get(name)), own)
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


def _subject(store: Store, subject: Subject, stored: list[View]) -> Subject:
    """With its ``stored`` views too. Beside a cut-out view or a mesh, whole photographs are set apart."""
    readers: list[Callable[[], Picture]] = [*(partial(store.picture, view.id) for view in stored), *subject.views]
    cut_out = [view.id for view in stored if view.is_cut_out]
    if not (cut_out or subject.mesh):
        return subject._replace(views=readers)

    def outlined(read: Callable[[], Picture]) -> Picture:
        picture = read()
        studio = [reference(store, view, True) for view in cut_out[:: len(cut_out) // _MOST_TRIED + 1]]
        found = keypoints.detect(picture.pixels, matching.KEYPOINT_SIDE)
        return picture._replace(mask=matching.outline_in(picture.pixels, found, studio))

    others = readers[len(stored) :] + [read for read, view in zip(readers, stored, strict=False) if not view.is_cut_out]
    whole = dict.fromkeys(read for read in others if is_whole_photograph(read()))
    views = [read for read in readers if read not in whole]
    return subject._replace(views=views, photographs=[partial(outlined, read) for read in whole])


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
