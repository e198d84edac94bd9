"""The training methods: where the network branches into identity and pose, and which losses it trains with."""

from typing import Literal, NamedTuple


class Method(NamedTuple):
    """A topology, and the tasks that are trained besides the category.

    Attributes:
        branching: Where the network branches: ``"nowhere"``, ``"cut"`` (the top layer is partitioned), or after this
            many shared parts of the backbone, the stem included.
        transformation: Whether a head classifies the change of view within a pair.
        tie: Whether the identity embeddings of a pair are pulled together.
        pose: Whether a head predicts the pose class of one image.
        pooled: Whether the identity branch ends after its pooled stages.
    """

    branching: Literal["nowhere", "cut"] | int
    transformation: bool = False
    tie: bool = False
    pose: bool = False
    pooled: bool = False


METHODS = {
    "baseline": Method("nowhere"),
    "discnn": Method("cut", transformation=True, tie=True),
    "shared": Method("nowhere", pose=True),
    "split-1": Method(2, pose=True),
    "split-2": Method(3, pose=True),
    "split-3": Method(4, pose=True),
    "separate": Method(0, pose=True),
    "tied": Method("cut", tie=True, pose=True),
    "pooled": Method(0, pose=True, pooled=True),
}
