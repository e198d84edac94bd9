"""A gallery's folder: records in SQLite, embeddings in one array, and the models that made them.

SQLite's transaction is the only commit. Files beside it are written and synced first and count only once a record
gives their length and checksum, so a kill or a full disk leaves the old gallery or the new. SQLite does not
notice a changed byte, so each record has a checksum too.
"""

import errno
import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from discnn.gallery import pixels, schema
from discnn.gallery.database import DATABASE, connected, damaged
from pairs.errors import InputError, some
from pairs.images import Picture
from pairs.io.files import check_version, is_hidden

EMBEDDINGS = "codes.f16"
MODEL, ORIENTING_MODEL = "model.onnx", "orientation.onnx"
DETECTOR_MODEL, POSE_MODEL = "detector.onnx", "pose.onnx"
MODEL_FILES = (MODEL, ORIENTING_MODEL, DETECTOR_MODEL, POSE_MODEL)
_SELECT_VIEWS = """select views.id, name, category, objects.checksum, source, is_cut_out, code, rotation, views.checksum
    from views join objects on objects.id = views.object"""
_SELECT_OBJECT_PARTS = """select cast(data as blob), object_parts.checksum, name, category, objects.checksum
    from objects join object_parts on objects.id = object where kind = ?"""


class View(NamedTuple):
    """One image of an object in a gallery.

    ``source`` says where it came from, and need not exist any more. ``is_cut_out`` is true for a studio image or a
    render, whose outline is known. ``rotation`` is ``[qw, qx, qy, qz]`` or None. ``row`` is its place among the
    embeddings, and None for a view that only serves orientation.
    """

    id: int
    object: str
    category: str | None
    source: str
    is_cut_out: bool
    row: int | None
    rotation: list[float] | None


class Label(NamedTuple):
    """What a calibration's photograph shows, and its ``weight`` as evidence."""

    digest: bytes
    object: str
    category: str | None
    weight: float


def is_gallery(folder: str | Path) -> bool:
    """Whether a folder is a gallery or an export of one, whole or damaged."""
    return Path(folder, DATABASE).exists() or Path(folder, EMBEDDINGS).exists()


def _checksum(*values: object) -> int:
    return zlib.crc32(json.dumps(values, default=repr).encode())


def create(folder: Path) -> None:
    """Make an empty gallery in a new or empty folder, unless there is one."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a gallery, or a new folder for one.")
    found = sorted(path.name for path in folder.glob("*") if not is_hidden(path.name))
    if found and not is_gallery(folder):
        raise InputError(f"{folder} holds {some(found)} and is not a gallery. Name a new or empty folder.")
    if (folder / EMBEDDINGS).exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    with connected(folder, "rwc") as database:
        database.execute("pragma journal_mode = wal")
        database.execute("begin immediate")
        if not database.execute("select 1 from sqlite_master").fetchone():
            schema.migrate(database, 0)
        database.execute("commit")
    (folder / EMBEDDINGS).touch()


@contextmanager
def undone_on_failure(folder: Path) -> Iterator[None]:
    """If the block fails, remove the gallery and the folders that it made, unless someone has put views there."""
    was_gallery, made = is_gallery(folder), [one for one in (folder, *folder.parents) if not one.exists()]
    try:
        yield
    except BaseException:
        if not was_gallery:
            with suppress(InputError, OSError):
                _discard_if_empty(folder)
                for one in made:
                    one.rmdir()
        raise


def _discard_if_empty(folder: Path) -> None:
    if (folder / EMBEDDINGS).exists():
        with transaction(folder, write=True) as store:
            if not store.is_empty:
                return
    for name in (EMBEDDINGS, *MODEL_FILES, DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm"):
        (folder / name).unlink(missing_ok=True)


@contextmanager
def transaction(folder: Path, write: bool = False) -> Iterator["Store"]:
    """One state of the gallery, whatever others write meanwhile. Changes count if the block ends without an error."""
    absent = InputError(f"{folder} is not a gallery. Make one with: discnn gallery add {folder} SOURCE")
    if not is_gallery(folder):
        raise absent
    with connected(folder, "rw" if write else None) as database:
        database.execute("pragma foreign_keys = on")
        database.execute("pragma temp_store = memory")
        database.execute("begin immediate" if write else "begin")
        version = database.execute("pragma user_version").fetchone()[0]
        if not version:
            raise damaged(folder / DATABASE, "it holds no gallery") if (folder / EMBEDDINGS).exists() else absent
        check_version(folder / DATABASE, version, schema.FORMAT_VERSION)
        if version < schema.FORMAT_VERSION:
            (schema.migrate if write else schema.read_as_present)(database, version)
        store = Store(folder, database)
        if version == 1:
            store.migrate_from_1(write)
        yield store
        database.execute("commit")


class Store:
    """The gallery inside one ``transaction``. Threads can share it while that lasts."""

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

    def migrate_from_1(self, write: bool) -> None:
        """Version 1 kept no photographs of a calibration, whose confidence was another, so its threshold is stale."""
        if old := self.setting("calibration"):
            threshold = old["fit"]["threshold"]
            self._settings["calibration"] = {"precision": old["precision"], "threshold": threshold, "is_shown": False}
        if write:
            self.set("calibration", self.setting("calibration"))

    def setting(self, name: str, default: Any = None) -> Any:
        return self._settings.get(name, default)

    def set(self, name: str, value: object) -> None:
        self._settings[name] = value
        text = json.dumps(self._settings)
        self._run("update settings set json = ?, checksum = ?", [text, zlib.crc32(text.encode())])

    def objects(self) -> dict[str, str | None]:
        """Each object's category."""
        return dict(map(self._checked, self._run("select name, category, checksum from objects")))

    def _checked(self, record: tuple[Any, ...]) -> Any:
        """A record's values, without the checksum that ends it."""
        if _checksum(*record[:-1]) != record[-1]:
            raise damaged(self.folder / DATABASE, "a record does not match its checksum")
        return record[:-1]

    def check_records(self) -> None:
        """Read all objects and views through, without their parts, and compare them with their indexes."""
        for table in ("objects", "views"):
            if (verdict := self._first(f"pragma integrity_check({table})")[0]) != "ok":
                raise damaged(self.folder / DATABASE, verdict.splitlines()[-1])

    def counts(self) -> dict[str, int]:
        return {table: self._first(f"select count(*) from {table}")[0] for table in ("objects", "views")}

    @property
    def is_empty(self) -> bool:
        return self._first("select 1 from views") is None

    def views(self, object: str | None = None) -> list[View]:
        return self._views("") if object is None else self._views("where name = ?", object)

    def view(self, id: int) -> View:
        if not (found := self._views("where views.id = ?", id)):
            raise InputError(f"{self.folder} has no view {id}.")
        return found[0]

    def view_of_row(self, row: int) -> View:
        if not (found := self._views("where code = ?", row)):
            raise damaged(self.folder / DATABASE, f"embedding {row} has no object")
        return found[0]

    def _views(self, where: str, *values: object) -> list[View]:
        found = []
        for row in self._run(f"{_SELECT_VIEWS} {where} order by views.id", values):
            (name, category), (source, is_cut_out, place, turn) = self._checked(row[1:4]), self._checked(row[4:])
            found.append(View(row[0], name, category, source, bool(is_cut_out), place, json.loads(turn or "null")))
        return found

    def owners(self) -> np.ndarray:
        """(views, 3): the row of each view's embedding, its object's number, and whether it is cut out."""
        query = "select code, object, is_cut_out from views where code >= 0 order by code"
        with self._lock:
            return np.fromiter(self._database.execute(query), np.dtype((np.int64, 3)))

    def has_object(self, name: str) -> bool:
        return self._first("select 1 from objects where name = ?", [name]) is not None

    def has_view(self, object: str, digest: bytes) -> bool:
        return object in self.holders(digest)

    def holders(self, digest: bytes) -> dict[str, int]:
        """The objects that have a picture, each with the id of that view."""
        query = "select name, views.id from views join objects on objects.id = object where digest = ?"
        return dict(self._run(query, [digest]))

    def sources(self) -> list[tuple[str, str]]:
        """Each source that views came from, with their object."""
        return self._run("select distinct source, name from views join objects on objects.id = object")

    def has_part(self, view: int, kind: str) -> bool:
        return self._first("select 1 from parts where view = ? and kind = ?", [view, kind]) is not None

    def part(self, view: int, kind: str) -> bytes:
        """A view's ``thumbnail``, ``pixels``, ``mask``, ``patches`` or ``template``."""
        query = "select cast(data as blob), checksum from parts where view = ? and kind = ?"
        return self._whole(self._first(query, [view, kind]), f"the {kind} of view {view}")

    def _whole(self, row: Sequence[Any] | None, what: str) -> bytes:
        """The data of a row of data and its checksum."""
        if not row or row[0] is None or zlib.crc32(row[0]) != row[1]:
            raise damaged(self.folder / DATABASE, what)
        return row[0]

    def picture_parts(self, view: int) -> dict[str, bytes]:
        kinds = (kind for kind in pixels.PICTURE_PARTS if kind == "thumbnail" or self.has_part(view, kind))
        return {kind: self.part(view, kind) for kind in kinds}

    def picture(self, view: int) -> Picture:
        """A view's pixels, and the mask that came with them. One that format 1 or 2 stored has only its thumbnail."""
        return pixels.picture_of(self.picture_parts(view))

    def object_part(self, object: str, kind: str) -> bytes | None:
        """What belongs to a whole object, such as its ``mesh`` or its trained ``prototypes``."""
        row = self._first(f"{_SELECT_OBJECT_PARTS} and name = ?", [kind, object])
        return row and self._whole(row, f"the {kind} of '{object}'")

    def object_parts(self, kind: str) -> dict[str, bytes]:
        """The part of each object that has one of this kind, in the order in which the objects were added."""
        rows = self._run(f"{_SELECT_OBJECT_PARTS} order by objects.id", [kind])
        return {self._checked(row[2:])[0]: self._whole(row, f"the {kind} of '{row[2]}'") for row in rows}

    def set_object_part(self, object: str, kind: str, data: bytes) -> None:
        if not (owner := self._first("select id from objects where name = ?", [object])):
            raise InputError(f"{self.folder} has no object '{object}'.")
        if self._first("select 1 from object_parts where object = ? and kind = ? and data = ?", [owner[0], kind, data]):
            return
        self._run("delete from object_parts where object = ? and kind = ?", [owner[0], kind])
        self._run("insert into object_parts values (?, ?, ?, ?)", [owner[0], kind, zlib.crc32(data), data])
        self._count("changes")

    def forget_object_parts(self, kind: str, object: str | None = None) -> None:
        """Of all objects, or of one."""
        own, values = ("", []) if object is None else ("and object = (select id from objects where name = ?)", [object])
        if self._run(f"delete from object_parts where kind = ? {own} returning 1", [kind, *values]):
            self._count("changes")

    def blob(self, name: str) -> bytes:
        """What belongs to the whole gallery, such as a trained head."""
        return self._whole(self._first("select cast(data as blob), checksum from blobs where name = ?", [name]), name)

    def blob_checksums(self) -> dict[str, int]:
        """The blobs themselves are not read."""
        return dict(self._run("select name, checksum from blobs order by name"))

    def set_blobs(self, blobs: Mapping[str, bytes]) -> None:
        """These replace all that there were."""
        self._run("delete from blobs")
        for name, data in blobs.items():
            self._run("insert into blobs values (?, ?, ?)", [name, zlib.crc32(data), data])
        self._count("changes")

    def add_view(self, view: View, digest: bytes, parts: dict[str, bytes]) -> int:
        """Record a view, whose ``id`` is passed over, and return the one it gets."""
        query = "select id, category from objects where name = ?"
        owner, category = self._first(query, [view.object]) or (None, None)
        if category and view.category and category != view.category:
            raise InputError(
                f"The gallery has '{view.object}' in the category '{category}', and {view.source} has it in "
                f"'{view.category}'. Give it another name, or remove the old one."
            )
        named = [view.object, category or view.category]
        if owner is None:
            owner = self._first("insert into objects values (null, ?, ?, ?) returning id", [*named, _checksum(*named)])[
                0
            ]
        elif not category:
            self._run(
                "update objects set category = ?, checksum = ? where id = ?", [named[1], _checksum(*named), owner]
            )
        own = [view.source, int(view.is_cut_out), view.row, view.rotation and json.dumps(view.rotation)]
        query = "insert into views values (null, ?, ?, ?, ?, ?, ?, ?) returning id"
        id = self._first(query, [owner, digest, *own, _checksum(*own)])[0]
        self.add_parts(id, parts)
        self._count("changes")
        return id

    def add_parts(self, view: int, parts: dict[str, bytes]) -> None:
        for kind, data in parts.items():
            self._run("insert into parts values (?, ?, ?, ?)", [view, kind, zlib.crc32(data), data])

    def remove(self, object: str) -> None:
        """Its embeddings stay in the array as unused rows, since readers may be using them."""
        self._run("delete from objects where name = ?", [object])
        self._count("changes")

    def remove_view(self, id: int) -> None:
        """Its object stays, so another view must take its place."""
        self._run("delete from views where id = ?", [id])
        self._count("changes")

    def keep_photograph(self, label: Label, data: bytes) -> None:
        """Keep a labelled photograph of the calibration, unless this picture is kept already."""
        checksum = zlib.crc32(data, _checksum(*label))
        self._run("insert or ignore into photographs values (?, ?, ?, ?, ?, ?)", [*label, checksum, data])

    def photographs(self) -> list[Label]:
        return [Label(*row) for row in self._run("select digest, object, category, weight from photographs")]

    def photograph(self, label: Label) -> bytes:
        row = self._first("select cast(data as blob), checksum from photographs where digest = ?", [label.digest])
        if not row or zlib.crc32(row[0] or b"", _checksum(*label)) != row[1]:
            raise damaged(self.folder / DATABASE, "a photograph of its calibration")
        return row[0]

    def forget_photographs(self) -> None:
        self._run("delete from photographs")

    def _count(self, name: str) -> None:
        self.set(name, self.setting(name, 0) + 1)

    @property
    def embedding_count(self) -> int:
        return self.setting(EMBEDDINGS, {}).get("rows", 0)

    def append_embeddings(self, embeddings: np.ndarray) -> None:
        """Put (views, units) embeddings after the last that were committed, over whatever a killed writer left."""
        state = self.setting(EMBEDDINGS, {"rows": 0, "units": embeddings.shape[1], "checksum": 0})
        data = embeddings.astype("<f2").tobytes()
        self._write(EMBEDDINGS, data, start=self.embeddings().nbytes)
        self.set(
            EMBEDDINGS,
            state | {"rows": state["rows"] + len(embeddings), "checksum": zlib.crc32(data, state["checksum"])},
        )

    def embeddings(self, check: bool = False) -> np.ndarray:
        """The whole array, (rows, units), mapped from its file. ``check`` reads it through."""
        file, state = self.folder / EMBEDDINGS, self.setting(EMBEDDINGS)
        if not state:
            return np.empty((0, 0), "<f2")
        try:
            embeddings = np.memmap(file, "<f2", "r", shape=(state["rows"], state["units"]))
        except (FileNotFoundError, ValueError) as error:
            raise damaged(file, error) from None
        if check and zlib.crc32(embeddings.data) != state["checksum"]:
            raise damaged(file, "it does not match its checksum")
        return np.asarray(embeddings)

    def begins_with(self, rows: int, checksum: int) -> bool:
        """Whether the first ``rows`` of the embeddings are an array that had this checksum. They are not read."""
        return zlib.crc32(self.embeddings()[rows:].tobytes(), checksum) == self.setting(EMBEDDINGS)["checksum"]

    def write_file(self, name: str, data: bytes) -> None:
        """Keep a model in the gallery. Each is written once."""
        self._write(name, data, start=0)
        self.set(name, {"checksum": zlib.crc32(data)})

    def read_file(self, name: str) -> bytes:
        file = self.folder / name
        if not file.is_file() or zlib.crc32(data := file.read_bytes()) != self.setting(name)["checksum"]:
            raise damaged(file, "it does not match its checksum")
        return data

    def _write(self, name: str, data: bytes, start: int) -> None:
        try:
            with (self.folder / name).open("ab") as file:
                file.truncate(start)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(f"Cannot write {self.folder / name} ({error.strerror}). Nothing was added.") from None

    def copy_records(self, target: Path) -> None:
        """Write this state of the database to a new file, without the photographs of its calibration."""
        try:
            with closing(sqlite3.connect(target)) as copy:
                self._database.backup(copy)
                if copy.execute("pragma user_version").fetchone()[0] > 1:
                    copy.executescript("delete from photographs; vacuum")
        except sqlite3.OperationalError as error:
            raise OSError(errno.EIO, str(error), str(target)) from None
