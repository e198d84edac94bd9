"""Split and Separate (Madan et al.): the backbone forks into a branch for each task.

image -> shared stages -+- identity branch -> category
                        +- pose branch -> pose
"""

import torch
from torch import Tensor

from discnn.config.settings import Settings
from discnn.models.backbones import build_backbone
from discnn.models.backbones.base import Backbone
from discnn.models.topologies.base import Network
from pairs.errors import InputError


class Split(Network, topology="split"):
    """Split-k shares the stem and the first k stages, and Separate nothing. Each branch has a copy of the rest."""

    def build(self, backbone: Backbone, settings: Settings, fetch: bool) -> tuple[int, int]:
        shared = int(self.branching)
        if shared >= len(backbone.stages):
            raise InputError(f"--method {settings.method} needs a ResNet, small or alexnet as the --backbone.")
        if settings.network.code_units:
            raise InputError(f"code_units would join the branches of {settings.method}. Set it to none.")
        self.trunk, self.identity_branch = backbone.stages[:shared], backbone.stages[shared:]
        self.pose_branch = build_backbone(settings.network, settings.data.size, fetch).stages[shared:]
        self.feature_count = 2 * backbone.features
        return backbone.features, backbone.features

    def run_backbone(self, pixels: Tensor) -> Tensor:
        shared = self.trunk(pixels)
        return torch.cat([self.identity_branch(shared), self.pose_branch(shared)], dim=1)

    def embeddings(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return features[:, : self.identity_units], features[:, self.identity_units :]
