import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix as peer_matrix

import discnn
from discnn.metrics.accuracy import Answers, worst_confusions
from discnn.metrics.intervals import bootstrap_mean
from eval.experiment import train
from eval.report.confusions import confusion_matrix
from pairs.splits import is_held_out_in_blocks, split_objects, validation_cost
from tests.toys import make_toys, tiny


def answers(truth, guess):
    return Answers(np.arange(len(truth)), truth, guess, (truth != guess).astype(int))


def test_the_worst_confusions_are_the_largest_cells_off_the_diagonal():
    truth, guess = np.random.default_rng(0).integers(7, size=(2, 300))
    pairs, counts = worst_confusions(truth, guess)
    peer = peer_matrix(truth, guess) * (1 - np.eye(7, dtype=int))
    assert list(counts) == list(peer[*pairs.T]) == sorted(peer[peer > 0], reverse=True)


def test_thousands_of_categories_keep_their_labels_in_little_memory():
    truth = np.arange(5000).repeat(2)
    guess = np.where(truth == 4321, 17, truth)
    tracemalloc.start()
    shown = confusion_matrix(answers(truth, guess), [f"c{number}" for number in range(5000)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert shown.rows == shown.columns == ["c17", "c4321"] and peak < 5000**2 / 10
    assert [[text for text, _ in row] for row in shown.cells] == [["100", ""], ["100", ""]]


def test_the_page_shows_the_commonest_mistake(toys, tmp_path):
    run = train(toys, tmp_path, tiny(steps=1, lr=1e-6, final_lr=1e-6))
    test = run.read_manifest().query("split == 'test'")
    guesses = [answer["category"] for answer in discnn.load(run).predict(test["path"])]
    wrong = test.assign(guess=guesses).query("category != guess").value_counts(["category", "guess"])
    first = re.search(r"<b>(\w+)</b> taken for <b>(\w+)</b> <span[^>]*>in (\d+) of 6 ", run.report.read_text())
    assert wrong[first[1], first[2]] == int(first[3]) == wrong.max()


@pytest.mark.parametrize("right", [0, 6])
def test_a_perfect_score_on_a_handful_has_the_exact_binomial_interval(right):
    interval = bootstrap_mean(np.arange(6).repeat(9) < right, np.arange(6).repeat(9)).interval
    assert interval == pytest.approx(tuple(binomtest(right, 6).proportion_ci()))


@pytest.mark.parametrize("objects", [6, 20])
def test_intervals_cover_a_high_accuracy(objects):
    draws = np.random.default_rng(0).random((200, objects)) < 0.93
    intervals = np.array([bootstrap_mean(right, np.arange(objects)).interval for right in draws])
    assert ((intervals[:, 0] <= 0.93) & (intervals[:, 1] >= 0.93)).mean() >= 0.93


def test_blocks_are_claimed_only_where_the_split_has_them(tmp_path):
    table = pd.read_csv(make_toys(tmp_path / "toys", objects=1) / "views.csv")
    table = table.assign(sequence=table["object"], path=f"{tmp_path}/toys/" + table["path"])
    for seed in range(6):
        assert is_held_out_in_blocks(table.assign(split=split_objects(table, seed)))
    unordered = table.drop(columns="azimuth")
    assert not is_held_out_in_blocks(unordered.assign(split=split_objects(unordered, 0)))
    run = train(table.assign(split=["train", "test"] * 9), tmp_path / "run", tiny(steps=1, method="baseline"))
    assert "unbroken" not in run.report.read_text() and "near copies" in run.report.read_text()


@pytest.mark.parametrize(("images", "said"), [(5, "takes 25%"), (40, None)])
def test_validation_that_takes_far_more_than_its_share_says_so(images, said):
    manifest = pd.DataFrame({"path": map(str, range(2 * images)), "category": ["cup", "dog"] * images})
    found = validation_cost(manifest, split_objects(manifest, 0, val_share=0.1), 0.1)
    assert said in found[0] if said else not found
