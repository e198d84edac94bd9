"""The network of ``tied``: identity is pooled from early stages, whose features do not encode position.

image -> stem -> stage 1 -> stage 2 -> ... -> top layer = pose
                    +----------+- detectors, each pooled over space = identity
"""

import torch
from torch import Tensor, nn

from discnn.config.settings import Settings
from discnn.models.backbones.base import Backbone
from discnn.models.identity import pool_stages, stage_outputs
from discnn.models.topologies.partition import Partition


class Tied(Partition, topology="tied"):
    """Its ``features`` are the pooled stages and then the trunk's. A backbone without stages is partitioned."""

    def build(self, backbone: Backbone, settings: Settings, fetch: bool) -> tuple[int, int]:
        if not (pooled := self.add_pooled_stages(settings)):
            return super().build(backbone, settings, fetch)
        return pooled, self.add_neck(backbone.features, settings)

    def add_pooled_stages(self, settings: Settings) -> int:
        """Returns how many features they add."""
        if not ((stages := settings.network.pooled_stages) and self.has_stages):
            return 0
        self.pooled = pool_stages(self.trunk, stages, settings)
        self.feature_count += self.pooled.units
        return self.pooled.units

    def run_backbone(self, pixels: Tensor) -> Tensor:
        if self.pooled is None:
            return self.trunk(pixels)
        outputs = stage_outputs(self.trunk, pixels)
        return torch.cat([self.pooled(outputs), outputs[-1]], dim=1)

    def embeddings(self, features: Tensor) -> tuple[Tensor, Tensor]:
        if self.pooled is None:
            return super().embeddings(features)
        return features[:, : self.pooled.units], self.neck(features[:, self.pooled.units :])

    def layers(self) -> dict[tuple[str, str], nn.Module]:
        if self.pooled is None or self.object_code:
            return super().layers()
        return super().layers() | {("codes", "identity"): self.pooled, ("codes", "pose"): self.trunk[-1]}
