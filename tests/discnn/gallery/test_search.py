"""Both stages against brute force, and int8 against fp32."""

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import helper, numpy_helper

from discnn.gallery import search
from discnn.metrics.search import unit
from discnn.models.onnx_encoder import open_session
from discnn.models.quantization import quantize
from tests.discnn.gallery.shop import new_gallery, photograph, photograph_folder, studio, studio_folder


def owners(count):
    """Three cut-out views an object."""
    return np.array([(row, row // 3, 1) for row in range(count)])


@pytest.mark.parametrize("most_exact", [10**6, 100], ids=["exact", "approximate"])
def test_the_nearest_objects_are_those_of_brute_force_also_after_more_are_added(monkeypatch, most_exact):
    monkeypatch.setattr(search, "MOST_EXACT", most_exact)
    monkeypatch.setattr(search, "_SHORTLIST", 200)
    rng, index = np.random.default_rng(0), None
    codes = unit(1 + rng.normal(size=(3000, 16)) @ rng.normal(size=(16, 256)) / 4).astype(np.float16)
    for part in (codes[:2850], codes):
        index = search.Index(part, owners(len(part)), codes.mean(axis=0, dtype=float), index)
    mean, agree = codes.mean(axis=0, dtype=float), []
    for query in unit(codes[::-30] + rng.normal(0, 0.03, (100, 256))).astype(np.float32):
        cosines = (unit(codes - mean) @ unit(query - mean)).reshape(-1, 3).max(axis=1)
        found = [hits[0] for hits in index.search(query, True, 5)]
        assert [hit.similarity for hit in found] == pytest.approx(cosines[[hit.row // 3 for hit in found]], abs=2e-3)
        agree.append(len({hit.row // 3 for hit in found} & set(np.argsort(-cosines)[:5])) / 5)
    assert np.mean(agree) >= 0.99


def test_objects_with_many_like_views_hide_no_rival_and_listing_more_keeps_the_first(monkeypatch):
    monkeypatch.setattr(search, "MOST_EXACT", 10)
    monkeypatch.setattr(search, "_SHORTLIST", 3)
    rng = np.random.default_rng(0)
    query, noise = rng.normal(size=256), rng.normal(size=(40, 256))
    objects = unit(np.r_[query + noise[:5] * [[0.1], [0.4], [0.8], [1.3], [2]], noise[5:]])
    index = search.Index(objects.repeat(3, axis=0), owners(120), np.zeros(256))
    few, every = ([hits[0].row // 3 for hits in index.search(unit(query), True, count)] for count in (5, 100))
    assert few == every[:5] == [0, 1, 2, 3, 4] and sorted(every) == list(range(40))


def test_listing_more_candidates_changes_no_answer(tmp_path):
    gallery = new_gallery(tmp_path / "gallery", range(12))
    for seed in range(8, 16):
        few, many = (gallery.identify(photograph(seed), k)[0] for k in (1, 100))
        scores = [one["score"] for one in many["candidates"]]
        assert few == many | {"candidates": many["candidates"][:1]} and scores == sorted(scores)[::-1]
        assert len(scores) == 12


def test_near_duplicates_are_found(shop):
    shop.add(studio(2) // 8 * 8, "twin")
    assert [sorted(pair["objects"]) for pair in shop.near_duplicates(0.9)] == [["p2", "twin"]]


def test_int8_products_stand_a_huge_channel_and_a_huge_token():
    rng = np.random.default_rng(0)
    up, down = rng.normal(size=(64, 256)).astype(np.float32), rng.normal(size=(256, 64)).astype(np.float32)
    inputs = rng.normal(size=(4, 20, 64)).astype(np.float32)
    inputs[:, :, 0], up[0] = 100 * inputs[:, :, 0], up[0] / 100
    nodes = [("MatMul", ["x", "up"], ["a"]), ("Relu", ["a"], ["b"]), ("Mul", ["b", "sizes"], ["c"])]
    nodes += [("MatMul", ["c", "down"], ["y"])]
    constants = {"up": up, "down": down, "sizes": np.float32([[100]] + [[1]] * 19)}
    ends = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [20, 64])] for name in "xy")
    weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph([helper.make_node(*node) for node in nodes], "block", *ends, weights)
    small = quantize(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10), inputs[:3])
    [result] = open_session(small.SerializeToString()).run(None, {"x": inputs[3]})
    assert "MatMul" not in {node.op_type for node in small.graph.node}
    assert (unit(result) * unit((inputs[3] @ up).clip(0) @ down)).sum(axis=1).min() > 0.995


def test_one_photograph_a_core_gives_what_one_at_a_time_does(tmp_path, monkeypatch):
    views, photos = (
        studio_folder(tmp_path / "views", range(7)),
        photograph_folder(tmp_path / "photos", range(8), [0, 1]),
    )
    turned = pd.DataFrame([{"path": views / "p0.png", "object": "p0", "qw": 1, "qx": 0, "qy": 0, "qz": 0}])
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        gallery = new_gallery(tmp_path / threads)
        gallery.add([views, turned])
        calibration = gallery.calibrate(photos, 0.5, force=True)
        gallery.remove("p6")
        answers = gallery.identify(photos, points=True)
        results.append((answers, calibration, gallery.evaluate(photos), gallery.embed(photos).tolist()))
        assert answers == [gallery.identify(one.path, points=True)[0] for one in answers]
    assert results[0] == results[1] and len(answers) == 16
