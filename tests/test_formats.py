"""Runs that each format version wrote, on the toy images. Never regenerate one: add the next beside it."""

import json
import shutil
from pathlib import Path

import pytest

import discnn
from discnn.run import Run
from eval.experiment import evaluate, train
from tests.toys import make_toys

STORED = sorted((Path(__file__).parent / "formats").iterdir())


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_a_stored_run_opens_scores_and_resumes(folder, tmp_path):
    toys, run = make_toys(tmp_path / "toys"), Run(shutil.copytree(folder, tmp_path / "run"))
    stored = json.loads((folder / "metrics.json").read_text())
    assert discnn.load(run.model).predict(toys / "red/red0/0.png")[0]["category"] == "red"
    run.metrics.unlink()
    scored = evaluate(run.folder)
    train(toys / "views.csv", run.folder, run.read_settings(), resume=True)
    for name in ("category_accuracy", "recall_at_1_far", "distance_ratio"):
        assert [scored[name], run.read_metrics()[name]] == pytest.approx([stored[name]] * 2, rel=1e-3)
