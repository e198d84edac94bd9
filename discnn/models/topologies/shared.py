"""Shared (Madan et al.), which is also the plain classifier of Zhao et al.

image -> trunk -> top layer -+- category
                             +- pose
"""

from torch import Tensor

from discnn.config.settings import Settings
from discnn.models.backbones.base import Backbone
from discnn.models.topologies.base import Network


class Shared(Network, topology="shared"):
    """Every head reads the whole top layer, so the two embeddings are one."""

    def build(self, backbone: Backbone, settings: Settings, fetch: bool) -> tuple[int, int]:
        units = self.add_neck(backbone.features, settings)
        return units, units

    def embeddings(self, features: Tensor) -> tuple[Tensor, Tensor]:
        top = self.neck(features)
        return top, top
