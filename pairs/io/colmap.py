"""pycolmap, which is installed with discnn except on Linux on ARM."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pairs.errors import InputError


def load_pycolmap() -> Any:
    try:
        import pycolmap
    except ImportError:
        raise InputError("This needs pycolmap: pip install pycolmap. On Linux on ARM, build it from source.") from None
    return pycolmap


@contextmanager
def quietly() -> Iterator[None]:
    """Silence COLMAP's log, which has lines for every image."""
    log = load_pycolmap().logging
    before, log.minloglevel = log.minloglevel, log.Level.FATAL.value
    try:
        yield
    finally:
        log.minloglevel = before
