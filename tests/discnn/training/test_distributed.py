"""Several processes, on the CPU."""

import multiprocessing
import os
import queue
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from discnn.data.batches import Batches, find_labels
from discnn.data.dataset import load_data
from discnn.recipes import resolve
from discnn.run import Run
from discnn.training import distributed
from discnn.training.trainer import Trainer
from eval.experiment import train
from pairs.errors import InputError
from tests.discnn.models.test_own_pipelines import publish
from tests.toys import tiny

# A transformer has no BatchNorm. The batch is odd, so the processes' parts differ in size.
PLAIN = {"backbone": "test_vit", "width": 1, "size": 32, "batch": 9, "steps": 8, "optimizer": "sgd", "lr": 0.02}
PLAIN |= {"log_every": 2, "share_views": True, "blocks": 3, "device": "cpu", "precision": "fp32"}
BIN = Path(sys.executable).parent


@pytest.fixture(scope="module")
def source(toys, tmp_path_factory):
    """Some pairs have no category and some images no partner, so the parts' losses must be weighed."""
    table = pd.read_csv(toys / "views.csv").assign(path=lambda t: f"{toys}/" + t["path"])
    table.loc[table["object"].isin(["red0", "green0", "blue1"]), "category"] = None
    table.loc[table["object"].isin(["blue0", "red1"]), "azimuth"] = None
    table.to_csv(file := tmp_path_factory.mktemp("partly") / "m.csv", index=False)
    return file


@pytest.fixture(scope="module")
def alone(source, tmp_path_factory):
    return train(source, tmp_path_factory.mktemp("alone"), tiny(**PLAIN))


def assert_same_run(run, alone):
    torch.testing.assert_close(load_file(run.model), load_file(alone.model), atol=2e-5, rtol=1e-4)
    for name in ("category_accuracy", "recall_at_1", "training_images"):
        assert run.read_metrics()[name] == alone.read_metrics()[name]


def stop_at(step, source, out, settings):
    real = Trainer._step

    def stopped(self):
        if self.progress.step == step:
            signal.raise_signal(signal.SIGINT)
        return real(self)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_step", stopped)
        train(source, out, settings)


def test_two_processes_stop_together_and_one_goes_on(source, alone, tmp_path):
    stop_at(4, source, tmp_path, tiny(**PLAIN, devices=2))
    assert torch.load(tmp_path / "checkpoint.pt", weights_only=True)["progress"]["step"] == 6
    assert len(list(tmp_path.glob("events.*"))) == 1
    assert_same_run(train(source, tmp_path, Run(tmp_path).read_settings(), resume=True), alone)


@pytest.mark.parametrize("launcher", ["devices", "torchrun"])
def test_two_processes_resume_one_beside_a_users_own_modules(source, alone, tmp_path, launcher):
    stop_at(1, source, tmp_path / "run", tiny(**PLAIN))
    for name in ("eval", "pairs", "cli"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the user\\'s file was imported')")
    command = [BIN / "discnn", "train", source, "--out", "run", "--resume"]
    if launcher == "torchrun":
        meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        command = [BIN / "torchrun", *meeting, "--nproc-per-node=2", "--no-python", *command]
    else:
        command += ["--devices", "2"]
    environment = os.environ | {"DISCNN_CACHE": str(tmp_path / "cache")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Report:") == done.stderr.count("(2 processes)") == 1
    assert len(list(tmp_path.glob("cache/*/*.pixels"))) == 1
    assert_same_run(Run(tmp_path / "run"), alone)


def test_a_pretrained_backbone_trains_in_two_processes_until_one_dies_and_then_goes_on(toys, tmp_path, monkeypatch):
    """DINOv2's mask token gets no gradient, for which DDP would wait."""
    options = {"backbone": publish("dinov2", tmp_path / "hub"), "freeze": False, "code_units": 8, "batch": 8}
    settings, real = resolve("pretrained", **options, steps=6, checkpoint_every=2, device="cpu"), Trainer._step

    def killing(self):
        if self.progress.step == 4:
            for worker in multiprocessing.active_children():
                worker.kill()
        return real(self)

    monkeypatch.setattr(Trainer, "_step", killing)
    with pytest.raises(InputError, match=r"Process 1 of --devices ended with code -9.*--resume"):
        train(toys, tmp_path / "run", settings.changed(devices=2))
    assert torch.load(tmp_path / "run/checkpoint.pt", weights_only=True)["progress"]["step"] == 4
    assert train(toys, tmp_path / "run", settings, resume=True).read_metrics()["steps"] == 6


def test_a_process_that_is_stuck_without_its_worker_exits(monkeypatch, capsys):
    exited = queue.Queue()
    monkeypatch.setattr(distributed, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(os, "_exit", exited.put)
    with distributed._watched([alive := mock.Mock(exitcode=None), mock.Mock(exitcode=1)]):
        assert exited.get(timeout=60) == 2
    assert alive.kill.called and "Process 2 of --devices" in capsys.readouterr().err


@pytest.mark.parametrize("share_views", [False, True])
def test_the_parts_make_up_the_batch(source, share_views):
    data, settings = load_data(source, tiny(batch=13, blocks=3, share_views=share_views))
    labels = find_labels(data, settings)
    whole, parts = Batches(data, labels, settings)[5], [Batches(data, labels, settings, r, 4)[5] for r in range(4)]
    for side in ("left", "right"):
        for name in ("rows", "draws"):
            picked = [getattr(batch, name)[getattr(batch.targets, side)] for batch in (whole, *parts)]
            assert torch.equal(picked[0], torch.cat(picked[1:]))
    for term in ("category", "transformation", "tie"):
        assert sum(part.shares[term] for part in parts) == pytest.approx(4)


def test_a_batch_too_small_to_share_out_is_refused(toys, tmp_path):
    with pytest.raises(InputError, match="--batch of 16"):
        train(toys, tmp_path / "run", tiny(devices=8))
    assert not (tmp_path / "run").exists()
