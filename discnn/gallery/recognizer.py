"""From a picture to ranked candidates, with what is slow to load kept between pictures."""

import threading
import zlib
from collections import OrderedDict

from discnn.gallery import orientation
from discnn.gallery.encoder import Encoder
from discnn.gallery.orientation import Templates
from discnn.gallery.ranking import COMPARED, Candidate, rank, with_poses
from discnn.gallery.search import MOST_EXACT, Index
from discnn.gallery.sources import Picture
from discnn.gallery.storage import CODES, DATABASE, MODEL, ORIENTING_MODEL, Store
from pairs.errors import InputError

_MOST_TEMPLATES = 64  # objects


class Recognizer:
    """Threads can share one. Each call takes the ``Store`` of its own transaction, and sees that state alone.

    Another gallery, or a copy of this one, may take the folder's place at any time. So all that is kept is kept
    under a key that says what it was made from.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._encoders: dict[str, tuple[int, Encoder]] = {}
        self._templates: OrderedDict[str, tuple[object, Templates]] = OrderedDict()
        self._index: Index | None = None
        self._index_key: object = None

    def candidates(self, store: Store, picture: Picture, k: int) -> list[Candidate]:
        """At least the ``k`` best objects, if the gallery has so many."""
        index, features = self.index(store), self.encoder(store)(picture)
        ranked = rank(store, index.search(features.code, features.is_cut_out, max(k, COMPARED)), features)
        names = [one.view.object for one in ranked[:COMPARED]]
        if not (oriented := {name: own for name in names if (own := self.templates(store, name))}):
            return ranked
        return with_poses(store, ranked, orientation.estimate(self.orienting_encoder(store), picture, oriented))

    def index(self, store: Store) -> Index:
        if store.is_empty:
            raise InputError(f"{store.folder} has no objects. Add some with: discnn gallery add {store.folder} SOURCE")
        # Which object owns which embedding is in no checksum. It is quick to read, unless the gallery is huge.
        key = _state(store), zlib.crc32(store.owners().data) if store.code_count <= MOST_EXACT else None
        with self._lock:
            if self._index is None or self._index_key != key:
                self._index, self._index_key = Index(store, self.encoder(store).centres["code"], self._index), key
            return self._index

    def encoder(self, store: Store, file: str = MODEL) -> Encoder:
        checksum = store.setting(file)["checksum"]
        with self._lock:
            if file not in self._encoders or self._encoders[file][0] != checksum:
                self._encoders[file] = checksum, Encoder(store.read_file(file))
            return self._encoders[file][1]

    def orienting_encoder(self, store: Store) -> Encoder:
        return self.encoder(store, ORIENTING_MODEL if store.setting(ORIENTING_MODEL) else MODEL)

    def templates(self, store: Store, object: str) -> Templates | None:
        """None if no view of the object has an orientation."""
        if not (views := [view for view in store.views(object) if view.rotation]):
            return None
        key = _state(store), views
        with self._lock:
            if object not in self._templates or self._templates[object][0] != key:
                self._templates[object] = key, Templates(views, [store.part(view.id, "template") for view in views])
            self._templates.move_to_end(object)
            if len(self._templates) > _MOST_TEMPLATES:
                self._templates.popitem(last=False)
            return self._templates[object][1]


def _state(store: Store) -> object:
    """Differs after any change to a gallery, and after its database was replaced or copied over."""
    try:
        file = (store.folder / DATABASE).stat()
    except OSError:  # moved away during this transaction, so the state equals no other
        return object()
    settings = [store.setting(name) for name in ("changes", CODES, MODEL, ORIENTING_MODEL)]
    return settings, file.st_ino, file.st_mtime_ns, file.st_ctime_ns
