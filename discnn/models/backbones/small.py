"""A small BatchNorm network that trains in about a minute on a laptop."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from discnn.config.settings import NetworkSettings
from discnn.models.backbones.base import Backbone


class AdaptivePool(nn.Module):
    """``nn.AdaptiveAvgPool2d(cells)``, which on Apple's MPS only takes sides that ``cells`` divides."""

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.cells = cells

    def forward(self, maps: Tensor) -> Tensor:
        if maps.is_mps and maps.shape[-1] % self.cells:
            return self.by_slices(maps)
        return nn.functional.adaptive_avg_pool2d(maps, self.cells)

    def by_slices(self, maps: Tensor) -> Tensor:
        for axis in (2, 3):
            side = maps.shape[axis]
            spans = [(cell * side // self.cells, -(-(cell + 1) * side // self.cells)) for cell in range(self.cells)]
            maps = torch.stack([maps.narrow(axis, start, end - start).mean(axis) for start, end in spans], axis)
        return maps


def small(settings: NetworkSettings, size: int) -> Backbone:
    a, b, c, d = (max(4, round(channels * settings.width)) for channels in (32, 64, 96, 128))
    # Pooled to two by two cells, not one: the pose embedding needs to know what lies left and what lies right.
    cells = 2 if settings.pooling else (size + 1) // 16

    def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
        layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
        return [layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

    parts = {
        "stem": conv(3, a, kernel=5, stride=2),
        "stage1": [nn.MaxPool2d(2), *conv(a, b)],
        "stage2": [nn.MaxPool2d(2), *conv(b, c)],
        "stage3": [nn.MaxPool2d(2), *conv(c, d)],
        "top": [
            AdaptivePool(cells),
            nn.Flatten(),
            nn.Linear(cells**2 * d, settings.features, bias=False),
            nn.BatchNorm1d(settings.features),
            nn.ReLU(inplace=True),
            nn.Dropout(settings.dropout),
        ],
    }
    stages = nn.Sequential(OrderedDict((name, nn.Sequential(*layers)) for name, layers in parts.items()))
    return Backbone(stages, settings.features, {name: name for name in parts if name != "top"})
