"""One state of a gallery: its objects and views, and all that belongs to them.

SQLite's transaction is the only commit, so a kill or a full disk leaves the old gallery or the new.
"""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from discnn.gallery import pixels, schema
from discnn.gallery.database import DATABASE, connected, damaged
from discnn.gallery.files import DETECTOR_MODEL, EMBEDDINGS, MODEL, MODEL_FILES, ORIENTING_MODEL, POSE_MODEL, Files
from discnn.gallery.journal import Journal
from discnn.gallery.names import Name, Names
from discnn.gallery.records import checksum_of
from pairs.errors import InputError
from pairs.images import Picture
from pairs.io.files import check_version
from pairs.io.tables import heading
from pairs.media import is_mesh

__all__ = ["DATABASE", "DETECTOR_MODEL", "EMBEDDINGS", "MODEL", "MODEL_FILES", "ORIENTING_MODEL", "POSE_MODEL"]
__all__ += ["Label", "Store", "View", "is_gallery", "transaction"]
# Settings that an undo leaves as they are: readers may be using the files that they describe.
_LASTING = ("changes", "model", EMBEDDINGS, *MODEL_FILES)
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


@contextmanager
def transaction(folder: Path, write: bool = False, change: str = "a change") -> Iterator["Store"]:
    """One state of the gallery, whatever others write meanwhile. Changes count if the block ends without an error.

    All that it changes is what ``Store.undo`` takes back, and ``change`` is what that calls it.
    """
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
        if write:
            with store.undoable(change):
                yield store
        else:
            yield store
        database.execute("commit")


class Store(Files):
    """The gallery inside one ``transaction``. Threads can share it while that lasts."""

    def migrate_from_1(self, write: bool) -> None:
        """Version 1 kept no photographs of a calibration, whose confidence was another, so its threshold is stale."""
        if old := self.setting("calibration"):
            threshold = old["fit"]["threshold"]
            self._settings["calibration"] = {"precision": old["precision"], "threshold": threshold, "is_shown": False}
        if write:
            self.set("calibration", self.setting("calibration"))

    @contextmanager
    def undoable(self, change: str) -> Iterator[None]:
        """A block that changes nothing leaves the change before it to be undone."""
        self._journal: Journal | None = Journal(self.folder, self._database)
        before = deepcopy(self._undoable_settings())
        yield
        if self._journal and (self._journal.has_rows or self._undoable_settings() != before):
            self._journal.end(change, before)

    def _undoable_settings(self) -> dict[str, Any]:
        return {name: value for name, value in self._settings.items() if name not in _LASTING}

    def undo(self) -> str:
        """Take back the last change, and say what it was. Nothing else may be done in this transaction."""
        if not (self._journal and (undone := self._journal.undo())):
            raise InputError(f"{self.folder} has no change to undo. Only the last one is kept, and no export has it.")
        self._journal = None
        self._settings = undone[1] | {name: self._settings[name] for name in _LASTING if name in self._settings}
        self._count("changes")
        return undone[0]

    def objects(self) -> dict[str, str | None]:
        """Each object's category."""
        return dict(map(self._checked, self._run("select name, category, checksum from objects")))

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
        if not (found := abs(id) < 2**63 and self._views("where views.id = ?", int(id))):
            raise InputError(f"{self.folder} has no view {id}.")
        return found[0]

    def last_view(self) -> int:
        """The highest ``id`` of a view, or 0."""
        return self._first("select coalesce(max(id), 0) from views")[0]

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

    def digest(self, view: int) -> bytes:
        return self._first("select digest from views where id = ?", [view])[0]

    def sources(self) -> list[tuple[str, str]]:
        """Each source that views came from, with their object."""
        return self._run("select distinct source, name from views join objects on objects.id = object")

    def has_part(self, view: int, kind: str) -> bool:
        return self._first("select 1 from parts where view = ? and kind = ?", [view, kind]) is not None

    def part(self, view: int, kind: str) -> bytes:
        """A view's ``thumbnail``, ``pixels``, ``mask``, ``patches`` or ``template``."""
        query = "select cast(data as blob), checksum from parts where view = ? and kind = ?"
        return self._whole(self._first(query, [view, kind]), f"the {kind} of view {view}")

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
        if self._put_object_part(object, kind, data):
            self._count("changes")

    def set_mesh(self, object: str, mesh: bytes) -> None:
        """What was learned of another shape, or under another symmetry, would give wrong poses. So it goes."""
        if self._put_object_part(object, "mesh", mesh):
            self.forget_object_parts("prototypes", object)
            self._count("changes")

    def _put_object_part(self, object: str, kind: str, data: bytes) -> bool:
        """Whether it had not that part already."""
        query = """insert into object_parts values (?, ?, ?, ?) on conflict (object, kind) do update
            set checksum = excluded.checksum, data = excluded.data where data != excluded.data returning 1"""
        return bool(self._run(query, [self._id(object), kind, zlib.crc32(data), data]))

    def _id(self, object: str) -> int:
        if not (row := self._first("select id from objects where name = ?", [object])):
            raise InputError(f"{self.folder} has no object '{object}'.")
        return row[0]

    def fields(self, object: str) -> dict[str, str]:
        """What the catalogue says of an object, under the user's headers."""
        return json.loads(self.object_part(object, "fields") or "{}")

    def set_fields(self, object: str, fields: Mapping[str, str]) -> None:
        self._put_object_part(object, "fields", json.dumps(fields).encode())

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
            query = "insert into objects values (null, ?, ?, ?) returning id"
            owner = self._first(query, [*named, checksum_of(*named)])[0]
        elif view.category and not category:
            self._name(owner, Name(view.object, view.category))
        query = "insert into views values (null, ?, ?, ?, ?, ?, ?, ?) returning id"
        id = self._first(query, [owner, digest, *_record_of(view)])[0]
        self.add_parts(id, parts)
        self._count("changes")
        return id

    def update_view(self, view: View) -> None:
        """All but its object."""
        query = "update views set (source, is_cut_out, code, rotation, checksum) = (?, ?, ?, ?, ?) where id = ?"
        self._run(query, [*_record_of(view), view.id])
        self._count("changes")

    def add_parts(self, view: int, parts: dict[str, bytes]) -> None:
        for kind, data in parts.items():
            self._run("insert into parts values (?, ?, ?, ?)", [view, kind, zlib.crc32(data), data])

    def remove(self, object: str) -> None:
        """Its embeddings stay in the array as unused rows, since readers may be using them."""
        self._run("delete from objects where name = ?", [object])
        self._count("changes")

    def remove_view(self, id: int) -> None:
        """Its object stays, but is untrained if training saw this view. A mesh goes with the last of its renders."""
        view = self.view(id)
        self._run("delete from views where id = ?", [id])
        if id <= (self.setting("heads") or {}).get("last_view", id):
            self.forget_object_parts("prototypes", view.object)
        query = "select 1 from views where object = ? and source = ?"
        if is_mesh(view.source) and not self._first(query, [self._id(view.object), view.source]):
            self.forget_object_parts("mesh", view.object)
        self._count("changes")

    def rename(self, new: Mapping[str, Name]) -> None:
        """Give objects other names or categories, also in the calibration. One whose new name is taken is merged."""
        if not new:
            return
        names = Names(self.objects())
        for label in self.photographs():
            if name := new.get(names.surely(Name(label.object, label.category)) or ""):
                self._relabel(label, label._replace(object=name.object, category=name.category))
        for old, name in new.items():
            if name.object != old and self.has_object(name.object):
                self._merge(old, name.object)
                old = name.object
            self._name(self._id(old), name)
        self._count("changes")

    def _name(self, id: int, name: Name) -> None:
        query = "update objects set (name, category, checksum) = (?, ?, ?) where id = ?"
        self._run(query, [*name, checksum_of(*name), id])

    def _merge(self, old: str, into: str) -> None:
        """Where both have a picture, a field or a part, that of ``into`` stays. What either had learned goes."""
        ids, fields = [self._id(into), self._id(old)], self.fields(into)
        self._run(
            "update views set object = ?1 where object = ?2 and digest not in "
            "(select digest from views where object = ?1)",
            ids,
        )
        self._run(
            "insert into object_parts select ?1, kind, checksum, data from object_parts where object = ?2 and "
            "kind not in (select kind from object_parts where object = ?1)",
            ids,
        )
        headers = set(map(heading, fields))
        self.set_fields(
            into, fields | {key: one for key, one in self.fields(old).items() if heading(key) not in headers}
        )
        self.forget_object_parts("prototypes", into)
        self.remove(old)

    def keep_photograph(self, label: Label, data: bytes) -> None:
        """Keep a labelled photograph of the calibration, unless this picture is kept already."""
        checksum = zlib.crc32(data, checksum_of(*label))
        self._run("insert or ignore into photographs values (?, ?, ?, ?, ?, ?)", [*label, checksum, data])

    def photographs(self) -> list[Label]:
        return [Label(*row) for row in self._run("select digest, object, category, weight from photographs")]

    def photograph(self, label: Label) -> bytes:
        row = self._first("select cast(data as blob), checksum from photographs where digest = ?", [label.digest])
        if not row or zlib.crc32(row[0] or b"", checksum_of(*label)) != row[1]:
            raise damaged(self.folder / DATABASE, "a photograph of its calibration")
        return row[0]

    def _relabel(self, old: Label, new: Label) -> None:
        checksum = zlib.crc32(self.photograph(old), checksum_of(*new))
        query = "update photographs set (object, category, checksum) = (?, ?, ?) where digest = ?"
        self._run(query, [new.object, new.category, checksum, old.digest])

    def forget_photographs(self) -> None:
        self._run("delete from photographs")


def _record_of(view: View) -> list[object]:
    own = [view.source, int(view.is_cut_out), view.row, view.rotation and json.dumps(view.rotation)]
    return [*own, checksum_of(*own)]
