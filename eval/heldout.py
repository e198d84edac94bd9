"""The images on which a finished run may be scored or searched."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from discnn.data import Data, pack_images, read_subset
from discnn.model import Model
from discnn.run import Run
from discnn.splitting import posed
from eval.views import Views
from pairs.errors import InputError, some
from pairs.manifest import column, has
from pairs.progress import warn
from pairs.schemes import Pairs, make_pairs

HELD_OUT = ("test", "unseen")


def views_of(model: Model, manifest: pd.DataFrame, wanted: pd.Series) -> Views:
    """The readable images among the ``wanted`` rows. The store is that of the whole manifest, as in training."""
    settings = model.settings.data
    store = pack_images(manifest, settings)
    pairs = Pairs.none()
    if model.labels.transformations and settings.scheme:
        with suppress(InputError):  # other data need not have the views that the run's scheme pairs
            pairs = make_pairs(manifest, settings.scheme, settings.neighbour_degrees)
    split = column(manifest, "split").where(column(manifest, "split") == "unseen", "test")
    data = Data(manifest.assign(split=split.where(wanted & store.readable, "unused")), store, pairs)
    return Views.of(model, data, *HELD_OUT)


def own_test_views(run: Run, model: Model) -> Views:
    manifest = run.read_manifest()
    wanted = manifest["split"].isin(HELD_OUT)
    if not wanted.any():
        raise InputError(f"{run.folder} held no image out. Give it other images to work on.")
    if not any(Path(path).exists() for path in manifest["path"][wanted]):
        raise InputError(
            f"The images of {run.folder} are gone: {some(manifest['path'][wanted])}. If they have moved, give "
            "their new place as SOURCE or --gallery."
        )
    return views_of(model, manifest, wanted)


def new_test_views(run: Run, model: Model, source: str | Path, format: str | None) -> Views:
    """A source's test images, or all if it marks none, less those that the run learned from."""
    found = read_subset(source, model.settings.data.model_copy(update={"format": format, "categories": ()}))
    manifest = found.manifest
    if model.settings.grid.is_on or any(has(manifest, name) for name in ("pose", "azimuth", "rotation")):
        manifest = posed(found, model.settings)
    split = column(manifest, "split")
    marked = next((rows for rows in (split.isin(HELD_OUT), split == "val") if rows.any()), split != "unused")
    known = marked & learned_from(run, manifest)
    if known.equals(marked):
        raise InputError(f"{run.folder} learned from every object of {source}, so a score there would mean nothing.")
    if known.any():
        warn(f"Leaving out {known.sum():,} images of objects that {run.folder} was trained or validated on.")
    if model.settings.grid.is_on:
        own = run.read_manifest()
        cells, own_cells = _keys(manifest, "category", "pose"), _keys(own, "category", "pose")
        seen, unseen = (cells.isin(own_cells[own["cell"] == kind]) for kind in ("seen", "unseen"))
        manifest, marked = manifest.assign(split=unseen.map({True: "unseen", False: "test"})), marked & (seen | unseen)
    return views_of(model, manifest, marked & ~known)


def learned_from(run: Run, manifest: pd.DataFrame) -> pd.Series:
    """Which rows show what a run was trained or validated on. It goes by names, as folders get moved."""
    own = run.read_manifest()
    used = own["split"].isin(("train", "val"))
    known = _image_keys(manifest).isin(_image_keys(own)[used])
    if has(own, "object"):
        whole = used & own["object"].notna() & ~own["object"].isin(own["object"][own["split"].isin(HELD_OUT)])
        known |= _keys(manifest, "category", "object").isin(_keys(own, "category", "object")[whole])
    return known


def _image_keys(manifest: pd.DataFrame) -> pd.Series:
    """Cameras reuse file names, so an image without an object is known by its last two folders too."""
    parts = manifest["path"].str.split("/")
    name = parts.str[-1].where(column(manifest, "object").notna(), parts.str[-3:].str.join("/"))
    return _keys(manifest.assign(name=name), "category", "object", "sequence", "frame", "name")


def _keys(manifest: pd.DataFrame, *names: str) -> pd.Series:
    cells = [column(manifest, name).astype(object).fillna("") for name in names]
    return pd.Series(list(zip(*cells, strict=True)), manifest.index, dtype=object)
