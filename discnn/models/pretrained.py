"""A published model of Hugging Face or timm as an encoder, with no training."""

import logging

import torch
from torch import nn

from discnn.config.settings import Settings
from discnn.devices import choose_device
from discnn.models.backbones import with_own_preprocessing
from discnn.models.backbones.weight_names import HubModule
from discnn.models.heads import Labels
from discnn.models.model import Model, place
from discnn.models.topologies import Network
from pairs.errors import InputError
from pairs.io.progress import quiet_logger


def load_pretrained(name: str, device: str = "auto", depth: int | None = None, size: int | None = None) -> Model:
    """A model by its name or folder, with its authors' pooled head and preprocessing.

    A Hugging Face transformer can be cut to its first ``depth`` blocks, and then the last of them gives both layers of
    patch tokens. ``size`` replaces the model's own input size.
    """
    target = choose_device(device)
    try:
        own = Settings().changed(method="baseline", backbone=name, pretrained=True, size=size or 0, fit="own")
        return published_backbone(with_own_preprocessing(own), target, depth)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot get the model {name}. Check its name. It is downloaded on first use, so connect to the internet "
            "once, or give a folder with its files or a run of yours. A gallery that was made on another machine "
            f"carries its model, and needs no connection. ({str(error.__context__ or error).splitlines()[0]})"
        ) from None


def published_backbone(settings: Settings, device: torch.device, depth: int | None = None) -> Model:
    """The backbone that these settings start from, as it was published. Its one embedding is the backbone's own."""
    settings = settings.changed(
        method="baseline", code_units=None, quarters=False, depth=depth, freeze=False, losses={}
    )
    # transformers would list the weights that go unused, such as a text tower's.
    with torch.random.fork_rng(devices=[]), quiet_logger("transformers", logging.ERROR):
        network = place(Network(settings, Labels(), fetch=True), device).eval()
    layers: list[nn.Module] = []
    if isinstance(body := network.trunk[0], HubModule):
        blocks = next((list(part) for part in body.model.modules() if isinstance(part, nn.ModuleList)), [])
        layers = blocks[-1:] if depth else [*blocks[:-1], body.model]
    return Model(network, Labels(), settings, token_layers=tuple(layers))
