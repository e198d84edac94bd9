"""The command ``identify``."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from eval.commands.gallery import GalleryFolder, open_gallery
from eval.commands.options import Columns, Format, Json

if TYPE_CHECKING:
    from discnn.gallery.answers import Answer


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
