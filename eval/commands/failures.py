"""How a command ends when its input is bad, or the machine runs out of something."""

import errno
import io
import sys
import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager

from pairs.errors import InputError, is_out_of_memory

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def advice_on_shortage(options: Container[str]) -> Iterator[None]:
    """Turn a lack of memory or disk space into an ``InputError`` that recommends only a command's own ``options``."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error) or getattr(error, "errno", None) == errno.ENOMEM:
            detail = str(error).partition("\n")[0][:200] or "an allocation failed"
            flags = " or ".join(f"--{name}" for name in ("batch", "size") if name in options)
            remedy = f"Lower {flags}, or use" if flags else "Use"
            raise InputError(f"Out of memory ({detail}). {remedy} less data or a larger machine.") from error
        if isinstance(error, OSError) and error.errno in _FULL:
            how = " with --resume" if "resume" in options else ""
            raise InputError(f"{_described(error)} Make room and repeat the command{how}.") from error
        raise


def _described(error: OSError) -> str:
    return f"{error.filename or 'a file'}: {error.strerror or error}."


@contextmanager
def clear_failures() -> Iterator[None]:
    """End with one message and exit code 2 for what a user can mend. A fault of ours keeps its traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.errors == "strict":
            stream.reconfigure(errors="backslashreplace")  # a pipe on Windows is cp1252, which lacks most letters
    usual = threading.excepthook
    # TensorBoard's writer thread hands its error on to the main thread.
    threading.excepthook = lambda died: None if getattr(died.exc_value, "errno", None) in _FULL else usual(died)
    try:
        yield
    except (InputError, OSError) as error:
        print(f"Error: {_described(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        sys.exit(2)
    finally:
        threading.excepthook = usual
