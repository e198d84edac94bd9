"""The one training loop."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, redirect_stdout
from io import StringIO
from typing import NamedTuple

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from discnn.augment import augment
from discnn.batches import Batches, as_tensor, find_labels
from discnn.board import Board
from discnn.checkpoint import Checkpoint, Progress
from discnn.data import Data
from discnn.devices import choose_device, choose_precision
from discnn.frozen import frozen_features
from discnn.losses import UNLABELLED, Targets, accuracies, loss_terms, total_loss, weighted
from discnn.methods import METHODS
from discnn.model import Model, place
from discnn.network import Network, Outputs
from discnn.optimise import build_optimizer, learning_rate, total_steps
from discnn.run import Run
from discnn.settings import LossSettings, Settings
from discnn.transfer import start_from
from pairs.errors import InputError
from pairs.progress import console, progress

_UNTIMED_STEPS = 2
_TIE_STARTS_BELOW = 0.5
_IMAGES_FOR_PIXEL_SCALE = 256


class Step(NamedTuple):
    images: Tensor
    targets: Targets
    outputs: Outputs
    terms: dict[str, Tensor]
    lr: float


def new_model(data: Data, settings: Settings, resuming: bool = False) -> Model:
    """The model before its first step. When ``resuming``, a checkpoint will bring the weights."""
    torch.manual_seed(settings.seed)
    labels = find_labels(data, settings)
    network = Network(settings, labels, fetch=not resuming and settings.start is None)
    if settings.start is not None and not resuming:
        start_from(settings.start, network, settings)
    elif settings.start is None and not network.is_pretrained:
        if settings.network.freeze:
            raise InputError("freeze needs weights worth keeping. Use it with finetune or a pretrained backbone.")
        rows = np.random.default_rng(settings.seed).permutation(np.flatnonzero(data.rows("train")))
        network.fit_pixel_scale(as_tensor(data.store.images[rows[:_IMAGES_FOR_PIXEL_SCALE]]))
    return Model(place(network, choose_device(settings.machine.device)), labels, settings)


class Trainer:
    def __init__(self, run: Run, model: Model, data: Data) -> None:
        self.run, self.model, self.data, self.settings = run, model, data, model.settings
        self.precision = choose_precision(self.settings.machine.precision, model.device, self.settings.data.size)
        self.fabric = _fabric(model.device, self.precision)
        optimizer = build_optimizer(model.network, self.settings.train)
        self.checkpoint = Checkpoint(run.checkpoint, model.network, optimizer, data.fingerprint())
        self.progress = self.checkpoint.restore() if run.checkpoint.exists() else Progress()
        self._frozen = self.settings.network.freeze
        features = frozen_features(model, data.store) if self._frozen else None
        self.batches = Batches(data, model.labels, self.settings, features)
        self.steps = total_steps(self.settings.train, self.batches.sampler.steps_per_epoch)
        self.network, self.optimizer = self.fabric.setup(model.network, optimizer)
        self._first_step = self._saved_step = self.progress.step
        self._tie = METHODS[self.settings.method].tie

    def fit(self, validate: Callable[[Model], Mapping[str, float]]) -> None:
        """Train to the last step and save the model. ``validate`` is called at each checkpoint."""
        every, done = self.settings.machine, self.progress
        console.print(
            f"Training {self.settings.method} on {self.model.device} in {self.precision}, "
            f"from step {done.step:,} to {self.steps:,}."
        )
        self.checkpoint.save(done)
        with (
            closing(Board(self.run.folder, done.step)) as board,
            progress("Training", self.steps, done.step) as bar,
            _stop_requests() as stop,
        ):
            while done.step < self.steps:
                step, note = self._step(), None
                saving = done.step % every.checkpoint_every == 0 or done.step == self.steps
                if saving or stop or done.step % every.log_every == 0 or done.step == 1:
                    note = self._log(board, step)
                if saving or stop:
                    self._save()
                if stop:
                    break
                if saving:
                    board.scalars("validation", validate(self.model), done.step)
                if (saving or done.step == 1) and not self._frozen:
                    board.samples(step.images, step.targets, done.step)
                    board.filters(self.model, done.step)
                bar.advance(note=note)
            if stop:
                console.print(f"Stopped and saved at step {done.step:,}. Go on with --resume.")
                raise KeyboardInterrupt
            with redirect_stdout(StringIO()):  # it remarks on standard output when a folder exists
                board.projector(self.model, self.data)
        self.model.save(self.run.model)

    def _step(self) -> Step:
        started, done = time.perf_counter(), self.progress
        torch.manual_seed(int(np.random.SeedSequence([self.settings.seed, 3, done.step]).generate_state(1)[0]))
        lr = learning_rate(self.settings.train, done.step, self.steps)
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        batch = self.batches[done.step]
        images, targets = self.fabric.to_device((batch.images, batch.targets))
        if not self._frozen:
            images = augment(images, targets.left, targets.right, self.settings.augment)
        self.network.train()
        outputs = self.network(images, targets.left, targets.right)
        terms = loss_terms(outputs, targets, self._tie)
        if not done.tie_started:
            done.tie_started = self._tie_may_start(terms, targets)
        loss = total_loss(terms, self._weights)
        self.optimizer.zero_grad()
        self.fabric.backward(loss)
        self.optimizer.step()
        done.step += 1
        if not loss.isfinite():
            raise self._diverged()
        if done.step - self._first_step > _UNTIMED_STEPS:
            done.timed_seconds += time.perf_counter() - started
            done.timed_pairs += batch.pairs_drawn
            done.timed_images += len(images)
        return Step(images, targets, outputs, terms, lr)

    def _tie_may_start(self, terms: dict[str, Tensor], targets: Targets) -> bool:
        if not (self.settings.loss.tie_waits and self.batches.blind_loss):
            return True
        has_labels = (targets.category != UNLABELLED).any()
        return bool(has_labels and terms["category"] < _TIE_STARTS_BELOW * self.batches.blind_loss)

    @property
    def _weights(self) -> LossSettings:
        loss = self.settings.loss
        return loss if self.progress.tie_started else loss.model_copy(update={"tie_weight": 0.0})

    def _save(self) -> None:
        if not all(value.isfinite().all() for value in self.model.network.state_dict().values()):
            raise self._diverged()
        self.checkpoint.save(self.progress)
        self._saved_step = self.progress.step

    def _diverged(self) -> InputError:
        or_fp32 = ", or with --precision fp32" if self.precision == "bf16" else ""
        return InputError(
            f"The loss or the weights turned NaN or infinite at step {self.progress.step:,}. {self.run.checkpoint} "
            f"holds the last good checkpoint, from step {self._saved_step:,}. Start a new run with a lower "
            f"learning rate, such as --set lr={self.settings.train.lr / 10:g}{or_fp32}."
        )

    def _log(self, board: Board, step: Step) -> str:
        at = self.progress.step
        loss = total_loss(step.terms, self._weights).item()
        board.scalars("loss", {name: term.item() for name, term in step.terms.items()} | {"total": loss}, at)
        board.scalars("accuracy", accuracies(step.outputs, step.targets), at)
        board.scalars("gradient", self._gradient_sizes(step), at)
        board.scalars("speed", {k: v for k, v in self.progress.speeds().items() if k != "train_seconds"}, at)
        board.scalars("schedule", {"learning_rate": step.lr, "tie_weight": self._weights.tie_weight * self._tie}, at)
        return f"(loss {loss:.3f})"

    def _gradient_sizes(self, step: Step) -> dict[str, float]:
        """The norm of each weighted term's gradient at the top layer. The paper balances these."""
        identity, pose = (code.detach().float().requires_grad_() for code in step.outputs[:2])
        outputs = self.model.network.heads(identity, pose, step.targets.left, step.targets.right)
        sizes = {}
        for name, term in weighted(loss_terms(outputs, step.targets, self._tie), self.settings.loss).items():
            gradients = torch.autograd.grad(term, (identity, pose), retain_graph=True, materialize_grads=True)
            sizes[name] = torch.cat(gradients, dim=1).norm().item()
        return sizes


def _fabric(device: torch.device, precision: str) -> Fabric:
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    return Fabric(
        accelerator=device.type,
        devices=[device.index or 0] if device.type == "cuda" else 1,
        precision="bf16-mixed" if precision == "bf16" else "32-true",
    )


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that the step in hand can end and be saved. A second stops at once."""
    requests: list[int] = []

    def note(number: int, _: object) -> None:
        if requests:
            raise KeyboardInterrupt
        requests.append(number)

    caught = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in caught}
    try:
        yield requests
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if requests:
        raise KeyboardInterrupt
