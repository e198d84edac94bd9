"""The images on which a finished run may be scored or searched."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from discnn.data.dataset import Data, pack_images, read_subset
from discnn.data.splitting import grid_rows
from discnn.models.history import HELD_OUT, LEARNED
from discnn.models.inference import as_asked
from discnn.models.model import Model, read_history
from discnn.run import MODEL_FILE, Run
from eval.scoring.views import Views
from pairs.errors import InputError, some
from pairs.fingerprint import changed_files
from pairs.io.files import file_sizes
from pairs.io.progress import warn
from pairs.manifest import boxes, column, has, inner_frames, names
from pairs.motion.file import read_motion
from pairs.poses import with_poses_of
from pairs.readers import is_plain_folder
from pairs.schemes import Pairs, make_pairs

_NOT_RECOGNISED = ("classes", "objects", "mnist-position", "mnist-scale")


def run_of(model: str | Path) -> Run | None:
    """The run whose folder or whose own model file is given, or None for a model file on its own."""
    path = Path(model)
    if not path.is_file():
        return Run.open(path)
    path = path.resolve()
    return Run.open(path.parent) if path.name == MODEL_FILE and Run(path.parent).split.exists() else None


def open_run(model: str | Path, remedy: str) -> Run:
    """The same for work that needs the run's split. ``remedy`` says what a model file on its own can do instead."""
    if (run := run_of(model)) is None:
        raise InputError(f"{model} is not in a run folder, so its test images are not known. {remedy}")
    return run


def views_of(model: Model, manifest: pd.DataFrame, wanted: pd.Series, motion: str | None = None) -> Views:
    """The readable images among the ``wanted`` rows. The store is that of the whole manifest, as in training."""
    settings = model.settings.data
    store = pack_images(manifest, settings)
    pairs = Pairs.none()
    if motion is not None:
        try:
            pairs = read_motion(Path(motion), manifest)
        except InputError as error:
            warn(f"{error} Pairs are not scored.")
    elif (model.labels.transformations or model.labels.has_rotation) and settings.scheme:
        with suppress(InputError):  # other data need not have the views that the run's scheme pairs
            pairs = make_pairs(manifest, settings.scheme, settings.neighbour_degrees)
    split = column(manifest, "split").where(column(manifest, "split") == "unseen", "test")
    data = Data(manifest.assign(split=split.where(wanted & store.readable, "unused")), store, pairs)
    return Views.of(model, data, *HELD_OUT)


def own_manifest(run: Run, strict: bool = False) -> pd.DataFrame:
    """A run's manifest. Images that have changed since get a warning, or with ``strict`` an error."""
    manifest = run.read_manifest()
    used = manifest["path"][manifest["split"].isin(HELD_OUT)]
    if len(used) and not any(Path(path).exists() for path in used):
        raise InputError(
            f"The images of {run.folder} are gone: {some(used)}. If they have moved, give "
            "their new place to evaluate as SOURCE, or to retrieve as --gallery."
        )
    if changed := changed_files(manifest):
        fact = f"Images have changed or gone since {run.folder} was trained ({len(changed):,}): {some(changed)}."
        if strict:
            raise InputError(
                f"{fact} Put them back, or use `evaluate`, which leaves the run's own results as they are."
            )
        warn(f"{fact} These results are for the images as they are now.")
    return manifest


def own_test_views(run: Run, model: Model, strict: bool = False) -> Views:
    """The images that the run itself held out. ``strict`` is as in ``own_manifest``."""
    manifest = own_manifest(run, strict)
    wanted = manifest["split"].isin(HELD_OUT)
    if not wanted.any():
        raise InputError(f"{run.folder} held no image out. Give it other images to work on.")
    return views_of(model, manifest, wanted, run.read_settings().data.motion)


def new_test_views(
    run: Run,
    model: Model,
    source: str | Path,
    format: str | None,
    turn: float | None = None,
    columns: Sequence[str] = (),
) -> Views:
    """A source's test images, or all if it marks none, less those that the run learned from."""
    settings = model.settings
    if format is None and settings.data.format in _NOT_RECOGNISED and is_plain_folder(source):
        format = settings.data.format
    options = as_asked(settings.data.reading, columns, turn)
    found = read_subset(source, settings.changed(format=format, categories=()).data, options)
    manifest, own = grid_rows(found, settings), run.read_manifest()
    if has(own, "pose") and settings.grid.factor is None:
        manifest = with_poses_of(manifest, names(own["pose"]))
    split = column(manifest, "split")
    marked = next((rows for rows in (split.isin(HELD_OUT), split == "val") if rows.any()), split != "unused")
    known = marked & learned_from(run, manifest)
    if known.equals(marked):
        raise InputError(f"{run.folder} learned from every object of {source}, so a score there would mean nothing.")
    if known.any():
        warn(f"Leaving out {known.sum():,} images that {run.folder} was trained or validated on, or of such objects.")
    if settings.grid.is_on and has(manifest, "pose"):
        cells, own_cells = _keys(manifest, "category", "pose"), _keys(own, "category", "pose")
        seen, unseen = (cells.isin(own_cells[own["cell"] == kind]) for kind in ("seen", "unseen"))
        manifest, marked = manifest.assign(split=unseen.map({True: "unseen", False: "test"})), marked & (seen | unseen)
    return views_of(model, manifest, marked & ~known)


def learned_from(run: Run, manifest: pd.DataFrame, whole_objects: bool = True) -> pd.Series:
    """Which rows show what a run, or a run that it started from, was trained or validated on.

    Folders get moved, so objects are known by name, and images by contents, or by name and size, as well as by path.
    A box that the run held out is not among them, though it learned from other boxes of that image.
    """
    own = run.read_manifest()
    used, held_out = own["split"].isin(LEARNED), own["split"].isin(HELD_OUT)
    theirs, ours = _described(manifest.assign(file_bytes=file_sizes(manifest))), _described(own)
    shared = [name for name in ("category", "object") if has(own, name) and has(manifest, name)]

    def among(rows: pd.Series, *columns: str) -> pd.Series:
        return _keys(theirs, "inner_frame", *columns).isin(_keys(ours, "inner_frame", *columns)[rows])

    alike = "name", "file_bytes", *shared
    is_held_out = among(held_out, "path", "box") | (among(held_out, *alike, "box") & ~among(used, *alike, "box"))
    known = among(used, "path", "box") | ((among(used, "path") | among(used, *alike)) & ~is_held_out)
    known |= read_history(run.model).covers(manifest, whole_objects)
    if whole_objects and "object" in shared:
        whole = used & own["object"].notna() & ~own["object"].isin(own["object"][held_out])
        known |= _keys(manifest, *shared).isin(_keys(own, *shared)[whole])
    parent = parent_of(run)
    return known if parent is None else known | learned_from(parent, manifest, whole_objects)


def parent_of(run: Run) -> Run | None:
    """The run that this one was fine-tuned from, if its folder is still there."""
    start = run.read_settings().start
    parent = start and Run(Path(start) if Path(start).is_dir() else Path(start).parent)
    return parent if parent and parent.split.exists() and not parent.folder.samefile(run.folder) else None


def _described(manifest: pd.DataFrame) -> pd.DataFrame:
    name = manifest["path"].str.rpartition("/")[2]
    return manifest.assign(name=name, inner_frame=inner_frames(manifest), box=list(map(str, boxes(manifest))))


def _keys(manifest: pd.DataFrame, *columns: str) -> pd.Series:
    cells = [column(manifest, name).astype(object).fillna("") for name in columns]
    return pd.Series(list(zip(*cells, strict=True)), manifest.index, dtype=object)
