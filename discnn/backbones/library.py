"""Any model of timm as a backbone, by its name."""

from collections import OrderedDict

import timm
import torch
from timm.models.resnet import BasicBlock, ResNet
from torch import nn

from discnn.backbones.base import Backbone
from discnn.settings import NetworkSettings
from pairs.errors import InputError

# The backbones of Madan et al. under the names that the paper gives them.
ALIASES = {
    "resnet-18": "resnet18",
    "resnext": "resnext50_32x4d",
    "wideresnet": "wide_resnet50_2",
    "inception": "inception_v3",
    "densenet": "densenet121",
}
_SCALABLE = ("resnet18", "resnet34")


def from_timm(settings: NetworkSettings, size: int) -> Backbone:
    name = ALIASES.get(settings.backbone.lower(), settings.backbone.lower())
    if name not in timm.list_models():
        similar = ", ".join(timm.list_models(f"*{name[:6]}*")[:5])
        raise InputError(
            f"Unknown --backbone '{settings.backbone}'. Choose small, alexnet, {', '.join(ALIASES)} or the name "
            f"of a timm model{f', such as {similar}' if similar else ''}."
        )
    options: dict[str, object] = {"num_classes": 0}
    if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = size
    if settings.width != 1:
        if name not in _SCALABLE:
            raise InputError(f"The width setting works with small, {' and '.join(_SCALABLE)}, not with {name}.")
        options["channels"] = [round(channels * settings.width) for channels in (64, 128, 256, 512)]
    try:
        model = timm.create_model(name, **options)  # type: ignore[arg-type]
        stages, layers = _resnet(model, settings) if isinstance(model, ResNet) else _whole(model, settings)
        with torch.no_grad():
            features = stages.eval()(torch.zeros(2, 3, size, size)).shape[1]
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(f"{name} cannot be built for {size} px ({error}). Try a larger --size.") from None
    return Backbone(stages.train(), features, layers)


def _resnet(model: ResNet, settings: NetworkSettings) -> tuple[nn.Sequential, dict[str, str]]:
    if settings.width != 1:  # timm keeps the stem at 64 channels
        channels = round(64 * settings.width)
        model.conv1 = nn.Conv2d(3, channels, 7, stride=2, padding=3, bias=False)
        model.bn1 = nn.BatchNorm2d(channels)
        model.get_submodule("layer1").add_module("0", BasicBlock(channels, channels))
    for layer in model.modules():  # timm starts each block as the identity, and the paper's ResNet does not
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.ones_(layer.weight)
    pool = nn.AdaptiveAvgPool2d(1) if settings.pooling else nn.Identity()
    parts: dict[str, nn.Module] = {"stem": nn.Sequential(model.conv1, model.bn1, model.act1, model.maxpool)}
    parts |= {f"stage{k}": model.get_submodule(f"layer{k}") for k in range(1, 5)}
    layers = {name: name for name in parts}
    return nn.Sequential(
        OrderedDict(parts, top=nn.Sequential(pool, nn.Flatten(), nn.Dropout(settings.dropout)))
    ), layers


def _whole(model: nn.Module, settings: NetworkSettings) -> tuple[nn.Sequential, dict[str, str]]:
    if not settings.pooling:
        model.reset_classifier(0, "")  # type: ignore[operator]
    taps = [info["module"] for info in getattr(model, "feature_info", [])]
    known = dict(model.named_modules())
    layers = {name: f"body.{name}" for name in taps if name in known} or {"body": "body"}
    top = nn.Sequential(nn.Flatten(), nn.Dropout(settings.dropout))
    return nn.Sequential(OrderedDict(body=model, top=top)), layers
