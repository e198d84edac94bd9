"""One gallery as the source of another, so that the model can change when the original files are gone."""

import re
from collections.abc import Iterator
from pathlib import Path

from discnn.gallery import catalogue, pixels
from discnn.gallery.incoming import Arrival
from discnn.gallery.names import Name, Names
from discnn.gallery.storage import Store, transaction
from pairs.errors import InputError, some
from pairs.io.progress import progress, warn
from pairs.outline import outline


class Copy:
    """A source for ``add``, as ``Incoming`` is. The stored pictures are copied as they are, and lose nothing."""

    def __init__(self, folder: Path) -> None:
        with transaction(folder) as source:
            if source.is_empty:
                raise InputError(f"{folder} has no objects to add.")
        self._folder = folder
        self._fields: dict[str, dict[str, str]] = {}
        self._meshes: dict[str, bytes] = {}
        self.unread: set[str] = set()

    def arrivals(self, store: Store) -> Iterator[Arrival]:
        with transaction(self._folder) as source:
            views = source.views()
            names, stored = [Name(*item) for item in source.objects().items()], store.objects()
            as_they_are = {name: name.object for name in names if not stored or name in stored.items()}
            own = {name.object: found for name, found in Names(stored).match(names, as_they_are).items()}
            self._fields = {found: source.fields(name) for name, found in own.items()}
            self._meshes = {own[name]: mesh for name, mesh in source.object_parts("mesh").items()}
            small, unmasked = 0, []
            with progress("Adding", len(views)) as bar:
                for view in views:
                    picture = pixels.picture_of(parts := source.picture_parts(view.id))
                    small += pixels.is_scaled_down(parts)
                    if view.is_cut_out and picture.mask is None and outline(picture.pixels, None).all():
                        unmasked.append(view.object)
                    name, file = own[view.object], re.sub(r" frame \d+( box .*)?$", "", view.source)
                    copy = view._replace(object=name, category=stored.get(name) or view.category, row=None)
                    yield Arrival(copy, picture, file, source.digest(view.id), parts)
                    bar.advance()
            self._warn_of_losses(source, small, unmasked)

    def _warn_of_losses(self, source: Store, small: int, unmasked: list[str]) -> None:
        if small:
            warn(
                f"{self._folder} has only thumbnails of {small:,} views. At {pixels.THUMBNAIL_SIDE} pixels a side, an "
                "object that fills little of its picture is blurred, and training sees less of any print. If you have "
                "the original files, add those in its place."
            )
        if unmasked:
            warn(
                f"{self._folder} did not keep the outlines of {len(unmasked):,} views, so their backgrounds now count: "
                f"{some(dict.fromkeys(unmasked))}. Add the original files with their masks."
            )
        lost = [command for name, command in (("heads", "train"), ("calibration", "calibrate")) if source.setting(name)]
        if lost:
            warn(f"What {self._folder} has learned is not copied. Run gallery {' and then gallery '.join(lost)} again.")

    def describe(self, store: Store) -> set[str]:
        """Give the objects their meshes and fields. Returns those whose fields changed."""
        for name, mesh in self._meshes.items():
            store.set_mesh(name, mesh)
        return {name for name, fields in self._fields.items() if catalogue.update_fields(store, name, fields)}
