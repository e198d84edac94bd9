"""Any model of timm as a backbone, by its name."""

import json
from collections import OrderedDict
from typing import Any

import timm
from timm.models import PretrainedCfg, load_model_config_from_hf
from timm.models.resnet import BasicBlock, ResNet
from torch import nn

from discnn.config.settings import NetworkSettings, is_timm_on_hub
from discnn.models.backbones.base import Backbone, Preprocessing, feature_count
from pairs.errors import InputError, is_out_of_memory

# The backbones of Madan et al. under the names that the paper gives them.
ALIASES = {
    "resnet-18": "resnet18",
    "resnext": "resnext50_32x4d",
    "wideresnet": "wide_resnet50_2",
    "inception": "inception_v3",
    "densenet": "densenet121",
}
_SCALABLE = ("resnet18", "resnet34")
_RECORDED = ("input_size", "fixed_input_size", "interpolation", "crop_pct", "crop_mode", "mean", "std")


def _timm_name(backbone: str) -> str:
    """An architecture, or with a tag after a dot one set of its published weights."""
    name = backbone.lower().removeprefix("timm/")
    name = ALIASES.get(name, name)
    if name not in (timm.list_pretrained() if "." in name else timm.list_models()):
        similar = ", ".join(timm.list_models(f"*{name[:8]}*", pretrained="." in name)[:5])
        raise InputError(
            f"Unknown --backbone '{backbone}'. Choose small, alexnet, {', '.join(ALIASES)}, a Hugging Face "
            f"owner/name, or the name of a timm model{f', such as {similar}' if similar else ''}. For one of your own, "
            "pass the file that registers it with --import."
        )
    return name


def preprocessing(backbone: str) -> Preprocessing:
    return own_preprocessing(timm.get_pretrained_cfg(_timm_name(backbone)) or PretrainedCfg())


def own_preprocessing(own: PretrainedCfg) -> Preprocessing:
    share = min(own.crop_pct, 1)
    fit = {"squash": "squash" if share < 1 else "stretch", "border": "pad"}.get(own.crop_mode, "crop")
    return Preprocessing(own.input_size[-1], share, "bilinear" if own.interpolation == "bilinear" else "bicubic", fit)


def describe(name: str) -> tuple[Preprocessing, str]:
    """The preprocessing of ``hf-hub:owner/name``, and as JSON what rebuilds it with no connection."""
    try:
        config, architecture, arguments = load_model_config_from_hf(name.partition(":")[2])
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise InputError(f"Cannot get the timm model {name}. Check its name and the connection. ({error})") from None
    own = {key: value for key, value in config.items() if key in _RECORDED}
    return own_preprocessing(PretrainedCfg(**own)), json.dumps(
        {"timm": architecture, "arguments": arguments, "config": own}
    )


def from_timm(settings: NetworkSettings, size: int, fetch: bool) -> Backbone:
    options: dict[str, Any] = {}
    if is_timm_on_hub(settings.backbone):
        stored = json.loads(settings.hub_config or describe(settings.backbone)[1])
        name, options = (settings.backbone, {}) if fetch else (_timm_name(stored["timm"]), stored["arguments"])
        own, pretrained = PretrainedCfg(**stored["config"]), True
    else:
        name = _timm_name(settings.backbone)
        own, pretrained = timm.get_pretrained_cfg(name) or PretrainedCfg(), settings.pretrained or "." in name
    options |= {"img_size": size} if own.fixed_input_size else {}
    if settings.width != 1:
        if name not in _SCALABLE or pretrained:
            raise InputError(f"{name} needs --set width=1. Only small and untrained {' and '.join(_SCALABLE)} scale.")
        options["channels"] = [round(channels * settings.width) for channels in (64, 128, 256, 512)]
    options["num_classes"] = 0
    try:
        model = timm.create_model(name, pretrained=pretrained and fetch, **options)
    except (OSError, RuntimeError, AssertionError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"Cannot build {name} for {size} px, or download its weights: {error}") from None
    if isinstance(model, ResNet) and not pretrained:
        for layer in model.modules():  # timm starts each block as the identity, and the paper's ResNet does not
            if isinstance(layer, nn.BatchNorm2d):
                nn.init.ones_(layer.weight)
    stages, layers = _resnet(model, settings) if isinstance(model, ResNet) else _whole(model, settings)
    scale = (own.mean, own.std) if pretrained else None
    return Backbone(stages, feature_count(stages, name, size), layers, pixel_scale=scale)


def _resnet(model: ResNet, settings: NetworkSettings) -> tuple[nn.Sequential, dict[str, str]]:
    if settings.width != 1:  # timm keeps the stem at 64 channels
        channels = round(64 * settings.width)
        model.add_module("conv1", nn.Conv2d(3, channels, 7, stride=2, padding=3, bias=False))
        model.add_module("bn1", nn.BatchNorm2d(channels))
        model.get_submodule("layer1").add_module("0", BasicBlock(channels, channels))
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
