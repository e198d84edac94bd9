import json
import signal

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from scipy.spatial.transform import Rotation

import discnn
from discnn.data.batches import find_labels, symmetric_rotations
from discnn.data.dataset import load_data
from discnn.data.synthetic_views.batches import SyntheticBatches
from discnn.data.synthetic_views.composing import place
from discnn.data.synthetic_views.cutouts import Cutouts
from discnn.data.synthetic_views.maker import ViewMaker
from discnn.losses import masked_distance, patch_tie
from discnn.recipes import resolve
from discnn.run import Run
from discnn.training.trainer import Trainer
from pairs.errors import InputError
from pairs.rotations import symmetry_group, with_orientations
from tests.toys import COLOURS, save

SMALL = {"backbone": "small", "frozen_stages": 0, "size": 32, "width": 0.5, "code_units": 64, "batch": 8, "steps": 4}
SMALL |= {
    "quarters": False,
    "frozen_stages_if_oriented": 0,
    "backbone_lr_share": 1,
    "precision": "fp32",
    "device": "cpu",
}


def settings(**changes):
    return resolve("clutter", **SMALL | changes)


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    """One image an object, side by side: a bar of one colour on white."""
    folder = tmp_path_factory.mktemp("studio")
    for name, colour in COLOURS.items():
        pixels = np.full((64, 64, 3), 255, np.uint8)
        pixels[6:58, 20:44] = colour
        save(folder / f"{name}.png", pixels)
    return folder


def batches(source, rank=0, ranks=1, **changes):
    data, chosen = load_data(source, settings(**changes))
    return SyntheticBatches(data, find_labels(data, chosen), chosen, rank, ranks)


@given(st.lists(st.floats(-60, 60), min_size=3, max_size=3), st.floats(0.5, 2))
def test_a_placement_is_the_photograph_of_a_turned_card(angles, scale):
    placed, turn = place(65, angles, scale, (0.1, 0)), Rotation.from_euler("yxz", angles, degrees=True)
    corners, focal = np.array([[-0.5, -0.5, 0], [0.5, -0.25, 0], [0.1, 0.5, 0]]), scale * 65 * 1.8
    camera = np.array([[focal, 0, 32 + 6.5], [0, focal, 32], [0, 0, 1]])
    expected = cv2.projectPoints(corners, turn.as_rotvec(), np.array([0, 0, 1.8]), camera, None)[0][:, 0]
    found = cv2.perspectiveTransform(32 + 65 * corners[None, :, :2], placed.homography)[0]
    np.testing.assert_allclose(found, expected, atol=1e-6)
    np.testing.assert_allclose(placed.rotation, turn.as_matrix(), atol=1e-9)


def test_the_outline_comes_from_a_mask_alpha_or_the_backdrop(tmp_path):
    inside = np.zeros((32, 32), bool)
    inside[4:28, 10:22] = True
    noise, carton = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8), np.full((32, 32, 3), 255)
    carton[inside], carton[6:26, 12:20] = 200, 255
    save(tmp_path / "alpha.png", np.dstack([noise, 255 * inside.astype(np.uint8)]))
    save(tmp_path / "masked.png", noise), save(tmp_path / "m.png", inside.astype(np.uint8))
    save(tmp_path / "white.png", carton.astype(np.uint8))
    paths = [tmp_path / f"{name}.png" for name in ("alpha", "masked", "white")]
    data, chosen = load_data(pd.DataFrame({"path": paths, "mask": [None, tmp_path / "m.png", None]}), settings())
    for row in range(3):
        found = Cutouts(data, chosen.data.framing)[row][..., 3] > 0
        assert found[5:27, 11:21].all() and not found[~inside].any()


def test_the_label_is_how_the_object_really_lies(studio, tmp_path):
    """The bar's long axis is the object's y axis, and is measured again in the pixels."""
    table = with_orientations(pd.DataFrame({"path": sorted(studio.iterdir())}), np.tile(np.eye(3), (3, 1, 1)))
    maker = ViewMaker(*load_data(table, settings(size=96, occlusion=0, tilt_degrees=0)))
    for seed in range(10):
        view = maker.view(np.random.default_rng(seed), 0)
        axis = np.linalg.eigh(np.cov(np.argwhere(view.visible)[:, ::-1].T))[1][:, 1]
        assert abs(axis @ view.placement.rotation[:2, 1]) > np.cos(np.radians(3))


def test_a_pairs_rotation_and_points_lead_from_its_left_view_to_its_right(tmp_path):
    across, down = np.meshgrid(*2 * [np.linspace(0, 255, 64)])
    for name in "ab":  # every pixel has a colour of its own
        save(tmp_path / f"{name}.png", np.dstack([across, down, 0 * down]).astype(np.uint8))
    plain = {"other_objects": 0, "occlusion": 0, "studio_views": 1, "lookalikes": 0, "size": 64}
    made = batches(tmp_path, **plain)
    targets = made[0].targets
    left, right = targets.orientation.view(2, 8, 3, 3)
    torch.testing.assert_close(targets.rotation.view(8, 3, 3) @ left, right)
    pair = made._pair(0, 0, made.sampler[0][0])
    known = ~np.isnan(pair.points[0, :, 0])
    in_source = [
        cv2.perspectiveTransform(((points[known] + 1) * 64 - 1)[None] / 2, np.linalg.inv(view.placement.homography))
        for points, view in zip(pair.points, pair.views, strict=True)
    ]
    assert known.sum() > 10
    np.testing.assert_allclose(*in_source, atol=1e-6)
    colours = torch.grid_sampler(made[0].images[8:9].float(), targets.points[8:9, None, known], 0, 0, False)
    assert np.median(np.abs(colours[0, :2, 0].T.numpy() - in_source[0][0] * 255 / 63)) < 2


def test_a_batch_is_the_same_whenever_and_however_it_is_shared_out(studio):
    whole, parts = batches(studio)[7], [batches(studio, rank, 2)[7] for rank in (0, 1)]
    assert torch.equal(whole.images.unflatten(0, (2, 8)), torch.cat([p.images.unflatten(0, (2, 4)) for p in parts], 1))
    assert not torch.equal(whole.images, batches(studio, seed=1)[7].images)


def test_a_lookalike_is_an_object_of_its_own_with_no_class(studio):
    targets = batches(studio, lookalikes=0.5)[0].targets
    is_new = targets.category == -1
    assert 0 < is_new.sum() < 16 and torch.equal(targets.object[targets.left], targets.object[targets.right])
    assert all((targets.object == one).sum() == 2 for one in targets.object[is_new])


def test_the_patch_tie_is_a_cross_entropy_over_spots():
    maps = torch.randn(2, 1, 5, 2, 2, generator=torch.Generator().manual_seed(0))
    here = torch.tensor([[[-0.5, -0.5], [0.5, -0.5], [torch.nan] * 2]])
    there = torch.tensor([[[0.5, 0.5], [-0.5, 0.5], [torch.nan] * 2]])
    cosines = torch.cosine_similarity(maps[0, 0, :, 0].T[:, None], maps[1, 0, :, 1].T.flip(0)[None], dim=2)
    expected = torch.nn.functional.cross_entropy(cosines / 0.2, torch.arange(2))
    torch.testing.assert_close(patch_tie(*maps, here, there, 0.2), expected)


def test_a_symmetric_object_is_right_in_any_orientation_that_looks_alike():
    truth = Rotation.random(2, random_state=0).as_matrix()
    guesses = torch.tensor(truth @ Rotation.from_euler("z", 90, degrees=True).as_matrix()).flatten(1).float()
    alike = symmetric_rotations(truth, [symmetry_group("z:4"), symmetry_group("")])
    assert masked_distance(guesses[:1], alike[:1]) < 2e-3
    assert masked_distance(guesses[1:], alike[1:]).item() == pytest.approx(2)  # the chord of a quarter turn


def test_a_stopped_run_ends_as_an_unbroken_one_and_minds_its_backgrounds(studio, toys, tmp_path, monkeypatch):
    options = SMALL | {"backgrounds": str(toys / "red"), "log_every": 1}
    whole, real = discnn.train(studio, tmp_path / "whole", "clutter", **options), Trainer._step
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_step", lambda self: (signal.raise_signal(signal.SIGINT), real(self))[1])
        discnn.train(studio, tmp_path / "run", "clutter", **options)
    with pytest.raises(InputError, match="trained on"):
        discnn.train(studio, tmp_path / "run", resume=True, backgrounds=str(toys / "blue"))
    resumed = discnn.train(studio, tmp_path / "run", resume=True)
    torch.testing.assert_close(load_file(resumed.model), load_file(whole.model), atol=0, rtol=0)


def test_one_image_an_object_trains_validates_and_reports(studio, tmp_path, command):
    flags = [part for key, value in (SMALL | {"steps": 80, "lr": 0.01}).items() for part in ("--set", f"{key}={value}")]
    code, printed, said = command("train", studio, "--recipe", "clutter", "--out", tmp_path, *flags)
    assert code == 0 and "val_object_accuracy" in printed and "no effect" not in said
    metrics = Run(tmp_path).read_metrics()
    assert metrics["training_images"] == 3 and metrics["val_object_accuracy"] > 0.8
    assert "Synthetic views" in Run(tmp_path).report.read_text()
    assert [one["category"] for one in discnn.load(tmp_path).predict(sorted(studio.iterdir()))] == sorted(COLOURS)
    assert json.loads(command("evaluate", tmp_path, "--json")[1]).items() <= metrics.items()


def test_inspect_shows_synthetic_views_before_any_training(studio, tmp_path, command):
    assert command("inspect", studio, "--out", tmp_path / "data.html")[0] == 0
    assert (tmp_path / "data.html").read_text().count('alt="a synthetic view"') == 3 * 8


def test_held_out_photographs_cannot_be_backgrounds(studio):
    table = pd.DataFrame({"path": sorted(studio.iterdir()), "split": ["train", "train", "test"]})
    with pytest.raises(InputError, match="held out"):
        load_data(table, settings(backgrounds=str(studio)))
