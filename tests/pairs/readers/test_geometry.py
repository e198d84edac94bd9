import numpy as np
import pytest
from PIL import Image

from pairs.errors import InputError
from pairs.images import Framing, read_mask
from pairs.io.tables import write_table
from pairs.manifest import boxes, has_orientation, image_names
from pairs.readers import read_source
from pairs.readers.spreadsheet import for_storing, read_stored
from pairs.rotations import orientations
from pairs.store import pack


def read(folder, header, *rows):
    lines = [f"path,object,{header}", *(f"{number}.png,cup,{row}" for number, row in enumerate(rows))]
    (folder / "m.csv").write_text("\n".join(lines))
    return read_source(folder / "m.csv")


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("qw,qx,qy,qz", "0.71,0,0.71,0", "1,0,0,"),
        ("qw,qx,qy,qz", "1,0,0,0", "1,1,0,0"),
        ("x0,y0,x1,y1", "-3,0,9.5,9", "9,0,5,9"),
        ("x0,y0,x1,y1", "0,0,9,9", "0,0,9,"),
        ("x0,y0,x1,y1", "0,0,9,9", "0,0,0.5,1"),
        ("roll,azimuth", "5°,0", "left,0"),
        ("symmetry", "z:inf; x:2", "round"),
    ],
)
def test_a_bad_row_is_named_and_an_empty_one_is_not_bad(tmp_path, header, good, bad):
    assert not read(tmp_path, header, good, "n/a").problems
    with pytest.raises(InputError, match=f"row 3: {header.split(',')[0]}"):
        read(tmp_path, header, good, bad)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("roll", "7"),
        ("roll,azimuth", "Kodak 3,0"),
        ("symmetry", "bilateral"),
        ("x0,y0", "4,5"),
        ("x0,y0,x1,y1", "a,b,c,d"),
        ("qx,qy", "yes,no"),
        ("qw,qx,qy,qz", "3,4,1,5"),
    ],
)
def test_columns_with_another_meaning_step_aside(tmp_path, header, row):
    found, name = read(tmp_path, header, row, row), header.split(",")[0]
    assert name not in found.manifest and found.manifest[f"{name} (unmapped)"][0] == row.split(",")[0]
    assert f"'{name}'" in found.problems[0]


def test_a_stored_split_uses_the_columns_only_if_it_says_so(tmp_path):
    found = read(tmp_path, "qw,qx,qy,qz,x0,y0,x1,y1", "1,0,0,0,0,0,4,4")
    assert found.scheme == "neighbours"
    write_table(for_storing(found.manifest), tmp_path / "split.csv")
    assert read_stored(tmp_path / "split.csv")[list(found.manifest)].equals(found.manifest)
    earlier = read_stored(tmp_path / "m.csv")
    assert boxes(earlier) == [None] and not has_orientation(earlier)


def test_boxes_of_one_upright_image_are_decoded_and_cached_apart(tmp_path):
    upright = np.random.default_rng(0).integers(256, size=(8, 12, 3), dtype="u1")
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "a.png", exif=exif)
    Image.fromarray(np.pad(np.ones((4, 4), bool), ((2, 2), (7, 1)))).save(tmp_path / "mask.png")
    rows = ["a.png,8,4,20,20,,", "a.png,0,1,4,5,,", "a.png,6,1,12,8,mask.png,mask", "a.png,12,0,16,4,,"]
    (tmp_path / "m.csv").write_text("\n".join(["path,x0,y0,x1,y1,mask,crop", *rows]))
    manifest = read_source(tmp_path / "m.csv").manifest
    store = pack(manifest, Framing(4))
    assert np.array_equal(store.images[:3], [upright[1:5, :4], upright[2:6, 7:11], upright[4:, 8:]])
    assert "a.png (the box (12, 0, 16, 4) lies outside" in store.failures[3] and image_names(manifest).is_unique
    assert read_mask(tmp_path / "mask.png", boxes(manifest)[1]).shape == (7, 6)
    assert np.array_equal(pack(manifest.assign(y0=0.0, y1=4.0), Framing(4)).images[0], upright[:4, :4])


def sideways(path):
    """200 x 100 pixels once it is upright."""
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (100, 200)).save(path, exif=exif)


def test_boxes_that_are_shares_of_the_upright_image_become_pixels(tmp_path):
    sideways(tmp_path / "0.png")
    rows = ["0,0,0.35,1", ",,,", "0.35,0.07,1,0.5"]
    with pytest.raises(InputError, match=r"row 4: .*shares of an image that cannot be read .*2\.png"):
        read(tmp_path, "x0,y0,x1,y1", *rows)
    Image.new("RGB", (20, 100)).save(tmp_path / "2.png")
    found = read(tmp_path, "x0,y0,x1,y1", *rows)
    assert boxes(found.manifest) == [(0, 0, 70, 100), None, (7, 7, 20, 50)] and "shares" in found.problems[0]


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        ("x0,y0,x1,y1", ["0,0,30,90", "30,0,30,90", "60,0,30,90"], "row 3, 4: .*width and height"),
        ("x0,y0,x1,y1", ["0.2,0.5,0.3,0.9", "0.5,0.5,0.3,0.9"], "row 3: .*width and height"),
        ("x,y,width,height", ["0,0,30,90", "30,0,30,90"], "'x', 'y', 'width', 'height' cannot be read as a box"),
        ("x0,y0,x1,y1", ['0,"1,020",30.5,"1,220"'], "row 2 .*thousands"),
        ("x0,y0,x1,y1", ["0,0,9,9", "0,1.020,30,1.220"], "row 3 .*thousands"),
        ("bbox", ['"[0,0,30,90]"', '"[30,0,30,90]"'], "'bbox' cannot be read as a box"),
    ],
)
def test_boxes_in_another_form_are_named_as_the_cause(tmp_path, header, rows, cause):
    lines = [f"path,object,{header}", *(f"shelf.png,p{number},{row}" for number, row in enumerate(rows))]
    (tmp_path / "m.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=cause):
        read_source(tmp_path / "m.csv")


@pytest.mark.parametrize(("name", "value"), [("fx", 100), ("fy", 100), ("fov", 90)])
def test_a_lens_without_a_principal_point_has_it_in_the_middle(tmp_path, name, value):
    sideways(tmp_path / "0.png")
    manifest = read(tmp_path, f"qw,qx,qy,qz,x0,y0,x1,y1,{name}", f"1,0,0,0,170,45,180,55,{value}").manifest
    assert orientations(manifest)[0, 2] == pytest.approx([0.6, 0, 0.8])  # 75 pixels across, and 100 forward
