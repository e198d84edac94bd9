"""The views that a source brings, under the names that they get in the gallery."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from discnn.gallery import catalogue, pixels, sources
from discnn.gallery.names import Name, Names
from discnn.gallery.privacy import file_name
from discnn.gallery.sources import One, digest, printable
from discnn.gallery.storage import Store, View
from pairs.errors import InputError, some
from pairs.images import Picture
from pairs.io.progress import warn
from pairs.manifest import column, image_names
from pairs.media import is_mesh
from pairs.readers import words
from pairs.readers.naming import is_counter
from pairs.rotations import orientations, to_quaternions

if TYPE_CHECKING:
    from pairs.render.meshes import MeshFile


class Arrival(NamedTuple):
    """A view that is not yet numbered, with its picture and the ``file`` that holds it.

    One from another gallery has the ``digest`` of its original, and the ``parts`` in which its picture was stored.
    """

    view: View
    picture: Picture
    file: str
    digest: bytes
    parts: dict[str, bytes] | None = None

    @property
    def bits(self) -> bytes:
        """Of the mask that it first came with."""
        return pixels.stored_bits(self.parts) if self.parts else pixels.bits_of(self.picture.mask)


class Incoming:
    """A source for ``add``. Its names are read at once, and its pixels as they are asked for."""

    def __init__(
        self,
        source: One | pd.DataFrame,
        object: str | None,
        up: str | None = None,
        format: str | None = None,
        columns: Iterable[str] = (),
        encoding: str | None = None,
        symmetry: str | None = None,
        paths: bool = True,
    ) -> None:
        self.unread: set[str] = set()  # the sources of the rows that gave no picture
        self._picture: Picture | None = None
        self._meshes: dict[int, MeshFile] = {}
        self._objects: list[str] = []  # each row's, as the gallery names it
        self._headers: dict[str, str] = {}
        self._is_sheet = False
        self._moved: set[str] = set()  # to another category
        if isinstance(source, str | Path | pd.DataFrame):
            found = sources.read_catalogue(source, object, format, columns, encoding)
            self._table, self._headers, self._is_sheet = found.manifest, found.headers, found.format == "manifest"
        elif object is None:
            raise InputError('An image in memory needs a name, as in gallery.add(image, object="milk").')
        else:
            self._picture = sources.as_picture(source)
            self._table = pd.DataFrame({"path": [""], "object": sources.object_name(object), "category": None})
        if rows := [row for row, file in enumerate(self._table["path"]) if is_mesh(file)]:
            from discnn.gallery.meshes import checked  # an export runs without the renderer

            files = checked(list(map(Path, self._table["path"].iloc[rows])), up, symmetry)
            for row, file, own in zip(rows, files, column(self._table, "symmetry").iloc[rows], strict=True):
                self._meshes[row] = replace(file, symmetry=own) if symmetry is None and isinstance(own, str) else file
        elif up or symmetry is not None:
            raise InputError(f"{'--up' if up else '--symmetry'} is for meshes. Leave it out.")
        self._names = sources.names_of(self._table)
        if self._is_sheet:
            catalogue.check_names(self._names)
        self._origins = [printable(origin if paths else file_name(origin)) for origin in image_names(self._table)]
        named_after = zip(self._names, column(self._table, "named_after"), strict=True)
        self._named_after = {name: Path(place) for name, place in named_after if isinstance(place, str)}

    def arrivals(self, store: Store) -> Iterator[Arrival]:
        if self._is_sheet and not self._named_after:
            store.rename(moves := catalogue.moves(self._names, store.objects(), self._shows(store)))
            self._moved = {name.object for name in moves.values()}
        stored, kept = store.objects(), self._stored_as(store)
        self._check_spellings(stored)
        chosen = Names(stored).match(self._names, self._settled(kept, stored))
        again = {self._names[row] for row in kept}
        for name, place in self._named_after.items():
            if name not in again:
                _check_same_object(name, place, store.views(chosen[name]))
        self._objects = [kept.get(row, chosen[name]) for row, name in enumerate(self._names)]

        def view(row: int, rotation: np.ndarray) -> View:
            name = self._objects[row]
            category, old = self._names[row].category, stored.get(name)
            if old and (row in kept or words.spelling(old) == words.spelling(category or old)):
                category = old
            turn = None if np.isnan(rotation).any() else to_quaternions(rotation[None])[0].round(6).tolist()
            return View(0, name, category, self._origins[row], False, None, turn)

        rotations, files = orientations(self._table), self._table["path"].tolist()
        self.unread = {origin for row, origin in enumerate(self._origins) if row not in self._meshes}
        for row, picture in self._pictures([row for row in range(len(files)) if row not in self._meshes], "Adding"):
            self.unread.discard(self._origins[row])
            yield Arrival(view(row, rotations[row]), picture, files[row], digest(picture))
        for row in self._meshes:
            for rotation, picture in self._renders(row):
                yield Arrival(view(row, rotation), picture, files[row], digest(picture))

    def describe(self, store: Store) -> set[str]:
        """After their views, give the objects all else that the source says. Returns those that it has updated."""
        meshes = {self._objects[row]: mesh for row, mesh in self._meshes.items()}
        for name, mesh in meshes.items():
            from discnn.gallery.meshes import packed

            store.set_mesh(name, packed(mesh))
            if len(files := {view.source for view in store.views(name) if is_mesh(view.source)}) > 1:
                warn(f"'{name}' has the views of {len(files)} meshes. Training and poses use only {mesh.path}.")
        if not self._is_sheet:
            return set()
        stored, named = store.objects(), zip(self._objects, self._names, strict=True)
        first = {own: Name(own, name.category) for own, name in named if name.category and stored.get(own, "") is None}
        store.rename(first)
        fields = catalogue.fields_of(self._table, self._headers, self._objects)
        changed = {name for name in fields if name in stored and catalogue.update_fields(store, name, fields[name])}
        return changed | self._moved | first.keys()

    def _shows(self, store: Store) -> Callable[[Name, str], bool]:
        """A function that says whether a name's rows have a file or a picture of a stored object."""
        rows = defaultdict(list)
        for row, name in enumerate(self._names):
            rows[name].append(row)

        def shows(name: Name, object: str) -> bool:
            if {view.source for view in store.views(object)} & {self._origins[row] for row in rows[name]}:
                return True
            with suppress(InputError):  # an unreadable image is reported when it is added
                found = self._pictures([row for row in rows[name] if row not in self._meshes], "Comparing")
                digests = [digest(picture) for _, picture in found]
                return any(store.has_view(object, one) for one in digests)
            return False

        return shows

    def _pictures(self, rows: list[int], title: str) -> Iterator[tuple[int, Picture]]:
        if self._picture is not None:
            yield 0, self._picture
        elif rows:
            for place, picture in sources.pictures(self._table.iloc[rows].reset_index(drop=True), title):
                yield rows[place], picture

    def _renders(self, row: int) -> Generator[tuple[np.ndarray, Picture], None, None]:
        from discnn.gallery.meshes import renders

        return renders(self._meshes[row])

    def _stored_as(self, store: Store) -> dict[int, str]:
        """The rows that were named by their paths and are in the gallery already, with the name that each has there."""
        if not self._named_after:
            return {}
        owners, file_names = defaultdict(set), set(map(posixpath.basename, self._origins))
        for source, owner in store.sources():
            if posixpath.basename(source) in file_names:
                owners[os.path.realpath(source)].add(owner)
        kept, doubtful = {}, {}
        for row, (name, origin) in enumerate(zip(self._names, self._origins, strict=True)):
            if name in self._named_after and (old := owners.get(os.path.realpath(origin))):
                if same := old & {name.bare, name.full}:
                    kept[row] = min(same, key=len)
                elif row in self._meshes:
                    kept[row] = self._unchanged_mesh(row, sorted(old), store)
                else:
                    doubtful[row] = sorted(old)
        # A file may have been overwritten with a picture of something else.
        for row, picture in self._pictures(list(doubtful), "Comparing"):
            if holder := next((name for name in doubtful[row] if store.has_view(name, digest(picture))), None):
                kept[row] = holder
        return kept

    def _unchanged_mesh(self, row: int, old: list[str], store: Store) -> str:
        """Which of the ``old`` objects, which were made from this file under other names, it still shows."""
        with closing(self._renders(row)) as renders:
            key = digest(next(renders)[1])
        if not (holder := next((name for name in old if store.has_view(name, key)), None)):
            raise InputError(
                f"The gallery's '{old[0]}' came from {self._origins[row]}, which looks different now. Add that file "
                f"with --object, as '{old[0]}' to replace its views or as '{self._names[row].object}' to keep both."
            )
        return holder

    def _settled(self, kept: dict[int, str], stored: dict[str, str | None]) -> dict[Name, str]:
        """The stored object of each name that has views in the gallery, which its new views join."""
        holders: dict[Name, set[str]] = defaultdict(set)
        for row, holder in kept.items():
            holders[self._names[row]].add(holder)
        sharers = Counter(holder for found in holders.values() for holder in found)
        growing = {name for row, name in enumerate(self._names) if row not in kept}
        settled, renamed = {}, []
        for name, found in holders.items():
            own = {one for one in found if words.spelling(Name(one, stored[one]).bare) == words.spelling(name.bare)}
            own |= found & {name.full}
            settled[name] = min(own or found)
            if name in growing and not own and (len(found) > 1 or sharers[settled[name]] > 1):
                raise InputError(
                    f"The gallery has the views of '{name.object}' under {some(map(repr, sorted(found)))}, so its new "
                    "views have no one object to join. Merge them with gallery rename, and add the source again."
                )
            renamed += [f"'{name.object}' as '{one}'" for one in sorted(found - own)]
        if renamed:
            warn(
                f"The gallery has views under other names, which stay: {some(renamed, 5)}. To rename an object, "
                "use gallery rename."
            )
        return settled

    def _check_spellings(self, stored: dict[str, str | None]) -> None:
        """Refuse names that count as one, where the source keeps them apart: side by side, or as two numbers."""
        seen: dict[tuple[object, ...], Name] = {}
        for name in dict.fromkeys(self._names):
            if (place := self._named_after.get(name)) or words.is_number(name.bare):
                other = seen.setdefault((place and place.parent, name.category, words.spelling(name.bare)), name)
                if other != name and not {other.object, name.object} <= stored.keys():
                    raise InputError(
                        f"The source has both '{other.object}' and '{name.object}', which a gallery takes for one "
                        "name. Rename one, or spell them alike if they are one object."
                    )


def _check_same_object(name: Name, place: Path, views: list[View]) -> None:
    """Refuse to join views to an object whose name they may share by chance, as ``red/cup`` and ``blue/cup`` do."""
    key = words.spelling(name.bare)
    paths = (Path(view.source).absolute() for view in views if view.source)
    parts = (part for path in paths for part in (path.with_suffix(""), *path.parents))
    homes = {part.parent for part in parts if words.spelling(part.name) == key}
    if not homes or any(not words.is_name(home.name) for home in (*homes, place.parent)):
        return
    if words.spelling(place.parent.name) in {words.spelling(home.name) for home in homes}:
        return
    is_weak = place.is_file() or is_counter(name.bare)
    if rival := next((home for home in sorted(homes) if is_weak or home.parent == place.parent.parent), None):
        format = "images" if place.is_file() else "folders" if name.category else "objects"
        raise InputError(
            f"The gallery has '{views[0].object}' from {rival}, and {place} may be another object. Say which it is "
            f"with --object NAME. If a whole folder's objects are to join those of their names, pass --format {format}."
        )
