"""The command ``identify``."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from eval.commands.gallery import GalleryFolder, open_gallery
from eval.commands.options import Columns, Csv, Encoding, Format, Intrinsics, Json, Xlsx
from eval.commands.output import check_tables, fields_text, pose_text, print_words, write_tables

if TYPE_CHECKING:
    from discnn.gallery.answers import Answer


def identify(
    gallery: GalleryFolder,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Images, videos, folders or manifests.")],
    k: Annotated[int, Option("-k", help="Candidates for each image.")] = 5,
    intrinsics: Intrinsics = None,
    fps: Annotated[float | None, Option(help="Frames to take of each second of a video. Default: 24 in all.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE.html", help="Also show the candidates and what matched.")] = None,
    xlsx: Xlsx = None,
    format: Format = None,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Say which of a gallery's objects each image shows, or that it is unknown."""
    from discnn.gallery.sources import read_photographs
    from pairs.io.tables import offering_encodings

    opened = open_gallery(gallery)
    check_tables(as_json, as_csv, xlsx)
    with offering_encodings():
        tables = [read_photographs(one, format=format, columns=columns or (), encoding=encoding) for one in images]
    if out is None:
        answers = opened.identify(tables, k, intrinsics=intrinsics, fps=fps)
    else:
        from eval.gallery.identify_page import identify_with_page

        answers = identify_with_page(opened, tables, k, out, intrinsics=intrinsics, fps=fps)
    if as_json:
        print(json.dumps(answers, indent=2))
    elif not as_csv:
        for answer in answers:
            _show(answer)
    if as_csv or xlsx:
        from eval.gallery.answer_tables import of_answers

        write_tables(of_answers(tables, answers), as_csv, xlsx)


def _show(answer: "Answer") -> None:
    from discnn.gallery.sources import place_of

    place = place_of(answer) + ("" if answer.time is None else f"  {answer.time:.2f} s")
    several = "(several objects: use discnn detect)" if answer.get("several") else ""
    if not answer.known:
        print_words(place, f"unknown: {answer.reason}", f"(nearest: {answer.object}, {answer.confidence:.1%})", several)
        return
    rotation = "rotation " + " ".join(f"{part:.3f}" for part in answer.rotation) if answer.rotation else ""
    rotation += f" (one of {answer.symmetries} that look alike)" if answer.symmetries else ""
    details = rotation, pose_text(answer), fields_text(answer), several
    print_words(place, answer.object, f"{answer.confidence:.1%}", *details)
