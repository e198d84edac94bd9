"""An image on a mesh."""

from dataclasses import dataclass, field

import cv2
import numpy as np

_BORDERS = {"repeat": cv2.BORDER_WRAP, "clamp": cv2.BORDER_REPLICATE, "mirror": cv2.BORDER_REFLECT}
_ROW = 1024  # cv2.remap takes fewer than 32,767 points a side


@dataclass(frozen=True, eq=False)
class Texture:
    """sRGB ``pixels``, of which one is ``texel`` long on the mesh. ``wrap`` is repeat, clamp or mirror."""

    pixels: np.ndarray
    texel: float
    wrap: str = "repeat"
    _mipmaps: dict[int, "Texture"] = field(default_factory=dict, init=False, repr=False)

    def reduced(self, length: float) -> "Texture":
        """The mipmap whose texels are the longest within ``length``. They are half an octave apart."""
        if (level := int(2 * np.log2(max(length / self.texel, 1)))) == 0:
            return self
        if level not in self._mipmaps:
            scale = 2 ** (level / 2)
            width, height = (max(round(side / scale), 1) for side in self.pixels.shape[1::-1])
            pixels = cv2.resize(self.pixels, (width, height), interpolation=cv2.INTER_AREA)
            self._mipmaps[level] = Texture(pixels, self.texel * scale, self.wrap)
        return self._mipmaps[level]

    def sample(self, uv: np.ndarray) -> np.ndarray:
        """The (count, 3) colours at (count, 2) coordinates, interpolated bilinearly."""
        uv = uv.clip(0, 1) if self.wrap == "clamp" else uv % 2
        places = np.zeros((2, len(uv) // _ROW + 1, _ROW), np.float32)
        places.reshape(2, -1)[:, : len(uv)] = (uv * self.pixels.shape[1::-1] - 0.5).T
        colours = cv2.remap(self.pixels, places[0], places[1], cv2.INTER_LINEAR, borderMode=_BORDERS[self.wrap])
        return colours.reshape(-1, 3)[: len(uv)]
