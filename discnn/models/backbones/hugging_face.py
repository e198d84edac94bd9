"""Hugging Face vision models as backbones."""

import json
import logging
from collections import OrderedDict
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from discnn.config.settings import NetworkSettings
from discnn.models.backbones.base import Backbone, Preprocessing, feature_count
from discnn.models.backbones.stages import feature_map, transformer_blocks
from discnn.models.backbones.weight_names import HubModule
from pairs.errors import InputError
from pairs.io.progress import quiet_logger


class Body(HubModule):
    """One vector an image: the class token where there is one, and otherwise the mean over positions.

    With ``pooled`` it is what the model's makers pool instead, as SigLIP's attention head and CLIP's projection.
    With ``quarters``, the mean over each quarter of the image follows it.
    """

    def __init__(self, model: nn.Module, quarters: bool, pooled: bool = False) -> None:
        super().__init__()
        self.model, self._quarters = getattr(model, "vision_model", model), quarters
        names = list(self.model.state_dict())
        self._has_token = any("cls_token" in name or "class_embedding" in name for name in names)
        # A pooler of BERT's kind is left untrained by most checkpoints, and their classifiers pass it over.
        self._pooled = pooled and "pooler.dense.weight" not in names
        self.projection = getattr(model, "visual_projection", nn.Identity()) if pooled else nn.Identity()
        self._masks = getattr(self.model.config, "model_type", "") == "vit_mae"
        if self._masks:
            self.model.config.mask_ratio = 0.0

    def forward(self, pixels: Tensor) -> Tensor:
        options = {}
        if self._masks:  # ViT-MAE sorts its patches by this noise, which it would draw at random
            patches = (pixels.shape[-1] // self.model.config.patch_size) ** 2
            options["noise"] = torch.arange(patches, device=pixels.device).float().expand(pixels.shape[0], -1)
        output = self.model(pixel_values=pixels, **options)
        hidden, maps = output.last_hidden_state, feature_map(output.last_hidden_state)
        if self._pooled and (pooled := getattr(output, "pooler_output", None)) is not None:
            whole = self.projection(pooled.flatten(1))
        else:
            whole = hidden[:, 0] if self._has_token and hidden.ndim == 3 else maps.mean(dim=(2, 3))
        if not self._quarters:
            return whole
        half = (maps.shape[2] + 1) // 2
        ends = slice(half), slice(-half, None)
        return torch.cat([whole, *(maps[:, :, y, x].mean(dim=(2, 3)) for y in ends for x in ends)], dim=1)


def describe(name: str) -> tuple[Preprocessing, str]:
    """A model's preprocessing, and its architecture as JSON, from which it can be rebuilt with no connection."""
    import transformers  # which takes seconds, and most runs do without

    try:
        with quiet_logger("transformers", logging.ERROR):  # its notes on a text tower, which is not used
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        own, scale = _preprocessing(processor.to_dict()), _pixel_scale(processor, name)
    except (OSError, ValueError, KeyError, ZeroDivisionError) as error:
        raise InputError(f"Cannot get the vision model {name}. Check its name and the connection. ({error})") from None
    architecture = {key: value for key, value in config.to_dict().items() if key not in ("id2label", "label2id")}
    # Models that were stored without "pooled" keep the class token or the mean.
    return own, json.dumps({"model": architecture, **scale, "pooled": True}, default=str)


def _pixel_scale(processor: Any, name: str) -> dict[str, list[float]]:
    """The mean and standard deviation that a processor applies, measured on plain colours: its flags can mislead."""
    images = [Image.new("RGB", (64, 64), colour) for colour in ("black", "white", "red")]
    pixels = processor(images, return_tensors="pt")["pixel_values"].double()
    black, white, red = pixels[:, :, pixels.shape[2] // 2, pixels.shape[3] // 2]
    if not torch.allclose(red[0], white[0]):
        raise InputError(f"{name} takes its colours as BGR, which is not supported. Choose another, or timm's version.")
    scale = {"mean": -black / (white - black), "std": 1 / (white - black)}
    return {key: values.round(decimals=6).tolist() for key, values in scale.items()}


def _preprocessing(processor: dict) -> Preprocessing:
    resized, cropped = (_side(processor.get(key)) for key in ("size", "crop_size"))
    size = cropped if cropped and processor.get("do_center_crop") else resized
    keeps_shape, share = bool(processor["size"].get("shortest_edge")), min(size / resized, 1)
    if processor.get("crop_pct") and keeps_shape:  # ConvNeXt's rule, which stretches from 384 px on
        fit, share = ("crop", processor["crop_pct"]) if size < 384 else ("stretch", 1)
    elif cropped and processor.get("do_center_crop"):
        fit = "crop" if keeps_shape else "squash" if share < 1 else "stretch"
    else:
        fit = "pad" if keeps_shape else "stretch"
    return Preprocessing(size, share, "bicubic" if processor.get("resample") in (1, 3) else "bilinear", fit)


def _side(size: dict[str, int] | None) -> int:
    return (size or {}).get("shortest_edge") or (size or {}).get("height") or 0


def from_hub(settings: NetworkSettings, size: int, fetch: bool) -> Backbone:
    if settings.width != 1 or not settings.pooling:
        raise InputError(f"{settings.backbone} has no width or pooling setting. Leave them at 1 and true.")
    import transformers

    stored = json.loads(settings.hub_config or describe(settings.backbone)[1])
    try:
        if fetch:
            model = transformers.AutoModel.from_pretrained(settings.backbone, trust_remote_code=False)
        else:
            model = transformers.AutoModel.from_config(
                transformers.AutoConfig.for_model(**stored["model"]), trust_remote_code=False
            )
    except OSError as error:
        raise InputError(f"Cannot download {settings.backbone}. Check the connection. ({error})") from None
    body = Body(model.float(), settings.quarters, stored.get("pooled", False))
    if settings.depth and (blocks := transformer_blocks(body.model)):
        del blocks[settings.depth :]
        body.model.config.num_hidden_layers = len(blocks)
    stages = nn.Sequential(OrderedDict(body=body, top=nn.Sequential(nn.Dropout(settings.dropout))))
    features, whole = feature_count(stages, settings.backbone, size), None
    if settings.quarters:
        has_projection = isinstance(body.projection, nn.Linear)
        whole = int(body.projection.out_features) if has_projection else features // 5  # type: ignore[arg-type]
    return Backbone(stages, features, {"body": "body"}, pixel_scale=(stored["mean"], stored["std"]), whole=whole)
