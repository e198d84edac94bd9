import numpy as np
import pytest
from PIL import Image

from pairs import images
from pairs.errors import InputError
from pairs.images import Framing
from pairs.readers import read_source
from pairs.store import pack
from tests.toys import save


def pixels(path):
    return np.asarray(images.decode(path), float)


def test_an_exif_rotated_photo_is_upright(real):
    upright, turned = (images.load(real / f"odd-images/Landscape_{n}.jpg", Framing(64)).astype(float) for n in (1, 6))
    assert np.abs(upright - turned).mean() < 3


@pytest.mark.parametrize("name", ["basn0g08.png", "basn0g16.png", "basn3p08.png", "pix_cmyk.jpg", "Landscape_6.jpg"])
def test_odd_images_agree_with_another_decoder(real, name):
    import cv2

    other = cv2.imread(str(real / "odd-images" / name), cv2.IMREAD_COLOR)[..., ::-1]
    assert np.abs(pixels(real / "odd-images" / name) - other).mean() < 2


@pytest.mark.parametrize("name", ["basn6a08.png", "tbbn3p08.png"])
def test_transparency_is_laid_on_white(real, name):
    rgba = np.asarray(Image.open(real / "odd-images" / name).convert("RGBA"), float)
    alpha = rgba[..., 3:] / 255
    assert alpha.min() == 0
    assert np.abs(pixels(real / "odd-images" / name) - (alpha * rgba[..., :3] + (1 - alpha) * 255)).max() <= 1


@pytest.mark.parametrize(("fit", "side"), [("pad", (10, 10)), ("crop", (20, 20)), ("stretch", (20, 10))])
def test_only_stretch_distorts(fit, side):
    wide = np.full((40, 80, 3), 200, np.uint8)
    wide[10:30, 30:50] = 0
    dark = images.square(Image.fromarray(wide), Framing(40, fit))[..., 0] < 100
    assert (dark.any(axis=1).sum(), dark.any(axis=0).sum()) == side


def test_a_truncated_or_huge_image_is_refused(tmp_path, monkeypatch):
    file = save(tmp_path / "a.jpg", np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
    with monkeypatch.context() as patch, pytest.raises(InputError, match="more than 4,095 pixels"):
        patch.setattr(images, "MAX_PIXELS", 4095)
        images.decode(file)
    file.write_bytes(file.read_bytes()[:1500])
    with pytest.raises(InputError, match=r"a\.jpg.*truncated"):
        images.decode(file)


def test_full_rgbd_frames_are_cropped_where_the_datasets_own_crops_lie(real):
    full = read_source(real / "rgbd-sample/full").manifest
    for row, packed in zip(full.itertuples(), pack(full, Framing(64)).images, strict=True):
        frame, mask = Image.open(row.path).convert("RGB"), np.asarray(Image.open(row.mask))
        ys, xs = np.nonzero(mask)
        side = max(np.ptp(xs), np.ptp(ys)) + 1
        left, top = (xs.min() + xs.max() + 1 - side) // 2, (ys.min() + ys.max() + 1 - side) // 2
        expected = frame.crop((left, top, left + side, top + side)).resize((64, 64), Image.Resampling.BILINEAR)
        assert np.array_equal(packed, expected)
        crop = Image.open(row.path.replace("/full/", "/cropped/").replace(".png", "_crop.png"))
        with open(row.path.replace(".png", "_loc.txt")) as file:  # noqa: PTH123
            x, y = map(int, file.read().split(","))
        assert x <= left + side / 2 <= x + crop.width and y <= top + side / 2 <= y + crop.height


def test_a_video_is_cropped_at_one_scale(tmp_path):
    for frame, side in ((1, 8), (6, 16)):
        square = np.zeros((40, 60), np.uint8)
        square[12 : 12 + side, 30 : 30 + side] = 255
        save(tmp_path / f"cup_1_1_{frame}.png", square)
        save(tmp_path / f"cup_1_1_{frame}_mask.png", square)
    save(tmp_path / "cup_1_1_11.png")
    source = read_source(tmp_path)
    assert "cup_1_1_11.png" in source.problems[0]
    assert [(image[..., 0] > 127).sum() for image in pack(source.manifest, Framing(16)).images] == [64, 256]


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_pixels_with_no_fixed_range_are_refused_and_not_read_as_black(tmp_path, dtype):
    with pytest.raises(InputError, match=r"a\.tif.*8 or 16 bits"):
        images.decode(save(tmp_path / "a.tif", np.ones((4, 4), dtype)))


def test_a_box_past_the_edge_is_filled_with_the_borders_colour_or_the_given_one():
    pixels = np.pad(np.full((4, 4, 3), 200, np.uint8), [(2, 2), (2, 2), (0, 0)], constant_values=30)
    for fill, outside in ((None, 30), (0, 0)):
        expected = np.pad(pixels[:, :6], [(0, 0), (2, 0), (0, 0)], constant_values=outside)
        found = images.square(Image.fromarray(pixels), Framing(8), np.array([-2, 0, 6, 8]), fill)
        assert np.array_equal(found, expected)
