import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.transform import Rotation
from sklearn.neighbors import KNeighborsClassifier
from torch import nn

import discnn
from discnn.metrics.intervals import Metric
from discnn.models.backbones.base import Backbone
from discnn.recipes import resolve
from eval.experiment import train
from eval.scoring.rivals import shortfalls
from pairs.images import Framing, load
from pairs.rotations import orientations, with_orientations
from tests.toys import tiny


def test_scores_below_the_untrained_model_or_near_chance_are_named():
    ours = {"category_accuracy": Metric(0.55, 0.52), "recall_at_1": Metric(0.9, 0.1)}
    ours["orientation_median_degrees"] = Metric(30)
    untrained = {"recall_at_1": Metric(0.9), "orientation_median_degrees": Metric(20)}
    below, blind = shortfalls(ours, untrained, "these")
    assert below.endswith("this run: orientation error 30.0° against 20.0°.")
    assert blind.endswith("near chance: category accuracy 55.0% where chance is 52.0%.")


@pytest.mark.parametrize("freeze", [True, False])
def test_a_run_from_pretrained_weights_says_when_it_did_not_help(toys, tmp_path, capsys, freeze):
    @discnn.register_backbone("published")
    def published():
        """Its embedding is the pixels themselves."""
        layer = nn.Conv2d(3, 3, 1, bias=False)
        layer.weight.data = torch.eye(3)[..., None, None]
        return Backbone(nn.Sequential(layer, nn.Flatten()), 768, {}, pixel_scale=([0.0] * 3, [1.0] * 3))

    changes = {"backbone": "published", "size": 16, "fit": "pad", "quarters": False, "object_code": False}
    run = train(toys, tmp_path, resolve("pretrained", **changes, code_units=2, steps=1, lr=1e-5, freeze=freeze))
    table = run.read_manifest()
    pixels = np.stack([load(path, Framing(16)).ravel() for path in table["path"]])
    taught, asked = table["split"] == "train", table["split"] == "val"
    rival = KNeighborsClassifier(1, metric="cosine").fit(pixels[taught], table["category"][taught])
    assert run.read_metrics()["untrained_val_category_accuracy"] == rival.score(pixels[asked], table["category"][asked])
    for text in (capsys.readouterr().err, run.report.read_text()):
        assert "the untrained model does better than this run: category accuracy" in text


def test_quaternions_are_learned_predicted_and_scored(toys, tmp_path):
    table = pd.read_csv(toys / "views.csv").assign(path=lambda t: f"{toys}/" + t["path"])
    table = with_orientations(table, orientations(table.assign(roll=table["azimuth"] / 5))).drop(columns="azimuth")
    run = train(table, tmp_path, tiny(orientation="train", steps=150, lr=0.02, neighbour_degrees=60, shift=0, zoom=0))
    test = run.read_manifest().query("split == 'test'")
    found = Rotation.from_quat(np.roll([one["rotation"] for one in discnn.load(run).predict(test["path"])], -1, 1))
    errors = np.degrees((found * Rotation.from_quat(test[["qx", "qy", "qz", "qw"]]).inv()).magnitude())
    assert np.median(errors) == pytest.approx(run.read_metrics()["orientation_median_degrees"], abs=0.1)
    assert np.median(errors) < 25
