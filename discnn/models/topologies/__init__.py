"""Where the identity embedding and the pose embedding part: one file a topology, all behind ``Network``."""

from discnn.models.topologies.base import ABOVE_FEATURES, Network
from discnn.models.topologies.object_code import WithObjectEmbedding
from discnn.models.topologies.partition import Partition
from discnn.models.topologies.pooled import Pooled
from discnn.models.topologies.shared import Shared
from discnn.models.topologies.split import Separate, Split
from discnn.models.topologies.tied import Tied

__all__ = [
    "ABOVE_FEATURES",
    "Network",
    "Partition",
    "Pooled",
    "Separate",
    "Shared",
    "Split",
    "Tied",
    "WithObjectEmbedding",
]
