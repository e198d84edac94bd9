"""The commands that fill and keep a gallery. Each imports what it needs, so that ``--help`` stays quick."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from eval.commands.options import Columns, Encoding, Format, Json, Set
from eval.commands.output import for_people, show
from pairs.errors import InputError, unknown

if TYPE_CHECKING:
    from discnn.gallery.api import Gallery

GalleryFolder = Annotated[Path, Argument(metavar="GALLERY", help="A gallery's folder.")]

app = typer.Typer(help="Keep known objects in a gallery, for identify.", no_args_is_help=True, rich_markup_mode=None)


def open_gallery(folder: Path) -> "Gallery":
    """A gallery that exists already."""
    from discnn.gallery.api import Gallery

    return Gallery(folder, create=False)


@contextmanager
def full_install(purpose: str) -> Iterator[None]:
    """For what needs more than an export's few requirements."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"{purpose} needs {error.name}. Install discnn with its dependencies.") from None


def inspect_gallery(folder: Path, out: Path | None, backgrounds: str | None, assignments: list[str]) -> dict[str, Any]:
    """The gallery's half of the command ``inspect``."""
    if out is None:
        raise InputError(f"{folder} is a gallery. To draw the scenes that it would train on, add --out scenes.html.")
    with full_install("Drawing scenes"):
        from discnn.config.heads import head_settings
        from eval.gallery import scene_sheets

        settings = head_settings(None, _changes(assignments, backgrounds=backgrounds))
    return scene_sheets.inspect_gallery(open_gallery(folder).folder, out, settings)


def write_report(folder: Path) -> Path:
    """The gallery's half of the command ``report``."""
    with full_install("The report"):
        from eval.gallery import training_page

    return training_page.write_report(folder)


def _changes(assignments: list[str], **flags: object) -> dict[str, Any]:
    """The settings of training that flags and ``--set`` give."""
    from discnn.config.heads import HeadSettings
    from discnn.config.overrides import split_assignments

    given = {name: value for name, value in flags.items() if value is not None}
    assigned = {name.lower().replace("-", "_"): value for name, value in split_assignments(assignments).items()}
    if twice := assigned.keys() & {*given, "recipe", "resume"}:
        raise InputError(f"Give '{min(twice)}' with its own flag, and not with --set.")
    if strange := assigned.keys() - HeadSettings.model_fields.keys():
        raise unknown("setting of gallery train:", min(strange), HeadSettings.model_fields)
    return given | assigned


@app.command()
def add(
    gallery: GalleryFolder,
    source: Annotated[
        Path, Argument(help="An image, a video, a mesh, a folder of them, a CSV or XLSX sheet, or a gallery.")
    ],
    model: Annotated[
        str | None, Option(metavar="NAME|RUN", help="A Hugging Face or timm name, or a run. Default: siglip.")
    ] = None,
    object: Annotated[str | None, Option(metavar="NAME", help="One name for all that SOURCE holds.")] = None,
    up: Annotated[str | None, Option(help="The meshes' up axis. Default: y for glb and obj, else z.")] = None,
    symmetry: Annotated[
        str | None, Option(metavar="AXIS:ORDER", help="The meshes' symmetry, as z:4, z:inf or none. Default: detected.")
    ] = None,
    format: Format = None,
    columns: Columns = None,
    encoding: Encoding = None,
    replace: Annotated[
        bool, Option("--replace", help="SOURCE's objects lose the views that it does not have.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Add objects from images, videos or meshes, and make the gallery if it is new.

    A sheet's other columns become fields, which every answer gives. Adding it again updates fields and categories.
    """
    from discnn.gallery.api import Gallery
    from discnn.gallery.creating import undone_on_failure

    with undone_on_failure(gallery.expanduser()):
        opened = Gallery(gallery, model)
        added = opened.add(
            source,
            object,
            up=up,
            symmetry=symmetry,
            format=format,
            columns=columns or (),
            encoding=encoding,
            replace=replace,
        )
    summary = opened.summary()
    show(added | {name: summary[name] for name in ("objects", "views", "model", "calibration")}, as_json)


@app.command()
def remove(
    gallery: GalleryFolder,
    objects: Annotated[list[str] | None, Argument(metavar="[OBJECT]...", help="The objects' names.")] = None,
    views: Annotated[
        list[int] | None, Option("--view", metavar="ID", help="One view, by its id in gallery views. Repeatable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Remove objects with all their views, or single views."""
    if not (objects or views):
        raise InputError("Name an object to remove, or a view with --view ID.")
    opened = open_gallery(gallery)
    if objects and views and any(one.id in views for name in objects for one in opened.views(name)):
        raise InputError("Naming an object removes all its views. To remove only some, give --view and no object.")
    opened.remove(*objects or (), views=views or ())
    show(_counts(opened), as_json)


@app.command()
def rename(
    gallery: GalleryFolder,
    old: Annotated[str, Argument(help="An object's name.")],
    new: Annotated[str, Argument(help="Its new name, or the object to merge it into.")],
    as_json: Json = False,
) -> None:
    """Rename an object, or merge it into another."""
    opened = open_gallery(gallery)
    show(opened.rename(old, new) | _counts(opened), as_json)


@app.command()
def undo(gallery: GalleryFolder, as_json: Json = False) -> None:
    """Take back the last change, whichever it was."""
    opened = open_gallery(gallery)
    show({"undone": opened.undo()} | _counts(opened), as_json)


def _counts(gallery: "Gallery") -> dict[str, object]:
    return {name: value for name, value in gallery.summary().items() if name != "names"}


@app.command("views")
def list_views(
    gallery: GalleryFolder,
    object: Annotated[str | None, Argument(help="Only this object's views.")] = None,
    as_json: Json = False,
) -> None:
    """List the views, with their ids, objects and sources."""
    if not (views := open_gallery(gallery).views(object)) and object is not None:
        raise InputError(f"{gallery} has no object '{object}'. To see their names: discnn gallery list {gallery}")
    if as_json:
        print(json.dumps([{"id": one.id, "object": one.object, "source": one.source} for one in views], indent=2))
        return
    width = max((len(one.object) for one in views), default=0)
    for view in views:
        print(f"{view.id:>{len(str(views[-1].id))}}  {view.object:{width}}  {view.source or '(from memory)'}")


@app.command("list")
def list_objects(gallery: GalleryFolder, as_json: Json = False) -> None:
    """Count the objects and views, and name the objects."""
    from discnn.gallery.heads import head_names
    from discnn.gallery.storage import transaction
    from discnn.gallery.training_records import changed_objects

    summary = (opened := open_gallery(gallery)).summary()
    with transaction(opened.folder) as store:
        heads, changed = head_names(store), changed_objects(store)
    if as_json or not heads:
        show(summary | ({"heads": heads, "changed_since_training": changed} if heads else {}), as_json)
        return
    names, state = summary.pop("names"), f"yes ({', '.join(heads)})"
    if changed:
        state += f", but {len(changed):,} of the objects came or changed since. "
        state += f"Run: discnn gallery train {shlex.quote(str(gallery))}"
    show(summary | {"trained": state, "names": names})


@app.command()
def train(
    gallery: GalleryFolder,
    backgrounds: Annotated[
        Path | None, Option(metavar="FOLDER", help="Photographs of places, which show none of the objects.")
    ] = None,
    photos: Annotated[Path | None, Option(metavar="LABELLED", help="Real photographs to train on too.")] = None,
    seed: Annotated[int | None, Option(help="Draws other scenes and other starting weights.")] = None,
    recipe: Annotated[Path | None, Option(metavar="FILE.toml", help="Settings, as in training/config.toml.")] = None,
    assignments: Set = None,
    resume: Annotated[bool, Option("--resume", help="Go on with a training that was stopped.")] = False,
    as_json: Json = False,
) -> None:
    """Train heads on synthetic scenes of the objects, for detect and a better identify."""
    with full_install("Training"):
        changes = _changes(assignments or [], backgrounds=backgrounds, photos=photos, seed=seed)
        summary = open_gallery(gallery).train(recipe=recipe, resume=resume, **changes)
    summary["report"] = str(write_report(gallery))
    show(summary if as_json else {name: value for name, value in summary.items() if name != "losses"}, as_json)


@app.command()
def calibrate(
    gallery: GalleryFolder,
    photos: Annotated[Path, Argument(help="Labelled photographs: object/*.jpg, or a manifest.")],
    precision: Annotated[float, Option(help="The share of known answers that are to be right.")] = 0.98,
    force: Annotated[bool, Option("--force", help="Keep a threshold even if it answers under a tenth.")] = False,
    format: Format = None,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Set the threshold of known from labelled photographs, so that a precision holds."""
    opened = open_gallery(gallery)
    fitted = opened.calibrate(photos, precision, force=force, format=format, columns=columns or (), encoding=encoding)
    show(fitted if as_json else for_people(fitted), as_json)
