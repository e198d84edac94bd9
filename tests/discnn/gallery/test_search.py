"""Both stages against brute force, and int8 against fp32."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from discnn.gallery import search, storage
from discnn.gallery.storage import View, transaction
from discnn.metrics.search import unit
from discnn.models.onnx_encoder import open_session
from discnn.models.quantization import quantize
from tests.discnn.gallery.shop import new_gallery, photograph, studio


def append(folder, codes):
    with transaction(folder, write=True) as store:
        for row in range(store.code_count, store.code_count + len(codes)):
            store.add_view(View(0, f"o{row // 3}", None, "", True, row, None), str(row).encode(), {})
        store.append_codes(codes)


@pytest.mark.parametrize("most_exact", [10**6, 100], ids=["exact", "approximate"])
def test_the_nearest_objects_are_those_of_brute_force_also_after_more_are_added(tmp_path, monkeypatch, most_exact):
    monkeypatch.setattr(search, "MOST_EXACT", most_exact)
    monkeypatch.setattr(search, "_SHORTLIST", 200)
    rng, index = np.random.default_rng(0), None
    codes = unit(1 + rng.normal(size=(3000, 16)) @ rng.normal(size=(16, 256)) / 4).astype(np.float16)
    storage.create(tmp_path)
    for part in (codes[:2850], codes[2850:]):
        append(tmp_path, part)
        with transaction(tmp_path) as store:
            index = search.Index(store, codes.mean(axis=0, dtype=float), index)
    mean, agree = codes.mean(axis=0, dtype=float), []
    for query in unit(codes[::-30] + rng.normal(0, 0.03, (100, 256))).astype(np.float32):
        cosines = (unit(codes - mean) @ unit(query - mean)).reshape(-1, 3).max(axis=1)
        found = [hits[0] for hits in index.search(query, True, 5)]
        assert [hit.similarity for hit in found] == pytest.approx(cosines[[hit.row // 3 for hit in found]], abs=2e-3)
        agree.append(len({hit.row // 3 for hit in found} & set(np.argsort(-cosines)[:5])) / 5)
    assert np.mean(agree) >= 0.99


def test_objects_with_many_like_views_hide_no_rival_and_listing_more_keeps_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "MOST_EXACT", 10)
    monkeypatch.setattr(search, "_SHORTLIST", 3)
    rng = np.random.default_rng(0)
    query, noise = rng.normal(size=256), rng.normal(size=(40, 256))
    objects = unit(np.r_[query + noise[:5] * [[0.1], [0.4], [0.8], [1.3], [2]], noise[5:]])
    storage.create(tmp_path)
    append(tmp_path, objects.repeat(3, axis=0))
    with transaction(tmp_path) as store:
        index = search.Index(store, np.zeros(256))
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
