from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from discnn.data.batches import Batches
from discnn.data.dataset import load_data
from discnn.data.view_sharing import BlockSampler
from discnn.losses import loss_terms
from discnn.models.inputs import as_tensor
from discnn.training.trainer import new_model
from pairs.readers import read_source
from pairs.schemes import Pairs, make_pairs
from tests.toys import tiny

LINKS = st.lists(st.sampled_from(list(combinations(range(12), 2))), min_size=1, max_size=50, unique=True)


@given(LINKS, st.integers(0, 4), st.integers(2, 30), st.integers(2, 9))
def test_blocks_hold_each_pair_and_single_image_once_an_epoch(links, singles, batch, block):
    left, right = np.array(links + [(a + 12, b + 12) for a, b in links]).T
    alone, size = 30 + np.arange(singles), len(left) + singles
    sampler = BlockSampler(Pairs(left, right, left + right, []), batch, block, 0, alone)
    drawn = np.hstack([sampler[step] for step in range(-(-3 * size // batch))]).T.tolist()
    expected = sorted([[a, b, a + b] for a, b in zip(left, right, strict=True)] + [[one, -1, -1] for one in alone])
    assert all(sorted(drawn[epoch * size :][:size]) == expected for epoch in range(3))
    assert np.array(sampler[0]).T.tolist() == drawn[:batch]


def test_on_eth80_a_batch_has_many_objects_and_a_third_of_the_images(real):
    manifest = read_source(real / "eth80").manifest
    sampler = BlockSampler(make_pairs(manifest, "neighbours"), batch=128, block=16)
    rows = [np.union1d(*sampler[step][:2]) for step in range(100)]
    assert np.mean([len(one) for one in rows]) < 2 * 128 / 3
    assert np.mean([manifest["object"][one].nunique() for one in rows]) > 8


@pytest.mark.parametrize("views", ["left", "both"])
def test_shared_views_give_the_loss_of_the_same_pairs_run_one_by_one(toys, views):
    data, settings = load_data(toys, tiny(batch=24, blocks=4, share_views=True, views=views))
    model = new_model(data, settings)
    network, batches = model.network.eval(), Batches(data, model.labels, settings)
    batch, (left, right, change) = batches[3], batches.sampler[3]
    assert len(batch.rows) < 30 and Counter(batch.rows.tolist()).most_common(1)[0][1] == 1
    outputs = network(as_tensor(data.store.images[batch.rows]), batch.targets.left, batch.targets.right)
    rows = np.concatenate([left, right])
    plain = network(as_tensor(data.store.images[rows]), torch.arange(24), 24 + torch.arange(24))
    category = torch.tensor([model.labels.categories.index(name) for name in data.manifest["category"][rows]])
    labelled = slice(24 if views == "left" else 48)
    expected = {
        "category": functional.cross_entropy(plain.category_logits[labelled], category[labelled]),
        "transformation": functional.cross_entropy(plain.transformation_logits, torch.tensor(change)),
        "tie": (plain.identity[:24] - plain.identity[24:]).norm(dim=1).mean(),
    }
    torch.testing.assert_close(loss_terms(outputs, batch.targets), expected)


@pytest.mark.parametrize("share_views", [False, True])
def test_under_dropout_an_image_is_at_no_distance_from_itself(toys, share_views):
    """Every pair shows one picture twice, so any distance comes from the masks."""
    data, settings = load_data(toys, tiny(batch=24, blocks=4, share_views=share_views, dropout=0.5))
    model = new_model(data, settings)
    batch = Batches(data, model.labels, settings)[0]
    images = as_tensor(data.store.images[batch.groups.numpy() // 2])
    outputs = model.network(images, batch.targets.left, batch.targets.right, batch.groups)
    assert loss_terms(outputs, batch.targets)["tie"] < 2e-3
    same_picture = [outputs.identity[batch.groups == group][0] for group in (0, 1)]
    assert not torch.equal(*same_picture)
