"""The pose head: each cell of a crop says whether it shows the main object, and which fragment of its surface."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor, nn
from torch.nn import functional

from discnn.data.synthetic_scenes.features import SceneSet
from discnn.models.patch_heads import GridHead
from discnn.training.heads.task import Task

_WIDTH, _DILATIONS, _EMBEDDING_UNITS = 160, (1, 2), 64
_FRAGMENTS, _SAMPLED_PLACES = 128, 5000
_CROPS_A_BATCH = 40
_SPREAD = 0.7  # of a label over the fragments near it, in their mean spacing
_DROPOUT = 0.1


class PoseTask(Task):
    """As in EPOS (Hodan et al., 2020). A label is spread over nearby fragments, so a place is finer than a fragment.

    Args:
        owners: for each scene, its main object's row in ``prototypes``.

    Attributes:
        centres: (objects, fragments, 3): where each fragment lies, in the mesh's unit ball.
    """

    centres: Tensor

    def __init__(self, scenes: SceneSet, owners: Sequence[int]) -> None:
        super().__init__(scenes)
        self._owners, labels = np.array(owners), scenes.labels
        self.head = GridHead(scenes.features.shape[-1], _WIDTH, _EMBEDDING_UNITS, 1, _DILATIONS)
        own = [self._owners == row for row in range(self._owners.max() + 1)]
        centres = np.stack([_spread_out(labels.place[rows][labels.is_main[rows]]) for rows in own])
        self.register_buffer("centres", torch.from_numpy(centres))
        self._spacing = np.array([np.sort(cdist(one, one), axis=1)[:, 1].mean() + 1e-3 for one in centres])
        # Near fragments start with like prototypes, so what is learned of one serves its neighbours.
        waves = self.centres @ (2.5 * torch.randn(len(own), 3, _EMBEDDING_UNITS // 2))
        self.prototypes = nn.Parameter(0.25 * torch.cat([waves.sin(), waves.cos()], dim=2))

    def losses(self, rng: np.random.Generator) -> dict[str, Tensor]:
        rows = rng.integers(len(self._owners), size=_CROPS_A_BATCH)
        embeddings, values = self.head(self.dropped(self.scenes.features[rows], _DROPOUT))
        owners, is_main = self.tensor(self._owners[rows]), self.tensor(self.scenes.labels.is_main[rows]).flatten(1)
        logits = (embeddings.flatten(1, 2) @ self.prototypes[owners].mT)[is_main]
        distances = torch.cdist(self.tensor(self.scenes.labels.place[rows]).flatten(1, 2), self.centres[owners])
        distances /= _SPREAD * self.tensor(self._spacing[self._owners[rows]])[:, None, None]
        shares = (-distances[is_main].square() / 2).softmax(dim=1)
        return {
            "fragment": functional.cross_entropy(logits, shares, reduction="sum") / max(len(logits), 1),
            "mask": 2 * functional.binary_cross_entropy_with_logits(values.flatten(1), is_main.float()),
        }


def _spread_out(places: np.ndarray) -> np.ndarray:
    """Farthest-point sampling of the places that the scenes show."""
    places = np.vstack([places[:: len(places) // _SAMPLED_PLACES + 1], np.zeros((int(not len(places)), 3))]).astype(
        "f4"
    )
    chosen, distances = [], np.full(len(places), np.inf)
    for _ in range(_FRAGMENTS):
        chosen.append(places[distances.argmax()])
        distances = np.minimum(distances, np.linalg.norm(places - chosen[-1], axis=1))
    return np.array(chosen)
