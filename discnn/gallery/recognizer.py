"""From a picture to ranked candidates, with what is slow to load kept between pictures."""

import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from discnn.gallery import calibration, matching, orientation
from discnn.gallery.answers import Answer, Candidate
from discnn.gallery.boxes import Detector
from discnn.gallery.confidence import confidence
from discnn.gallery.features import Features, features_of
from discnn.gallery.heads import DETECTOR, POSE, Heads, head_names
from discnn.gallery.orientation import Templates
from discnn.gallery.poses.estimation import PoseReader
from discnn.gallery.ranking import SHORTLIST, Ranked, rank, with_head, with_poses
from discnn.gallery.search import MOST_EXACT, Hit, Index
from discnn.gallery.storage import DATABASE, DETECTOR_MODEL, EMBEDDINGS, MODEL, ORIENTING_MODEL, POSE_MODEL, Store, View
from discnn.models.onnx_encoder import OnnxEncoder
from discnn.models.patch_features import patch_features
from pairs.cpus import compute_threads
from pairs.errors import InputError
from pairs.images import Picture
from pairs.rotations import to_quaternions

_MOST_TEMPLATES, _MOST_ORIENTED = 64, 5  # objects


class Recognizer:
    """Threads can share one. Each call takes the ``Store`` of its own transaction, and sees that state alone.

    Another gallery, or a copy of this one, may take the folder's place at any time. So all that is kept is kept
    under a key that says what it was made from.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._encoders: dict[tuple[str, int], tuple[int, OnnxEncoder]] = {}
        self._templates: OrderedDict[str, tuple[object, Templates]] = OrderedDict()
        self._heads: tuple[object, Heads] | None = None
        self._index: Index | None = None
        self._index_key: object = None
        self._indexed = 0, 0  # the rows and the checksum of the index's embeddings

    def features(self, store: Store, picture: Picture) -> Features:
        _refuse_empty(store)
        return features_of(self.encoder(store), picture, bool(head_names(store)))

    def ranking(
        self, store: Store, picture: Picture, features: Features, orient: bool = True
    ) -> Callable[[int, str | None], list[Ranked]]:
        """A function that ranks at least ``k`` objects for a picture, as if the gallery were ``without`` one."""
        index, query = self.index(store), matching.query(picture, features)
        heads = self.heads(store)
        verdict = heads.verdict(features.for_heads) if heads and features.for_heads is not None else None

        @cache
        def match(id: int, is_cut_out: bool) -> matching.Match:
            return matching.match(reference(store, id, is_cut_out), query)

        @cache
        def shows(photograph: int, cut_out: int) -> bool:
            own, other = reference(store, photograph, False), reference(store, cut_out, True)
            return matching.outline_in(own.pixels, own.keypoints, [other]) is not None

        @cache
        def nearest(objects: int) -> list[list[tuple[Hit, View]]]:
            found = index.search(features.embedding, features.is_cut_out, objects)
            return [[(hit, store.view_of_row(hit.row)) for hit in hits] for hits in found]

        def by_views(k: int, without: str | None = None) -> list[Ranked]:
            others = [views for views in nearest(max(k, SHORTLIST) + 1) if views[0][1].object != without]
            ranked = rank(others, lambda view: match(view.id, view.is_cut_out), shows) if others else []
            return with_head(ranked, verdict)

        names = [one.view.object for one in by_views(1)[:_MOST_ORIENTED]] if orient else []
        oriented = {name: own for name in names if (own := self.templates(store, name))}
        poses = orientation.estimate(self.orienting_encoder(store), picture, oriented) if oriented else {}
        # The fit's scale is known for the small model that orients beside the default one, on real photographs.
        is_fit_scaled = bool(store.setting(ORIENTING_MODEL)) and not features.is_cut_out
        return lambda k, without: with_poses(by_views(k, without), poses, is_fit_scaled)

    def answer(self, store: Store, ranked: list[Ranked], k: int, points: bool = False) -> Answer:
        """The answer that a ranking gives at the gallery's threshold, with ``k`` candidates."""
        best, (value, doubt) = ranked[0], confidence(ranked)
        known = value >= calibration.threshold(store.setting("calibration"))
        answer = Answer(object=best.view.object, category=best.view.category, known=known, confidence=value)
        answer |= ({} if known else {"reason": doubt}) | {"fields": store.fields(answer.object), "candidates": []}
        for view, score, _, match, *_ in ranked[:k]:
            matched = {"points": match.points.astype(float).round(4).tolist()} if points else {}
            answer.candidates.append(
                Candidate(object=view.object, score=round(score, 5), view=view.id, source=view.source, **matched)
            )
        if best.rotation is not None:
            answer["rotation"] = to_quaternions(best.rotation[None])[0].round(6).tolist()
            if (count := len(orientation.mesh_symmetries(store, answer.object))) > 1:
                answer["symmetries"] = count
        return answer

    def index(self, store: Store) -> Index:
        _refuse_empty(store)
        # Which object owns which embedding is in no checksum. It is quick to read, unless the gallery is huge.
        key = _state(store), zlib.crc32(store.owners().data) if store.embedding_count <= MOST_EXACT else None
        with self._lock:
            if self._index is None or self._index_key != key:
                self._index, self._index_key = self._new_index(store), key
                self._indexed = store.embedding_count, store.setting(EMBEDDINGS)["checksum"]
            return self._index

    def _new_index(self, store: Store) -> Index:
        """If this state only adds to that of the last index, what that one has checked is not read again."""
        owners, centre, older = store.owners(), self.encoder(store).centres[0], self._index
        if not (
            older and older.can_extend(store.embedding_count, owners, centre) and store.begins_with(*self._indexed)
        ):
            older = None
            store.check_records()
        return Index(store.embeddings(check=older is None or older.is_exact), owners, centre, older)

    def encoder(self, store: Store, file: str = MODEL) -> OnnxEncoder:
        """One that uses as many cores as the calling thread may. Each kind is loaded when it is first needed.

        Where the gallery has no model of that name, its own serves.
        """
        file = file if store.setting(file) else MODEL
        checksum, key = store.setting(file)["checksum"], (file, compute_threads())
        with self._lock:
            if key not in self._encoders or self._encoders[key][0] != checksum:
                self._encoders[key] = checksum, OnnxEncoder(store.read_file(file))
            return self._encoders[key][1]

    def orienting_encoder(self, store: Store) -> OnnxEncoder:
        return self.encoder(store, ORIENTING_MODEL)

    def heads(self, store: Store) -> Heads | None:
        """None if the gallery was not trained."""
        if not head_names(store):
            return None
        key = _state(store), store.blob_checksums()
        with self._lock:
            if self._heads is None or self._heads[0] != key:
                self._heads = key, Heads(store)
            return self._heads[1]

    def detector(self, store: Store) -> Detector:
        heads, model = self.heads(store), self.encoder(store, DETECTOR_MODEL)
        assert heads is not None

        def encode(tile: np.ndarray) -> np.ndarray:
            return patch_features(self.encoder(store, DETECTOR_MODEL), tile)  # each thread gets one that suits it

        return Detector(encode, partial(heads.run, DETECTOR), model.framing.size, model.patches_a_side)

    def pose_reader(self, store: Store) -> PoseReader:
        heads, model = self.heads(store), self.encoder(store, POSE_MODEL)
        assert heads is not None
        return PoseReader(lambda crop: heads.run(POSE, patch_features(model, crop)), model.framing.size)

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


def reference(store: Store, view: int, is_cut_out: bool) -> matching.Reference:
    return matching.reference(store.part(view, "thumbnail"), store.part(view, "patches"), is_cut_out)


def _refuse_empty(store: Store) -> None:
    if store.is_empty:
        raise InputError(f"{store.folder} has no objects. Add some with: discnn gallery add {store.folder} SOURCE")


def _state(store: Store) -> object:
    """Differs after any change to a gallery, and after its database was replaced or copied over."""
    try:
        file = (store.folder / DATABASE).stat()
    except OSError:  # moved away during this transaction, so the state equals no other
        return object()
    settings = [store.setting(name) for name in ("changes", EMBEDDINGS, MODEL, ORIENTING_MODEL)]
    return settings, file.st_ino, file.st_mtime_ns, file.st_ctime_ns
