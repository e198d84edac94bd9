"""Answers as a table for a spreadsheet, in the order of their input and beside its own columns."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from discnn.gallery.answers import Answer, Detections
from eval.gallery import tallies
from pairs.errors import InputError, some
from pairs.io.files import check_output, replacing
from pairs.io.progress import warn
from pairs.io.tables import printable, without_formulas
from pairs.manifest import BOX, QUATERNION, TYPED, addresses, column

_NAMING = ("object", "known", "confidence", "category", "reason")
_POSE = ("r11", "r12", "r13", "tx", "r21", "r22", "r23", "ty", "r31", "r32", "r33", "tz")
# Excel takes these for numbers however a CSV file quotes them, and drops zeros or digits.
_CODE = re.compile(r"0\d+|\d{12,}|\d+[eE]\d+")
_WORKBOOK_MARK = b"Answers by discnn"
_MOST_SHEET_ROWS = 2**20 - 1


def of_answers(asked: Sequence[pd.DataFrame], answers: Sequence[Answer]) -> pd.DataFrame:
    """A row for each answer. ``asked`` has the manifests that gave them."""
    return _table(asked, answers, lambda answer: [answer], ())


def of_detections(asked: Sequence[pd.DataFrame], results: Sequence[Detections]) -> pd.DataFrame:
    """A row for each detection that people are shown, and one for an image that has none."""
    nothing = [{"reason": "nothing was found"}]
    return _table(asked, results, lambda result: tallies.shown(result.detections) or nothing, (*BOX, "box_confidence"))


def _table(
    asked: Sequence[pd.DataFrame], results: Sequence[Any], found_in: Callable[[Any], Sequence], more: Sequence[str]
) -> pd.DataFrame:
    rows = [
        (typed, _place(result or address), _cells(one), (one.get("fields") or {}) if one.get("known") else {})
        for typed, address, own in _by_row(asked, results)
        for result in own or [None]
        for one in (found_in(result) if result else [{"reason": "the image could not be read"}])
    ]
    typed, places, cells, fields = (pd.DataFrame(list(part), dtype=object) for part in zip(*rows, strict=True))
    cells = cells.reindex(columns=list(dict.fromkeys([*_NAMING, *more, *cells])))
    for name in list(places):  # a manifest's own path, frame and box stay as they were typed
        if header := next((header for header in typed if header.casefold() == name), None):
            typed[header] = typed[header].where(typed[header].notna(), places.pop(name))
    typed = _apart(typed, [*cells], "input")
    return pd.concat([typed, places, cells, _apart(fields, [*typed, *places, *cells], "catalogue")], axis=1)


def _by_row(asked: Sequence[pd.DataFrame], results: Sequence[Any]) -> Iterator[tuple[dict, Mapping, list]]:
    """Each input row's typed cells, address and results. A row that names a whole video has many."""

    def key(address: Mapping[str, Any], frame: object) -> tuple:
        return address["path"], frame, tuple(address.get("box", ()))

    found: dict[tuple, dict] = defaultdict(dict)
    for result in results:
        for frame in {result.frame, None}:
            found[key(result, frame)][result.frame] = result
    for table in asked:
        whole = table.assign(frame=column(table, "frame").where(column(table, "step").isna()))
        headers = {name: name.removeprefix(TYPED) for name in table if name.startswith(TYPED)}
        cells = table[list(headers)].rename(columns=headers).to_dict("records") or [{}] * len(table)
        rows = {key(one, one.get("frame")): (typed, one) for typed, one in zip(cells, addresses(whole), strict=True)}
        yield from ((typed, address, list(found[own].values())) for own, (typed, address) in rows.items())


def _place(address: Mapping[str, Any]) -> dict[str, Any]:
    own = {key: address[key] for key in ("path", "frame", "time") if key in address}
    return own | dict(zip(BOX, address.get("box", ()), strict=False))


def _cells(one: Mapping[str, Any]) -> dict[str, Any]:
    cells = {key: one[key] for key in (*_NAMING, "box_confidence", "track", "pose_confidence") if key in one}
    if "box_confidence" in one:
        cells |= zip(BOX, one["box"], strict=True)
    cells |= zip(QUATERNION, one.get("rotation") or (), strict=False)
    return cells | dict(zip(_POSE, (value for row in one.get("pose") or () for value in row), strict=False))


def _apart(table: pd.DataFrame, taken: Sequence[str], origin: str) -> pd.DataFrame:
    """Say where a column comes from, if another has its name."""
    names = {name.casefold() for name in taken}
    return table.rename(columns=lambda name: f"{name} ({origin})" if name.casefold() in names else name)


def csv_bytes(table: pd.DataFrame) -> bytes:
    """UTF-8 with the byte-order mark by which Excel knows it."""
    if codes := [name for name in table if any(isinstance(one, str) and _CODE.fullmatch(one) for one in table[name])]:
        warn(f"Excel turns the codes in {some(map(repr, codes))} of a CSV file into numbers. --xlsx keeps them.")
    return without_formulas(table).to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig", "backslashreplace")


def check_workbook(target: Path) -> None:
    check_output(target, ".xlsx", _WORKBOOK_MARK, "--xlsx")


def write_workbook(target: Path, table: pd.DataFrame) -> None:
    """Text goes into text cells, so it is neither run as a formula nor read as a number or a date."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(table) > _MOST_SHEET_ROWS:
        raise InputError(f"--xlsx: a sheet holds {_MOST_SHEET_ROWS:,} rows, and there are {len(table):,}. Use --csv.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Answers")
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", printable(value)))
        text.data_type, text.number_format = "s", "@"
        return text

    for row in [list(table), *table.to_numpy().tolist()]:
        sheet.append(list(map(cell, row)))
    with replacing(target) as partial:
        book.save(partial)
        with zipfile.ZipFile(partial, "a") as archive:
            archive.comment = _WORKBOOK_MARK  # a spreadsheet that saves the file drops it, so edits are not overwritten
