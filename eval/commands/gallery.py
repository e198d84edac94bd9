"""The commands that fill a gallery and ask it. Each imports what it needs, so that ``--help`` stays quick."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from eval.commands.options import Columns, Format, Json
from eval.commands.output import show
from pairs.errors import InputError

if TYPE_CHECKING:
    from discnn.gallery.answers import Answer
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
    show(fitted if as_json else _plain(fitted), as_json)


def identify(
    gallery: GalleryFolder,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Images, videos, folders or manifests.")],
    k: Annotated[int, Option("-k", help="Candidates for each image.")] = 5,
    out: Annotated[Path | None, Option(metavar="FILE.html", help="Also show the candidates and what matched.")] = None,
    format: Format = None,
    columns: Columns = None,
    as_json: Json = False,
) -> None:
    """Say which of a gallery's objects each image shows, or that it is unknown."""
    from discnn.gallery.sources import read_photographs

    opened = open_gallery(gallery)
    tables = (read_photographs(source, format=format, columns=columns or ()) for source in images)
    if out is None:
        show_identified(opened.identify(tables, k), as_json)
        return
    from eval.gallery.identify_page import identify_with_page

    show_identified(identify_with_page(opened, tables, k, out), as_json)


def serve(
    gallery: GalleryFolder,
    host: Annotated[str, Option(help="The address to listen on. Only this machine reaches the default.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name that clients use, such as a proxy's. Repeatable.")
    ] = None,
) -> None:
    """Serve identify over HTTP, with a page for the browser."""
    from discnn.gallery.server import serve

    serve(open_gallery(gallery), host, port, allow_host or ())


def evaluate(gallery: Path, photos: Path | None, out: Path | None, as_json: bool, **reading: Any) -> None:
    """The gallery's half of ``discnn evaluate``."""
    if photos is None:
        raise InputError(f"A gallery is scored on labelled photographs: discnn evaluate {gallery} PHOTOS")
    if out is None:
        scores: dict[str, Any] = open_gallery(gallery).evaluate(photos, **reading)
    else:
        from eval.gallery.evaluation_page import evaluate_with_page

        scores = evaluate_with_page(open_gallery(gallery), photos, out, **reading)
    if not as_json:
        for key, (low, high) in scores["intervals"].items():
            scores[key] = f"{scores[key]:.4f}  (95%: {low:.4f} to {high:.4f})"
        scores = _plain(scores | {"intervals": None, "calibrations": None, "page": out})
    show(scores, as_json)


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    names = {"strangers": "of_unknown_objects"}
    return {names.get(key, key): value for key, value in values.items() if value not in (None, [])}


def show_identified(answers: list["Answer"], as_json: bool) -> None:
    from discnn.gallery.sources import place_of, printable

    if as_json:
        print(json.dumps(answers, indent=2))
        return
    for answer in answers:
        words = [place_of(answer), answer.object, f"{answer.confidence:.1%}"]
        if not answer.known:
            words[1:] = [f"unknown: {answer.reason}", f"(nearest: {answer.object}, {answer.confidence:.1%})"]
        elif answer.rotation:
            words += ["rotation " + " ".join(f"{part:.3f}" for part in answer.rotation)]
        print(printable("  ".join(words)))
