import shutil

import numpy as np
import pytest

from tests.toys import inspect, save


def problems(folder, header, rows, **options):
    (folder / "m.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return inspect(folder / "m.csv", **options)


def test_a_clean_source_has_no_problem(toys):
    found = inspect(toys / "views.csv")
    assert (found["problems"], found["pose_unevenness"]) == ([], 0)


@pytest.mark.parametrize(("split", "complaint"), [("test", "two splits"), ("train", "duplicates")])
def test_a_copy_is_found_by_its_pixels(tmp_path, split, complaint):
    pixels = np.random.default_rng(0).integers(256, size=(2, 8, 8, 3), dtype=np.uint8)
    for name, picture in {"a.png": pixels[0], "b.png": pixels[1], "copy.bmp": pixels[0]}.items():
        save(tmp_path / name, picture)
    (found,) = problems(tmp_path, "path,object,split", ["a.png,1,train", "b.png,2,test", f"copy.bmp,3,{split}"])[
        "problems"
    ]
    assert complaint in found and "a.png = " in found and "copy.bmp" in found and "b.png" not in found


def test_unevenness_is_cramers_v(tmp_path):
    cells = [("cup", "front")] * 9 + [("cup", "side")] + [("dog", "front")] + [("dog", "side")] * 9
    rows = [f"{number}.png,{category},{pose}" for number, (category, pose) in enumerate(cells)]
    found = problems(tmp_path, "path,category,pose", rows, decode=False)
    assert found["pose_unevenness"] == (9 * 9 - 1 * 1) / 10**2
    assert "cup at side (1), dog at front (1)" in found["problems"][0]


def test_the_page_draws_every_cell_and_label_and_keeps_text_as_text(toys, tmp_path, command):
    shutil.copytree(toys, tmp_path / "set")
    manifest = tmp_path / "set/views.csv"
    manifest.write_text(manifest.read_text().replace(",red,", ",<script>red,"))
    assert command("inspect", manifest, "--out", tmp_path / "data.html")[0] == 0
    page = (tmp_path / "data.html").read_text(encoding="utf-8")
    assert page.count("<img") == 3 * 6 + 3 * 2 + 12 * (1 + 8)  # cells, pairs, and each object with its synthetic views
    assert "&lt;script&gt;red" in page and "<script>" not in page
    (tmp_path / "mine.html").write_text("mine")
    assert command("inspect", manifest, "--out", tmp_path / "mine.html")[0] == 2
    assert (tmp_path / "mine.html").read_text() == "mine"


def test_every_unreadable_file_is_listed(tmp_path):
    assert len(problems(tmp_path, "path", [f"{number}.png" for number in range(12)])["unreadable"]) == 12


def test_a_shops_file_names_are_not_taken_for_eth80(tmp_path):
    for number in range(4):
        save(tmp_path / f"bags/red/sku101-001-00{number}.jpg")
    assert inspect(tmp_path, decode=False)["format"] == "folders"
