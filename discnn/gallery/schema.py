"""The tables of a gallery's database, and the way to them from each earlier format."""

import sqlite3
import zlib

FORMAT_VERSION = 3
# What each format added to the one before.
_ADDED = {
    1: (
        "create table settings (json text not null, checksum integer not null)",
        f"insert into settings values ('{{}}', {zlib.crc32(b'{}')})",
        """create table objects (
            id integer primary key autoincrement, name text not null unique, category text,
            checksum integer not null)""",
        # code is a row of the embeddings' array, and rotation a quaternion as JSON.
        """create table views (
            id integer primary key autoincrement, object integer not null references objects on delete cascade,
            digest blob not null, source text not null, is_cut_out integer not null, code integer, rotation text,
            checksum integer not null, unique (object, digest))""",
        "create index owners on views (code, object, is_cut_out)",
        """create table parts (
            view integer not null references views on delete cascade, kind text not null, checksum integer not null,
            data blob not null, primary key (view, kind))""",
    ),
    2: (
        # The labelled photographs of the calibration.
        """create table photographs (
            digest blob primary key, object text not null, category text, weight real not null,
            checksum integer not null, data blob not null)""",
        "create index pictures on views (digest)",
    ),
    3: (
        """create table object_parts (
            object integer not null references objects on delete cascade, kind text not null,
            checksum integer not null, data blob not null, primary key (object, kind))""",
        "create table blobs (name text primary key, checksum integer not null, data blob not null)",
        # For undo: each row that the last change inserted, updated or deleted, with its earlier values.
        """create table journal (
            step integer primary key, action text not null, name text not null, v0, v1, v2, v3, v4, v5, v6, v7)""",
    ),
}


def _since(version: int) -> list[str]:
    return [statement for later in range(version + 1, FORMAT_VERSION + 1) for statement in _ADDED[later]]


def migrate(database: sqlite3.Connection, version: int) -> None:
    """Bring a database of this version, which is 0 for a new one, to the present format."""
    for statement in _since(version):
        database.execute(statement)
    database.execute(f"pragma user_version = {FORMAT_VERSION}")


def read_as_present(database: sqlite3.Connection, version: int) -> None:
    """Let this connection see the tables that an earlier format lacks as empty ones. The file does not change."""
    for statement in _since(version):
        if statement.startswith("create table"):
            database.execute(statement.replace("create", "create temp", 1))
