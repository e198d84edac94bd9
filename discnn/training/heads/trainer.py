"""Training several heads side by side, in the one loop."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import Tensor, nn

from discnn.config.heads import HeadSettings
from discnn.devices import choose_device
from discnn.training.checkpoint import Checkpoint, Progress
from discnn.training.distributed import World
from discnn.training.heads.task import Task
from discnn.training.loop import Loop
from discnn.training.optimizer import build_optimizer, learning_rate
from discnn.training.tensorboard import TensorBoardLogger
from pairs.errors import InputError
from pairs.io.files import write_text
from pairs.io.progress import console, quiet_logger


class HeadStep(NamedTuple):
    """``terms`` are named ``task/loss``."""

    terms: dict[str, Tensor]
    loss: Tensor
    lr: float


class HeadTrainer(Loop[HeadStep]):
    """Each head trains as it would alone: it has its own seed, and shares no weight with the others.

    Args:
        makers: for each task's name, what makes it.
        file: the checkpoint, from which training goes on if it exists.
    """

    def __init__(self, makers: Mapping[str, Callable[[], Task]], settings: HeadSettings, file: Path) -> None:
        self._settings, self.tasks = settings, dict[str, Task]()
        for name, make in makers.items():
            self._seeded(name)
            self.tasks[name] = make()
        network = nn.ModuleDict(self.tasks).to(choose_device(settings.device))
        digest = " ".join(task.scenes.digest for task in self.tasks.values())
        scenes = file.with_name("scenes.sha256")
        if file.exists() and scenes.exists() and scenes.read_bytes() != digest.encode():
            raise InputError(
                "The objects, their views, the backgrounds or the photos have changed since this training started. "
                "Train without --resume: the scenes that are still the same are not encoded again."
            )
        write_text(scenes, digest)
        checkpoint = Checkpoint(file, network, build_optimizer(network, settings.train), digest)
        done = checkpoint.restore() if file.exists() else Progress()
        super().__init__(checkpoint, done, settings.steps, settings.machine, World())

    def fit(self) -> None:
        console.print(f"Training the heads on {self._device}, from step {self.progress.step:,} to {self.steps:,}.")
        with self._logging() as logger:
            self._run(logger)
        self.checkpoint.network.cpu().eval()

    def curves(self) -> dict[str, list[tuple[int, float]]]:
        """Each loss at the steps that were logged, also those before a stop."""
        with quiet_logger("tensorboard", logging.ERROR):
            events = EventAccumulator(str(self.checkpoint.path.parent), {"scalars": 0}).Reload()
        logged = [name for name in self.progress.last_losses if f"loss/{name}" in events.Tags()["scalars"]]
        return {name: [(one.step, round(one.value, 5)) for one in events.Scalars(f"loss/{name}")] for name in logged}

    def _seeded(self, name: str, *step: int) -> np.random.Generator:
        rng = np.random.default_rng([self._settings.seed, 22, *name.encode(), *step])
        torch.manual_seed(rng.integers(2**32))
        return rng

    def _train_step(self, step: int) -> HeadStep:
        optimizer, lr = self.checkpoint.optimizer, learning_rate(self._settings.train, step, self.steps)
        for group in optimizer.param_groups:
            group["lr"] = lr
        terms = {
            f"{name}/{term}": value
            for name, task in self.tasks.items()
            for term, value in task.losses(self._seeded(name, step + 1)).items()
        }
        loss = torch.stack(list(terms.values())).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return HeadStep(terms, loss, lr)

    def _drawn(self, step: HeadStep) -> tuple[int, int]:
        return 0, 0

    def _paused(self, logger: TensorBoardLogger, step: HeadStep) -> None:
        logger.scalars("schedule", {"learning_rate": step.lr}, self.progress.step)

    def _remedy(self) -> str:
        return f"--set lr={self._settings.lr / 10:g}"
