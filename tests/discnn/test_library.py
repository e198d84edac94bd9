"""discnn as another program's library."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torchvision.transforms.functional import pil_to_tensor, to_tensor

import discnn
from discnn.config import plugins
from discnn.losses import LOSSES
from discnn.models.backbones import BACKBONES
from discnn.run import Run
from pairs.readers import TABLE_READERS
from tests.toys import TINY

SMALL = [part for key, value in TINY.items() for part in ("--set", f"{key}={value}")]
PLUGIN = """
from pathlib import Path
import pandas as pd, discnn
from torch import nn
Path(__file__).with_name("was-imported").touch()

@discnn.register_loss("shrink")
def shrink(outputs, batch):
    "Keeps <b>pose</b> small."
    return outputs.pose.square().mean()

@discnn.register_backbone("flat")
class Flat(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(3, 8, 3), nn.ReLU())

@discnn.register_reader("listed")
def listed(path):
    return pd.read_csv(path / "views.csv")
"""


def weights(run):
    return load_file(run.model)


class Toys(torch.utils.data.Dataset):
    def __init__(self, toys, convert):
        self.rows = pd.read_csv(toys / "views.csv").sort_values("path").to_dict("records")
        self.toys, self.convert = toys, convert

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, number):
        row = dict(self.rows[number])
        return row | {"image": self.convert(self.toys / row.pop("path")), "azimuth": torch.tensor(row["azimuth"])}


@pytest.fixture(scope="module")
def from_file(toys, tmp_path_factory):
    return discnn.train(toys / "views.csv", tmp_path_factory.mktemp("library"), **TINY)


@pytest.mark.parametrize("convert", [str, Image.open, lambda path: to_tensor(Image.open(path))])
def test_a_dataset_trains_as_its_files_do(toys, from_file, tmp_path, convert):
    run = discnn.train(Toys(toys, convert), tmp_path / "run", **TINY)
    torch.testing.assert_close(weights(run), weights(from_file), rtol=0, atol=0)
    assert all(Path(path).exists() for path in run.read_manifest()["path"])
    discnn.train(Toys(toys, convert), run, resume=True)


def test_a_dataframe_trains_as_its_file_does_and_is_checked_alike(toys, from_file, tmp_path, monkeypatch):
    monkeypatch.chdir(toys)
    table = pd.read_csv("views.csv").rename(columns=str.upper).sample(frac=1, random_state=0)
    torch.testing.assert_close(weights(discnn.train(table, tmp_path / "a", **TINY)), weights(from_file), rtol=0, atol=0)
    with pytest.raises(discnn.InputError, match="azimuth must be a number"):
        discnn.train(table.assign(AZIMUTH="left"), tmp_path / "b", **TINY)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (7, "not a int"),
        ([(torch.zeros(3, 4, 4), 1)], "Item 0.*expected a dict"),
        ([{"image": torch.zeros(3, 4, 4)}, {"image": torch.randn(3, 4, 4)}], "Item 1.*Normalize"),
        ([{"image": torch.zeros(3, 4, 4)}], "Fewer than two|no pairs"),
    ],
)
def test_a_bad_source_says_why_and_leaves_nothing(tmp_path, source, cause):
    with pytest.raises(discnn.InputError, match=cause):
        discnn.train(source, tmp_path / "run", **TINY)
    assert not (tmp_path / "run").exists()


def test_tensors_are_embedded_as_their_files_are(toys, from_file):
    paths, model = [toys / "red/red0/0.png", toys / "blue/blue1/2.png"], discnn.load(from_file)
    stacked = torch.stack([pil_to_tensor(Image.open(path)) for path in paths])
    for given in (stacked, stacked / 255, list(stacked)):
        np.testing.assert_array_equal(model.embed(given).identity, model.embed(paths).identity)


def test_report_scores_a_run_as_the_command_would_have(toys, from_file, tmp_path, command):
    assert command("train", toys / "views.csv", "--out", tmp_path, *SMALL)[0] == command("report", from_file.folder)[0]
    ours, theirs = from_file.read_metrics(), Run(tmp_path).read_metrics()
    assert ours.keys() == theirs.keys() and from_file.report.exists()
    assert all(ours[name] == theirs[name] for name in ours if "second" not in name)


def test_a_loss_is_added_with_its_weight(toys, tmp_path):
    discnn.register_loss("again")(LOSSES["tie"].function)
    twice = discnn.train(toys, tmp_path / "a", **TINY, losses={"tie": 0.25, "again": 0.25})
    once = discnn.train(toys, tmp_path / "b", **TINY, tie_weight=0.5)
    torch.testing.assert_close(weights(twice), weights(once), atol=1e-4, rtol=1e-3)
    assert twice.read_metrics()["loss_again"] == twice.read_metrics()["loss_tie"]
    assert "loss_again" not in once.read_metrics()


def test_mistakes_with_losses_are_named(toys, tmp_path):
    discnn.register_loss("each")(lambda outputs, batch: outputs.identity.sum(dim=1))
    for losses, cause in [({"spred": 1}, "Unknown loss 'spred'.*--import"), ({"each": -1}, "losses.each=-1")]:
        with pytest.raises(discnn.InputError, match=cause):
            discnn.train(toys, tmp_path / "a", **TINY, losses=losses)
    with pytest.raises(discnn.InputError, match="'each' must return one number"):
        discnn.train(toys, tmp_path / "a", **TINY, losses={"each": 1})
    with pytest.raises(discnn.InputError, match="another name"):
        discnn.register_loss("tie")(print)


def test_one_file_adds_all_three_and_no_stored_file_imports_it(toys, tmp_path, command):
    (file := tmp_path / "eval.py").write_text(PLUGIN)
    (recipe := tmp_path / "mine.toml").write_text('backbone = "flat"\nlosses = {shrink = 0.5}\n')
    run, flags = tmp_path / "run", ["--format", "listed", "--recipe", recipe, "--import", file]
    assert command("train", toys, "--out", run, *flags, *SMALL)[0] == 0
    assert "Keeps &lt;b&gt;pose" in Run(run).report.read_text()
    del LOSSES["shrink"], BACKBONES["flat"], TABLE_READERS["listed"]
    plugins._FILES.clear(), plugins.IMPORTED.clear(), (tmp_path / "was-imported").unlink()
    for arguments in [("predict", run, toys), ("train", toys, "--out", run, "--resume")]:
        code, _, said = command(*arguments)
        assert code == 2 and "'flat', which was registered in eval.py" in said
    assert not (tmp_path / "was-imported").exists()
    code, printed, _ = command("evaluate", run, "--json", "--import", file)
    assert code == 0 and json.loads(printed)["category_accuracy"] == Run(run).read_metrics()["category_accuracy"]


HOST = """
import ctypes, os, sys, cv2, torch, PIL.Image, lightning_fabric, timm
state = lambda: (dict(os.environ), PIL.Image.MAX_IMAGE_PIXELS, cv2.utils.logging.getLogLevel(), list(sys.path),
                 torch.get_rng_state().tolist(), torch.get_num_threads(), torch.backends.cudnn.benchmark)
before, opened, library = state(), [], ctypes.CDLL
ctypes.CDLL = lambda name, *more, **keywords: opened.append(name) or library(name, *more, **keywords)
import discnn
discnn.load(discnn.train(sys.argv[1], "run", size=16, steps=2)).embed(torch.zeros(3, 8, 8))
assert state() == before and None not in opened and not {"eval", "cli"} & set(sys.modules)
"""


def test_training_leaves_the_host_program_as_it_was(toys, tmp_path):
    (tmp_path / "eval.py").write_text("raise SystemExit('imported')")
    done = subprocess.run([sys.executable, "-c", HOST, toys], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
