"""BOP's layouts and frames. test_cameras.py checks that its poses project."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from pairs.errors import InputError
from pairs.io.tables import write_table
from pairs.manifest import boxes
from pairs.readers import read_images, read_source
from pairs.readers.spreadsheet import for_storing, read_stored
from pairs.rotations import degrees_between, orientations
from tests.toys import save

TURN, AWAY = Rotation.random(None, 3), Rotation.from_rotvec([10, 23, 0], degrees=True)
LENS = np.array([[200, 0, 159.5], [0, 200, 119.5], [0, 0, 1]])


def scene(folder, camera="", images=None, lens=True):
    """A disc that one camera faces, as a second camera sees it that is turned 25 degrees away: an exact homography."""
    faced = cv2.circle(np.zeros((240, 320), np.uint8), (319, 239), 16, 255, -1, shift=1)
    pixels = cv2.warpPerspective(faced, LENS @ AWAY.as_matrix() @ np.linalg.inv(LENS), (320, 240)) > 127
    for kind in (images or f"rgb{camera}", f"depth{camera}"):
        Image.fromarray(pixels).save(save(folder / kind / "000000.png"))
    Image.fromarray(pixels).save(save(folder / f"mask_visib{camera}/000000_000000.png"))
    y, x = np.nonzero(pixels)
    pose = {"cam_R_m2c": (AWAY * TURN).as_matrix().ravel().tolist(), "cam_t_m2c": AWAY.apply([0, 0, 600]).tolist()}
    entries = {
        "gt": [pose | {"obj_id": 5}],
        "gt_info": [{"bbox_obj": np.array([x.min(), y.min(), np.ptp(x), np.ptp(y)]).tolist(), "visib_fract": 1}],
        "gt_coco": {},
        "camera": {"cam_K": LENS.ravel().tolist()} if lens else {"cam_model": {}},
    }
    for kind, entry in entries.items():
        (folder / f"scene_{kind}{camera}.json").write_text(json.dumps({"0": entry}))
    return Image.fromarray(pixels).getbbox()


@pytest.mark.parametrize("lens", [True, False])
def test_an_object_off_centre_has_the_rotation_of_its_crop_however_often_it_is_stored(tmp_path, lens):
    box = scene(tmp_path / "set/test/000001", lens=lens)
    manifest = read_source(tmp_path / "set").manifest
    write_table(for_storing(manifest), tmp_path / "split.csv")
    for table in (manifest, read_stored(tmp_path / "split.csv"), read_source(tmp_path / "split.csv").manifest):
        assert boxes(table) == [box] and degrees_between(orientations(table)[0], TURN.as_matrix()) < 0.3


def test_each_camera_of_a_scene_has_its_own_files_and_sequence(tmp_path):
    for camera, images in (("_cam1", "rgb_cam1"), ("_xyz", "gray_xyz"), ("_gray1", "gray1")):
        scene(tmp_path / "val/000000", camera, images)
    save(tmp_path / "val/000000/rgb_cam2/000000.png")
    found = read_source(tmp_path)
    manifest = found.manifest
    assert [path.split("/")[-2] for path in manifest["path"]] == ["gray1", "gray_xyz", "rgb_cam1"]
    assert [path.split("_")[-2][:3] for path in manifest["mask"]] == ["gra", "xyz", "cam"]
    assert set(manifest["object"]) == {"obj_000005"} and manifest["sequence"].is_unique
    assert manifest["fx"].count() == 3 and "rgb_cam2" in found.problems[-1]


def test_two_datasets_do_not_share_their_objects(tmp_path):
    for folder in ("lm/test/000001", "lm/train/000001", "ycbv/test/000001"):
        scene(tmp_path / folder)
    assert read_source(tmp_path).manifest["object"].tolist() == ["lm/obj_000005"] * 2 + ["ycbv/obj_000005"]


def test_a_scene_without_annotations_gives_its_photographs_alone(tmp_path):
    scene(tmp_path / "test/000001")
    (tmp_path / "test/000001/scene_gt.json").unlink()
    found = read_images(tmp_path)
    assert found.manifest.to_numpy().tolist() == [[f"{tmp_path}/test/000001/rgb/000000.png"]]
    assert "no labels" in found.problems[0]


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("gt", "{", "scene_gt.json: .*line 1"),
        ("gt", '{"0": [{"obj_id": 1}]}', "scene_gt.json: it lacks 'cam_R_m2c'"),
        ("gt_info", '{"0": []}', "scene_gt_info.json: image 0 has 0 objects"),
        ("gt_info", '{"0": [{"visib_fract": 0.05}]}', "Under 10% of each"),
        ("camera", '{"0": {"cam_K": [1, 2]}}', "scene_camera.json"),
    ],
)
def test_a_damaged_file_is_named_and_no_folder_is_taken_for_an_object(tmp_path, kind, text, cause):
    scene(tmp_path / "test/000001")
    (tmp_path / f"test/000001/scene_{kind}.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_source(tmp_path)


def test_lmo_has_its_visible_instances_and_its_boxes_give_the_line_of_sight(real):
    manifest = read_source(real / "lmo/tune").manifest
    infos = json.loads((real / "lmo/tune/000002/scene_gt_info.json").read_text())
    assert len(manifest) == sum(one["visib_fract"] >= 0.1 for image in infos.values() for one in image)
    assert [text[-2:] for text in manifest["symmetry"].dropna().unique()] == [":2", ":2"]  # the egg box and the glue
    truth = json.loads((real / "lmo/tune/000002/scene_gt.json").read_text())
    errors = []
    for row, rotation in zip(manifest.itertuples(), orientations(manifest), strict=True):
        pose = next(one for one in truth[str(row.frame)] if one["obj_id"] == int(row.object[4:]))
        sight = np.reshape(pose["cam_R_m2c"], (3, 3)).T @ pose["cam_t_m2c"]
        errors.append(np.degrees(np.arccos(min(rotation[2] @ sight / np.linalg.norm(sight), 1))))
    assert np.median(errors) < 1 and max(errors) < 4
