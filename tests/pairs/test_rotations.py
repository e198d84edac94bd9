from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from pairs.errors import InputError
from pairs.manifest import QUATERNION
from pairs.readers import read_source
from pairs.render import render
from pairs.rotations import (
    PairRotations,
    degrees_between,
    directions,
    orientations,
    symmetries,
    symmetry_group,
    view_angles,
    with_orientations,
)
from pairs.schemes import Pairs, make_pairs

ANGLES = ["azimuth", "elevation", "roll"]


def turn(axis, degrees):
    return Rotation.from_euler(axis, degrees, degrees=True).as_matrix()


@pytest.mark.parametrize("layout", ["ring", "rgbd"])
def test_known_points_of_a_mesh_are_seen_where_the_quaternion_projects_them(tmp_path, layout):
    centres = np.array([[1, 1, -1], [-1, 0, 1], [0, -1, 0.3]])
    balls = [trimesh.creation.icosphere(2, 0.15).apply_translation(centre) for centre in centres]
    for ball, colour in zip(balls, np.eye(3, dtype="u1") * 255, strict=True):
        ball.visual.vertex_colors = colour
    (tmp_path / "meshes").mkdir()
    (mesh := trimesh.util.concatenate(balls)).export(tmp_path / "meshes/balls.ply")
    manifest = read_source(render(tmp_path / "set", meshes=tmp_path / "meshes", layout=layout, images=4)).manifest
    points = centres / np.linalg.norm(mesh.vertices, axis=1).max()
    for row, rotation in zip(manifest.itertuples(), orientations(manifest[list(QUATERNION)]), strict=True):
        seen = points @ rotation.T + np.array([row.tx, row.ty, row.tz], float)
        pixels, mask = np.asarray(Image.open(row.path)), np.asarray(Image.open(row.mask)) > 0
        for channel, (x, y, z) in enumerate(seen):
            found = np.argwhere(mask & (pixels.argmax(axis=2) == channel) & (pixels.min(axis=2) < 20)).mean(axis=0)
            assert found == pytest.approx([row.fy * y / z + row.cy, row.fx * x / z + row.cx], abs=1)


def test_angles_and_quaternions_say_the_same():
    angles = pd.DataFrame(np.random.default_rng(0).uniform((0, -89, -180), (360, 89, 180), (50, 3)), columns=ANGLES)
    facing_the_nose = np.array([[0, 1, 0], [0, 0, -1], [-1, 0, 0]])
    expected = np.array([turn("z", r) @ turn("x", e) @ facing_the_nose @ turn("z", -a) for a, e, r in angles.values])
    assert orientations(angles) == pytest.approx(expected)
    quaternions = with_orientations(pd.DataFrame(index=angles.index), expected)
    assert view_angles(quaternions) == pytest.approx(angles.to_numpy(), abs=0.01)
    assert directions(quaternions) == pytest.approx(-expected[:, 2], abs=1e-3)
    found = PairRotations(quaternions, Pairs.none())(np.array([0]), np.array([1]))
    assert found[0] @ expected[0] == pytest.approx(expected[1], abs=1e-6)


def test_a_quaternion_comes_before_angles_and_neither_is_unknown():
    table = pd.DataFrame(
        [[90, 1, 0, 0, 0], [90] + [None] * 4, [None] * 5], columns=["azimuth", *QUATERNION], dtype=float
    )
    found = orientations(table)
    assert found[0] == pytest.approx(np.eye(3)) and found[1, 2] == pytest.approx([0, -1, 0])
    assert np.isnan(found[2]).all() and np.isnan(directions(table)[2]).all()


def test_neighbours_from_quaternions_are_those_from_angles():
    views = [(a, e, 45 * (a == 90)) for a in range(0, 360, 45) for e in (0, 22.5)]
    angles = pd.DataFrame(views, columns=ANGLES, dtype=float).assign(sequence="a")
    turned = with_orientations(angles, orientations(angles)).drop(columns=ANGLES)
    first, second = (make_pairs(one, "neighbours", 48) for one in (angles, turned))
    assert first.labels == second.labels and "elevation +0, azimuth +45, roll +45" in first.labels
    assert np.array_equal([first.left, first.right, first.label], [second.left, second.right, second.label])


@pytest.mark.parametrize(
    ("text", "group"),
    [("Z : 5", "C5"), ("x:2; z:6", "D6"), ("z:2;1 1 1:3", "T"), ("z:4; x:4", "O"), ("x:2; z:2; 0 1 0.01:2", "D2")],
)
def test_symmetries_make_scipys_groups(text, group):
    found, expected = symmetry_group(text), Rotation.create_group(group).as_matrix()
    assert len(found) == len(expected) and found[0] == pytest.approx(np.eye(3))
    assert degrees_between(found[:, None], expected).min(axis=0).max() < 2


@pytest.mark.parametrize("text", ["z", "z:0", "0 0 0:2", "z:999", "z:inf; x:inf", "z:5; x:4"])
def test_what_is_no_symmetry_is_refused(text):
    with pytest.raises(InputError, match="symmetry"):
        symmetry_group(text)


def test_the_angle_honours_each_rows_symmetry_in_the_objects_frame():
    truth = Rotation.random(4, 0).as_matrix()
    guesses = truth @ [turn("z", 100), turn("z", 100), turn("z", 100) @ turn("x", 20), turn("x", 175)]
    table = pd.DataFrame({"symmetry": [None, "z:4", "z:inf", "z:inf; x:2"]})
    assert degrees_between(guesses, truth, symmetries(table)) == pytest.approx([100, 10, 20, 5], abs=0.01)
    assert degrees_between(guesses[:2], truth[:2], symmetry_group("z:2")) == pytest.approx([80, 80])


def test_a_box_is_oriented_as_a_camera_that_was_turned_to_face_it_sees_it():
    """OpenCV projects an object's origin for a camera that has turned away, about an axis across the line of sight."""
    rng, faced = np.random.default_rng(0), Rotation.random(20, 0)
    away = Rotation.from_rotvec(rng.uniform(-0.5, 0.5, (20, 3)) * (1, 1, 0))
    lens = np.array([[900, 0, 610], [0, 700, 380], [0, 0, 1.0]])
    x, y = cv2.projectPoints(away.apply([0, 0, 600]), np.zeros(3), np.zeros(3), lens, None)[0][:, 0].T + 0.5
    table = pd.DataFrame({"x0": x - 30, "y0": y - 9, "x1": x + 30, "y1": y + 9, "fx": 900, "fy": 700, "cx": 610})
    table = with_orientations(table.assign(cy=380), (away * faced).as_matrix())
    expected, left, right = faced.as_matrix(), np.arange(19), np.arange(1, 20)
    assert orientations(table) == pytest.approx(expected, abs=1e-6)
    assert directions(table) == pytest.approx(-expected[:, 2], abs=1e-3)
    measured = ((away * faced)[right] * (away * faced)[left].inv()).as_rotvec()
    for pairs in (Pairs.none(), replace(Pairs.none(), left=left, right=right, rotation=measured)):
        between = PairRotations(table, pairs)(left, right)
        assert between @ expected[left] == pytest.approx(expected[right], abs=1e-6)
    table.loc[0, "fx"] = table.loc[1, "x0"] = np.nan
    assert orientations(table)[:2] == pytest.approx((away * faced)[:2].as_matrix(), abs=1e-6)
