"""One step of training. Nothing in it synchronises with the device, so a GPU stays busy."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from discnn.config.methods import METHODS
from discnn.data.augmentation import augment
from discnn.data.batches import Batch, Batches
from discnn.data.prefetch import Prefetcher
from discnn.data.synthetic_views.batches import SyntheticBatches
from discnn.devices import choose_precision, should_compile
from discnn.losses import loss_terms, total_loss
from discnn.models.heads import Outputs
from discnn.models.model import Model
from discnn.training.distributed import World, has_unused_parameters
from discnn.training.group_dro import group_dro_weights
from discnn.training.optimizer import learning_rate, total_steps

_TIE_STARTS_BELOW = 0.5


class StepResult(NamedTuple):
    """What one step computed, for logging. ``terms`` are the losses before their weights."""

    images: Tensor
    batch: Batch
    outputs: Outputs
    terms: dict[str, Tensor]
    loss: Tensor
    lr: float


class TrainingStep:
    """``training_step(step)`` trains on that step's batch. ``inputs`` are the store's images, or frozen features."""

    def __init__(
        self,
        model: Model,
        optimizer: torch.optim.Optimizer,
        batches: Batches | SyntheticBatches,
        inputs: np.ndarray,
        world: World,
        tie_started: bool = False,
    ) -> None:
        self._settings, self._world, self._module, device = model.settings, world, model.network, model.device
        machine, self._tie = self._settings.machine, METHODS[self._settings.method].tie
        self.steps = total_steps(self._settings.train, batches.sampler.steps_per_epoch)
        self.precision = choose_precision(machine.precision, device, self._settings.data.size)
        self.prefetcher = Prefetcher(batches, inputs, device)
        compiled = should_compile(machine.compile, device, self.steps)
        self._fabric = world.fabric(device, self.precision, world.ranks > 1 and has_unused_parameters(model))
        self.scaler = getattr(self._fabric.strategy.precision, "scaler", None)
        network = torch.compile(model.network) if compiled else model.network
        self._network, self._optimizer = self._fabric.setup(network, optimizer)  # type: ignore[arg-type]
        self._tie_starts_below = _TIE_STARTS_BELOW * batches.blind_loss
        self._tie_waits = self._settings.loss.tie_waits and batches.blind_loss > 0 and not tie_started
        self.tie_started = torch.tensor(not self._tie_waits, device=device)

    def __call__(self, step: int) -> StepResult:
        seed = np.random.SeedSequence([self._settings.seed, 3, step, self._world.rank])
        torch.manual_seed(int(seed.generate_state(1)[0]))
        lr = learning_rate(self._settings.train, step, self.steps)
        for group in self._optimizer.param_groups:
            group["lr"] = lr * group.get("lr_share", 1.0)  # checkpoints of format 1 may lack it
        batch, images = self.prefetcher[step]
        if images.ndim == 4 and not self._settings.made.made_views:
            images = augment(images, batch.draws, self._settings.augment)
        if not self._module.training:
            self._module.train()
        outputs = self._network(images, batch.targets.left, batch.targets.right, batch.groups)
        weights, targets, cells = self._settings.loss, batch.targets, self._module.heads.cells
        if cells is not None and weights.objective == "group-dro":
            by_cell = group_dro_weights(cells, outputs, targets, weights.dro_rate, self._world)
            targets = targets._replace(cell_weights=by_cell)
        terms = loss_terms(outputs, targets, self._tie, weights.temperature, weights.losses)
        counted = {name: term * batch.shares[name] for name, term in terms.items()}
        if self._tie and self._tie_waits:
            category = self._world.total(counted["category"].detach() / self._world.ranks)
            self.tie_started |= (category > 0) & (category < self._tie_starts_below)  # it is 0 with no labels
            counted["tie"] = counted["tie"] * self.tie_started
        loss = total_loss(counted, weights)
        self._optimizer.zero_grad()
        self._fabric.backward(loss)
        self._optimizer.step()
        return StepResult(images, batch, outputs, terms, loss, lr)
