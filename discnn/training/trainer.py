"""Training a network on pairs of views, in the one loop."""

from collections.abc import Callable, Mapping
from contextlib import closing, redirect_stdout
from io import StringIO

import numpy as np
import torch

from discnn.config.methods import METHODS
from discnn.config.settings import Settings
from discnn.data.batches import Batches, find_labels
from discnn.data.dataset import Data
from discnn.data.feature_cache import cached_features
from discnn.data.synthetic_views.batches import SyntheticBatches
from discnn.models.inputs import as_tensor
from discnn.models.model import Model, place
from discnn.models.topologies import Network
from discnn.run import Run
from discnn.training.checkpoint import Checkpoint, Progress
from discnn.training.distributed import World
from discnn.training.finetune import start_from
from discnn.training.loop import Loop
from discnn.training.optimizer import build_optimizer
from discnn.training.statistics import count_cells, pose_classes, refresh_statistics
from discnn.training.step import StepResult, TrainingStep
from discnn.training.tensorboard import TensorBoardLogger
from pairs.errors import InputError
from pairs.fingerprint import fingerprint
from pairs.io.progress import console

_IMAGES_FOR_PIXEL_SCALE = 256


def new_model(data: Data, settings: Settings, resuming: bool = False, world: World | None = None) -> Model:
    """The model before its first step: seeded, pretrained, or copied from ``start``.

    When ``resuming`` nothing is downloaded or copied, since a checkpoint will bring the weights.
    """
    torch.manual_seed(settings.seed)
    labels = find_labels(data, settings)
    network = Network(settings, labels, fetch=not resuming and settings.start is None)
    if network.eraser is not None:
        pose_classes(data, settings.grid.pose_bins)  # raises now, and not at the first checkpoint
    if network.heads.cells is not None:
        counts = network.heads.cells.counts.copy_(count_cells(data, labels))
        if settings.loss.objective == "crm" and not (counts.any(dim=0).all() and counts.any(dim=1).all()):
            raise InputError("objective=crm needs, of each category and each pose, an image that has both labels.")
    if settings.start is None and settings.network.freeze and network.pooled:
        remedy = "Choose another --method" if METHODS[settings.method].pooled else "Pass --set pooled_stages=none"
        raise InputError(f"freeze would leave the pooled stages untrained. {remedy}.")
    if settings.start is not None and not resuming:
        start_from(settings.start, network, settings)
    elif settings.start is None and not network.is_pretrained:
        if settings.network.freeze:
            raise InputError("freeze needs trained weights. Use it with finetune or a pretrained backbone.")
        rows = np.random.default_rng(settings.seed).permutation(np.flatnonzero(data.rows("train")))
        network.fit_pixel_scale(as_tensor(data.store.images[rows[:_IMAGES_FOR_PIXEL_SCALE]]))
    return Model(place(network, (world or World()).device(settings)), labels, settings)


class Trainer(Loop[StepResult]):
    """The training of one process, from the run's checkpoint if it has one.

    Rank 0 calls ``fit``, and the other ranks call ``follow``.
    """

    def __init__(self, run: Run, model: Model, data: Data, world: World) -> None:
        self.run, self.model, self.data, self.settings = run, model, data, model.settings
        optimizer = build_optimizer(model.network, self.settings.train)
        columns = fingerprint(data.manifest, images=False)  # data.fingerprint() covers the pixels
        checkpoint = Checkpoint(run.checkpoint, model.network, optimizer, data.fingerprint(), columns)
        done = checkpoint.restore(run.read_manifest) if run.checkpoint.exists() else Progress()
        self._frozen = self.settings.network.freeze
        inputs = cached_features(model, data.store) if self._frozen else data.store.images
        kind = SyntheticBatches if self.settings.made.made_views else Batches
        batches = kind(data, model.labels, self.settings, world.rank, world.ranks)
        self._training_step = TrainingStep(model, optimizer, batches, inputs, world, done.tie_started)
        super().__init__(checkpoint, done, self._training_step.steps, self.settings.machine, world)
        self._scaler = self._training_step.scaler
        if self._scaler and self.progress.loss_scaler:
            self._scaler.load_state_dict(self.progress.loss_scaler)
        own = [self.progress.step, int(self.checkpoint.fingerprint[:8], 16)]
        if world.total(torch.tensor(own, device=model.device)).tolist() != [world.ranks * value for value in own]:
            raise InputError(f"The processes find different images or checkpoints. Share {run.folder} and the source.")

    def fit(self, validate: Callable[[Model], Mapping[str, float]]) -> None:
        """Train to the last step and save the model. ``validate`` is called at each checkpoint."""
        done = self.progress
        several = f" ({self._world.ranks} processes)" if self._world.ranks > 1 else ""
        console.print(
            f"Training {self.settings.method} on {self.model.device}{several} in {self._training_step.precision}, "
            f"from step {done.step:,} to {self.steps:,}."
        )
        with self._logging() as logger, closing(self._training_step.prefetcher):

            def go_on(step: StepResult) -> None:
                if self._saves:
                    logger.scalars("validation", validate(self.model), done.step)
                if (self._saves or done.step == 1) and not self._frozen:
                    logger.samples(step.images, step.batch.targets, done.step)
                    logger.filters(self.model, done.step)

            self._run(logger, go_on)
            with redirect_stdout(StringIO()):  # TensorBoard prints a warning when the folder exists
                logger.projector(self.model, self.data)
        self.model.trained_on(self.data.manifest).save(self.run.model)

    def summary(self) -> dict[str, float]:
        """The entries of ``metrics.json`` that need no scoring: the size of the run, its speed and its last losses."""
        losses = {f"loss_{name}": value for name, value in self.progress.last_losses.items()}
        return (
            self.progress.speeds()
            | {"training_images": int(self.data.rows("train").sum()), "steps": self.steps}
            | losses
        )

    def follow(self) -> None:
        with closing(self._training_step.prefetcher):
            super().follow()

    def _train_step(self, step: int) -> StepResult:
        return self._training_step(step)

    def _drawn(self, step: StepResult) -> tuple[int, int]:
        return step.batch.pairs_drawn, step.batch.images_drawn

    def _paused(self, logger: TensorBoardLogger, step: StepResult) -> None:
        done = self.progress
        done.tie_started = bool(self._training_step.tie_started)
        done.loss_scaler = self._scaler.state_dict() if self._scaler else {}
        logger.heads(self.model, step, done.step)
        tie_weight = self.settings.loss.tie_weight * METHODS[self.settings.method].tie * done.tie_started
        logger.scalars("schedule", {"learning_rate": step.lr, "tie_weight": tie_weight}, done.step)
        if self._saves:
            refresh_statistics(self.model, self.data)

    def _remedy(self) -> str:
        or_fp32 = ", or with --precision fp32" if self._training_step.precision != "fp32" else ""
        return f"--set lr={self.settings.train.lr / 10:g}{or_fp32}"
