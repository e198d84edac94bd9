"""A gallery's trained heads, as it stores them and as ONNX Runtime runs them.

Each head is a blob. What the heads learned of an object is a part of that object, so it goes when the object does.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load, save
from scipy.special import expit, softmax

from discnn.gallery.poses.estimation import Surface
from discnn.gallery.poses.viewpoints import Viewpoints
from discnn.gallery.storage import Store
from discnn.metrics.search import unit
from discnn.models.onnx_encoder import open_session
from discnn.models.patch_features import SHARPNESS
from pairs.cpus import compute_threads
from pairs.mesh import Mesh

IDENTITY, DETECTOR, POSE = "identity", "detector", "pose"
MAPS = "fragment maps"
_NONE, _PROTOTYPES = "none", "prototypes"
_MOST_THOROUGH = 70  # objects, which then have 20 close scenes each by default
Arrays = Mapping[str, np.ndarray]


class Seen(NamedTuple):
    """What training saw: so many ``objects``, and the views up to ``last_view``."""

    objects: int
    last_view: int


class Verdict(NamedTuple):
    """What the identity head makes of a picture.

    Attributes:
        cosines: for each trained object, the mean cosine of the main object's patches with its prototype.
        none: the same for look-alikes or background, whichever is higher.
        last_view: the ``id`` of the last view that training saw.
        others: the share of the picture that shows a trained object which is not the main one.
        is_thorough: whether training had so many scenes of each object that a low cosine speaks against it.
    """

    cosines: dict[str, float]
    none: float
    last_view: int
    others: float
    is_thorough: bool = True


def keep(store: Store, graphs: Mapping[str, bytes], objects: Mapping[str, Arrays], none: Arrays, seen: Seen) -> None:
    """Replace the heads. Each of ``objects`` has its arrays by the name of their head, and so has ``none``."""
    store.forget_object_parts(_PROTOTYPES)
    for name, arrays in objects.items():
        store.set_object_part(name, _PROTOTYPES, save(dict(arrays)))
    store.set_blobs({**graphs, _NONE: save(dict(none))})
    store.set("heads", {"names": list(graphs)} | seen._asdict())


def head_names(store: Store) -> list[str]:
    return (store.setting("heads") or {}).get("names", [])


def trained_objects(store: Store) -> list[str]:
    return list(store.object_parts(_PROTOTYPES))


class Heads:
    """Threads can share one. ``objects`` has the arrays of each trained object that is still in the gallery.

    ``is_current`` says that no object or view has come or gone since training.
    """

    def __init__(self, store: Store) -> None:
        self.objects = {name: load(data) for name, data in store.object_parts(_PROTOTYPES).items()}
        self._graphs, self._last_view = (
            {name: store.blob(name) for name in head_names(store)},
            store.setting("heads")["last_view"],
        )
        self._tables = {
            head: np.vstack([*(own[head] for own in self.objects.values()), none])
            for head, none in load(store.blob(_NONE)).items()
        }
        self._is_thorough = store.setting("heads")["objects"] <= _MOST_THOROUGH
        self.is_current = (
            len(self.objects) == store.setting("heads")["objects"] and store.last_view() <= self._last_view
        )
        self._surfaces: dict[str, Surface | None] = {}
        self._runs: dict[tuple[str, int], partial[list[np.ndarray]]] = {}

    def has_surface(self, object: str) -> bool:
        return MAPS in self.objects.get(object, {})

    def surface(self, store: Store, object: str) -> Surface | None:
        """None unless the pose head was trained on the object's mesh."""
        if not self.has_surface(object):
            return None
        if object not in self._surfaces:
            own, mesh = self.objects[object], store.object_part(object, "mesh")
            self._surfaces[object] = Surface(own[POSE], Viewpoints(Mesh.from_bytes(mesh), own[MAPS])) if mesh else None
        return self._surfaces[object]

    def run(self, head: str, features: np.ndarray) -> list[np.ndarray]:
        """A head's outputs for one grid of ``patch_features``, on as many cores as the calling thread may use."""
        if (key := (head, compute_threads())) not in self._runs:
            self._runs[key] = partial(open_session(self._graphs[head]).run, None)
        return [output[0] for output in self._runs[key]({"features": features[None]})]

    def verdict(self, features: np.ndarray) -> Verdict:
        identity, main, _ = (one.reshape(-1, *one.shape[2:]) for one in self.run(IDENTITY, features))
        weights, count = expit(main.astype(float)) ** 2 + 1e-12, len(self.objects)
        cosines = (self._tables[IDENTITY] @ (weights @ identity / weights.sum())).tolist()
        is_object = (identity @ self._tables[IDENTITY].T).argmax(axis=1) < count
        others = float((is_object & (main < 0)).mean())
        own = dict(zip(self.objects, cosines, strict=False))
        return Verdict(own, max(cosines[count:]), self._last_view, others, self._is_thorough)

    def shares(self, embedding: np.ndarray) -> dict[str, float]:
        """The detector's own probability of each trained object, for a box with this embedding."""
        found = softmax(SHARPNESS * self._tables[DETECTOR] @ unit(embedding))
        return dict(zip(self.objects, found.tolist(), strict=False))
