"""Which rotations are reliable, on points whose motion is known. A tenth of each view's points are misplaced."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from pairs.motion import mapping, model, two_view
from pairs.motion.features import Keypoints
from pairs.motion.file import AXIS
from pairs.motion.footage import Footage, sequential_links
from pairs.motion.model import UNKNOWN_FOCAL_LENGTH
from pairs.motion.two_view import SOLVERS, estimate_pairs
from pairs.motion.views import KeypointView, focal_of
from pairs.rotations import degrees_between

POINTS = 150
TILTED_AXIS = np.array([0, 0.9, 0.436])


def turn(degrees, axis=TILTED_AXIS):
    return Rotation.from_rotvec(np.multiply(axis, degrees), degrees=True)


def photograph(points, fov, rng, stated=None, distortion=0.0):
    """A view of 800 pixels, in which each point has a descriptor of its own."""
    flat = points[:, :2] / points[:, 2:]
    pixels = 400 * focal_of(fov) * flat * (1 + distortion * (flat**2).sum(axis=1, keepdims=True))
    wrong = rng.random((len(points), 1)) < 0.1
    pixels = np.where(wrong, rng.uniform(-400, 400, pixels.shape), rng.normal(pixels, 0.25))
    features = Keypoints(pixels, np.eye(len(points), dtype=np.float32), 1)
    return KeypointView(features, (800, 800), np.zeros(2), 1, stated and focal_of(stated))


def turntable(count=5, fov=50, depth=1.0, step=10, zoom=0, farther=1, seed=0, **lens):
    """Views of a cloud of points, and its true orientations."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(-1, 1, (POINTS, 3)) * (1, 1, depth)
    turns = [turn(step * (view - count / 2)) for view in range(count)]
    seen = [one.apply(points) + np.array([0, 0, 1.5 + farther * focal_of(fov)]) for one in turns]
    return [photograph(one, fov - zoom * view, rng, **lens) for view, one in enumerate(seen)], turns


def estimate(views, turns, solver="five-point", pairs=None):
    """The rows of the motion file, with each one's ``error`` in degrees."""
    pairs = pairs or [(view, view + gap) for gap in (1, 2) for view in range(len(views) - gap)]
    table = pd.DataFrame(estimate_pairs(views, len(views), pairs, solver)).assign(error=np.nan)
    for place, row in table[table["reason"] == ""].iterrows():
        found, (left, right) = turn(row["rotation_degrees"], row[AXIS].to_numpy(float)), pairs[place]
        table.loc[place, "error"] = np.degrees((found * turns[left] * turns[right].inv()).magnitude())
    return table


def all_within(degrees, table):
    return bool((table["error"] < degrees).all())


@pytest.mark.parametrize(
    "scene",
    [
        {"fov": 25},
        {"fov": 100, "distortion": -0.1},
        {"depth": 0},
        {"depth": 0.05, "seed": 1},
        {"fov": 65, "zoom": 4},
    ],
    ids=str,
)
def test_every_pair_and_the_focal_length_are_found(scene):
    table = estimate(*turntable(**scene))
    assert all_within(1, table) and table["fov"][0] == pytest.approx(scene.get("fov", 50), rel=0.05)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("stated", "used"), [(None, pytest.approx(50, abs=2)), (30, pytest.approx(50, abs=2)), (50.5, pytest.approx(50.5))]
)
def test_a_stated_focal_length_is_used_unless_the_images_contradict_it(solver, stated, used, capsys):
    table = estimate(*turntable(4, stated=stated), solver)
    assert all_within(1, table) and table["fov"][0] == used
    assert ("is not used" in capsys.readouterr().err) == (stated == 30)


def test_a_zoom_is_followed_although_one_focal_length_is_stated():
    assert all_within(1, estimate(*turntable(fov=65, zoom=4, stated=57)))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("seed", range(3))
def test_two_views_are_enough_with_a_focal_length(solver, seed):
    assert all_within(1, estimate(*turntable(2, step=10 + 8 * seed, seed=seed, stated=50), solver, [(0, 1), (1, 0)]))


@pytest.mark.parametrize(
    ("scene", "reason"),
    [
        ({"count": 2}, UNKNOWN_FOCAL_LENGTH),
        ({"fov": 2}, UNKNOWN_FOCAL_LENGTH),
        ({"count": 2, "depth": 0, "stated": 50}, "the matches lie on a plane, or the view hardly changes"),
        ({"count": 2, "step": 20, "fov": 1, "stated": 1, "farther": 5}, "two rotations fit equally well"),
    ],
    ids=str,
)
def test_what_the_images_do_not_determine_is_refused_with_its_cause(scene, reason):
    assert set(estimate(*turntable(**scene))["reason"]) == {reason}


def test_unrelated_views_are_refused():
    views = [turntable(1, seed=seed, stated=50)[0][0] for seed in range(3)]
    assert set(estimate(views, [])["reason"]) == {"too few matches agree"}


@pytest.mark.parametrize("stated", [None, 30])
def test_a_camera_that_only_turns_tells_its_rotation_and_focal_length(stated):
    rng = np.random.default_rng(0)
    points, turns = rng.uniform((-1, -1, 2), (1, 1, 3), (POINTS, 3)), [turn(6 * view) for view in range(4)]
    table = estimate([photograph(one.apply(points), 65, rng, stated) for one in turns], turns)
    assert all_within(0.3, table) and table["fov"].tolist() == pytest.approx([65] * 5, abs=2)


def test_a_camera_that_slides_does_not_turn():
    rng = np.random.default_rng(0)
    points = rng.uniform((-1, -1, 2), (1, 1, 4), (POINTS, 3))
    views = [photograph(points + np.array([0.4 * view - 0.8, 0, 0]), 50, rng, 50) for view in range(5)]
    assert all_within(1, estimate(views, [turn(0)] * 5))


@pytest.mark.parametrize("shake", [0, 0.5])
def test_a_room_that_stands_still_or_shakes_does_not_outvote_the_object(shake):
    rng = np.random.default_rng(0)
    points, room = rng.uniform(-1, 1, (POINTS, 3)), rng.uniform((-3, -3, 7), (3, 3, 9), (3 * POINTS, 3))
    shakes = [turn(shake, rng.normal(size=3)) for _ in range(4)]
    seen = [np.vstack([turn(12 * view).apply(points) + np.array([0, 0, 4]), room]) for view in range(4)]
    views = [photograph(one.apply(points), 50, rng) for one, points in zip(shakes, seen, strict=True)]
    assert all_within(1, estimate(views, [one * turn(12 * view) for view, one in enumerate(shakes)]))


def test_a_slow_video_takes_its_baseline_from_distant_frames():
    assert all_within(0.5, estimate(*turntable(18, step=0.7)))


def test_pairs_that_cross_the_windows_of_a_long_video_are_found(monkeypatch):
    monkeypatch.setattr(two_view, "_WINDOW", 3)
    monkeypatch.setattr(two_view, "_OVERLAP", 2)
    assert all_within(1, estimate(*turntable(8), pairs=[(0, 7), (3, 2), (5, 6), (6, 7)]))


def test_a_reconstruction_that_is_inside_out_is_mended(monkeypatch):
    monkeypatch.setattr(mapping, "SparseModel", lambda found, held: model.SparseModel(model._mirrored(found), held))
    assert all_within(1, estimate(*turntable(fov=6, stated=6, step=15)))


def test_standard_errors_match_the_spread_over_seeds():
    ratios = []
    for seed in range(12):
        views, turns = turntable(4, seed=seed)
        found = mapping.Scene(Footage(views, links := sequential_links(4)), sorted(links)).models[0]
        error = degrees_between(found.rotation(0, 3), (turns[3] * turns[0].inv()).as_matrix())
        ratios.append(error / found.rotation_error(0, 3))
    # The views have half the noise that the standard errors assume.
    assert np.sqrt(np.mean(np.square(ratios))) == pytest.approx(0.5, abs=0.2)


def test_results_repeat_exactly():
    assert estimate(*turntable()).equals(estimate(*turntable()))
