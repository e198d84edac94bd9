import json

import cv2
import numpy as np
import pytest
import yaml

from pairs.errors import InputError
from pairs.images import Picture
from pairs.io.calibration import read_lens
from pairs.lens import Lens, Undistorted

K, D = np.array([[200.0, 0, 161.5], [0, 205, 118], [0, 0, 1]]), np.array([[-0.25, 0.06, 1e-03, -2e-05, 0.01]])
LENS = Lens((200, 205, 161.5, 118), tuple(D[0]), size=(320, 240))
FLAT, SIZE = K.ravel().tolist(), {"image_width": 320, "image_height": 240}
ROS = SIZE | {"camera_matrix": {"rows": 3, "cols": 3, "data": FLAT}, "distortion_model": "plumb_bob"}
ROS |= {"distortion_coefficients": {"data": D[0].tolist()}, "projection_matrix": {"data": [1] * 12}}
ECHO = f"header:\n  seq: 1\nheight: 240\nwidth: 320\nD: {D[0].tolist()}\nK: {FLAT}\nroi:\n  width: 0\n---\n"
FILES = {
    "ros.yaml": yaml.dump(ROS),
    "echo.txt": ECHO * 2,
    "windows.yml": "\ufeff" + ECHO.lower().replace("\n", "\r\n"),
    "lists.json": json.dumps({"mtx": K.tolist(), "dist": D.tolist(), "image_size": [320, 240]}),
    "columns.json": json.dumps(SIZE | {"camera": {"intrinsic_matrix": K.T.tolist(), "distCoeffs": D.tolist()}}),
    "named.yaml": yaml.dump(
        SIZE
        | dict(
            zip(["fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3"], [*LENS.intrinsics, *D[0].tolist()], strict=True)
        )
    ),
    "ost.txt": "# oST version 5.0 parameters\n\n[image]\n\nwidth\n320\n\nheight\n240\n\n[narrow_stereo]\n\n"
    "camera matrix\n200 0 161.5\n0 205 118\n0 0 1\n\ndistortion\n-0.25 0.06 0.001 -0.00002 0.01\n\nprojection\n1 0\n",
}


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencvs_own_files_are_read(suffix, tmp_path):
    file = cv2.FileStorage(str(tmp_path / f"camera.{suffix}"), cv2.FILE_STORAGE_WRITE)
    for key, value in (SIZE | {"calibration_time": "Mon 12:00", "camera_matrix": K, "dist_coeffs": D}).items():
        file.write(key, value)
    file.release()
    assert read_lens(tmp_path / f"camera.{suffix}") == LENS


@pytest.mark.parametrize("name", FILES)
def test_other_programs_files_are_read(name, tmp_path):
    (tmp_path / name).write_text(FILES[name], "utf-8")
    assert read_lens(tmp_path / name) == LENS


def test_arrays_and_fisheyes_are_read(tmp_path):
    np.savez(tmp_path / "camera.npz", mtx=K, dist=D)
    assert read_lens(tmp_path / "camera.npz").at(320, 240) == LENS
    kalibr = {"intrinsics": [2, 3, 4, 5], "distortion_model": "equidistant", "distortion_coeffs": [0.1, 0, 0, 0]}
    (tmp_path / "chain.yaml").write_text(yaml.dump({"cam0": kalibr | {"resolution": [8, 9]}}))
    assert read_lens(tmp_path / "chain.yaml") == Lens((2, 3, 4, 5), (0.1, 0, 0, 0), True, (8, 9))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"K": [0] * 9}, "Is the camera calibrated"),
        ({"K": FLAT, "D": [1, 2, 3]}, "3 distortion coefficients"),
        ({"K": FLAT, "lens_dist": [1, 2, 3, 4]}, "must be called"),
        (ROS | {"distortion_model": "omni"}, "omni is not known"),
        ({"left": ROS, "right": {"K": FLAT}}, "several cameras, under left, right"),
        ({"M1": FLAT, "M2": FLAT}, "stereo"),
        ("hello", "no camera_matrix"),
    ],
)
def test_a_file_that_is_unclear_is_refused_with_the_cause(content, cause, tmp_path):
    (tmp_path / "camera.yaml").write_text(yaml.dump(content))
    with pytest.raises(InputError, match=cause):
        read_lens(tmp_path / "camera.yaml")


def test_a_lens_follows_a_scaled_photograph_and_refuses_a_turned_one():
    assert LENS.at(160, 120).intrinsics == (100, 102.5, 80.5, 58.75)
    with pytest.raises(InputError, match="320 x 240"):
        LENS.at(240, 320)


@pytest.mark.parametrize(("k1", "is_fisheye"), [(0, False), (-0.14, False), (0.2, False), (0.3, True)])
@pytest.mark.parametrize("ray", [(0.1, -0.2), (-0.66, 0.47), (0.8, 0.05)])
def test_a_spot_lands_where_a_pinhole_would_see_it_and_its_box_comes_back(k1, is_fisheye, ray):
    slope = np.hypot(*ray)
    bent = np.arctan(slope) if is_fisheye else slope
    spot = np.multiply(ray, bent * (1 + k1 * bent**2) / slope) * 170 + (159, 121)
    y, x = np.indices((240, 320))
    pixels = np.dstack([255 * np.exp(-((x - spot[0]) ** 2 + (y - spot[1]) ** 2) / 4)] * 3).astype(np.uint8)
    flat = Undistorted(Picture(pixels), Lens((170, 170, 159, 121), (k1, 0, 0, 0), is_fisheye))
    moments, (fx, fy, cx, cy) = cv2.moments(flat.picture.pixels[..., 0]), flat.picture.intrinsics
    u, v = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    np.testing.assert_allclose((u, v), (fx * ray[0] + cx, fy * ray[1] + cy), atol=0.2)
    box = np.reshape(flat.box_back((u - 2.5, v - 2.5, u + 3.5, v + 3.5)), (2, 2))
    np.testing.assert_allclose(box.mean(axis=0), spot + 0.5, atol=0.2)
