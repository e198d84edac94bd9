"""The command ``detect``."""

import json
import time
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from eval.commands.gallery import GalleryFolder, open_gallery
from eval.commands.options import Columns, Csv, Encoding, Format, Intrinsics, Json, Xlsx
from eval.commands.output import check_tables, fields_text, pose_text, print_words, write_tables

if TYPE_CHECKING:
    from discnn.gallery.answers import Detection, Detections


def detect(
    gallery: GalleryFolder,
    images: Annotated[
        list[Path], Argument(metavar="IMAGE...", help="Images, videos, folders, manifests or COCO JSON.")
    ],
    intrinsics: Intrinsics = None,
    fps: Annotated[float | None, Option(help="Frames to take of each second of a video. Default: 5.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also draw the boxes, with a table of counts.")
    ] = None,
    coco: Annotated[Path | None, Option(metavar="FILE.json", help="Also write the detections as COCO JSON.")] = None,
    bop: Annotated[
        Path | None, Option(metavar="FILE", help="Also write BOP's results: poses to a .csv, or boxes to a .json.")
    ] = None,
    xlsx: Xlsx = None,
    format: Format = None,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Find, name and count a trained gallery's objects in images or videos."""
    from discnn.gallery.frames import read_whole
    from eval.gallery import answer_tables, detect_page, detection_files

    opened = open_gallery(gallery)
    check_tables(as_json, as_csv, xlsx)
    if out:
        detect_page.check(out)
    if coco:
        detection_files.check_coco(coco)
    if bop:
        detection_files.check_bop(bop, opened.objects())
    tables = [read_whole(source, format, columns or (), encoding) for source in images]
    results, seconds = zip(*_timed(opened.detect_each(tables, intrinsics, fps)), strict=True)
    if as_json:
        print(json.dumps(results, indent=2))
    elif not as_csv:
        _show(results)
    if as_csv or xlsx:
        write_tables(answer_tables.of_detections(tables, results), as_csv, xlsx)
    if coco:
        detection_files.write_coco(coco, results, opened.objects(), images)
    if bop:
        detection_files.write_bop(bop, results, seconds)
    if out:
        detect_page.write(out, opened, results, tables)


def _timed(results: Iterable["Detections"]) -> Iterator[tuple["Detections", float]]:
    """Each result with the seconds that it took, which BOP's files state."""
    start = time.perf_counter()
    for result in results:
        yield result, time.perf_counter() - start
        start = time.perf_counter()


def _show(results: tuple["Detections", ...]) -> None:
    from eval.gallery import tallies

    for video, run in groupby(results, lambda result: result.video_counts is not None and result.path):
        if video:
            tracks = tallies.tracks(frames := list(run))
            lines = [(one, f"{first:.1f} to {last:.1f} s") for one, first, last in tracks]
            _show_objects(f"{video}  {len(frames)} frames", lines)
        else:
            for result in run:
                _show_objects(result["path"], [(one, _place(one)) for one in tallies.shown(result.detections)])
    if counted := tallies.counted(tallies.distinct(results)):
        print("\nCounts")
    for one, count in counted:
        print_words(f"{count:5}", one.object, fields_text(one))


def _show_objects(title: str, objects: list[tuple["Detection", str]]) -> None:
    known = sum(one.known for one, _ in objects)
    print_words(title, f"{known} known, {len(objects) - known} unknown" if objects else "nothing found")
    for one, place in objects:
        if one.known:
            print_words(f"  {one.object}", f"{one.confidence:.1%}", place)
        else:
            print_words("  unknown", place, f"(nearest: {one.object}, {one.confidence:.1%})")


def _place(one: "Detection") -> str:
    box = "box " + " ".join(f"{side:.0f}" for side in one.box)
    return f"{box}  {pose_text(one)}".rstrip() if one.known else box
