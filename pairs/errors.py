"""The error type for bad input, and helpers for its messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice


class InputError(ValueError):
    """Bad input that the user can correct. The message names the file, row or flag, and what to do."""


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. torch and OpenCV raise general errors for that, so the text decides."""
    said = str(error).lower()
    signs = ("out of memory", "allocate memory", "not enough memory", "insufficient memory", "bad_alloc")
    return isinstance(error, MemoryError) or (not isinstance(error, InputError) and any(map(said.__contains__, signs)))


def some(items: Iterable[object], most: int = 3) -> str:
    """List the first few items for a message: ``a, b, c and 12 more``."""
    rest = iter(items)
    shown = ", ".join(str(item) for item in islice(rest, most))
    more = sum(1 for _ in rest)
    return f"{shown} and {more:,} more" if more else shown


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not in a table, with the nearest one that is."""
    choices = list(known)
    close = get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean '{close[0]}'?" if close else ""
    return InputError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(choices)}.")
