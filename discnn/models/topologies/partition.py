"""disCNN (Zhao et al.): the top layer is partitioned into identity units and pose units.

image -> trunk -> [ identity | pose ]
                       |        +- the transformation, with the partner's pose embedding
                       +- category, and the tie to the partner's identity embedding
"""

from torch import Tensor

from discnn.config.settings import Settings
from discnn.models.backbones.base import Backbone
from discnn.models.topologies.base import Network


class Partition(Network, topology="partition"):
    """The first ``identity_share`` of the top layer is the identity embedding, and the rest the pose embedding."""

    def build(self, backbone: Backbone, settings: Settings, fetch: bool) -> tuple[int, int]:
        units = self.add_neck(backbone.features, settings)
        identity = min(max(round(units * settings.network.identity_share), 1), units - 1)
        return identity, units - identity

    def embeddings(self, features: Tensor) -> tuple[Tensor, Tensor]:
        top = self.neck(features)
        return top[:, : -self.pose_units], top[:, -self.pose_units :]
