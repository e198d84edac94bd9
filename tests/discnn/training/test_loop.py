import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import discnn
from discnn.devices import choose_device, choose_precision
from discnn.run import Run
from discnn.training import checkpoint, signals
from discnn.training.trainer import Trainer
from eval.experiment import train
from pairs.errors import InputError
from tests.toys import make_toys, save, tiny

# Dropout, augmentation, BatchNorm, the schedule and an epoch's end all lie on the way.
RESUMABLE = {"steps": 20, "checkpoint_every": 5, "log_every": 1, "dropout": 0.3}
KILLED_RUN = f"""
import os, signal, sys
from discnn.training.trainer import Trainer
from eval.experiment import train
from tests.toys import tiny
step = Trainer._step
Trainer._step = lambda self: os.kill(os.getpid(), signal.SIGKILL) if self.progress.step == 8 else step(self)
train(sys.argv[1], sys.argv[2], tiny(**{RESUMABLE}))
"""


def same_weights(first, second):
    a, b = load_file(first.model), load_file(second.model)
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def saved(folder):
    return torch.load(folder / "checkpoint.pt", weights_only=True)


def events(run):
    return EventAccumulator(str(run.folder)).Reload()


def at_step(monkeypatch, number, action):
    step = Trainer._step

    def stepped(self):
        if self.progress.step == number:
            action(self)
        return step(self)

    monkeypatch.setattr(Trainer, "_step", stepped)


@pytest.fixture(scope="module")
def unbroken(toys, tmp_path_factory):
    return train(toys, tmp_path_factory.mktemp("unbroken"), tiny(**RESUMABLE))


def test_resume_after_a_kill_is_bit_identical(toys, unbroken, tmp_path, request):
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_RUN, toys, tmp_path], cwd=request.config.rootpath, check=False
    )
    assert (killed.returncode, saved(tmp_path)["progress"]["step"]) == (-signal.SIGKILL, 5)
    resumed = train(toys, tmp_path, tiny(**RESUMABLE), resume=True)
    assert same_weights(resumed, unbroken)
    steps = [event.step for event in events(resumed).Scalars("loss/total")]
    assert len(steps) == len(set(steps)) and steps[-15:] == list(range(6, 21))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_saves_first_and_resume_needs_no_flags(toys, unbroken, tmp_path, monkeypatch, command, number):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, 6, lambda _: signal.raise_signal(number))
        train(toys, tmp_path, tiny(**RESUMABLE))
    assert saved(tmp_path)["progress"]["step"] == 7
    assert command("train", toys, "--out", tmp_path, "--resume", "--checkpoint-every", 9)[0] == 0
    assert same_weights(Run(tmp_path), unbroken)


@pytest.mark.parametrize("second", [signal.SIGINT, signal.SIGTERM])
def test_a_second_signal_does_not_abort_the_save(toys, tmp_path, monkeypatch, second):
    write = checkpoint._write

    def disturbed(state, path):
        if state["progress"]["step"]:
            signal.raise_signal(second)
        write(state, path)

    monkeypatch.setattr(signals, "_ECHO_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "_write", disturbed)
    at_step(monkeypatch, 2, lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt):
        train(toys, tmp_path, tiny(**RESUMABLE))
    assert saved(tmp_path)["progress"]["step"] == 3 and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_fp16_learns_and_resumes_with_its_loss_scale(toys, tmp_path, monkeypatch):
    settings = tiny(steps=30, lr=0.02, precision="fp16")
    whole = train(toys, tmp_path / "whole", settings)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, 15, lambda _: signal.raise_signal(signal.SIGINT))
        train(toys, tmp_path / "broken", settings)
    assert same_weights(train(toys, tmp_path / "broken", settings, resume=True), whole)
    scalers = [saved(tmp_path / name)["progress"]["loss_scaler"] for name in ("whole", "broken")]
    assert scalers[0] == scalers[1] != {} and whole.read_metrics()["category_accuracy"] > 0.9


def test_a_nan_stops_the_run_and_leaves_the_last_good_checkpoint(toys, tmp_path, monkeypatch):
    at_step(monkeypatch, 7, lambda trainer: trainer.model.network.heads.category.bias.data.fill_(float("nan")))
    with pytest.raises(InputError, match=r"NaN or infinite at step 8.*from step 5"):
        train(toys, tmp_path, tiny(**RESUMABLE))
    assert all(value.isfinite().all() for value in saved(tmp_path)["network"].values())
    assert not Run(tmp_path).model.exists()


def test_a_run_or_a_full_folder_is_never_overwritten(toys, unbroken, tmp_path):
    before = {path: path.read_bytes() for path in unbroken.folder.iterdir() if path.is_file()}
    with pytest.raises(InputError, match="already holds a run"):
        train(toys, unbroken.folder, tiny(**RESUMABLE))
    with pytest.raises(InputError, match=r"lr was 0\.003, not 0\.5"):
        train(toys, unbroken.folder, tiny(**RESUMABLE, lr=0.5), resume=True)
    changed = make_toys(tmp_path / "changed")
    save(changed / "red/red0/0.png")
    with pytest.raises(InputError, match="not those that"):
        train(changed, unbroken.folder, tiny(**RESUMABLE), resume=True)
    with unbroken.claimed(toys, unbroken.read_settings(), True), pytest.raises(InputError, match="Another process"):
        train(toys, unbroken.folder, tiny(**RESUMABLE), resume=True)
    assert all(path.read_bytes() == content for path, content in before.items())
    with pytest.raises(InputError, match="not empty"):
        train(toys, changed, tiny(), resume=True)


def test_a_checkpoint_is_not_loaded_as_a_free_pickle(toys, unbroken, tmp_path):
    shutil.copytree(unbroken.folder, tmp_path / "run")
    torch.save({"format_version": 1, "network": Run(tmp_path)}, tmp_path / "run/checkpoint.pt")
    with pytest.raises(InputError, match="not a discnn checkpoint"):
        train(toys, tmp_path / "run", tiny(**RESUMABLE), resume=True)


def test_tensorboard_has_every_panel(trained):
    found, terms = events(trained), ("category", "transformation", "tie")
    expected = {f"{group}/{term}" for group in ("loss", "gradient") for term in terms}
    expected |= {
        "accuracy/category",
        "schedule/learning_rate",
        "speed/pairs_per_second",
        "validation/category_accuracy",
    }
    assert expected <= set(found.Tags()["scalars"])
    assert set(found.Tags()["images"]) == {"samples/pairs", "conv1/filters"}
    # The tie's gradient is 0.1 / 8 along a unit vector, for each of 16 images.
    assert found.Scalars("gradient/tie")[0].value == pytest.approx(0.1 / 8 * 4)
    projector = (trained.folder / "projector_config.pbtxt").read_text()
    assert projector.count("tensor_name") == projector.count("sprite {") == 2


def test_a_waiting_tie_starts_once_categories_are_being_learned(toys, tmp_path):
    found = events(train(toys, tmp_path, tiny(steps=30, lr=0.02, log_every=1, tie_waits=True)))
    learned = np.maximum.accumulate([event.value < np.log(3) / 2 for event in found.Scalars("loss/category")])
    assert [event.value for event in found.Scalars("schedule/tie_weight")] == pytest.approx(0.1 * learned)
    assert learned[-1] and not learned[0]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_each_device_and_precision_learns(toys, tmp_path, device, precision):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    run = train(toys, tmp_path, tiny(steps=40, lr=0.02, device=device, precision=precision))
    assert run.read_metrics()["category_accuracy"] > 0.9


def test_bf16_is_chosen_only_where_it_is_native(monkeypatch):
    for native, expected in ((True, "bf16"), (False, "fp32")):
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda native=native: native)
        assert choose_precision("auto", torch.device("cpu"), 64) == expected
        assert choose_precision("auto", torch.device("cpu"), 16) == "fp32"
    with pytest.raises(InputError, match="This machine has"):
        choose_device("cuda:99")


def test_a_damaged_or_newer_model_says_so(trained, tmp_path):
    file = tmp_path / "m.safetensors"
    file.write_bytes(trained.model.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        discnn.load(file)
    file.write_bytes(trained.model.read_bytes()[:-100] + bytes(range(100)))
    with pytest.raises(InputError, match="checksum"):
        discnn.load(file)
    save_file({"weight": torch.zeros(1)}, file, {"format_version": "99"})
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        discnn.load(file)
