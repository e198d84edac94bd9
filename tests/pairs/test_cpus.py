import operator
import os
import threading
from unittest import mock

import onnxruntime
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from discnn.models.onnx_encoder import open_session
from pairs.cpus import compute_threads, map_on_cores
from pairs.io.decoding import each_image


@pytest.fixture
def one_of_64_cpus(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {5}, raising=False)


@pytest.mark.parametrize(("asked", "threads"), [("", 1), ("0", 1), ("3", 3)])
def test_onnx_runtime_gets_the_allowed_cpus_unless_told_otherwise(one_of_64_cpus, monkeypatch, asked, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    with mock.patch.object(onnxruntime, "InferenceSession") as session:
        open_session(b"")
    assert session.call_args.args[1].intra_op_num_threads == threads


def test_images_are_decoded_on_the_allowed_cpus(one_of_64_cpus):
    def work(*_):
        threading.Event().wait(0.002)  # a pool that may grow does so while its threads are busy
        return threading.get_ident()

    assert len(set(each_image("Decoding", pd.DataFrame({"path": ["a.png"] * 20}), work))) == 1


def test_many_items_get_a_core_each_in_order_and_few_are_read_ahead(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    together, items = threading.Barrier(3), iter(range(30))
    results = map_on_cores(lambda _: (together.wait(10), compute_threads())[1], items)
    assert next(results) == (0, 1) and operator.length_hint(items) == 24
    assert list(results) == [(item, 1) for item in range(1, 30)]
    assert list(map_on_cores(lambda _: compute_threads(), "ab")) == [("a", 3), ("b", 3)]


def test_blas_has_one_thread_during_the_work_and_its_own_number_afterwards(monkeypatch):
    def numpys_threads(_=None):
        return min((one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"), default=None)

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with threadpool_limits(2, "blas"):
        if numpys_threads() != 2:
            pytest.skip("this BLAS cannot be given two threads")
        assert {threads for _, threads in map_on_cores(numpys_threads, range(8))} == {1}
        assert numpys_threads() == 2


def test_overlapping_work_gives_blas_its_threads_back():
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        first, second = (map_on_cores(abs, [1, 2]) for _ in range(2))
        next(first), next(second), first.close(), second.close()
        assert threadpool_info() == before
