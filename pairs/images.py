"""Reading an image file, the ``Picture`` that holds one, and the square crop that an encoder takes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from pairs.errors import InputError
from pairs.media import is_video

Box = tuple[int, int, int, int]
Intrinsics = tuple[float, float, float, float]

MAX_PIXELS = 250_000_000
_PILLOW_LIMIT = threading.Lock()


class Picture(NamedTuple):
    """An upright image, and what is known of it.

    Attributes:
        pixels: uint8 RGB (height, width, 3).
        mask: Booleans (height, width) that mark the object.
        box: Where the pixels were cut from a larger image, in that image's pixels.
        intrinsics: fx, fy, cx and cy for these pixels. As in OpenCV, the first pixel's middle is (0, 0).
    """

    pixels: np.ndarray
    mask: np.ndarray | None = None
    box: Box | None = None
    intrinsics: Intrinsics | None = None


class Framing(NamedTuple):
    """How an image of any shape becomes a square of ``size`` pixels.

    ``pad`` fills with the colour of the image's border. ``crop`` keeps the central ``crop_share`` of the shorter
    side. ``stretch`` distorts, and ``squash`` does so to the central ``crop_share`` of both sides.
    """

    size: int
    fit: str = "pad"
    crop_share: float = 1.0
    interpolation: str = "bilinear"

    def box(self, width: int, height: int) -> np.ndarray:
        """Left, top, right and bottom of what the square shows of an image of this size."""
        across, down = {
            "crop": (self.crop_share * min(width, height),) * 2,
            "squash": (self.crop_share * width, self.crop_share * height),
            "stretch": (width, height),
            "pad": (max(width, height),) * 2,
        }[self.fit]
        return np.array([width - across, height - down, width + across, height + down]) / 2


def _open_unlimited(path: str | Path) -> Image.Image:
    """Pillow's own limit lies below a 200-megapixel phone photograph. It is a global, so it is put back."""
    with _PILLOW_LIMIT:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            return Image.open(path)
        except UnidentifiedImageError:
            import pillow_heif  # used directly, since registering it would change Pillow for the whole process

            if not pillow_heif.is_supported(path):
                raise
            return pillow_heif.HeifImageFile(path)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


@contextmanager
def opened(path: str | Path) -> Iterator[Image.Image]:
    """``Image.open`` that also reads HEIC, and for which a file that cannot be read is an ``InputError``."""
    try:
        with _open_unlimited(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"more than {MAX_PIXELS:,} pixels")
            yield image
    except UnidentifiedImageError:
        raise InputError(f"Cannot read {path} (not an image)") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path} ({getattr(error, 'strerror', None) or error})") from None


def to_rgb(image: Image.Image, top: int | None = None) -> Image.Image:
    """Upright, 8 bits a channel, with anything transparent laid on white.

    For a part of a 16-bit image, ``top`` is the highest value in the whole.
    """
    if image.mode == "F" or (image.mode == "I" and image.format not in ("PNG", "PPM")):
        raise InputError("its 32-bit pixels have no fixed range; save it with 8 or 16 bits")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip
        values = np.array(image)
        image = Image.fromarray(_eight_bits(values, values.max() if top is None else top))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def as_image(image: object) -> Image.Image:
    """A PIL image as it is, or one made of a uint8 array that is grey, RGB or RGBA."""
    if isinstance(image, Image.Image):
        return image
    if not isinstance(image, np.ndarray):
        raise InputError(f"Expected a path, a NumPy array or a PIL image, not a {type(image).__name__}.")
    if image.dtype != np.uint8 or not image.size or not (image.ndim == 2 or image.shape[2:] in ((1,), (3,), (4,))):
        raise InputError(
            f"An image array must be uint8 RGB of shape (height, width, 3), not {image.dtype} of shape {image.shape}. "
            "Grey and RGBA work too."
        )
    return Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)


def _bits_used(top: int) -> int:
    """Industrial cameras put 8, 10 or 12 bits into the low end of 16, where they would pass for black."""
    return next((bits for bits in (8, 10, 12) if 0 < top < 2**bits), 16)


def _eight_bits(values: np.ndarray, top: int) -> np.ndarray:
    """It overwrites ``values``, to save a copy of them."""
    values >>= _bits_used(top) - 8
    return values.astype(np.uint8, order="C")


def _dark_colour(path: str | Path, image: Image.Image) -> np.ndarray | None:
    """The upright values of a 16-bit RGB file that is nearly black in its upper bytes, which are all Pillow keeps.

    Pillow's ``image`` of such a file is closed, to free its memory.
    """
    if image.mode != "RGB" or not any("RGB;16" in str(tile[3]) for tile in getattr(image, "tile", ())):
        return None
    if np.max(image.getextrema()) >= 16:
        return None
    import cv2

    image.close()
    values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if values is None:
        raise ValueError("its 16-bit pixels cannot be decoded")
    return values[..., ::-1]


def low_bits(path: str | Path) -> int | None:
    """8, 10 or 12 for a 16-bit file that ``decode`` takes to have only so many bits, and None for any other."""
    with opened(path) as image:
        values = np.asarray(image) if image.mode.startswith("I;16") else _dark_colour(path, image)
    return None if values is None or (bits := _bits_used(values.max())) == 16 else bits


@contextmanager
def loaded(path: str | Path, least: int | None = None) -> Iterator[Image.Image]:
    """A file's pixels, for ``to_rgb``. With ``least``, a JPEG is decoded no finer than keeps so many pixels a side."""
    with opened(path) as image:
        if least:
            image.draft(None, (least, least))
        if (dark := _dark_colour(path, image)) is not None:
            dark = _eight_bits(dark, dark.max())
        yield image if dark is None else Image.fromarray(dark)


def decode(path: str | Path, for_size: int | None = None, box: Box | None = None) -> Image.Image:
    """Read an image file, or a ``box`` of it. With ``for_size``, a whole JPEG is decoded no finer than that needs."""
    with loaded(path, 2 * for_size if for_size and box is None else None) as image:
        return crop_to(to_rgb(image), box)


def border(pixels: np.ndarray) -> np.ndarray:
    """The pixels along an image's four edges, in one row."""
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def crop_to(image: Image.Image, box: Box | None) -> Image.Image:
    """What an upright image has inside a box, which may reach past its edges."""
    return image if box is None else image.crop(clipped(box, image.size))


def clipped(box: Box | None, size: tuple[int, int]) -> Box:
    """The part of a box that lies in an image of this width and height. No box means all of it."""
    if box is None:
        return 0, 0, *size
    left, top, right, bottom = max(box[0], 0), max(box[1], 0), min(box[2], size[0]), min(box[3], size[1])
    if left >= right or top >= bottom:
        raise InputError(f"the box {box} lies outside its {size[0]} x {size[1]} pixels")
    return left, top, right, bottom


def square(image: Image.Image, framing: Framing, box: np.ndarray | None = None, fill: int | None = None) -> np.ndarray:
    """A crop for an encoder, uint8 (size, size, 3): a ``box`` of the image, or else what the framing takes of it.

    Beyond the image, the crop has ``fill``, or else the median colour of the image's border.
    """
    size, resample = framing.size, Image.Resampling[framing.interpolation.upper()]
    if box is None and framing.fit == "pad":  # scaled first, which is quicker and is what runs were trained on
        scale = size / max(image.size)
        width, height = (max(1, round(side * scale)) for side in image.size)
        image = image.resize((width, height), resample)
        corner = (size - width) // 2, (size - height) // 2
        return np.asarray(_padded(image, (size, size), corner, fill, np.floor))
    box = framing.box(*image.size) if box is None else box
    left, top, right, bottom = np.ceil(np.maximum(box * [-1, -1, 1, 1] - [0, 0, *image.size], 0)).astype(int).tolist()
    image = _padded(image, (left + image.width + right, top + image.height + bottom), (left, top), fill, np.rint)
    return np.asarray(image.resize((size, size), resample, tuple(box + [left, top] * 2)))


def _padded(
    image: Image.Image, size: tuple[int, int], corner: tuple[int, int], fill: int | None, rounded: np.ufunc
) -> Image.Image:
    if size == image.size:
        return image
    pixels = np.asarray(image)
    median = np.median(border(pixels), axis=0)
    canvas = Image.new(image.mode, size, tuple(np.atleast_1d(rounded(median)).astype(int)) if fill is None else fill)
    canvas.paste(image, corner)
    return canvas


def load(path: str | Path, framing: Framing) -> np.ndarray:
    return square(decode(path, framing.size), framing)


def read_mask(path: str | Path, box: Box | None = None) -> np.ndarray:
    """Booleans (height, width), of the whole mask or a ``box`` of it. Masks are 0 or 1 as often as 0 or 255.

    A coloured palette holds labels, as in Pascal VOC: 0 is the background, and 255 beside other labels is void.
    """
    with opened(path) as image:
        upright = ImageOps.exif_transpose(image)
        mask = np.asarray(upright.convert("L"))
        if upright.mode == "P" and np.ptp(np.asarray(upright.convert("RGB")), axis=2).any():
            labels = np.asarray(upright)
            mask = ((labels > 0) & (labels < 255) if (labels % 255).any() else labels > 0).astype(np.uint8)
        return np.asarray(crop_to(Image.fromarray(mask), box)) > mask.max() // 2


def read_alpha(path: str | Path, box: Box | None = None) -> np.ndarray | None:
    """An image file's opacity as uint8 (height, width), or None if it is opaque all over or is a video."""
    if is_video(str(path)):
        return None
    with opened(path) as image:
        if not image.has_transparency_data:
            return None
        alpha = np.asarray(crop_to(ImageOps.exif_transpose(image).convert("RGBA"), box).getchannel("A"))
    return alpha if alpha.min() < 128 else None


def mask_box(path: str | Path, within: Box | None = None) -> Box:
    """Left, top, right and bottom of what a mask marks, in the whole mask or its crop to ``within``."""
    box = Image.fromarray(read_mask(path, within)).getbbox()
    if box is None:
        raise InputError(f"Cannot crop by {path} (the mask is empty)")
    return box


def crop_around(image: Image.Image, box: Box, side: int) -> Image.Image:
    """A square of ``side`` pixels centred on ``box``, moved as little as keeps it inside the image."""
    left = max(0, min((box[0] + box[2] - side) // 2, image.width - side))
    top = max(0, min((box[1] + box[3] - side) // 2, image.height - side))
    return image.crop((left, top, min(left + side, image.width), min(top + side, image.height)))
