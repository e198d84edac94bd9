from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

from discnn.data.dataset import Data
from discnn.metrics import search
from discnn.metrics.accuracy import ranks
from discnn.metrics.intervals import bootstrap_mean
from discnn.metrics.retrieval import class_distances, distance_ratio, recall_metrics
from discnn.metrics.search import nearest
from discnn.models.encoder import Embeddings
from eval.scoring.disentanglement import probes_of
from pairs.schemes import Pairs


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(search, "_DISTANCES_A_BLOCK", 50)
    monkeypatch.setattr(search, "_VALUES_A_PART", 100)


@pytest.mark.parametrize("k", [1, 5, 99])
def test_search_is_exact_even_far_from_the_origin(k):
    points = (1000 + np.random.default_rng(k).normal(size=(30, 8)) / 10).astype(np.float32)
    exact = cdist(points, points) + np.diag([np.inf] * 30)
    for query, (places, distances) in enumerate(nearest(points, points, k, lambda at: at[:, None] != np.arange(30))):
        assert list(places) == list(exact[query].argsort()[: min(k, 29)])
        assert np.sqrt(distances) == pytest.approx(exact[query, places], rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_recalls_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    objects, azimuth = rng.integers(8, size=30), 30 * rng.integers(12, size=30)
    sequence = 2 * objects + rng.integers(2, size=30)
    identity = rng.normal(size=(30, 3)) + objects[:, None]
    table = pd.DataFrame({"object": objects.astype(str), "sequence": sequence.astype(str), "azimuth": azimuth})
    rules = {
        "recall_at_1": lambda a, b: a != b,
        "recall_at_1_far": lambda a, b: 60 <= (azimuth[a] - azimuth[b]) % 360 <= 300,
        "recall_at_1_from_90_to_120": lambda a, b: (azimuth[a] - azimuth[b]) % 360 in (90, 270),
        "recall_at_1_other_sequence": lambda a, b: sequence[a] != sequence[b],
    }
    found, distance = recall_metrics(identity, table), cdist(identity, identity)
    for name, rule in rules.items():
        ranked = [[objects[b] == objects[a] for b in distance[a].argsort() if rule(a, b)] for a in range(30)]
        assert found[name].value == pytest.approx(np.mean([hits[0] for hits in ranked if any(hits)]))
        assert found[name].chance == pytest.approx(np.mean([np.mean(hits) for hits in ranked if any(hits)]))


def test_recalls_that_the_data_cannot_give_are_left_out():
    table = pd.DataFrame({"object": list("aabb"), "sequence": list("aabb")})
    assert list(recall_metrics(np.eye(4), table)) == ["recall_at_1", "recall_at_5", "retrieval_map"]
    assert recall_metrics(np.eye(2), table[:2]) == {}


def test_class_distances_by_hand():
    matrix = class_distances(np.array([[0.0], [2], [10], [14], [99]]), np.array([0, 0, 1, 1, -1]))
    assert matrix == pytest.approx(np.array([[2, 11], [11, 4]]))
    assert distance_ratio(matrix) == pytest.approx(11 / 3)
    assert distance_ratio(np.zeros((2, 2))) is None


@given(st.lists(st.integers(0, 2), min_size=2, max_size=6))
def test_equal_logits_do_not_all_count_as_right(row):
    order = np.argsort(-np.array(row), kind="stable")
    assert list(ranks(np.array([row] * len(row)), order)) == list(range(len(row)))


def test_intervals_count_objects_and_not_their_views():
    right = np.repeat(np.arange(100) % 2 == 0, 40)
    figure = bootstrap_mean(right, np.repeat(np.arange(100), 40))
    assert figure.interval == pytest.approx((0.5 - 1.96 * 0.05, 0.5 + 1.96 * 0.05), abs=0.015)


def test_map_and_recall_at_5_match_scikit_learn_and_their_chance_matches_random_codes():
    rng = np.random.default_rng(0)
    objects = np.repeat(np.arange(10), 3)
    table, identity = pd.DataFrame({"object": objects.astype(str)}), rng.normal(size=(30, 3)) + objects[:, None] / 3
    found, distance = recall_metrics(identity, table), cdist(identity, identity)
    rows = [(np.delete(objects == objects[q], q), np.delete(distance[q], q)) for q in range(30)]
    assert found["retrieval_map"].value == pytest.approx(
        np.mean([average_precision_score(same, -d) for same, d in rows])
    )
    assert found["recall_at_5"].value == pytest.approx(np.mean([same[d.argsort()[:5]].any() for same, d in rows]))
    blind = [recall_metrics(rng.normal(size=(30, 3)), table) for _ in range(60)]
    for name in ("retrieval_map", "recall_at_5"):
        assert np.mean([figures[name].value for figures in blind]) == pytest.approx(found[name].chance, abs=0.03)


def test_probes_find_each_factor_only_where_it_is():
    rng = np.random.default_rng(0)
    category, pose = rng.integers(2, size=600), rng.integers(4, size=600)
    manifest = pd.DataFrame(
        {"category": category.astype(str), "pose": pose.astype(str), "split": ["train", "test"] * 300}
    )
    data = Data(manifest, SimpleNamespace(images=None), Pairs.none())
    planted = Embeddings(
        np.eye(2)[category] + rng.normal(size=(600, 2)) / 9, np.eye(4)[pose] + rng.normal(size=(600, 4)) / 9
    )
    rows = np.flatnonzero(data.rows("test"))
    found = {name: one.value for name, one in probes_of(manifest, rows, planted.take(rows), planted.take, None).items()}
    assert found["probe_category_from_identity"] == found["probe_pose_from_pose"] == 1
    assert found["probe_category_from_pose"] < 0.6 and found["probe_pose_from_identity"] < 0.35
