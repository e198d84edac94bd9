"""The commands that fill and keep a gallery. Each imports what it needs, so that ``--help`` stays quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from eval.commands.options import Columns, Format, Json
from eval.commands.output import for_people, show

if TYPE_CHECKING:
    from discnn.gallery.api import Gallery

GalleryFolder = Annotated[Path, Argument(metavar="GALLERY", help="A gallery's folder.")]

app = typer.Typer(help="Keep known objects in a gallery, for identify.", no_args_is_help=True, rich_markup_mode=None)


def open_gallery(folder: Path) -> "Gallery":
    """A gallery that exists already."""
    from discnn.gallery.api import Gallery

    return Gallery(folder, create=False)


@app.command()
def add(
    gallery: GalleryFolder,
    source: Annotated[Path, Argument(help="An image, a video, a mesh, a folder of them, or a manifest.")],
    model: Annotated[
        str | None, Option(metavar="NAME|RUN", help="A Hugging Face or timm name, or a run. Default: siglip.")
    ] = None,
    object: Annotated[str | None, Option(metavar="NAME", help="One name for all that SOURCE holds.")] = None,
    up: Annotated[str | None, Option(help="The meshes' up axis. Default: y for glb and obj, else z.")] = None,
    format: Format = None,
    columns: Columns = None,
    as_json: Json = False,
) -> None:
    """Add objects from images, videos or meshes, and make the gallery if it is new."""
    from discnn.gallery.api import Gallery
    from discnn.gallery.storage import undone_on_failure

    with undone_on_failure(gallery.expanduser()):
        opened = Gallery(gallery, model)
        added = opened.add(source, object, up=up, format=format, columns=columns or ())
    summary = opened.summary()
    show(added | {name: summary[name] for name in ("objects", "views", "model", "calibration")}, as_json)


@app.command()
def remove(
    gallery: GalleryFolder, objects: Annotated[list[str], Argument(metavar="OBJECT...", help="The objects' names.")]
) -> None:
    """Remove objects with all their views."""
    opened = open_gallery(gallery)
    opened.remove(*objects)
    show({name: value for name, value in opened.summary().items() if name != "names"})


@app.command("list")
def list_objects(gallery: GalleryFolder, as_json: Json = False) -> None:
    """Count the objects and views, and name the objects."""
    show(open_gallery(gallery).summary(), as_json)


@app.command()
def calibrate(
    gallery: GalleryFolder,
    photos: Annotated[Path, Argument(help="Labelled photographs: object/*.jpg, or a manifest.")],
    precision: Annotated[float, Option(help="The share of known answers that are to be right.")] = 0.98,
    force: Annotated[bool, Option("--force", help="Keep a threshold even if it answers under a tenth.")] = False,
    format: Format = None,
    columns: Columns = None,
    as_json: Json = False,
) -> None:
    """Set the threshold of known from labelled photographs, so that a precision holds."""
    fitted = open_gallery(gallery).calibrate(photos, precision, force=force, format=format, columns=columns or ())
    show(fitted if as_json else for_people(fitted), as_json)
