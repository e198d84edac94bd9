"""Putting views into a gallery."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any

import numpy as np
from natsort import natsorted

from discnn.gallery import pixels
from discnn.gallery.copying import Copy
from discnn.gallery.incoming import Arrival, Incoming
from discnn.gallery.matching import pack
from discnn.gallery.orientation import is_apart, template
from discnn.gallery.recognizer import Recognizer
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


def add(store: Store, recognizer: Recognizer, sources: Sequence[Incoming | Copy], replace: bool) -> dict[str, Any]:
    """Encode and record the views that are new, or whose orientation or mask is. Returns what ``Gallery.add`` does."""
    adder, before = _Adder(store, recognizer), set(store.objects())
    for _, group in groupby((one for source in sources for one in source.arrivals(store)), _whole):
        adder.add_all(group)
        if not replace:
            adder.refuse_twins()
    if replace:
        adder.remove_others(spared={origin for source in sources for origin in source.unread})
        adder.refuse_twins()
    adder.encode_waiting()
    updated = {name for source in sources for name in source.describe(store)}
    new = adder.extended - before
    return dict(adder.counts) | {
        "new_objects": natsorted(new),
        "extended_objects": natsorted(adder.extended - new),
        "updated_objects": natsorted(updated - new),
    }


def embed_uncovered(store: Store, recognizer: Recognizer, objects: Iterable[str]) -> None:
    """After views were removed, give an embedding to the renders that had none because of them."""
    adder = _Adder(store, recognizer)
    for object in sorted(objects):
        adder.embed_uncovered(object)
    adder.encode_waiting()


def _whole(arrival: Arrival) -> tuple[str, str]:
    """The same for the frames of one video, and for the renders of one mesh."""
    return arrival.view.object, arrival.file if is_video(arrival.file) else arrival.view.source


class _Adder:
    def __init__(self, store: Store, recognizer: Recognizer) -> None:
        self.counts = Counter(added=0, already_there=0, replaced=0, removed=0)
        self._store, self._recognizer = store, recognizer
        self._added = Counter[str]()  # by object
        self.extended: set[str] = set()
        self._waiting: dict[int, tuple[View, Picture]] = {}  # by id: recorded, and not yet encoded
        self._embedded: dict[str, list[list[float]]] = {}
        self._seen: set[tuple[str, bytes]] = set()
        self._twins: list[tuple[View, View, bytes]] = []  # a new view, another object's view, and their picture

    def add_all(self, arrivals: Iterator[Arrival]) -> None:
        """Add an image, a video or a mesh. Two videos or meshes may share some pictures, such as dark ones."""
        twins, replaced, start = [], 0, [next(arrivals)]
        if is_mesh(start[0].file):
            start += arrivals
            replaced = self._remove_old_renders(start[0].view, {one.digest for one in start})
        for place, arrival in enumerate(chain(start, arrivals)):
            twins.append(self._twin(arrival))
            outcome = self._add(arrival)
            outcome = "replaced" if outcome == "added" and place < replaced else outcome
            self.counts[outcome] += 1
            self._added[arrival.view.object] += outcome == "added"
        if all(twins) and (twin := twins[0]):
            self._twins.append((start[0].view, twin, start[0].digest))

    def refuse_twins(self) -> None:
        for view, twin, digest in self._twins:
            if self._store.has_view(twin.object, digest):
                raise InputError(
                    f"One picture cannot be two objects: {view.source or 'the image'} would be '{view.object}', and "
                    f"{twin.source or 'the same image'} is '{twin.object}'. Keep one of them, or if only the name is "
                    "new, use gallery rename. Nothing was added."
                )

    def remove_others(self, spared: set[str]) -> None:
        """Leave each object that views arrived for with those alone, and with the ones from ``spared`` sources."""
        for object, added in self._added.items():
            views = (one for one in self._store.views(object) if one.source not in spared)
            old = [one.id for one in views if (object, self._store.digest(one.id)) not in self._seen]
            for id in old:
                self._remove(id, object)
            replaced = min(added, len(old))
            self.counts.update(added=-replaced, replaced=replaced, removed=len(old) - replaced)
            self.embed_uncovered(object)

    def _remove_old_renders(self, view: View, digests: set[bytes]) -> int:
        """A mesh that was edited, or is given another up axis, must not keep the views that it had."""
        old = {one.id for one in self._store.views(view.object) if one.source == view.source}
        if set(map(self._store.digest, old)) <= digests:
            return 0
        for id in old:
            self._remove(id, view.object)
        return len(old)

    def _twin(self, arrival: Arrival) -> View | None:
        """The same picture in another object, unless their masks mark different things in it."""
        if arrival.view.object in (holders := self._store.holders(arrival.digest)):
            return None
        for id in holders.values():
            if len({self._stored_bits(id), arrival.bits} - {b""}) < 2:
                return self._store.view(id)
        return None

    def _add(self, arrival: Arrival) -> str:
        view, picture, _, digest, copied = arrival
        is_repeat = (view.object, digest) in self._seen
        self._seen.add((view.object, digest))
        if (id := self._store.holders(digest).get(view.object)) is None:
            self.extended.add(view.object)
            self._record(arrival)
            return "added"
        old = self._store.view(id)
        if is_repeat or copied or not (_is_turned(view, old) or self._has_new_mask(old, arrival.bits)):
            self._complete(id, arrival)
            return "already_there"
        if picture.mask is None and (bits := self._stored_bits(id)):
            picture = picture._replace(mask=pixels.mask_of(bits, picture.pixels.shape))
        self._remove(id, view.object)
        view = view._replace(rotation=view.rotation or old.rotation)
        self._record(arrival._replace(view=view, picture=picture), old.row is not None)
        return "replaced"

    def _remove(self, id: int, object: str) -> None:
        if id in self._waiting:
            self.encode_waiting()
        self._store.remove_view(id)
        self._embedded.pop(object, None)

    def _stored_bits(self, id: int) -> bytes:
        return pixels.stored_bits({"mask": self._store.part(id, "mask")} if self._store.has_part(id, "mask") else {})

    def _complete(self, id: int, arrival: Arrival) -> None:
        """Give a view of an earlier format the pixels and the mask that it did not keep."""
        is_large = max(arrival.picture.pixels.shape[:2]) > pixels.THUMBNAIL_SIDE
        wanted = ["pixels"] * is_large + ["mask"] * bool(arrival.bits)
        if missing := [kind for kind in wanted if not self._store.has_part(id, kind)]:
            parts = arrival.parts or pixels.parts_of(arrival.picture)
            self._store.add_parts(id, {kind: parts[kind] for kind in missing})

    def _has_new_mask(self, old: View, bits: bytes) -> bool:
        if not self._store.has_part(old.id, "mask"):  # format 1 did not record it
            return bool(bits) and not old.is_cut_out
        return bool(bits) and bits != self._stored_bits(old.id)

    def _record(self, arrival: Arrival, needs_embedding: bool = False) -> None:
        picture = arrival.picture
        marked = outline(picture.pixels, picture.mask)
        view = arrival.view._replace(is_cut_out=not marked.all())
        if needs_embedding or self._is_uncovered(view):
            view = self._with_row(view)
        if view.rotation:
            _keep_orienting_model(self._store)
        parts = arrival.parts or pixels.parts_of(picture, is_render=is_mesh(arrival.file))
        id = self._store.add_view(view, arrival.digest, parts)
        self._encode_later(view._replace(id=id), picture._replace(mask=marked))

    def embed_uncovered(self, object: str) -> None:
        for view in self._store.views(object):
            if view.row is None and self._is_uncovered(view):
                self._store.update_view(view := self._with_row(view))
                self._encode_later(view, self._store.picture(view.id))

    def _is_uncovered(self, view: View) -> bool:
        """Orientation needs far more renders than recognition, so one that is turned like another gets no embedding."""
        if not (view.is_cut_out and view.rotation):
            return True
        return is_apart(view.rotation, self._embedded_rotations(view.object), _EMBEDDED_DEGREES)

    def _with_row(self, view: View) -> View:
        if view.is_cut_out and view.rotation:
            self._embedded_rotations(view.object).append(view.rotation)
        waiting = sum(one.row is not None for one, _ in self._waiting.values())
        return view._replace(row=self._store.embedding_count + waiting)

    def _encode_later(self, view: View, picture: Picture) -> None:
        self._waiting.pop(view.id, None)  # embeddings are appended in this order
        self._waiting[view.id] = view, picture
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
        parts = {}
        if view.rotation and not self._store.has_part(id, "template"):
            parts["template"] = template(self._recognizer.orienting_encoder(self._store), picture)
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
