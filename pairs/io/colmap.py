"""pycolmap, which the ``colmap`` extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pairs.errors import InputError


def load_pycolmap() -> Any:
    try:
        import pycolmap
    except ImportError:
        raise InputError("COLMAP needs an extra. In discnn's folder, run: pip install '.[colmap]'.") from None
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
