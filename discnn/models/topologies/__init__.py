"""Where the network branches into identity and pose: one file a topology, all behind ``Network``."""

from discnn.models.topologies import object_code, pooled, shared, split, tied  # noqa: F401 (each registers itself)
from discnn.models.topologies.base import ABOVE_FEATURES, Network
from discnn.models.topologies.partition import Partition

__all__ = ["ABOVE_FEATURES", "Network", "Partition"]
