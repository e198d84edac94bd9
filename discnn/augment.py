"""Augmentation of a whole batch on its device, with a draw for each image."""

import torch
from torch import Tensor

from discnn.settings import AugmentSettings


def augment(images: Tensor, left: Tensor, right: Tensor, settings: AugmentSettings) -> Tensor:
    """(images, 3, size, size) at 0-255, in and out. The two views of a pair move alike.

    Were they moved apart, the change between them would no longer be the one that their label names.
    """
    if settings == AugmentSettings():
        return images
    from kornia import enhance, geometry  # slow to import, and the papers' recipes do without

    count, size = len(images), images.shape[-1]

    def draw(largest: float, *shape: int) -> Tensor:
        return (2 * torch.rand(count, *shape, device=images.device) - 1) * largest

    x = images / 255
    if settings.shift or settings.zoom or settings.rotate_degrees or settings.flip:
        scale = (1 + draw(settings.zoom, 1)).repeat(1, 2)
        if settings.flip:
            scale[:, 0] *= torch.where(draw(1) < 0, -1, 1)
        centre = torch.full_like(scale, (size - 1) / 2)
        matrix = geometry.get_rotation_matrix2d(centre, draw(settings.rotate_degrees), scale)
        matrix[:, :, 2] += draw(settings.shift * size, 2)
        matrix[right] = matrix[left]
        x = geometry.warp_affine(x, matrix, (size, size), padding_mode="border")
    if settings.brightness:
        x = enhance.adjust_brightness_accumulative(x, 1 + draw(settings.brightness))
    if settings.contrast:
        x = enhance.adjust_contrast_with_mean_subtraction(x, 1 + draw(settings.contrast))
    if settings.saturation:
        x = enhance.adjust_saturation_with_gray_subtraction(x, 1 + draw(settings.saturation))
    return (x.clamp(0, 1) * 255).contiguous(memory_format=torch.channels_last)
