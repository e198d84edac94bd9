"""The network of ``best`` and ``pretrained``: disCNN's partition, and an object embedding beside its identity units.

image -> trunk -> [ category units | pose ]
           +- pooled stages, or else the trunk's features -> object embedding

identity = [ object embedding | category units ]
"""

from torch import Tensor

from discnn.config.settings import Settings
from discnn.models.backbones.base import Backbone
from discnn.models.identity import ObjectEmbedding
from discnn.models.topologies.partition import Partition
from discnn.models.topologies.tied import Tied


class WithObjectEmbedding(Tied, topology="object-code"):
    """The object embedding is trained to tell objects apart, and the category head does not read it."""

    object_code: ObjectEmbedding

    def build(self, backbone: Backbone, settings: Settings, fetch: bool) -> tuple[int, int]:
        self._pooled_units = self.add_pooled_stages(settings)
        category, pose = Partition.build(self, backbone, settings, fetch)
        self.object_code = ObjectEmbedding(self._pooled_units or self.backbone_units)
        return self.object_code.units + category, pose

    def embeddings(self, features: Tensor) -> tuple[Tensor, Tensor]:
        category, pose = Partition.embeddings(self, features[:, self._pooled_units :])
        return self.object_code(features, category), pose
