"""Thumbnails made tile by tile, against Pillow's of the whole image."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from pairs import images, thumbnails
from pairs.errors import InputError

KINDS = ["RGB.jpg", "CMYK.jpg", "RGB.tif", "RGBA.webp", "RGBA.png", "LA.png", "P.png", "1.png", "I;16.png", "I;16B.tif"]


def random_image(rng, mode):
    height, width = rng.integers(10, 200, 2)
    if mode.startswith("I"):
        values = rng.integers(0, 200, (height, width), np.uint16)
        values[0, 0] = 4000  # one tile alone shows that the camera has 12 bits
        return Image.fromarray(values.astype(">u2" if mode.endswith("B") else "<u2"))
    return Image.fromarray(rng.integers(0, 256, (height, width, 4), np.uint8)).convert(mode)


@pytest.mark.parametrize("kind", KINDS)
def test_the_pixels_and_the_mask_are_those_of_the_whole_image(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(thumbnails, "_TILE", 32)
    rng, path = np.random.default_rng(0), tmp_path / kind
    for orientation in range(1, 9):
        (exif := Image.Exif())[0x0112] = orientation
        random_image(rng, path.stem).save(path, exif=exif)
        for side, box in [(16, None), (200, None), (12, (3, 5, 150, 900))]:
            whole, alpha = images.decode(path, side // 2, box), images.read_alpha(path, box)
            whole.thumbnail((side, side))
            pixels, opaque, *_ = thumbnails.read_thumbnail(path, side, box)
            assert np.array_equal(pixels, whole)
            assert np.array_equal(opaque, None if alpha is None else Image.fromarray(alpha >= 128).resize(whole.size))


def test_dark_colour_is_brightened_and_what_cannot_be_read_names_its_file(tmp_path):
    cv2.imwrite(tmp_path / "dark.png", np.full((9, 9, 3), [160, 1600, 4000], np.uint16))
    assert thumbnails.read_thumbnail(tmp_path / "dark.png", 4).pixels[0, 0].tolist() == [250, 100, 10]
    with pytest.raises(InputError, match=r"dark\.png.*outside its 9 x 9"):
        thumbnails.read_thumbnail(tmp_path / "dark.png", 4, (20, 20, 30, 30))


PEAK = """
import re, sys
from pairs.thumbnails import read_thumbnail
peak = lambda: 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
read_thumbnail(sys.argv[1], 64)
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory as Linux gives it")
def test_a_large_transparent_image_on_its_side_is_in_memory_once(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGBA", (4000, 4000)).save(tmp_path / "large.png", exif=exif, compress_level=1)
    used = int(subprocess.check_output([sys.executable, "-c", PEAK, tmp_path / "large.png"]))
    assert 0.5 < used / (4 * 4000**2) < 1.6
