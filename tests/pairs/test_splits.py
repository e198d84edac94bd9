import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pairs.errors import InputError
from pairs.manifest import normalise
from pairs.splits import split_objects


def manifest(sizes, frames=3):
    rows = [
        {"path": f"{c}/{o}/{f:03d}", "category": f"c{c}", "object": f"c{c}-{o}", "frame": f}
        for c, size in enumerate(sizes)
        for o in range(size)
        for f in range(frames)
    ]
    return normalise(pd.DataFrame(rows))


@given(st.lists(st.integers(1, 30), max_size=4), st.integers(0, 99))
def test_objects_are_split_whole_and_in_the_stated_shares(sizes, seed):
    table = manifest(sizes := [*sizes, 2])
    table["split"] = split_objects(table, seed, 0.25, 0.1)
    assert (table.groupby("object")["split"].nunique() == 1).all()
    for category, size in enumerate(sizes):
        counts = table[table["category"] == f"c{category}"].groupby("split")["object"].nunique()
        test = (size + 2) // 4
        val = max((size - test + 5) // 10, size - test >= 3)
        assert [counts.get(name, 0) for name in ("test", "val", "train")] == [test, val, size - test - val]


def test_the_seed_alone_decides_the_test_objects():
    table = manifest([10, 10])
    tests = [split_objects(table, seed, val_share=share) == "test" for seed, share in [(0, 0), (0, 0.1), (1, 0)]]
    assert tests[0].equals(tests[1]) and not tests[0].equals(tests[2])


def test_a_users_split_is_kept_and_a_lone_val_is_the_test_set():
    table = manifest([3], frames=2).assign(split=["train", None, "val", "val", "unused", "unused"])
    assert list(split_objects(table, 0)) == ["train", "train", "test", "test", "unused", "unused"]


def test_an_object_in_two_splits_is_refused():
    with pytest.raises(InputError, match=r"two splits.*c0-0"):
        split_objects(manifest([2], frames=2).assign(split=["train", "test", "train", "train"]), 0)


def test_a_misspelled_test_object_is_refused_and_letter_case_is_not():
    table = manifest([3], frames=1)
    assert list(split_objects(table, 0, test_objects=["C0-1"])) == ["train", "test", "train"]
    with pytest.raises(InputError, match="nobody"):
        split_objects(table, 0, test_objects=["nobody"])


@pytest.mark.parametrize("seed", range(5))
def test_with_one_object_a_category_frames_are_held_out_in_a_block(seed):
    table = manifest([1, 1], frames=40)
    for _, test in (split_objects(table, seed) == "test").groupby(table["object"]):
        assert test.sum() == 10
        assert (test.to_numpy() != np.roll(test, 1)).sum() == 2


def test_one_unused_row_leaves_the_block_split_on():
    table = manifest([1, 1], frames=9).assign(split=["unused"] + [None] * 17)
    assert split_objects(table, 0).value_counts().to_dict() == {"train": 13, "test": 4, "unused": 1}


def test_test_objects_that_match_nothing_are_named(capsys):
    split_objects(manifest([3]), 0, test_objects=["c0-1", "c0 2"])
    assert "source: c0 2." in capsys.readouterr().err
