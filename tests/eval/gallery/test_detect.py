import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pycocotools.coco import COCO

from discnn.gallery import detection
from discnn.gallery.answers import Detection
from discnn.gallery.export import REQUIREMENTS
from pairs.errors import InputError
from pairs.images import Picture
from pairs.manifest import BOX
from pairs.readers.scenes import read_scenes, read_whole_images
from tests.discnn.gallery.shelves import find_colours, scene, stand_in, write_video
from tests.discnn.gallery.shop import new_gallery
from tests.discnn.gallery.test_export import BARE
from tests.toys import save

PRODUCTS = [("p0", [10, 20, 50, 90]), ("p0", [60, 20, 100, 90]), ("p1", [120, 100, 200, 180])]
PRODUCTS += [("other", [230, 30, 290, 110]), ("p2", [300, 180, 306, 186])]


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    return new_gallery(tmp_path_factory.mktemp("detect") / "shop", range(4))


@pytest.fixture
def shop(untrained, monkeypatch):
    stand_in(monkeypatch)
    return untrained


@pytest.fixture
def shelf(tmp_path):
    save(tmp_path / "photos/shelf.png", scene(PRODUCTS))
    return tmp_path / "photos/shelf.png"


def printed(command, *arguments):
    code, out, said = command(*arguments, "--json")
    assert code == 0, said
    return json.loads(out)


def boxes(result):
    return sorted(one["box"] for one in result["detections"])


def test_an_untrained_gallery_names_the_command(untrained, shelf, command):
    for arguments in ("detect", untrained.folder, shelf), ("evaluate", untrained.folder, shelf.parent, "--detect"):
        code, _, said = command(*arguments)
        assert code == 2 and "gallery train" in said


def test_people_see_the_known_first_and_no_doubtful_box(shop, shelf, command):
    assert command("detect", shop.folder, shelf)[1].splitlines() == [
        f"{shelf}  3 known, 1 unknown",
        "  p0  90.0%  box 10 20 50 90",
        "  p0  90.0%  box 60 20 100 90",
        "  p1  90.0%  box 120 100 200 180",
        "  unknown  box 230 30 290 110  (nearest: p0, 14.5%)",
        "",
        "Counts",
        "    2  p0",
        "    1  p1",
    ]
    [result] = printed(command, "detect", shop.folder, shelf.parent)
    assert result["counts"] == {"p0": 2, "p1": 1} and boxes(result) == sorted(box for _, box in PRODUCTS)
    assert [result] == shop.detect(shelf) and result["size"] == [320, 200]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize(("orientation", "turn"), [(1, 0), (3, 180), (6, 90), (8, 270)])
def test_boxes_and_intrinsics_follow_the_upright_original(shop, tmp_path, monkeypatch, suffix, orientation, turn):
    seen = []
    stand_in(monkeypatch, lambda *given: seen.append(given[2]) or find_colours(*given))
    monkeypatch.setattr(detection, "LONGEST_SIDE", 320)
    (exif := Image.Exif())[0x0112] = orientation
    large = Image.fromarray(scene(PRODUCTS[:3]).repeat(4, 0).repeat(4, 1))
    large.rotate(turn, expand=True).save(file := tmp_path / f"large{suffix}", exif=exif)
    with Image.open(file) as opened:
        results = shop.detect([file, opened], intrinsics=(1000, 1200, 639.5, 401.5))
    for result, picture in zip(results, seen, strict=True):
        assert result.size == [1280, 800] and picture.pixels.shape == (200, 320, 3)
        assert np.allclose(boxes(result), [np.multiply(box, 4) for _, box in PRODUCTS[:3]], atol=4)
        assert picture.intrinsics == pytest.approx((250, 300, 159.5, 100))


def test_a_picture_keeps_its_own_intrinsics(shop):
    picture = Picture(scene(PRODUCTS), intrinsics=(300, 300, 160, 100))
    assert shop.detect(picture)[0].intrinsics == [300, 300, 160, 100] and not shop.detect(picture, "none")[0].intrinsics


def test_an_unreadable_file_is_an_error_alone_and_a_warning_in_a_folder(shop, shelf, command, tmp_path):
    for name in ("broken.jpg", "broken.mp4"):
        (shelf.parent / name).write_bytes(b"nothing")
        code, _, said = command("detect", shop.folder, shelf.parent / name)
        assert code == 2 and name in said
    code, out, said = command("detect", shop.folder, shelf.parent, "--out", tmp_path / "page.html")
    assert code == 0 and "3 known" in out and "broken.jpg" in said and "broken.mp4" in said
    assert "broken.jpg" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_the_page_draws_what_people_see_and_overwrites_only_itself(shop, shelf, command, tmp_path):
    for _ in range(2):
        assert command("detect", shop.folder, shelf, "--out", tmp_path / "page.html")[0] == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert sorted(re.findall(r"translate\((\d+)\.0 (\d+)\.0\)", page)) == [
        ("10", "20"),
        ("120", "100"),
        ("230", "30"),
        ("60", "20"),
    ]
    assert re.findall(r"<td>(p\d)<small>.*<b>(\d)</b>", page) == [("p0", "2"), ("p1", "1")]
    for flag, name in ("--out", "own.html"), ("--coco", "own.json"), ("--bop", "own.csv"), ("--bop", "own.json"):
        (tmp_path / name).write_text("the user's own")
        code, _, said = command("detect", shop.folder, shelf, flag, tmp_path / name)
        assert code == 2 and f"{flag} {tmp_path / name}" in said and (tmp_path / name).read_text() == "the user's own"


def test_an_export_follows_a_video_and_writes_every_file_without_torch(untrained, tmp_path):
    standing_in = """import tests.discnn.gallery.shelves as own
own.detection.detect, own.detection.check_trained = own.find_colours, id
cli.main()"""
    files = ["--out", tmp_path / "a.html", "--xlsx", tmp_path / "a.xlsx", "--coco", tmp_path / "a.json"]
    asked = ["detect", untrained.folder, write_video(tmp_path / "a.avi", [scene(PRODUCTS)] * 3), *files]
    program = [sys.executable, "-c", BARE.replace("cli.main()", standing_in), " ".join(REQUIREMENTS)]
    ended = subprocess.run([*program, *asked], capture_output=True, text=True, cwd=Path(__file__).parents[3])
    assert not ended.returncode and "2 frames  3 known" in ended.stdout, ended.stderr


# What the scene's labels say: the second p0 is a p3, the p1 is not labelled, and a p1 is labelled on the bare wall.
LABELS = [PRODUCTS[0], ("P3", PRODUCTS[1][1]), PRODUCTS[3], ("p1", [10, 120, 60, 190])]
EXPECTED = {"map": 1 / 3, "map_50": 1 / 3, "box_ap_50": 76 / 101, "count_error": 1, "photographs": 2}
EXPECTED |= {"true_boxes": 4, "unlisted_boxes": 1, "right": 1, "wrong_names": 1, "missed": 1, "false_finds": 1}


def as_manifest(folder):
    rows = [("photos/shelf.png", name, *box) for name, box in LABELS] + [("photos/empty.png", *[None] * 5)]
    pd.DataFrame(rows, columns=["path", "object", *BOX]).to_csv(folder / "boxes.csv", index=False)
    return folder / "boxes.csv"


def as_coco(folder, scale=1, **changes):
    names = list(dict(LABELS))
    images = [{"id": 7, "file_name": "shelf.png"}, {"id": 0, "file_name": "empty.png"}]
    content = {
        "images": [one | {"width": 320 * scale, "height": 200 * scale} for one in images],
        "categories": [{"id": 10 + place, "name": name} for place, name in enumerate(names)],
        "annotations": [
            {"id": id, "image_id": 7, "category_id": 10 + names.index(name)}
            | {"bbox": [scale * side for side in (x0, y0, x1 - x0, y1 - y0)]}
            for id, (name, (x0, y0, x1, y1)) in enumerate(LABELS)
        ],
    }
    for key, change in changes.items():
        content[key][0] |= change
    (folder / "annotations").mkdir(exist_ok=True)
    (file := folder / "annotations/instances_photos.json").write_text(json.dumps(content), encoding="utf-8-sig")
    return file


@pytest.fixture
def labelled(shelf, tmp_path):
    save(tmp_path / "photos/empty.png", scene([]))
    return tmp_path


@pytest.mark.parametrize("write", [as_manifest, as_coco, lambda folder: as_coco(folder, scale=3)])
def test_every_format_gives_the_scores_worked_by_hand(shop, labelled, command, write):
    scores = printed(command, "evaluate", shop.folder, source := write(labelled), "--detect")
    assert {key: scores[key] for key in EXPECTED} == pytest.approx(EXPECTED)
    assert shop.evaluate(source, detect=True) == scores
    assert sorted(sum(one["counts"].values()) for one in printed(command, "detect", shop.folder, source)) == [0, 3]


def test_the_evaluation_page_shows_each_kind_of_mistake(shop, labelled, command):
    code, out, _ = command("evaluate", shop.folder, as_manifest(labelled), "--detect", "--out", labelled / "page.html")
    page = (labelled / "page.html").read_text(encoding="utf-8")
    assert code == 0 and re.search(r"map_50 +0\.3333", out)
    assert re.findall(r'class="shots ([\w-]+)"', page) == ["wrong-names", "misses", "false-finds"]
    assert "✗ p0" in page and "✓ p3" in page and "shelf.png" in page


@pytest.mark.parametrize("row", ["photos/empty.png,p0,1,1,9,9", "photos/shelf.png,,10,20,50,90"])
def test_the_evaluation_page_needs_no_detections_and_no_names(shop, labelled, command, row):
    (labelled / "one.csv").write_text(f"path,object,x0,y0,x1,y1\n{row}\n")
    scores = printed(
        command, "evaluate", shop.folder, labelled / "one.csv", "--detect", "--out", labelled / "page.html"
    )
    assert (scores["map"], round(scores["box_ap_50"])) == ((0, 0) if "empty" in row else (None, 1))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"images": {"width": 200, "height": 320}}, "EXIF"),
        ({"images": {"id": 0}}, "same id"),
        ({"annotations": {"image_id": 99}}, "image_id 99"),
        ({"annotations": {"bbox": [1, 2, -3, 4]}}, "width and height"),
        ({"annotations": {"bbox": [0.1, 0.2, 0.3, 0.4]}}, "in pixels"),
    ],
)
def test_a_bad_coco_file_names_the_cause(shop, labelled, changes, cause):
    with pytest.raises(InputError, match=cause):
        shop.evaluate(as_coco(labelled, **changes), detect=True)


def test_photographs_without_boxes_cannot_be_scored(shop, shelf):
    for source in shelf, shelf.parent:
        with pytest.raises(InputError, match="no true boxes"):
            shop.evaluate(source, detect=True)


def test_a_coco_file_keeps_its_sources_ids_and_can_be_read_again(shop, labelled, command):
    out = labelled / "out/found.json"
    assert command("detect", shop.folder, as_coco(labelled), "--coco", out)[0] == 0
    found = COCO(out)
    assert {name["name"]: id for id, name in found.cats.items()} == {
        "p0": 10,
        "p3": 11,
        "other": 12,
        "p1": 13,
        "p2": 14,
    }
    assert sorted(one["bbox"] for one in found.imgToAnns[7] if one["category_id"] == 10)[0] == [10, 20, 40, 70]
    assert shop.evaluate(out, detect=True)["box_ap_50"] == pytest.approx(1)


@pytest.fixture
def bop(tmp_path):
    """Image 3 has two of object 1, and the less visible is no target. Image 4 is no target at all."""
    folder, corners = tmp_path / "set/test_primesense/000002", [[-20, 20, 50, 90], [60, 20, 100, 90]]
    files = {
        "camera": {"cam_K": [300, 0, 160, 0, 310, 100, 0, 0, 1]},
        "gt": [{"obj_id": 1, "cam_R_m2c": np.eye(3).ravel().tolist(), "cam_t_m2c": [x, 0, 500]} for x in (0, 90)],
        "gt_info": [
            {"bbox_obj": [x0, y0, x1 - x0 - 1, y1 - y0 - 1], "visib_fract": visible}
            for (x0, y0, x1, y1), visible in zip(corners, (0.7, 0.4), strict=True)
        ],
    }
    for image in (3, 4):
        save(folder / f"rgb/{image:06}.png", scene([("p0", box) for box in corners]))
        save(folder / f"depth/{image:06}.png", scene([]))
    for kind, entry in files.items():
        (folder / f"scene_{kind}.json").write_text(json.dumps({"3": entry, "4": entry}))
    (tmp_path / "set/test_targets_bop19.json").write_text('[{"scene_id": 2, "im_id": 3, "obj_id": 1, "inst_count": 1}]')
    return folder.parent


POSE = [[0.0, -1.0, 0.0, 10.0], [1.0, 0.0, 0.0, 20.0], [0.0, 0.0, 1.0, 500.0], [0.0, 0.0, 0.0, 1.0]]


@pytest.fixture
def parts(tmp_path, monkeypatch):
    def detect(store, recognizer, picture):
        pose = {"pose": POSE, "pose_confidence": 0.5} if picture.intrinsics else {}
        return [Detection(one, object="obj_000001", **pose) for one in find_colours(store, recognizer, picture)]

    stand_in(monkeypatch, detect)
    (gallery := new_gallery(tmp_path / "parts")).add(scene([]), "obj_000001")
    return gallery


def test_bop_counts_its_targets_by_their_clipped_whole_boxes(parts, bop):
    scores, keys = parts.evaluate(bop, detect=True), ("photographs", "true_boxes", "ignored_boxes", "false_finds")
    assert (
        [scores[key] for key in keys] == [1, 1, 1, 0]
        and scores["map"] == pytest.approx(1)
        and not scores["count_error"]
    )
    assert scores.results[0].intrinsics == [300, 310, 160, 100]
    assert parts.evaluate(bop, detect=True, intrinsics="none").results[0].intrinsics is None
    (bop.parent / "test_targets_bop19.json").unlink()
    assert [parts.evaluate(bop, detect=True)[key] for key in keys] == [2, 4, 0, 0]


def test_bop_results_need_no_annotations(parts, untrained, bop, command, tmp_path):
    (bop / "000002/scene_gt.json").unlink()
    for name in ("poses.csv", "boxes.json") * 2:
        assert command("detect", parts.folder, bop, "--bop", tmp_path / name)[0] == 0
    poses = pd.read_csv(tmp_path / "poses.csv")
    assert poses.iloc[0, :6].tolist() == [2, 3, 1, 0.45, "0.0 -1.0 0.0 1.0 0.0 0.0 0.0 0.0 1.0", "10.0 20.0 500.0"]
    assert poses["im_id"].tolist() == [3, 3, 4, 4] and poses.groupby("im_id")["time"].nunique().max() == 1
    first = json.loads((tmp_path / "boxes.json").read_text())[0]
    assert [first[key] for key in ("scene_id", "image_id", "category_id", "bbox")] == [2, 3, 1, [0, 20, 50, 70]]
    assert "obj_000005" in command("detect", untrained.folder, bop, "--bop", tmp_path / "other.csv")[2]


def test_photographs_that_show_nothing_are_not_taken_for_merged_cells(tmp_path):
    for name in "abcd":
        save(tmp_path / f"{name}.png", np.zeros((20, 20, 3), np.uint8))
    rows = "path,object,x0,y0,x1,y1", "a.png,milk,2,2,9,9", "b.png,,,,,", "c.png,juice,2,2,9,9", "d.png,,,,,"
    (manifest := tmp_path / "boxes.csv").write_text("\n".join(rows))
    scenes, whole = read_scenes(manifest), read_whole_images(manifest)
    assert len(scenes.images) == len(whole.manifest) == 4 and scenes.boxes["object"].tolist() == ["milk", "juice"]
    assert not scenes.problems and not whole.problems
