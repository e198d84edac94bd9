import runpy
import sys
from pathlib import Path

import pytest
import torch

import discnn

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(toys, tmp_path, monkeypatch, capsys):
    """Runs an example, and gives the figure that it prints last."""

    def run(name):
        file = EXAMPLES / name
        assert len(file.read_text().splitlines()) < 30
        monkeypatch.setattr(sys, "argv", [str(file), str(toys), str(tmp_path / "run")])
        torch.manual_seed(0)
        runpy.run_path(str(file), run_name="__main__")
        return float(capsys.readouterr().out.split()[-1])

    return run


def test_own_loss_ends_lower_than_in_the_same_run_without_it(example, toys, tmp_path):
    spread = example("own_loss.py")
    only_logged = discnn.train(toys, tmp_path / "without", "quick", steps=20, size=32, losses={"spread": 1e-9})
    assert 0 < spread < only_logged.read_metrics()["loss_spread"] - 0.005
    assert discnn.Run(tmp_path / "run").read_metrics()["loss_category"] < 0.5  # chance is log(3), or 1.1


def test_own_backbone_names_held_out_objects(example):
    assert example("own_backbone.py") > 0.9  # chance is a third


def test_own_loop_fits_both_heads(example):
    assert 0 < example("own_loop.py") < 0.2  # at chance, the categories cost log(3) and the gaps log(2), or 0.69
