"""A method says where the identity and pose codes part, and which losses are on besides the category's."""

from typing import Literal, NamedTuple


class Method(NamedTuple):
    """``parting`` is ``"nowhere"``, ``"cut"`` (the last layer is cut in two) or a count of shared stages."""

    parting: Literal["nowhere", "cut"] | int
    transformation: bool = False
    tie: bool = False
    pose: bool = False


METHODS = {
    "baseline": Method("nowhere"),
    "discnn": Method("cut", transformation=True, tie=True),
}
