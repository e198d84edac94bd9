"""Reading a network's patch tokens, at a middle layer and at the last."""

from collections.abc import Sequence
from contextlib import ExitStack
from threading import get_ident
from typing import Any

from torch import Tensor, nn

from discnn.models.backbones.stages import feature_map
from discnn.models.backbones.weight_names import HubModule
from discnn.models.topologies import Network
from pairs.errors import InputError

_MIDDLE = 7 / 12  # of a transformer's depth


def encode_with_tokens(network: Network, images: Tensor, layers: Sequence[nn.Module] = ()) -> tuple[Tensor, ...]:
    """The identity and pose embeddings, and then two layers' patch tokens as (images, side, side, units).

    The two are chosen among ``layers``, from the input up, or else among the network's own. The middle one is a little
    over half-way up a transformer, and the last stage but one of a network whose feature maps shrink.
    """
    outputs, thread = [], get_ident()

    def record(layer: nn.Module, inputs: object, output: Any) -> None:
        if get_ident() == thread:  # the hook also fires for other threads' images
            outputs.append(output if isinstance(output, Tensor) else output[0])

    with ExitStack() as hooks:
        for layer in layers or _own_layers(network):
            hooks.enter_context(layer.register_forward_hook(record))
        identity, pose = network.encode(images)
    is_channels_last = any(getattr(part, "output_fmt", None) == "NHWC" for part in network.modules())  # timm's Swin
    grids = [one if is_channels_last else feature_map(one).movedim(1, -1) for one in outputs if one.ndim > 2]
    if not grids:
        raise InputError("This model gives no patch tokens. Choose another.")
    is_transformer = grids[0].shape == grids[-1].shape
    return identity, pose, grids[round(_MIDDLE * len(grids)) - 1] if is_transformer else grids[-2], grids[-1]


def _own_layers(network: Network) -> list[nn.Module]:
    """A Hugging Face transformer is one layer to the network, so the block that the patch tie trains is added."""
    layers = [layer for (_, branch), layer in network.layers().items() if branch != "pose"]
    if len(layers) == 1 and (trained := network.patch_layer()):
        layers.insert(0, trained)
    return [layer.model if isinstance(layer, HubModule) else layer for layer in layers]
