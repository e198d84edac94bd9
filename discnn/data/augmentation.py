"""Augmentation of a whole batch on its device, with separate random parameters for each image.

It takes one resampling and one colour blend. kornia gives the same pixels, but needs a pass for each transform.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from discnn.config.settings import AugmentSettings

_MOVES, _COLOURS = 5, 3
_GREY = (0.299, 0.587, 0.114)


def draw(rng: np.random.Generator, groups: np.ndarray) -> np.ndarray:
    """Random parameters, (images, 8) from -1 to 1: zoom, flip, rotation, two shifts, brightness, contrast, saturation.

    Images with the same number in ``groups`` get the same geometric transform. Otherwise the change of view within
    a pair would no longer match its label.
    """
    draws = 2 * rng.random((len(groups), _MOVES + _COLOURS), np.float32) - 1
    draws[:, :_MOVES] = draws[groups, :_MOVES]
    return draws


def augment(images: Tensor, draws: Tensor, settings: AugmentSettings) -> Tensor:
    """Move and recolour (images, 3, size, size) at 0-255 by the ``draws`` of ``draw``, up to the settings' limits."""
    if settings.shift or settings.zoom or settings.rotate_degrees or settings.flip:
        images = _moved(images, draws[:, :_MOVES], settings)
    if settings.brightness or settings.contrast or settings.saturation:
        images = _recoloured(images, draws[:, _MOVES:], settings)
    return images.contiguous(memory_format=torch.channels_last)


def _moved(images: Tensor, draws: Tensor, settings: AugmentSettings) -> Tensor:
    """Scale, flip and turn about the centre, then shift. The border's pixels fill what comes into view."""
    zoom, flip, turn, right, down = draws[:, :, None, None].unbind(dim=1)
    size = images.shape[-1]
    centres = (2 * torch.arange(size, device=images.device) + 1) / size - 1
    x, y = centres - 2 * settings.shift * right, centres[:, None] - 2 * settings.shift * down
    angle, scale = math.radians(settings.rotate_degrees) * turn, 1 + settings.zoom * zoom
    cos, sin = angle.cos() / scale, angle.sin() / scale
    mirror = 1 - 2 * (flip < 0) * settings.flip
    grid = torch.stack([mirror * cos * x - mirror * sin * y, sin * x + cos * y], dim=-1)
    planes = images.to(torch.float32, memory_format=torch.contiguous_format)
    if images.is_mps:  # it may lack border padding, which is the same as staying within the outermost pixels
        return functional.grid_sample(planes, grid.clamp(1 / size - 1, 1 - 1 / size), align_corners=False)
    return functional.grid_sample(planes, grid, padding_mode="border", align_corners=False)


def _recoloured(images: Tensor, draws: Tensor, settings: AugmentSettings) -> Tensor:
    """Brightness is a factor. Contrast blends with the image's mean grey, and saturation with each pixel's."""
    bright, contrast, saturation = (
        1 + largest * drawn[:, None, None]
        for largest, drawn in zip((settings.brightness, settings.contrast, settings.saturation), draws.T, strict=True)
    )
    red, green, blue = images.unbind(dim=1)
    grey = (_GREY[0] * red).add_(green, alpha=_GREY[1]).add_(blue, alpha=_GREY[2])
    offset = bright * (1 - contrast) * grey.mean(dim=(1, 2), keepdim=True)
    base = torch.addcmul(offset, bright * contrast * (1 - saturation), grey)
    return torch.addcmul(base[:, None], (bright * contrast * saturation)[:, None], images).clamp_(0, 255)
