"""Backbones by name."""

from discnn.backbones.alexnet import alexnet
from discnn.backbones.base import Backbone
from discnn.backbones.small import small
from discnn.settings import NetworkSettings
from pairs.errors import unknown

BACKBONES = {"alexnet": alexnet, "small": small}


def build_backbone(settings: NetworkSettings, size: int) -> Backbone:
    if settings.backbone not in BACKBONES:
        raise unknown("--backbone", settings.backbone, BACKBONES)
    return BACKBONES[settings.backbone](settings, size)
