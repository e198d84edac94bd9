"""A view's picture as the parts that a gallery stores of it, and back.

``thumbnail`` is a JPEG of up to 256 pixels a side. ``pixels`` is a JPEG of the whole picture, and is left out where
the thumbnail is as large. ``mask`` is one bit for each pixel of the whole picture, and empty if none was given.
"""

import io
import zlib
from collections.abc import Mapping

import numpy as np
from PIL import Image

from pairs.images import Picture

PICTURE_PARTS = ("thumbnail", "pixels", "mask")
THUMBNAIL_SIDE = 256
LONGEST_SIDE = 640


def parts_of(picture: Picture, is_render: bool = False) -> dict[str, bytes]:
    """A render can be made again from its mesh, so it is kept only as a thumbnail."""
    image = Image.fromarray(picture.pixels)
    parts = {"mask": zlib.compress(bits_of(picture.mask))}
    if not is_render and max(image.size) > THUMBNAIL_SIDE:
        parts["pixels"] = _jpeg(image, quality=95, subsampling=0)
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return parts | {"thumbnail": _jpeg(image, quality=88)}


def bits_of(mask: np.ndarray | None) -> bytes:
    return b"" if mask is None else np.packbits(mask).tobytes()


def stored_bits(parts: Mapping[str, bytes]) -> bytes:
    """The bits of the mask, of which there are none if it was not given or not kept."""
    return zlib.decompress(parts["mask"]) if "mask" in parts else b""


def _jpeg(image: Image.Image, **options: int) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


def picture_of(parts: Mapping[str, bytes]) -> Picture:
    """Formats 1 and 2 kept only the thumbnail. Format 2 kept the mask too, but not its size."""
    image = Image.open(io.BytesIO(parts.get("pixels") or parts["thumbnail"]))
    length = len(bits := stored_bits(parts))
    sizes = [image.size] if length == _bytes_of_mask(*image.size) else _whole_sizes(image.size, length)
    if len(sizes) != 1:
        return Picture(np.asarray(image))
    mask = Image.fromarray(mask_of(bits, sizes[0][::-1])).convert("L")
    return Picture(np.asarray(image), np.asarray(mask.resize(image.size, Image.Resampling.BOX)) >= 128)


def mask_of(bits: bytes, shape: tuple[int, ...]) -> np.ndarray:
    """The mask of a picture whose pixels have this shape."""
    return np.unpackbits(np.frombuffer(bits, np.uint8), count=shape[0] * shape[1]).reshape(shape[:2]) > 0


def is_scaled_down(parts: Mapping[str, bytes]) -> bool:
    """Whether only a thumbnail is left of a picture that was larger, as far as can be told."""
    return "pixels" not in parts and max(Image.open(io.BytesIO(parts["thumbnail"])).size) == THUMBNAIL_SIDE


def _bytes_of_mask(width: int, height: int) -> int:
    return (width * height + 7) // 8


def _whole_sizes(thumbnail: tuple[int, int], length: int) -> list[tuple[int, int]]:
    """The sizes of picture that have a thumbnail of this size and a mask of so many bytes."""
    if not length:
        return []
    sizes = []
    for width in range(1, LONGEST_SIDE + 1):
        for height in range((8 * length - 8) // width + 1, min(8 * length // width, LONGEST_SIDE) + 1):
            (image := Image.new("1", (width, height))).thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
            if image.size == thumbnail:
                sizes.append((width, height))
    return sizes
