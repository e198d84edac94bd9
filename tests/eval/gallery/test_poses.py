"""From a camera's intrinsics to boxes, pose recalls and drawn outlines, with a stand-in for the detector."""

import json
import re

import cv2
import numpy as np
import pandas as pd
import pytest
import trimesh
from PIL import Image

from discnn.gallery import detection
from discnn.gallery.answers import Detection
from discnn.gallery.storage import transaction
from eval.gallery import outlines
from pairs.errors import InputError
from pairs.images import Picture
from pairs.lens import Lens
from pairs.mesh import Mesh
from tests.discnn.gallery.shelves import find_colours, scene, stand_in
from tests.discnn.gallery.shop import new_gallery
from tests.pairs.mesh.solids import packed
from tests.toys import save

BOX = [230, 130, 290, 180]


def at(x, y, z, turn=(1, 1, 1)):
    pose = np.diag([*turn, 1.0])
    pose[:3, 3] = x, y, z
    return pose


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """p0 and obj_000001 are bricks of 60 x 40 x 30, whose diameter is 78.1, and which may be turned round z."""
    folder = tmp_path_factory.mktemp("poses")
    (gallery := new_gallery(folder / "parts", [0])).add(scene([]), "obj_000001")
    brick = packed(trimesh.creation.box((60, 40, 30)), folder / "brick.stl", symmetry="z:2").to_bytes()
    with transaction(gallery.folder, write=True) as store:
        for name in store.objects():
            store.set_object_part(name, "mesh", brick)
    return gallery


@pytest.fixture
def seen(monkeypatch):
    pictures = []
    stand_in(monkeypatch, lambda *given: pictures.append(given[2]) or find_colours(*given))
    return pictures


@pytest.fixture
def photo(tmp_path):
    save(tmp_path / "photo.png", scene([("p0", BOX)]))
    return tmp_path / "photo.png"


def test_a_mesh_without_intrinsics_gets_one_message(parts, photo, seen, command):
    assert command("detect", parts.folder, photo, photo)[2].count("--intrinsics FX,FY,CX,CY") == 1
    assert command("detect", parts.folder, photo, "--intrinsics", "none")[::2] == (0, "")
    code, _, said = command("detect", parts.folder, photo, "--intrinsics", "300, 300, 160, 100")
    assert code == 0 and "intrinsics" not in said and "gallery train" in said  # no pose head knows these bricks


def test_intrinsics_come_from_a_matrix_or_a_manifest(parts, photo, seen):
    rows = [{"fx": 300, "fy": 310, "cx": 150, "cy": 90}, {"fx": 300}, {"fov": 90}, {}]
    parts.detect(table := pd.DataFrame(rows).assign(path=photo))
    parts.detect(table[:1], np.array([[400, 0, 161], [0, 410, 99], [0, 0, 1]]))
    expected = [(300, 310, 150, 90), (300, 300, 159.5, 99.5), (160, 160, 159.5, 99.5), None, (400, 410, 161, 99)]
    assert [picture.intrinsics for picture in seen] == [one and pytest.approx(one) for one in expected]


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_identify_gets_the_intrinsics_of_its_crop(parts, tmp_path, suffix):
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (1000, 1600)).save(file := tmp_path / f"large{suffix}", exif=exif)
    table = pd.DataFrame({"path": [file], "x0": 320, "y0": 100, "x1": 1700, "y1": 900})
    [(picture, _)] = parts.identify_each(table, intrinsics=(1000, 1000, 799.5, 499.5))
    scale = picture.pixels.shape[1] / 1280
    assert picture.intrinsics == pytest.approx((1000 * scale, 1000 * scale, 480 * scale - 0.5, 400 * scale - 0.5))


@pytest.mark.parametrize(
    ("given", "cause"),
    [("1,2,3", "FX,FY,CX,CY"), ("nan,1,1,1", "FX,FY"), ("4.2,4.2,160,100", "millimetres"), ("gone.yaml", "gone.yaml")],
)
def test_bad_intrinsics_name_the_cause(parts, photo, seen, given, cause):
    with pytest.raises(InputError, match=cause):
        parts.detect(photo, given)


def test_numbers_hold_for_one_size_of_image(parts, photo, seen):
    with pytest.raises(InputError, match="160 x 100 pixels, and an earlier image has 320 x 200"):
        parts.detect([photo, scene([], 160, 100)], "300,300,160,100")


def test_a_distorting_lens_is_undone_and_boxes_stay_in_the_original(parts, tmp_path, seen, monkeypatch):
    """A rectangle that faces the camera, drawn through OpenCV's model of a barrel lens."""
    matrix, distortion = np.array([[500, 0, 320], [0, 500, 200], [0, 0, 1.0]]), np.array([-0.3, 0.05, 0, 0, 0])
    grid = np.dstack([*np.meshgrid(np.linspace(0.3, 0.6, 400), np.linspace(0.15, 0.35, 400)), np.ones((400, 400))])
    points = (
        cv2.projectPoints(grid.reshape(-1, 3), np.zeros(3), np.zeros(3), matrix, distortion)[0][:, 0]
        .round()
        .astype(int)
    )
    pixels = scene([], 640, 400)
    pixels[points[:, 1], points[:, 0]] = 230, 20, 20
    halved = {"camera_matrix": [250, 0, 159.75, 0, 250, 99.75, 0, 0, 1], "image_width": 320, "image_height": 200}
    (tmp_path / "camera.json").write_text(json.dumps(halved | {"distortion_coefficients": distortion.tolist()}))
    monkeypatch.setattr(detection, "LONGEST_SIDE", 480)
    [result] = parts.detect(pixels, tmp_path / "camera.json")
    assert result.intrinsics == [500, 500, 320, 200] and result.distortion == distortion.tolist()
    assert result.detections[0].box == pytest.approx([*points.min(axis=0), *points.max(axis=0) + 1], abs=2)
    straight, (fx, fy, cx, cy) = find_colours(None, None, seen[0])[0].box, seen[0].intrinsics
    assert (np.subtract(straight, 0.5) - [cx, cy] * 2) / fx == pytest.approx(
        [0.3, 0.15, 0.6, 0.35], abs=0.005
    ) and fx == fy


def test_pose_recalls_worked_by_hand(parts, tmp_path, command, monkeypatch):
    folder, truths = tmp_path / "set/val/000001", [at(-100, 0, 515), at(100, 0, 515)]
    save(folder / "rgb/000000.png", scene([]))
    files = {
        "camera": {"cam_K": [250, 0, 160, 0, 250, 100, 0, 0, 1]},
        "gt": [
            {"obj_id": 1, "cam_R_m2c": one[:3, :3].ravel().tolist(), "cam_t_m2c": one[:3, 3].tolist()} for one in truths
        ],
        "gt_info": [{"bbox_obj": [left, 90, 30, 20], "visib_fract": 1} for left in (95, 195)],
    }
    for kind, entry in files.items():
        (folder / f"scene_{kind}.json").write_text(json.dumps({"0": entry}))
    # The first is right but for the symmetry. The second is 17 off: 0.22 diameters, and 17 px at a width of 640.
    # The third is exact, but only two estimates count for two instances.
    estimates = [(at(-100, 0, 515, (-1, -1, 1)), 0.9), (at(117, 0, 515), 0.8), (truths[1], 0.7)]
    one = find_colours(None, None, Picture(scene([("p0", BOX)])))[0] | {"object": "obj_000001"}
    stand_in(
        monkeypatch,
        lambda *_: [Detection(one, pose=pose.tolist(), pose_confidence=sure) for pose, sure in estimates[::-1]],
    )
    code, out, _ = command(
        "evaluate", parts.folder, folder.parent, "--detect", "--json", "--out", tmp_path / "page.html"
    )
    assert code == 0 and [json.loads(out)[key] for key in ("mssd_recall", "mspd_recall")] == pytest.approx([0.8, 0.85])
    assert (tmp_path / "page.html").read_text(encoding="utf-8").count('class="outline"') == 3
    assert "mssd_recall" not in parts.evaluate(folder.parent, detect=True, intrinsics="none")


def test_the_outline_and_axes_are_where_a_pinhole_projects_them(parts):
    with transaction(parts.folder) as store:
        brick = Mesh.from_bytes(store.object_part("p0", "mesh"))
    drawn = outlines.drawn(brick, at(10, 0, 215), Lens((400, 400, 319.5, 239.5)))

    def points(path):
        return np.array(re.findall(r"([\d.]+) ([\d.]+)", path), float)

    # The near face lies at a depth of 200, where a unit is two pixels.
    assert [*points(drawn["outline"]).min(0), *points(drawn["outline"]).max(0)] == pytest.approx(
        [280, 200, 400, 280], abs=1
    )
    moves = {name: np.sign(np.diff(points(path), axis=0)[0]).tolist() for name, path in drawn["axes"]}
    assert moves == {"x": [1, 0], "y": [0, 1], "z": [-1, 0]} and outlines.drawn(brick, at(0, 0, 10), None) is None
