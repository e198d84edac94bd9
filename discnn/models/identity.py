"""The layers that build an identity embedding from more than the top layer. docs/method.md gives the reasons."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from discnn.config.settings import Settings
from pairs.errors import InputError

_UNITS_A_STAGE = 64
_MOST_OBJECT_UNITS = 8192  # the correction is a square matrix
# How fast the object embedding may leave the features that it starts as, relative to the other layers.
_CORRECTION = 0.1
# The length of the category embedding beside an object embedding of length 1.
_CATEGORY_LENGTH = 0.5


class PooledStages(nn.Module):
    """Convolutions on early stages, max-pooled over space, so that they tell what is there and not where.

    ``stages`` index the trunk's children, where the stem is 0. ``size`` is the image side.
    """

    def __init__(self, trunk: nn.Sequential, stages: Sequence[int], size: int) -> None:
        super().__init__()
        self.stages, self.units = sorted(set(stages)), _UNITS_A_STAGE * len(set(stages))
        with torch.no_grad():
            channels = [trunk[: stage + 1].eval()(torch.zeros(1, 3, size, size)).shape[1] for stage in self.stages]
        trunk.train()
        self.detectors = nn.ModuleDict()  # by stage, so that fine-tuning gives each its own weights
        for stage, count in zip(self.stages, channels, strict=True):
            layers = nn.Conv2d(count, _UNITS_A_STAGE, 3, padding=1, bias=False), nn.BatchNorm2d(_UNITS_A_STAGE)
            self.detectors[str(stage)] = nn.Sequential(*layers)

    def forward(self, outputs: Sequence[Tensor]) -> Tensor:
        """From each trunk child's (images, channels, height, width) to (images, units)."""
        maps = [self.detectors[str(stage)](outputs[stage]) for stage in self.stages]
        return torch.cat([functional.max_pool2d(one, one.shape[2:]).flatten(1) for one in maps], dim=1).relu()


def pool_stages(trunk: nn.Sequential, stages: Sequence[int], settings: Settings) -> PooledStages:
    """``PooledStages`` on a whole backbone, whose last part is its top layer and no stage."""
    if max(stages) > (last := len(trunk) - 2):
        raise InputError(f"{settings.network.backbone} has pooled_stages from 0 to {last}, not {max(stages)}.")
    return PooledStages(trunk, stages, settings.data.size)


def stage_outputs(trunk: nn.Sequential, pixels: Tensor) -> list[Tensor]:
    """What each of a trunk's children gives."""
    outputs = [pixels]
    for stage in trunk:
        outputs.append(stage(outputs[-1]))
    return outputs[1:]


class ObjectEmbedding(nn.Module):
    """Joins an embedding that tells objects apart to one that tells categories apart, each at a fixed length.

    The first is the backbone's features plus a linear correction that starts at zero, since pretrained features
    already search well.
    """

    def __init__(self, units: int) -> None:
        super().__init__()
        if units > _MOST_OBJECT_UNITS:
            raise InputError(
                f"The object embedding would have {units:,} units, and its limit is {_MOST_OBJECT_UNITS:,}. "
                "Leave pooling on, or turn object_code off, as --recipe quick does."
            )
        self.units, self.correction = units, nn.Parameter(torch.zeros(units, units))

    def forward(self, features: Tensor, category: Tensor) -> Tensor:
        own = features[:, : self.units]
        own = own + _CORRECTION * functional.linear(own, self.correction)
        lengths = functional.normalize(own.float()), _CATEGORY_LENGTH * functional.normalize(category.float())
        return torch.cat(lengths, dim=1)


class CategoryHead(nn.Linear):
    """Reads only the category part of an ``ObjectEmbedding``, scaled so that its units are about 1 in size."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input[:, -self.in_features :] * (self.in_features**0.5 / _CATEGORY_LENGTH))
