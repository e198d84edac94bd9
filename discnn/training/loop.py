"""The one training loop: steps, progress, TensorBoard, checkpoints, and stopping so that a run resumes exactly."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor

from discnn.config.settings import MachineSettings
from discnn.devices import fast_kernels
from discnn.training.checkpoint import Checkpoint, Progress
from discnn.training.distributed import World
from discnn.training.signals import stop_requests, uninterrupted
from discnn.training.tensorboard import TensorBoardLogger
from pairs.errors import InputError
from pairs.io.files import naming
from pairs.io.progress import console, progress

_UNTIMED_STEPS = 2


class Result(Protocol):
    """What the loop needs to know of a step."""

    @property
    def terms(self) -> dict[str, Tensor]: ...
    @property
    def loss(self) -> Tensor: ...


R = TypeVar("R", bound=Result)


class Loop(ABC, Generic[R]):
    """The loop of one process, which goes on from ``progress``. A subclass says what a step is, and what it logs."""

    def __init__(
        self, checkpoint: Checkpoint, progress: Progress, steps: int, machine: MachineSettings, world: World
    ) -> None:
        self.checkpoint, self.progress, self.steps = checkpoint, progress, steps
        self._machine, self._world, self._saved_step = machine, world, progress.step
        self._device = next(checkpoint.network.parameters()).device
        self._first_bad_step = torch.zeros((), dtype=torch.int64, device=self._device)

    @abstractmethod
    def _train_step(self, step: int) -> R:
        """Train on that step's batch, which must depend on nothing but the seed and the step."""

    @abstractmethod
    def _drawn(self, step: R) -> tuple[int, int]:
        """How many pairs and images a step trained on."""

    @abstractmethod
    def _paused(self, logger: TensorBoardLogger, step: R) -> None:
        """Called at each step that is logged or saved, before it is saved."""

    @abstractmethod
    def _remedy(self) -> str:
        """What to try if training diverges."""

    @contextmanager
    def _logging(self) -> Iterator[TensorBoardLogger]:
        self.checkpoint.save(self.progress)
        folder = self.checkpoint.path.parent
        with naming(folder), closing(TensorBoardLogger(folder, self.progress.step)) as logger:
            yield logger

    def _run(self, logger: TensorBoardLogger, go_on: Callable[[R], None] = lambda step: None) -> None:
        """Train to the last step. ``go_on`` is called after each pause at which training does not stop."""
        done = self.progress
        with progress("Training", self.steps, done.step) as bar, stop_requests() as stop:
            for step, stopping in self._pauses(stop, bar.advance):
                done.last_losses = {name: term.item() for name, term in step.terms.items()}
                logger.scalars("loss", done.last_losses | {"total": step.loss.item()}, done.step)
                logger.scalars("speed", {k: v for k, v in done.speeds().items() if k != "train_seconds"}, done.step)
                bar.advance(0, note=f"(loss {step.loss.item():.3f})")
                self._paused(logger, step)
                if stopping or self._saves:
                    self._save()
                if stopping:
                    console.print(f"Stopped and saved at step {done.step:,}. Continue with --resume.")
                    raise KeyboardInterrupt
                go_on(step)

    def follow(self) -> None:
        """Train in step with rank 0, and write nothing."""
        with suppress(KeyboardInterrupt), stop_requests() as stop:
            for _, stopping in self._pauses(stop, lambda: None):
                if stopping:
                    return

    @property
    def _saves(self) -> bool:
        return self.progress.step % self._machine.checkpoint_every == 0 or self.progress.step == self.steps

    def _pauses(self, stop: list[float], count_step: Callable[[], None]) -> Iterator[tuple[R, bool]]:
        """Train, and pause at each step that is logged or saved. Yields that step, and whether to stop there.

        Only a pause waits for the device, and only there do the processes agree on stopping. It is not timed.
        """
        done, timed_from = self.progress, self.progress.step + _UNTIMED_STEPS
        started = time.perf_counter()
        while done.step < self.steps:
            step = self._step()
            count_step()
            if done.step > timed_from:
                pairs, images = self._drawn(step)
                done.timed_pairs, done.timed_images = done.timed_pairs + pairs, done.timed_images + images
            due = self._saves or done.step % self._machine.log_every == 0 or done.step <= timed_from
            if not (due or (stop and self._world.ranks == 1)):
                continue
            bad_step = int(self._first_bad_step)
            bad, stopping = self._world.total(torch.tensor([bad_step, len(stop)], device=self._device)).tolist()
            done.timed_seconds += time.perf_counter() - started if done.step > timed_from else 0
            if bad:
                raise self._diverged(bad_step or done.step)
            yield step, bool(stopping)
            started = time.perf_counter()

    def _step(self) -> R:
        with fast_kernels(self._device):
            step = self._train_step(self.progress.step)
        self.progress.step += 1
        self._first_bad_step += self.progress.step * (~step.loss.isfinite() & (self._first_bad_step == 0))
        return step

    def _save(self) -> None:
        if not all(value.isfinite().all() for value in self.checkpoint.network.state_dict().values()):
            raise self._diverged(self.progress.step)
        with uninterrupted():
            self.checkpoint.save(self.progress)
        self._saved_step = self.progress.step

    def _diverged(self, step: int) -> InputError:
        return InputError(
            f"The loss or the weights turned NaN or infinite at step {step:,}. {self.checkpoint.path} "
            f"holds the last good checkpoint, from step {self._saved_step:,}. Start a new run with a lower "
            f"learning rate, such as {self._remedy()}."
        )
