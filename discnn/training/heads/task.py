"""What the tasks have in common."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from discnn.data.synthetic_scenes.canvas import BACKGROUND, UNKNOWN
from discnn.data.synthetic_scenes.features import SceneSet


class Task(nn.Module, ABC):
    """A ``head`` with the ``scenes`` that it trains on.

    ``prototypes`` has a row for each object, and those of ``NONE`` at its end.
    """

    NONE = (UNKNOWN, BACKGROUND)  # in this order, so that a label is its own row, counted from the end
    head: nn.Module
    prototypes: nn.Parameter

    def __init__(self, scenes: SceneSet) -> None:
        super().__init__()
        self.scenes = scenes

    @abstractmethod
    def losses(self, rng: np.random.Generator) -> dict[str, Tensor]:
        """The weighted losses on one batch, which ``rng`` draws."""

    def tensor(self, values: np.ndarray) -> Tensor:
        found = torch.from_numpy(np.ascontiguousarray(values)).to(self.prototypes.device)
        return found.float() if found.is_floating_point() else found

    def classes(self, objects: np.ndarray) -> Tensor:
        """The rows of ``prototypes`` for some labels."""
        return self.tensor(objects % len(self.prototypes)).long()

    def dropped(self, features: np.ndarray, share: float) -> Tensor:
        """Features with a ``share`` of their units dropped, the same ones along all axes but the first."""
        found = self.tensor(features)
        shape = len(found), *[1] * (found.ndim - 2), found.shape[-1]
        return found * ((torch.rand(shape, device=found.device) >= share) / (1 - share))
