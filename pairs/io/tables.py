"""Text files as people save them: lists, and tables from a spreadsheet."""

import codecs
import csv
import gzip
import io
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO, TypeAlias
from urllib.parse import quote, unquote

import pandas as pd

from pairs.errors import InputError, some
from pairs.io.checksums import replacing_checked
from pairs.io.files import replacing

_SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 50
# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"(?![+-]?[\d.]+$)'*[=+\-@\t\r]")
# What reading would change: a carriage return, white space at an end, or the bytes of a name that is not UTF-8.
# Such a cell is written percent-encoded, after a mark.
_ENCODED = "percent-encoded:"
_FRAGILE = re.compile(rf"[\r\udc80-\udcff]|\A\s|\s\Z|\A{_ENCODED}")
_BYTE_ORDER_MARKS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
# Excel's plain CSV is in the computer's own encoding. These are the commonest.
_EXCEL_ENCODINGS = ("cp1252", "cp1250", "cp1251", "cp1254", "cp932", "gbk", "cp949", "mac_roman")
Rows: TypeAlias = dict[int, list[str]]  # the cells of each row, by its number


class UnknownEncoding(InputError):
    """``readings`` gives a word of the file as each likely encoding would have it."""

    def __init__(self, path: Path, error: UnicodeDecodeError, encoding: str | None) -> None:
        cause = f"is not {encoding} text" if encoding else "is not UTF-8 text, and does not say which encoding it has"
        super().__init__(f"{path} {cause}. Save it again as UTF-8 (in a spreadsheet: 'CSV UTF-8').")
        before, after = error.object[: error.start][-20:], error.object[error.start :][:20]
        word = re.split(rb'[\r\n\t,;"]', before)[-1] + re.split(rb'[\r\n\t,;"]', after)[0]
        self.readings: dict[str, str] = {}
        for name in _EXCEL_ENCODINGS:
            with suppress(UnicodeDecodeError):
                self.readings[name] = codecs.getincrementaldecoder(name)().decode(word)


@contextmanager
def offering_encodings() -> Iterator[None]:
    """For a reader whose command takes ``--encoding``: its error shows what each likely one would read."""
    try:
        yield
    except UnknownEncoding as error:
        readings = "".join(f"\n  --encoding {name:<10} {text!r}" for name, text in error.readings.items())
        raise InputError(f"{error} Or pass the option that spells this rightly:{readings}") from None


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """A byte-order mark decides the encoding. Without one it is ``encoding``, or else UTF-8."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if file.peek(3).startswith(mark))
            with io.TextIOWrapper(file, next(marked, encoding or "utf-8")) as text:
                yield text
    except UnicodeDecodeError as error:
        raise UnknownEncoding(path, error, encoding) from None
    except (OSError, EOFError, UnicodeError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def read_text(path: Path, characters: int = -1, encoding: str | None = None) -> str:
    with open_text(path, encoding) as file:
        return file.read(characters)


def find_header(text: str, name: str) -> tuple[int, str] | None:
    """The line number (from 0) and the separator of the first line that has a column called ``name``."""
    for number, line in enumerate(text.split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]):
        for separator in _SEPARATORS:
            if name in (heading(cell) for cell in line.split(separator)):
                return number, separator
    return None


def parse_table(text: str, path: Path, key: str) -> pd.DataFrame:
    """Every cell as text, None where empty, indexed by line number. ``key`` is a column that must exist."""
    if (rows := split_rows(text, path, [key])) is None:
        raise InputError(f"{path} has no column called '{key}'. Add a header row that names it.")
    return as_table(rows, path).rename(columns=heading)


def split_rows(text: str, path: Path, keys: Sequence[str]) -> Rows | None:
    """The rows from the header down. That is the first line that has a column called one of ``keys``."""
    if not (found := next(filter(None, (find_header(text, key) for key in keys)), None)):
        return None
    skipped, separator = found
    body = io.StringIO(text.split("\n", skipped)[-1])
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = {}, skipped + 1
    try:
        for cells in reader:
            rows[line] = [cell.strip() for cell in cells]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, row {line}: {error}. Check the quotation marks there.") from None
    return rows


def as_table(rows: Rows, path: Path) -> pd.DataFrame:
    """The first row names the columns, which keep their letter case."""
    first, *others = rows
    header = [heading(cell) for cell in rows[first]]
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{path} has more than one column called {some(twice)}. Keep one of each.")
    width = max(place for place, name in enumerate(header) if name) + 1
    if long := [number for number in others if any(rows[number][width:])]:
        raise InputError(
            f"{path}, row {some(long)}: more cells than the header has names. Name every column, and in a CSV file "
            "put quotation marks round a value that holds the separator."
        )
    kept = {
        number: [_unescaped(cell) or None for cell in cells[:width]] + [None] * (width - len(cells))
        for number, cells in rows.items()
        if any(cells) and not _is_header(cells, header)
    }
    table = pd.DataFrame(list(kept.values()), list(kept), list(map(_as_typed, rows[first][:width])), object)
    return table.loc[:, table.columns != ""]


def _is_header(cells: list[str], header: list[str]) -> bool:
    return len(cells) == len(header) and all(heading(cell) == name for cell, name in zip(cells, header, strict=True))


def write_table(table: pd.DataFrame, target: Path, checked: bool = False) -> None:
    """Write a CSV file in which text stays text when a spreadsheet opens it. With ``checked``, it gets a checksum."""
    with (replacing_checked if checked else replacing)(target) as partial:
        without_formulas(table).to_csv(partial, index=False, errors="backslashreplace", lineterminator="\n")


def without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its text escaped for a CSV file. Reading that file undoes it."""
    safe = table.rename(columns=_escaped)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = pd.Series(map(_escaped, safe[name]), safe.index, object)
    return safe


def printable(name: object) -> str:
    """A name as text that UTF-8 can hold, though it came from a file system whose bytes are not UTF-8."""
    return str(name).encode(errors="backslashreplace").decode()


def heading(cell: str) -> str:
    """The same for column names that differ only in letter case, spaces or Unicode form."""
    return _as_typed(cell).casefold()


def _as_typed(cell: str) -> str:
    return unicodedata.normalize("NFC", " ".join(_unescaped(cell.strip().strip('"').strip()).split()))


def _escaped(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    if _FRAGILE.search(cell):
        return _ENCODED + quote(cell, errors="surrogateescape")
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _unescaped(cell: str) -> str:
    if cell.startswith(_ENCODED):
        return unquote(cell.removeprefix(_ENCODED), errors="surrogateescape")
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
