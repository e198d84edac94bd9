"""The network of ``pooled``: Separate, with an identity branch that ends before its features encode position.

image -+- stem -> stage 1 -> stage 2
       |             +----------+- detectors, each pooled over space = identity
       +- a whole backbone = pose
"""

import torch
from torch import Tensor, nn

from discnn.config.settings import Settings
from discnn.models.backbones.base import Backbone
from discnn.models.identity import PooledStages, pool_stages, stage_outputs
from discnn.models.topologies.split import Split
from pairs.errors import InputError

_USUAL_STAGES = (1, 2)


class Pooled(Split, topology="pooled"):
    """Its ``features`` are the pooled stages and then the pose branch's."""

    pooled: PooledStages

    def build(self, backbone: Backbone, settings: Settings, fetch: bool) -> tuple[int, int]:
        super().build(backbone, settings, fetch)
        if not self.has_stages:
            raise InputError("--method pooled needs a ResNet, small or alexnet as the --backbone.")
        stages = settings.network.pooled_stages or _USUAL_STAGES
        self.pooled = pool_stages(self.identity_branch, stages, settings)
        self.identity_branch = self.identity_branch[: max(stages) + 1]
        self.feature_count = self.pooled.units + backbone.features
        return self.pooled.units, backbone.features

    def run_backbone(self, pixels: Tensor) -> Tensor:
        return torch.cat([self.pooled(stage_outputs(self.identity_branch, pixels)), self.pose_branch(pixels)], dim=1)

    def layers(self) -> dict[tuple[str, str], nn.Module]:
        return super().layers() | {("codes", "identity"): self.pooled, ("codes", "pose"): self.pose_branch[-1]}
