from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from discnn.config.settings import AugmentSettings
from discnn.data.augmentation import augment
from discnn.data.batches import Batches, find_labels
from discnn.data.dataset import load_data
from discnn.data.samplers import ObjectSampler, PairSampler, TieSampler
from discnn.recipes import RECIPES, resolve
from pairs.schemes import Pairs
from tests.toys import tiny


def batches(source, settings):
    data, settings = load_data(source, settings)
    return Batches(data, find_labels(data, settings), settings), data


@given(st.integers(1, 20), st.integers(0, 5), st.integers(1, 30))
def test_each_pair_and_single_image_comes_once_an_epoch(pairs, singles, batch):
    rows, size = np.arange(pairs), pairs + singles
    sampler = PairSampler(Pairs(rows, rows + 100, rows % 3, list("abc")), batch, 0, pairs + np.arange(singles))
    left, right, label = np.hstack([sampler[step] for step in range(-(-2 * size // batch))])
    assert sorted(left[:size]) == sorted(left[size : 2 * size]) == list(range(size))
    assert (right == np.where(left < pairs, left + 100, -1)).all() and (
        label == np.where(left < pairs, left % 3, -1)
    ).all()


@given(st.integers(1, 6), st.integers(1, 4), st.integers(2, 3), st.integers(1, 30))
def test_pairs_come_once_an_epoch_in_runs_of_one_object(objects, runs, together, batch):
    rows = np.arange(size := objects * runs * together)
    pairs, owners = Pairs(rows, rows, rows % 3, list("abc")), rows % objects
    sampler = ObjectSampler(pairs, batch, owners, together, 0, rows[:0])
    left = np.concatenate([sampler[step][0] for step in range(-(-2 * size // batch))])[: 2 * size]
    assert sorted(left[:size]) == sorted(left[size:]) == list(rows)
    assert not np.ptp(owners[left].reshape(-1, together), axis=1).any()
    assert (sampler[0][0] == ObjectSampler(pairs, batch, owners, together, 0, rows[:0])[0][0]).all()


def test_the_default_shows_each_object_in_two_pairs_and_its_baseline_does_not(toys):
    def repeats(method):
        source, data = batches(toys / "views.csv", tiny("standard", method=method))
        objects = np.array([data.manifest["object"][source.sampler[step][0]] for step in range(2)])
        return (objects[:, ::2] == objects[:, 1::2]).mean()

    assert repeats("baseline") < 0.5 < repeats("discnn")


def test_tie_partners_share_the_group_and_not_the_pose_and_are_equally_likely():
    group, pose = np.array([0, 0, 0, 0, 1, 1, -1, 0]), np.array([1, 0, 1, 2, 0, 0, 1, 0])
    sampler = TieSampler(np.arange(7), group, pose, batch=7)
    drawn = Counter(pair for step in range(300) for pair in zip(*sampler[step][:2], strict=True))
    allowed = {(a, b) for a in range(4) for b in range(4) if pose[a] != pose[b]}
    assert set(drawn) == allowed | {(4, -1), (5, -1), (6, -1)}
    assert all(70 < drawn[1, partner] < 130 for partner in (0, 2, 3))


def test_the_papers_baseline_sees_the_left_images_in_the_same_order(toys):
    ours, rival = (batches(toys, tiny("discnn-ilab", method=m, scheme="gaps:1"))[0] for m in ("discnn", "baseline"))
    for step in (0, 7):
        assert torch.equal(ours[step].rows[:8], rival[step].rows)
        assert torch.equal(ours[step].targets.category[:8], rival[step].targets.category)
        assert (ours[step].targets.category[8:] == -1).all()


def test_the_quick_baseline_sees_both_views(toys):
    ours, rival = (batches(toys, tiny(method=method))[0][0] for method in ("discnn", "baseline"))
    assert np.array_equal(ours.rows, rival.rows)
    assert len(rival.rows) == 16 and (rival.targets.category >= 0).all()


def test_unlabelled_pairs_and_single_images_share_a_batch(toys, tmp_path):
    table = pd.read_csv(toys / "views.csv").assign(path=lambda t: f"{toys}/" + t["path"], split="train")
    table.loc[table["object"] == "red0", "category"] = None
    table.loc[table["object"] == "blue0", ["object", "azimuth"]] = None
    table.to_csv(tmp_path / "m.csv", index=False)
    drawn, data = batches(tmp_path / "m.csv", tiny(batch=61, val_share=0, share_views=False))
    batch = drawn[0]
    assert (batch.pairs_drawn, len(batch.rows)) == (55, 2 * 55 + 6)
    assert (batch.targets.category == -1).sum() == 2 * 5
    objects = data.manifest["object"].to_numpy()[batch.rows]
    assert (objects[batch.targets.left] == objects[batch.targets.right]).all()


@pytest.mark.parametrize("share_views", [False, True])
def test_a_pair_moves_together_and_each_image_has_its_own_colours(toys, share_views):
    batch = batches(toys, tiny(batch=16, blocks=4, share_views=share_views))[0][0]
    images = torch.randint(256, (1, 3, 16, 16), dtype=torch.uint8).expand(len(batch.rows), -1, -1, -1)
    moved = augment(images, batch.draws, AugmentSettings(shift=0.2, zoom=0.2, rotate_degrees=20, flip=True))
    assert torch.equal(moved[batch.targets.left], moved[batch.targets.right]) and len(moved.unique(dim=0)) >= 3
    for name in ("brightness", "contrast", "saturation"):
        assert len(augment(images, batch.draws, AugmentSettings(**{name: 0.3})).unique(dim=0)) == len(images)


def test_augmentation_gives_kornias_pixels():
    kornia = pytest.importorskip("kornia")
    torch.manual_seed(0)
    images, draws = 90 + 60 * torch.rand(6, 3, 16, 16), 2 * torch.rand(6, 8) - 1
    largest = AugmentSettings(
        shift=0.2, zoom=0.3, rotate_degrees=40, flip=True, brightness=0.2, contrast=0.3, saturation=0.4
    )
    scale = (1 + 0.3 * draws[:, :1]) * torch.stack([draws[:, 1].sign(), torch.ones(6)], dim=1)
    matrix = kornia.geometry.get_rotation_matrix2d(torch.full((6, 2), 7.5), 40 * draws[:, 2], scale)
    matrix[:, :, 2] += 0.2 * 16 * draws[:, 3:5]
    x = kornia.geometry.warp_affine(images / 255, matrix, (16, 16), padding_mode="border")
    x = kornia.enhance.adjust_brightness_accumulative(x, 1 + 0.2 * draws[:, 5])
    x = kornia.enhance.adjust_contrast_with_mean_subtraction(x, 1 + 0.3 * draws[:, 6])
    x = kornia.enhance.adjust_saturation_with_gray_subtraction(x, 1 + 0.4 * draws[:, 7])
    torch.testing.assert_close(augment(images, draws, largest), 255 * x, atol=0.01, rtol=0)


def test_no_recipe_flips_or_rotates_by_default():
    for recipe in RECIPES:
        assert not resolve(recipe).augment.flip and not resolve(recipe).augment.rotate_degrees
