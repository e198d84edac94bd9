import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from discnn.metrics.pose import mspd, mspd_recall, mssd, mssd_recall, recall

ONLY = np.eye(4)[None]


def pose(turn=(0, 0, 0), shift=(0, 0, 0)):
    return np.vstack([np.column_stack([Rotation.from_rotvec(turn).as_matrix(), shift]), [0, 0, 0, 1]])


def test_errors_follow_from_geometry():
    points, truth = np.array([[2.0, 0, 0], [0, 1, 0], [0, 0, 0]]), pose(shift=(0, 0, 10))
    assert mssd(pose(shift=(3, 4, 10)), truth, points, ONLY) == pytest.approx(5)
    assert mspd(pose(shift=(3, 2, 10)), truth, points, ONLY, (100, 200, 7, 7)) == pytest.approx(50)
    turned = pose((0, 0, 2), (0, 0, 10))
    assert mssd(turned, truth, points, ONLY) == pytest.approx(2 * 2 * np.sin(1))  # a chord
    halves = np.stack([np.eye(4), pose((0, 0, np.pi))])
    assert mssd(turned, truth, points, halves) == pytest.approx(2 * 2 * np.sin(np.pi / 2 - 1))


@pytest.mark.parametrize("seed", range(4))
def test_errors_are_those_of_trying_every_symmetry_with_opencv(seed):
    rng, matrix = np.random.default_rng(seed), np.array([[500.0, 0, 300], [0, 450, 200], [0, 0, 1]])
    points, turns = (
        rng.normal(size=(900, 3)),
        np.stack([pose((0, angle, 0), (angle, 0, 0)) for angle in np.r_[0:6:0.1]]),
    )
    estimate, truth = (pose(rng.normal(size=3), rng.normal((0, 0, 30))) for _ in range(2))

    def moved(one):
        return cv2.transform(points[None], one[:3])[0]

    def seen(one):
        return cv2.projectPoints(points, one[:3, :3].copy(), one[:3, 3].copy(), matrix, None)[0][:, 0]

    least = [min(np.linalg.norm(f(estimate) - f(truth @ one), axis=1).max() for one in turns) for f in (moved, seen)]
    ours = mssd(estimate, truth, points, turns), mspd(estimate, truth, points, turns, (500, 450, 300, 200))
    np.testing.assert_allclose(ours, least)


def test_recalls_are_means_over_bops_ten_thresholds():
    assert mssd_recall([[[24]], [[1]], np.empty((0, 2))], [200, 200, 50]) == pytest.approx((0.8 + 1) / 4)
    assert mspd_recall([[[24]], [[10]]], [1280, 640]) == pytest.approx(0.8)  # 10 is not below 10


def test_an_instance_is_matched_once_and_spare_estimates_do_not_count():
    assert recall([[[1, 2], [1, 9], [9, 1]]], [5]) == 0.5
    assert recall([[[2, 1], [1, 9]]], [5]) == 1
