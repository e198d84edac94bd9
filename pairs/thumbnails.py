"""A small, upright RGB copy of an image, made tile by tile so that a huge image is in memory only once.

The pixels are exactly those of ``images.to_rgb`` followed by Pillow's ``thumbnail``. They must stay so, because a
gallery recognises the views that it already has by their pixels.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from pairs import images
from pairs.images import Box, Picture

_TILE = 512
_Turn = Image.Transpose
# For each EXIF orientation: what sets it upright, and whether that reverses the stored columns and the stored rows.
_ORIENTATIONS = {
    2: (_Turn.FLIP_LEFT_RIGHT, True, False),
    3: (_Turn.ROTATE_180, True, True),
    4: (_Turn.FLIP_TOP_BOTTOM, False, True),
    5: (_Turn.TRANSPOSE, False, False),
    6: (_Turn.ROTATE_270, False, True),
    7: (_Turn.TRANSVERSE, True, True),
    8: (_Turn.ROTATE_90, True, False),
}


def read_thumbnail(path: str | Path, side: int, box: Box | None = None) -> Picture:
    """An image file, or a ``box`` of it, at no more than ``side`` pixels a side. What is opaque is its mask."""
    with images.loaded(path, side if box is None else None) as image:
        return thumbnail(image, side, box)


def thumbnail(image: Image.Image, side: int, box: Box | None = None) -> Picture:
    """The same for an image in memory, which is left as it is."""
    upright = _Upright(image, box)
    opaque, is_all_opaque = Image.new("1", upright.size, None), True  # no memory is used until it is written
    for corner, tile in upright.tiles() if image.has_transparency_data else ():
        marked = np.asarray(tile.convert("RGBA").getchannel("A")) >= 128
        opaque.paste(Image.fromarray(marked), corner)
        is_all_opaque &= bool(marked.all())
    opaque.thumbnail((side, side))

    # As Pillow does: average whole blocks of pixels down to twice the final size, and resample from there.
    across, down = (max(1, whole // small // 2) for whole, small in zip(upright.size, opaque.size, strict=True))
    width, height = upright.size[0] / across, upright.size[1] / down
    reduced = Image.new("RGB", (int(np.ceil(width)), int(np.ceil(height))))
    is_deep = image.mode.startswith("I")
    top = max(np.asarray(tile).max() for _, tile in _Upright(image).tiles()) if is_deep else None
    for (x, y), tile in upright.tiles(across, down):
        reduced.paste(images.to_rgb(tile, top).reduce((across, down)), (x // across, y // down))
    small = reduced.resize(opaque.size, Image.Resampling.BICUBIC, (0, 0, width, height))
    return Picture(np.asarray(small), None if is_all_opaque else np.asarray(opaque), box)


class _Upright:
    """An image as its EXIF orientation shows it, cut to a box, without a copy of its pixels."""

    def __init__(self, image: Image.Image, box: Box | None = None) -> None:
        image.load()  # a TIFF turns itself while it loads
        self._image, self._orientation = image, image.getexif().get(ExifTags.Base.Orientation, 1)
        self._is_on_its_side = self._orientation in (5, 6, 7, 8)
        self._box = images.clipped(box, image.size[::-1] if self._is_on_its_side else image.size)
        self.size = self._box[2] - self._box[0], self._box[3] - self._box[1]

    def tiles(self, across: int = 1, down: int = 1) -> Iterator[tuple[tuple[int, int], Image.Image]]:
        """Each tile's top left corner and pixels. Tiles hold whole blocks of ``across`` by ``down`` pixels."""
        left, top, right, bottom = self._box
        width, height = (max(1, _TILE // block) * block for block in (across, down))
        for y in range(top, bottom, height):
            for x in range(left, right, width):
                yield (x - left, y - top), self._crop(x, y, min(x + width, right), min(y + height, bottom))

    def _crop(self, left: int, top: int, right: int, bottom: int) -> Image.Image:
        turn, reverses_columns, reverses_rows = _ORIENTATIONS.get(self._orientation, (None, False, False))
        if self._is_on_its_side:
            left, top, right, bottom = top, left, bottom, right
        if reverses_columns:
            left, right = self._image.width - right, self._image.width - left
        if reverses_rows:
            top, bottom = self._image.height - bottom, self._image.height - top
        tile = self._image.crop((left, top, right, bottom))
        tile = tile if turn is None else tile.transpose(turn)
        tile.format = self._image.format
        tile.info = {key: value for key, value in tile.info.items() if key == "transparency"}  # no orientation now
        return tile
