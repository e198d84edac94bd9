"""A table from an Excel workbook, with each cell as the text that Excel shows, but never rounded."""

import datetime
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from pairs.errors import InputError, some
from pairs.io.tables import HEADER_WITHIN_LINES, Rows, heading

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MOST_BYTES = 200_000_000  # of cells, unzipped: about four million of them


def read_sheet(path: Path, keys: Sequence[str]) -> Rows | None:
    """From the header down, the rows of the one visible sheet that has a column called one of ``keys``."""
    book = _opened(path, values=False)
    sheets = {sheet.title: _cells(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    starts = {title: start for title, cells in sheets.items() if (start := _header_row(cells, keys))}
    if not starts:
        return None
    if len(starts) > 1:
        raise InputError(
            f"{path} has a column '{keys[0]}' in the sheets {some(map(repr, starts), 5)}. Hide those that are not "
            "wanted, or save each as a file of its own."
        )
    [(title, start)] = starts.items()
    cells = {place: cell for place, cell in sheets[title].items() if place[0] >= start}
    if formulas := [place for place, cell in cells.items() if cell.data_type == "f"]:
        cells |= _results(path, title, formulas)
    texts = {place: _text(cell.value, cell.number_format) for place, cell in cells.items()}
    last = max(row for row, _ in texts)
    for merged in book[title].merged_cells.ranges:
        if text := texts.get((merged.min_row, merged.min_col)):
            texts |= {(row, merged.min_col): text for row in range(merged.min_row, min(merged.max_row, last) + 1)}
    rows: Rows = defaultdict(list)
    for (row, column), text in sorted(texts.items()):
        rows[row] += [""] * (column - 1 - len(rows[row])) + [text]
    return dict(rows)


def _opened(path: Path, values: bool) -> Any:
    """With ``values``, a formula's cell holds the result that was saved with it."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(one.file_size for one in archive.infolist() if one.filename.endswith(".xml"))
        if size <= MOST_BYTES:
            with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it does not know
                return openpyxl.load_workbook(path, data_only=values, keep_links=False)
    except Exception as error:  # a damaged file fails in zipfile, in the XML parser, or anywhere in openpyxl
        raise InputError(
            f"Cannot read the workbook {path} ({error}). Save it again as XLSX, without a password."
        ) from None
    raise InputError(f"{path} has more than {MOST_BYTES // 10**6} MB of cells, which is the limit. Save it as CSV.")


def _cells(sheet: Any) -> dict[tuple[int, int], Any]:
    """The filled cells by row and column. ``iter_rows`` would make all those up to the last that has a style."""
    return {place: cell for place, cell in sheet._cells.items() if cell.value is not None}


def _header_row(cells: dict[tuple[int, int], Any], keys: Sequence[str]) -> int | None:
    top = ((row, cell) for (row, _), cell in cells.items() if row <= HEADER_WITHIN_LINES)
    return min((row for row, cell in top if heading(str(cell.value)) in keys), default=None)


def _results(path: Path, title: str, places: list[tuple[int, int]]) -> dict[tuple[int, int], Any]:
    sheet = _opened(path, values=True)[title]
    results = {place: sheet.cell(*place) for place in places}
    if unsaved := [cell.coordinate for cell in results.values() if cell.value is None and cell.data_type == "n"]:
        raise InputError(
            f"{path} has formulas without their results, in {some(unsaved)}. Open it in a spreadsheet and save it."
        )
    return results


def _text(value: object, format: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(Decimal(f"{value:.15g}" if isinstance(value, float) else value), format)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    # Excel writes a carriage return in a cell as _x000D_.
    return "" if value is None else str(value).replace("_x000D_", "").strip()


def _number(value: Decimal, format: str) -> str:
    """Only a format's zeros count: 123 as ``00000`` is 00123, and 1.5 as ``$#,##0.00`` is 1.50."""
    plain = re.sub(r'["\\]', "", format.split(";")[0])
    if re.fullmatch(r"0[0 /-]+", plain) and value >= 0 and value == int(value):  # a code, such as 000-0000
        digits = list(str(int(value)).zfill(plain.count("0")))
        rest = [digits.pop() if mark == "0" else mark for mark in reversed(plain)]
        return "".join([*digits, *reversed(rest)])
    shape = re.sub(r'"[^"]*"|\[[^\]]*\]|[\\_*].', "", format).split(";")[0]
    value = (value * 100 if "%" in shape else value).normalize()
    shown = len(found[1]) if "E" not in shape.upper() and (found := re.search(r"\.(0+)", shape)) else 0
    return f"{value:.{max(shown, -int(value.as_tuple().exponent))}f}" + "%" * ("%" in shape)
