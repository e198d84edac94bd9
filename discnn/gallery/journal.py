"""What a gallery's last change did to its database, row by row, so that it can be undone.

SQLite's triggers write the journal in the change's own transaction. So no kind of change can be left out of it, and
its size is that of the change, not of the gallery.
"""

import json
import sqlite3
import zlib
from pathlib import Path
from typing import Any

from discnn.gallery.database import DATABASE, damaged

# Each table, with how many of its first columns are its key. A key is never updated.
_KEYS = {"objects": 1, "views": 1, "parts": 2, "object_parts": 2, "blobs": 1, "photographs": 1}
_ACTIONS = ("insert", "update", "delete")


class Journal:
    """Notes all that one write transaction does from now on."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self._folder, self._database = folder, database
        self._start = self._last_step()
        self._columns = {
            table: [row[1] for row in database.execute(f"pragma table_info({table})").fetchall()] for table in _KEYS
        }
        for table, columns in self._columns.items():
            for action in _ACTIONS:
                row, noted = ("new", columns[: _KEYS[table]]) if action == "insert" else ("old", columns)
                database.execute(
                    f"""create temp trigger {action}_{table} after {action} on {table} begin
                        insert into journal (action, name, {_places(len(noted))})
                        values ('{action}', '{table}', {", ".join(f"{row}.{column}" for column in noted)}); end"""
                )

    def _last_step(self) -> int:
        return self._database.execute("select coalesce(max(step), 0) from journal").fetchone()[0]

    def _checksum(self, title: str, settings: str) -> int:
        """Of which rows are meant. What they hold has checksums of its own."""
        checksum = zlib.crc32(repr((title, settings)).encode())
        for row in self._database.execute("select action, name, v0, v1 from journal where action != 'end'"):
            checksum = zlib.crc32(repr(row).encode(), checksum)
        return checksum

    @property
    def has_rows(self) -> bool:
        return self._last_step() > self._start

    def end(self, title: str, settings: dict[str, Any]) -> None:
        """Make this the change that is undone, in place of the one before. ``settings`` are those from before it."""
        self._database.execute("delete from journal where step <= ?", [self._start])
        values = [title, text := json.dumps(settings), self._checksum(title, text)]
        self._database.execute("insert into journal (action, name, v0, v1) values ('end', ?, ?, ?)", values)

    def undo(self) -> tuple[str, dict[str, Any]] | None:
        """Put back the rows of the last change, and return its title and the earlier settings. It is then forgotten."""
        run = self._database.execute
        if not (end := run("select name, v0, v1 from journal order by step desc limit 1").fetchone()):
            return None
        if self._checksum(*end[:2]) != end[2]:
            raise damaged(self._folder / DATABASE, "the journal of its last change")
        for table in _KEYS:
            for action in _ACTIONS:
                run(f"drop trigger {action}_{table}")
        run("pragma defer_foreign_keys = on")
        steps = run("select step, action, name from journal where action != 'end' order by step desc").fetchall()
        for step, action, table in steps:
            run(self._inverse(action, table), {"step": step})
        run("delete from journal")
        return end[0], json.loads(end[1])

    def _inverse(self, action: str, table: str) -> str:
        columns, keys = self._columns[table], _KEYS[table]
        noted = "select {} from journal where step = :step".format
        is_it = f"({', '.join(columns[:keys])}) = ({noted(_places(keys))})"
        return {
            "insert": f"delete from {table} where {is_it}",
            "update": f"update {table} set ({', '.join(columns)}) = ({noted(_places(len(columns)))}) where {is_it}",
            "delete": f"insert into {table} {noted(_places(len(columns)))}",
        }[action]


def _places(count: int) -> str:
    return ", ".join(f"v{place}" for place in range(count))
