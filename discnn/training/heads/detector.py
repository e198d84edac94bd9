"""The detector: each cell of a wide scene says which object it shows, and how far the sides of its box are."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from discnn.data.synthetic_scenes.features import SceneSet
from discnn.models.patch_features import BOX_UNIT, SHARPNESS
from discnn.models.patch_heads import GridHead
from discnn.training.heads.task import Task

_WIDTH, _DILATIONS, _EMBEDDING_UNITS = 96, (1, 2, 4, 1), 32
_SCENES_A_BATCH, _NAMED_CELLS = 10, 1024
_LEAST_VISIBLE = 0.1  # of its box. An instance that shows less counts neither as an object nor as background.
_DROPOUT = 0.2


class DetectorTask(Task):
    """As in FCOS (Tian et al., 2019), but only an object's visible cells vote. A cell's score learns its box's IoU."""

    def __init__(self, scenes: SceneSet, objects: int) -> None:
        super().__init__(scenes)
        self.head = GridHead(scenes.features.shape[-1], _WIDTH, _EMBEDDING_UNITS, 5, _DILATIONS)
        self.prototypes = nn.Parameter(0.1 * torch.randn(objects + len(self.NONE), _EMBEDDING_UNITS))
        side = scenes.labels.object.shape[1]
        self._boxes = scenes.labels.box.clip(0, 1).astype(np.float32) * side
        self._weights = np.stack(list(map(_weights, scenes.labels.instance, self._boxes)))

    def losses(self, rng: np.random.Generator) -> dict[str, Tensor]:
        rows = rng.integers(len(self._weights), size=_SCENES_A_BATCH)
        embeddings, values = self.head(self.dropped(self.scenes.features[rows], _DROPOUT))
        weights, is_object = self.tensor(self._weights[rows]), self.scenes.labels.instance[rows] >= 0
        at = tuple(map(self.tensor, np.nonzero(is_object)))
        centres, reach = torch.stack([at[2], at[1]], dim=1) + 0.5, BOX_UNIT * values[at][:, 1:].clamp(max=5).exp()
        found = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], dim=1)
        misses = generalized_box_iou_loss(found, self.tensor(self._boxes[rows][is_object]))
        quality = torch.zeros_like(weights).index_put(at, (1 - misses.detach()).clamp(min=0))
        score = functional.binary_cross_entropy_with_logits(values[..., 0], quality, weights, reduction="none")

        chances = (self._weights[rows] * np.where(is_object, 1, 0.15)).ravel().astype(float)
        named = rng.choice(len(chances), _NAMED_CELLS, p=chances / chances.sum())
        own = functional.normalize(embeddings.flatten(0, 2)[self.tensor(named)])
        logits = SHARPNESS * own @ functional.normalize(self.prototypes).T
        objects = self.classes(self.scenes.labels.object[rows].ravel()[named])
        return {
            "box": 2 * (misses * weights[at]).sum() / weights[at].sum().clamp(min=1),
            "score": 3 * score.mean(),
            "identity": 0.3 * functional.cross_entropy(logits, objects),
        }


def _weights(instances: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Background counts 1. The cells of a small object count more than those of a large one."""
    cells = np.bincount(instances.ravel() + 1)[instances + 1]
    is_seen = cells >= _LEAST_VISIBLE * (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1)
    return np.where(instances < 0, 1, is_seen * (80 / cells.clip(10)) ** 0.5).astype(np.float32)
