"""The training images as RGBA, with the object's mask as alpha."""

from functools import lru_cache

import cv2
import numpy as np
from PIL import Image

from discnn.data.dataset import Data
from pairs import images
from pairs.manifest import boxes, column
from pairs.outline import outline

_MOST_KEPT = 50_000


class Cutouts:
    """``cutouts[row]`` is uint8 (size, size, 4). Alpha comes from a mask file, the image's alpha, or its backdrop."""

    def __init__(self, data: Data, framing: images.Framing) -> None:
        self._data, self._framing, self._boxes = data, framing, boxes(data.manifest)
        self._has_mask = column(data.manifest, "mask").notna().to_numpy()
        self._packed_outline = lru_cache(_MOST_KEPT)(self._find_outline)

    def __getitem__(self, row: int) -> np.ndarray:
        pixels = self._data.store.images[row]
        inside = np.unpackbits(self._packed_outline(int(row)), count=pixels[..., 0].size).reshape(pixels.shape[:2])
        cutout = cv2.cvtColor(np.asarray(pixels), cv2.COLOR_RGB2RGBA)
        return cv2.insertChannel(255 * inside, cutout, 3)

    def _find_outline(self, row: int) -> np.ndarray:
        mask = None
        if self._data.masks is not None and self._has_mask[row]:
            mask = self._data.masks.images[row, ..., 0]
        elif (alpha := images.read_alpha(self._data.manifest["path"].iloc[row], self._boxes[row])) is not None:
            mask = images.square(Image.fromarray(alpha).convert("RGB"), self._framing)[..., 0]
        inside = outline(self._data.store.images[row], None if mask is None else mask > mask.max() // 2).view(np.uint8)
        # The outline's outermost pixels are part backdrop, and their halo would give the object away.
        eroded = cv2.erode(inside, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        return np.packbits((eroded if 2 * eroded.sum() > inside.sum() else inside) > 0)
