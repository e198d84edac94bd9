"""Backbones by name: our two, and otherwise timm's."""

from discnn.backbones.alexnet import alexnet
from discnn.backbones.base import Backbone
from discnn.backbones.small import small
from discnn.settings import NetworkSettings

BACKBONES = {"alexnet": alexnet, "small": small}


def build_backbone(settings: NetworkSettings, size: int) -> Backbone:
    if settings.backbone.lower() in BACKBONES:
        return BACKBONES[settings.backbone.lower()](settings, size)
    from discnn.backbones.library import from_timm  # timm takes seconds to import

    return from_timm(settings, size)
