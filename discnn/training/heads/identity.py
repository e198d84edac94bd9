"""The identity head: each patch of a close scene says which object it shows and, if asked, where on it it lies."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from discnn.config.heads import HeadSettings
from discnn.data.synthetic_scenes.canvas import UNKNOWN
from discnn.data.synthetic_scenes.features import SceneSet
from discnn.models.patch_features import SHARPNESS
from discnn.models.patch_heads import EMBEDDING_UNITS, PatchHead
from discnn.training.heads.task import Task

_WIDTH, _DROPOUT = 256, 0.1
_GROUPS, _PATCHES_A_GROUP, _TIED_PATCHES = 64, 12, 128
_OFF_MAIN = 0.25  # how often a patch is drawn that is not on the main object, or is a look-alike's, against one that is
_SAME_PLACE = 0.15  # in half-widths of the object


class IdentityTask(Task):
    """Patches are classified by cosine: as an object, as the changed part of a look-alike, or as background.

    The tie is disCNN's, between patches: two views of one place on an object should get one identity embedding.
    """

    def __init__(self, scenes: SceneSet, objects: int, settings: HeadSettings) -> None:
        super().__init__(scenes)
        self._settings, self._features = settings, scenes.features.reshape(-1, scenes.features.shape[-1])
        self.head = PatchHead(self._features.shape[1], _WIDTH, settings.separate)
        self.prototypes = nn.Parameter(0.1 * torch.randn(objects + len(self.NONE), EMBEDDING_UNITS))
        self._objects, self._is_main = scenes.labels.object.ravel(), scenes.labels.is_main.ravel()
        self._places = scenes.labels.place.reshape(-1, 3)
        chances = np.where(self._is_main, 1, _OFF_MAIN) * np.where(self._objects == UNKNOWN, 2 * _OFF_MAIN, 1)
        self._cumulative = np.cumsum(chances)
        self._pairs = self._same_places() if settings.tie_weight else np.empty((0, 2), int)

    def losses(self, rng: np.random.Generator) -> dict[str, Tensor]:
        rows = np.searchsorted(self._cumulative, self._cumulative[-1] * (1 - rng.random(_GROUPS * _PATCHES_A_GROUP)))
        features = self.dropped(self._features[rows].reshape(_GROUPS, _PATCHES_A_GROUP, -1), _DROPOUT).flatten(0, 1)
        identity, main, place = self.head(features)
        logits = SHARPNESS * identity @ functional.normalize(self.prototypes).T
        found = {
            "identity": functional.cross_entropy(logits, self.classes(self._objects[rows])),
            "main": functional.binary_cross_entropy_with_logits(main, self.tensor(self._is_main[rows]).float()),
        }
        if weight := self._settings.place_weight:
            # On a view, the third coordinate only tells it from the object's other views.
            places = self.tensor(self._places[rows])
            counts = self.tensor(self._objects[rows] >= 0)[:, None] & (places.abs() < 2)
            misses = functional.smooth_l1_loss(place, places, reduction="none", beta=0.1)
            found["place"] = weight * (misses * counts).sum() / counts.sum().clamp(min=1)
        if len(self._pairs):
            pairs = self._pairs[rng.integers(len(self._pairs), size=_TIED_PATCHES)]
            left, right = self.head(self.tensor(self._features[pairs]))[0].unbind(1)
            found["tie"] = self._settings.tie_weight * (left - right).square().sum(dim=1).clamp(min=1e-6).sqrt().mean()
        return found

    def _same_places(self) -> np.ndarray:
        """(pairs, 2) rows of patches that show about one place of one object, in two scenes."""
        rows = np.flatnonzero(self._is_main & (self._objects >= 0))
        keys = np.column_stack([self._objects[rows], self._places[rows].astype(float) // _SAME_PLACE])
        order = np.lexsort(keys.T)
        pairs = np.column_stack([order[:-1], order[1:]])
        pairs = rows[pairs[(keys[pairs[:, 0]] == keys[pairs[:, 1]]).all(axis=1)]]
        scenes = pairs // self.scenes.labels.object[0].size
        return pairs[scenes[:, 0] != scenes[:, 1]]
