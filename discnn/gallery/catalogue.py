"""What a user's sheet says of its objects beside their images: their fields and their categories."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence

import pandas as pd

from discnn.gallery.names import Name
from discnn.gallery.sources import printable
from discnn.gallery.storage import Store
from pairs.errors import InputError, some
from pairs.io.progress import warn
from pairs.io.tables import heading
from pairs.readers.words import spelling

Fields = dict[str, str | None]  # None clears a field
_SHORTENED = re.compile(r"\d([.,]\d+)?E\+[12]\d")  # as Excel writes a barcode that it takes for a number
_FAILED_FORMULA = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")
_REMEDY = "Give the XLSX file itself, or format the column as text and save it again."


def check_names(names: Sequence[Name]) -> None:
    """Refuse what a spreadsheet has put in place of a name, since different products would share it."""
    for name in {one.bare: None for one in names}:
        if _SHORTENED.fullmatch(name):
            raise InputError(f"The object '{name}' is a long number whose last digits Excel has dropped. {_REMEDY}")
        if _FAILED_FORMULA.fullmatch(name):
            raise InputError(f"The object '{name}' is the error of a formula. Fill in its name.")


def fields_of(table: pd.DataFrame, headers: Mapping[str, str], objects: Sequence[str]) -> dict[str, Fields]:
    """Each object's value in each of the user's columns. It may stand on any of the object's rows."""
    fields: dict[str, Fields] = defaultdict(dict)
    for column, header in headers.items():
        values: dict[str, set[str]] = {name: set() for name in objects}
        for name, cell in zip(objects, table[column].convert_dtypes(), strict=False):
            if pd.api.types.is_scalar(cell) and pd.notna(cell) and (text := printable(cell).strip()):
                values[name].add(unicodedata.normalize("NFC", text))
        if differing := [name for name, found in values.items() if len(found) > 1]:
            warn(f"'{header}' is not kept for {some(map(repr, differing))}: an object's rows have different values.")
        if short := [text for found in values.values() for text in found if _SHORTENED.fullmatch(text)]:
            warn(f"'{header}' has long numbers whose last digits Excel has dropped: {some(short)}. {_REMEDY}")
        for name, found in values.items():
            if len(found) <= 1:
                fields[name][header] = min(found, default=None)
    return fields


def update_fields(store: Store, object: str, new: Mapping[str, str | None]) -> bool:
    """Fields under other headers stay. Returns whether anything changed."""
    old = store.fields(object)
    merged = {heading(header): (header, value) for header, value in [*old.items(), *new.items()]}
    fields = {header: value for header, value in merged.values() if value is not None}
    if fields != old:
        store.set_fields(object, fields)
    return fields != old


def moves(
    names: Sequence[Name], stored: Mapping[str, str | None], shows: Callable[[Name, str], bool]
) -> dict[str, Name]:
    """The stored objects that a sheet has put in another category, each with its name and category from now on.

    The same name in another category may be another object, as ``dog/1`` is beside ``cup/1``. It is the same one if
    its rows show the stored object, or if the gallery already has most of the sheet's objects.
    """
    listed, own = {_key(name): name for name in names}, {_key(Name(*item)): Name(*item) for item in stored.items()}
    newcomers, leavers = _by_bare_name(listed, own), _by_bare_name(own, listed)
    pairs = [(old, new) for bare, found in newcomers.items() for old in leavers[bare] for new in found]
    same = [(old, new) for old, new in pairs if shows(new, old.object)]
    if 2 * (len(listed.keys() & own.keys()) + len(same)) > len(listed):
        same += [(old, new) for old, new in pairs if len(leavers[bare := _key(new)[1]]) == len(newcomers[bare]) == 1]
    # A name such as red/cup holds its category, and changes with it.
    return {
        old.object: Name(old.object if old.object == old.bare else f"{new.category}/{old.bare}", new.category)
        for old, new in same
    }


def _by_bare_name(names: Mapping[tuple[str, str], Name], others: Container[object]) -> dict[str, list[Name]]:
    """The names that have a category, and are not among the ``others``."""
    found = defaultdict(list)
    for key, name in names.items():
        if name.category and key not in others:
            found[key[1]].append(name)
    return found


def _key(name: Name) -> tuple[str, str]:
    return spelling(name.category or ""), spelling(name.bare)
