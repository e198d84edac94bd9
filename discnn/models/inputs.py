"""What users hand to a model: paths, PIL images, arrays and tensors."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pairs import images
from pairs.errors import InputError

One = str | Path | np.ndarray | Tensor | Image.Image
Inputs = One | Iterable[One]


def as_list(inputs: Inputs) -> list[One]:
    """One entry an image. An array with four axes is a batch, and one with a single axis lists paths or images."""
    if isinstance(inputs, np.ndarray | Tensor):
        return list(inputs) if inputs.ndim in (1, 4) else [inputs]
    return list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]


def squares(inputs: list[One], framing: images.Framing) -> Iterator[np.ndarray]:
    for one in inputs:
        yield images.load(one, framing) if isinstance(one, str | Path) else images.square(as_image(one), framing)


def as_image(one: object) -> Image.Image:
    """An RGB image from a PIL image, a uint8 array (height, width, 3), or a tensor (3, height, width).

    As in torchvision, a tensor is uint8 from 0 to 255, or floating point from 0 to 1.
    """
    return images.to_rgb(images.as_image(_as_array(one.detach().cpu()) if isinstance(one, Tensor) else one))


def _as_array(image: Tensor) -> np.ndarray:
    if image.ndim not in (2, 3) or (image.ndim == 3 and len(image) not in (1, 3, 4)):
        raise InputError(f"An image tensor must have the shape (3, height, width), not {tuple(image.shape)}.")
    if image.is_floating_point():
        if not ((image >= -1e-3) & (image <= 1 + 1e-3)).all():
            raise InputError(
                f"A floating-point image must run from 0 to 1, and this runs from {image.min():.3g} to "
                f"{image.max():.3g}. Leave out Normalize, which the model does itself, or pass uint8 for 0 to 255."
            )
        image = (255 * image.float()).round().to(torch.uint8)
    return (image.permute(1, 2, 0) if image.ndim == 3 else image).numpy()


def as_tensor(inputs: np.ndarray) -> Tensor:
    """The store's (images, size, size, 3) become channels-last (images, 3, size, size). Features stay as they are."""
    tensor = torch.from_numpy(np.require(inputs, requirements=["C", "W"]))
    return tensor.permute(0, 3, 1, 2) if tensor.ndim == 4 else tensor
