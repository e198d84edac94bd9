"""A transaction's queries and settings. SQLite does not notice a changed byte, so each record has a checksum."""

import json
import sqlite3
import threading
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from discnn.gallery.database import DATABASE, damaged


def checksum_of(*values: object) -> int:
    return zlib.crc32(json.dumps(values, default=repr).encode())


class Records:
    """The base of ``Store``. Threads can share it."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self._database, self._lock = folder, database, threading.Lock()
        text, checksum = self._first("select cast(json as blob), checksum from settings") or (None, None)
        if text is None or zlib.crc32(text) != checksum:
            raise damaged(folder / DATABASE, "its settings")
        self._settings = json.loads(text)

    def _run(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    def _first(self, query: str, values: Sequence[object] = ()) -> Any:
        """The first row, or None."""
        with self._lock:
            return self._database.execute(query, values).fetchone()

    def _checked(self, record: tuple[Any, ...]) -> Any:
        """A record's values, without the checksum that ends it."""
        if checksum_of(*record[:-1]) != record[-1]:
            raise damaged(self.folder / DATABASE, "a record does not match its checksum")
        return record[:-1]

    def _whole(self, row: Sequence[Any] | None, what: str) -> bytes:
        """The data of a row of data and its checksum."""
        if not row or row[0] is None or zlib.crc32(row[0]) != row[1]:
            raise damaged(self.folder / DATABASE, what)
        return row[0]

    def setting(self, name: str, default: Any = None) -> Any:
        return self._settings.get(name, default)

    def set(self, name: str, value: object) -> None:
        self._settings[name] = value
        self._save_settings()

    def _save_settings(self) -> None:
        text = json.dumps(self._settings)
        self._run("update settings set json = ?, checksum = ?", [text, zlib.crc32(text.encode())])

    def _count(self, name: str) -> None:
        self.set(name, self.setting(name, 0) + 1)

    def back_up(self, target: sqlite3.Connection) -> None:
        self._database.backup(target)
