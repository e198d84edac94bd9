"""Rotations against known ones."""

import numpy as np
import pandas as pd
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from discnn.gallery import meshes
from pairs.errors import InputError
from tests.discnn.gallery.shop import photograph, studio
from tests.toys import save, stone


def degrees_off(answer, truth):
    return np.degrees((Rotation.from_quat(np.roll(answer["rotation"], -1)) * truth.inv()).magnitude())


def manifest(folder, pictures, rotations, object):
    paths = [save(folder / f"{object}{number}.png", pixels) for number, pixels in enumerate(pictures)]
    turns = pd.DataFrame(np.reshape(rotations.as_quat(), (-1, 4)), columns=["qx", "qy", "qz", "qw"])
    return turns.assign(path=paths, object=object)


def colour_at(points):
    return (115 + 110 * np.tanh(3 * points + np.sin(5 * np.roll(points, 1, axis=1)))).astype(np.uint8)


def ball(rotation, backdrop=None):
    """A ball with a colour at each of its points, as the camera sees it: x right, y down and z forward."""
    y, x = np.mgrid[-1.3:1.3:72j, -1.3:1.3:72j]
    points = rotation.inv().apply(np.stack([x, y, -np.sqrt((1 - x**2 - y**2).clip(0))], axis=-1).reshape(-1, 3))
    colours = colour_at(points).reshape(72, 72, 3)
    return np.where((x**2 + y**2 < 1)[..., None], colours, 255 if backdrop is None else backdrop).astype(np.uint8)


def clutter(seed):
    return np.asarray(
        Image.fromarray(np.random.default_rng(seed).integers(60, 200, (9, 9, 3), np.uint8)).resize((72, 72))
    )


@pytest.mark.parametrize("anticlockwise", [10, -35, 90, 160])
def test_a_roll_of_the_photograph_turns_the_object_about_the_line_of_sight(blank, tmp_path, anticlockwise):
    shown = Rotation.random(random_state=1)
    blank.add(manifest(tmp_path, [studio(0)], shown, "p0"))
    [answer] = blank.identify(photograph(0, degrees=anticlockwise))
    assert degrees_off(answer, Rotation.from_euler("z", -anticlockwise, degrees=True) * shown) < 6


@pytest.mark.parametrize("are_cut_out", [True, False], ids=["renders", "photographs"])
def test_any_rotation_is_found_from_upright_views(blank, tmp_path, are_cut_out):
    angles = [(around, up) for up in range(15, 180, 25) for around in range(0, 360, 24)]
    upright, truths = Rotation.from_euler("zx", angles, degrees=True), Rotation.random(12, random_state=0)
    views = [ball(one, None if are_cut_out else clutter(100 + seed)) for seed, one in enumerate(upright)]
    blank.add(manifest(tmp_path, views, upright, "ball"))
    answers = blank.identify(ball(truth, clutter(seed)) for seed, truth in enumerate(truths))
    errors = np.array([degrees_off(*pair) for pair in zip(answers, truths, strict=True)])
    assert (
        np.median(errors) < 20 and errors.max() < 40
    )  # the views are 25 degrees apart, and the model sees only colour
    assert (sum(view.row is not None for view in blank.views()) < 50) == are_cut_out


def test_only_objects_with_orientations_get_a_rotation(shop, tmp_path):
    shop.add(manifest(tmp_path, [studio(7)], Rotation.identity(), "p7"))
    answers = shop.identify([photograph(7), photograph(1)])
    assert [(one["object"], "rotation" in one) for one in answers] == [("p7", True), ("p1", False)]


def test_a_mesh_is_rendered_and_found_as_its_points_project(blank, tmp_path, monkeypatch):
    monkeypatch.setattr(meshes, "VIEWS", 80)
    monkeypatch.setattr(meshes, "_SIZE", 48)
    sphere = trimesh.creation.icosphere(3)
    sphere.visual.vertex_colors = colour_at(sphere.vertices)
    sphere.export(tmp_path / "ball.ply")
    assert blank.add(tmp_path / "ball.ply")["added"] == 80
    truths = Rotation.random(7, random_state=1)
    answers = blank.identify(ball(truth, clutter(0)) for truth in truths)
    assert np.median([degrees_off(*pair) for pair in zip(answers, truths, strict=True)]) < 25


def test_a_texture_is_no_view_and_two_meshes_are_not_one_object(blank, tmp_path, monkeypatch):
    monkeypatch.setattr(meshes, "VIEWS", 2)
    stone(tmp_path / "in/flint/textured.obj", 0)
    save(tmp_path / "in/milk.png", studio(0))
    assert list((tmp_path / "in/flint").glob("*.png")) and blank.add(tmp_path / "in", up="z")["added"] == 3
    assert list(blank.objects()) == ["flint", "milk"]
    stone(tmp_path / "in/flint/other.obj", 1)
    with pytest.raises(InputError, match="would all be the object 'flint'"):
        blank.add(tmp_path / "in")
    with pytest.raises(InputError, match="--up"):
        blank.add(tmp_path / "in/flint/other.obj", up="sideways")


def test_a_view_with_no_outline_answers_for_a_photograph_that_its_keypoints_match(blank, tmp_path):
    rng, turns = np.random.default_rng(0), Rotation.random(3, random_state=2)
    scenes = [Image.fromarray(rng.integers(0, 255, (30, 30, 3), np.uint8)).resize((240, 240)) for _ in turns]
    blank.add(manifest(tmp_path, map(np.asarray, scenes), turns, "room"))
    [answer] = blank.identify(np.asarray(scenes[1].rotate(-27, Image.BICUBIC, translate=(45, 20))))
    assert degrees_off(answer, Rotation.from_euler("z", 27, degrees=True) * turns[1]) < 0.5


def test_a_symmetric_mesh_says_so_and_is_scored_by_the_nearest_of_its_rotations(blank, tmp_path, monkeypatch):
    monkeypatch.setattr(meshes, "VIEWS", 8)
    monkeypatch.setattr(meshes, "_SIZE", 48)
    trimesh.creation.box((4, 1, 4)).export(tmp_path / "slab.obj")  # y is up, and becomes the rotation's z
    blank.add(tmp_path / "slab.obj", symmetry="y:4")
    pixels = list(meshes.renders(meshes.checked([tmp_path / "slab.obj"], None)[0]))[1][1].pixels[1:, 1:]
    [answer] = blank.identify(pixels)
    assert answer.symmetries == 4
    truth = Rotation.from_quat(np.roll(answer.rotation, -1)) * Rotation.from_euler("z", 100, degrees=True)
    assert blank.evaluate(manifest(tmp_path, [pixels], truth, "slab")).answers["degrees"].tolist() == pytest.approx(
        [10], abs=0.1
    )
