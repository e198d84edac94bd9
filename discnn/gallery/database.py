"""Opening a gallery's SQLite file, also where it cannot be written, with errors that name their cause."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath

from pairs.errors import InputError

DATABASE = "gallery.sqlite"
SECONDS_TO_WAIT = 30.0
_WITHOUT_LOCKS = "vfs=win32-none" if os.name == "nt" else "vfs=unix-none"


def damaged(file: Path, reason: object) -> InputError:
    return InputError(f"{file} is damaged or missing ({reason}). Restore the gallery from a copy, or make it again.")


def _read_only_mode(folder: Path) -> str:
    """How to open a gallery in whose folder SQLite cannot make its log (-wal) and the log's index (-shm)."""
    if not (folder / f"{DATABASE}-wal").exists():
        return "ro&immutable=1"
    return "ro" if (folder / f"{DATABASE}-shm").exists() else f"ro&{_WITHOUT_LOCKS}"


@contextmanager
def connected(folder: Path, mode: str | None = None) -> Iterator[sqlite3.Connection]:
    """``mode`` is SQLite's ``rw`` or ``rwc``. With none, the connection is for reading, whatever the permissions."""
    mode = mode or ("rw" if os.access(folder, os.W_OK) else _read_only_mode(folder))
    file = folder / DATABASE
    address = f"{sqlite_address(file.absolute())}?mode={mode}"
    try:
        opened = sqlite3.connect(address, SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False, uri=True)
        with closing(opened) as database:
            if _WITHOUT_LOCKS in mode:
                database.execute("pragma locking_mode = exclusive")  # which keeps the log's index in memory
            yield database
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        kind = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if kind == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another process is changing {folder}. Try again when it has finished.") from None
        if closed := [one for one in folder.glob(f"{DATABASE}*") if not os.access(one, os.R_OK)]:
            raise InputError(f"Cannot read {closed[0]}. Check its permissions.") from None
        if kind == sqlite3.SQLITE_CANTOPEN and not os.access(folder, os.W_OK) and (file.exists() or mode == "rwc"):
            raise InputError(f"Cannot write in {folder}. Check its permissions.") from None
        if kind in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY):
            raise InputError(f"Cannot write {file} ({error}). Check its disk's free space and permissions.") from None
        raise damaged(file, error) from None


def sqlite_address(file: PurePath) -> str:
    """SQLite refuses a host in a URI, so that of a Windows share goes into the path."""
    return re.sub("^file://(?!/)", "file:////", file.as_uri())
