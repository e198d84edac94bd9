"""Putting views into a gallery."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, groupby
from typing import Any

import numpy as np
from natsort import natsorted

from discnn.gallery import pixels
from discnn.gallery.incoming import Arrival
from discnn.gallery.matching import pack
from discnn.gallery.orientation import is_apart, template
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.sources import digest
from discnn.gallery.storage import ORIENTING_MODEL, Store, View
from discnn.models import choice
from pairs.cpus import map_on_cores
from pairs.errors import InputError
from pairs.images import Picture
from pairs.media import is_mesh, is_video
from pairs.outline import outline

_EMBEDDED_DEGREES = 35.0
_SAME_QUATERNION = 1e-4
_VIEWS_A_BATCH = 128
# Orientation takes a dozen passes, so beside the default model it has the first layers of a small one, at a small size.
_ORIENTING = ("facebook/dinov2-small", 6, 140)


def add_views(store: Store, recognizer: Recognizer, arrivals: Iterable[Arrival]) -> dict[str, Any]:
    """Encode and record the views that are new, or whose orientation or mask is. Returns what ``Gallery.add`` does."""
    adder, before = _Adder(store, recognizer), set(store.objects())
    for _, group in groupby(arrivals, _whole):
        adder.add_all(group)
    adder.encode_waiting()
    return dict(adder.counts) | {
        "new_objects": natsorted(adder.extended - before),
        "extended_objects": natsorted(adder.extended & before),
    }


def _whole(arrival: Arrival) -> tuple[str, str]:
    """The same for the frames of one video, and for the renders of one mesh."""
    return arrival.view.object, arrival.file if is_video(arrival.file) else arrival.view.source


class _Adder:
    def __init__(self, store: Store, recognizer: Recognizer) -> None:
        self.counts = Counter(added=0, already_there=0, replaced=0)
        self.extended: set[str] = set()
        self._store, self._recognizer = store, recognizer
        self._waiting: dict[int, tuple[View, Picture]] = {}  # by id: recorded, and not yet encoded
        self._embedded: dict[str, list[list[float]]] = {}
        self._seen: set[tuple[str, bytes]] = set()

    def add_all(self, arrivals: Iterable[Arrival]) -> None:
        """Add an image, a video or a mesh. Two videos or meshes may share some pictures, such as dark ones."""
        twins: list[View | None] = []
        replaced, keyed = 0, ((one, digest(one.picture)) for one in arrivals)
        start = [next(keyed)]
        if is_mesh(start[0][0].file):
            start += keyed
            replaced = self._remove_old_renders(start[0][0].view, {key for _, key in start})
        for place, ((view, picture, _), key) in enumerate(chain(start, keyed)):
            twins.append(self._twin(view, picture, key))
            outcome = self._add(view, picture, key)
            self.counts["replaced" if outcome == "added" and place < replaced else outcome] += 1
        if all(twins) and (twin := twins[0]):
            raise InputError(
                f"One picture cannot be two objects: {view.source or 'the image'} would be '{view.object}', and "
                f"{twin.source or 'the same image'} is '{twin.object}'. Keep one of them. Nothing was added."
            )

    def _remove_old_renders(self, view: View, keys: set[bytes]) -> int:
        """A mesh that was edited, or is given another up axis, must not keep the views that it had."""
        old = {one.id for one in self._store.views(view.object) if one.source == view.source}
        if old <= {self._store.holders(key).get(view.object) for key in keys}:
            return 0
        for id in old:
            self._remove(id, view.object)
        return len(old)

    def _twin(self, view: View, picture: Picture, key: bytes) -> View | None:
        """The same picture in another object, unless their masks mark different things in it."""
        if view.object in (holders := self._store.holders(key)):
            return None
        for id in holders.values():
            mask = self._stored_mask(id, picture)
            if mask is None or picture.mask is None or np.array_equal(mask, picture.mask):
                return self._store.view(id)
        return None

    def _add(self, view: View, picture: Picture, key: bytes) -> str:
        is_repeat = (view.object, key) in self._seen
        self._seen.add((view.object, key))
        if (id := self._store.holders(key).get(view.object)) is None:
            self.extended.add(view.object)
            self._record(view, picture, key)
            return "added"
        old = self._store.view(id)
        if is_repeat or not (_is_turned(view, old) or self._has_new_mask(old, picture)):
            self._complete(id, picture)
            return "already_there"
        picture = picture._replace(mask=self._stored_mask(id, picture)) if picture.mask is None else picture
        self._remove(id, view.object)
        self._record(view._replace(rotation=view.rotation or old.rotation), picture, key, old.row is not None)
        return "replaced"

    def _remove(self, id: int, object: str) -> None:
        if id in self._waiting:
            self.encode_waiting()
        self._store.remove_view(id)
        self._embedded.pop(object, None)

    def _stored_mask(self, id: int, picture: Picture) -> np.ndarray | None:
        has_mask = self._store.has_part(id, "mask")
        return pixels.mask_of(self._store.part(id, "mask"), picture.pixels.shape) if has_mask else None

    def _complete(self, id: int, picture: Picture) -> None:
        """Give a view of an earlier format the pixels and the mask that it did not keep."""
        is_large = max(picture.pixels.shape[:2]) > pixels.THUMBNAIL_SIDE
        wanted = ["pixels"] * is_large + ["mask"] * (picture.mask is not None)
        if missing := [kind for kind in wanted if not self._store.has_part(id, kind)]:
            parts = pixels.parts_of(picture)
            self._store.add_parts(id, {kind: parts[kind] for kind in missing})

    def _has_new_mask(self, old: View, picture: Picture) -> bool:
        if picture.mask is None:
            return False
        if not self._store.has_part(old.id, "mask"):  # earlier releases did not record it
            return not old.is_cut_out
        mask = self._stored_mask(old.id, picture)
        return mask is None or not np.array_equal(mask, picture.mask)

    def _record(self, view: View, picture: Picture, key: bytes, needs_embedding: bool = False) -> None:
        """Orientation needs far more renders than recognition, so one that is turned like another gets no embedding."""
        store, marked = self._store, outline(picture.pixels, picture.mask)
        view = view._replace(is_cut_out=not marked.all())
        turn = view.rotation if view.is_cut_out else None
        if needs_embedding or not turn or is_apart(turn, self._embedded_rotations(view.object), _EMBEDDED_DEGREES):
            view = view._replace(
                row=store.embedding_count + sum(one.row is not None for one, _ in self._waiting.values())
            )
            if turn:
                self._embedded_rotations(view.object).append(turn)
        if view.rotation:
            _keep_orienting_model(store)
        id = store.add_view(view, key, pixels.parts_of(picture, is_render=is_mesh(view.source)))
        self._waiting[id] = view, picture._replace(mask=marked)
        if len(self._waiting) == _VIEWS_A_BATCH:
            self.encode_waiting()

    def _embedded_rotations(self, object: str) -> list[list[float]]:
        if object not in self._embedded:
            views = (one for one in self._store.views(object) if one.is_cut_out and one.row is not None)
            self._embedded[object] = [one.rotation for one in views if one.rotation]
        return self._embedded[object]

    def encode_waiting(self) -> None:
        """Give the recorded views what the models make of them."""
        embeddings = []
        for id, (embedding, parts) in list(map_on_cores(self._encode, self._waiting)):
            self._store.add_parts(id, parts)
            embeddings += [] if embedding is None else [embedding]
        if embeddings:
            self._store.append_embeddings(np.stack(embeddings))
        self._waiting.clear()

    def _encode(self, id: int) -> tuple[np.ndarray | None, dict[str, bytes]]:
        view, picture = self._waiting[id]
        parts = (
            {"template": template(self._recognizer.orienting_encoder(self._store), picture)} if view.rotation else {}
        )
        if view.row is None:
            return None, parts
        features = self._recognizer.features(self._store, picture)
        return features.embedding, parts | {"patches": pack(features)}


def _is_turned(new: View, old: View) -> bool:
    """Whether a view brings an orientation that the stored one does not have. q and -q are one rotation."""
    if not (new.rotation and old.rotation):
        return bool(new.rotation)
    return not any(np.allclose(sign * np.array(new.rotation), old.rotation, atol=_SAME_QUATERNION) for sign in (1, -1))


def _keep_orienting_model(store: Store) -> None:
    if store.setting("model")["identity"] == choice.DEFAULT and not store.setting(ORIENTING_MODEL):
        name, layers, size = _ORIENTING
        store.write_file(ORIENTING_MODEL, choice.as_onnx(choice.choose(name), layers, size))
