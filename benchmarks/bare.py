"""Training steps with no run folder, logging or checkpoints, for the other benchmarks."""

from discnn.config.settings import Settings
from discnn.data.batches import Batches
from discnn.data.dataset import Data, load_data
from discnn.devices import keep_freed_memory
from discnn.models.model import Model
from discnn.training.distributed import World
from discnn.training.optimizer import build_optimizer
from discnn.training.step import TrainingStep
from discnn.training.trainer import new_model


def bare_training(source: str, settings: Settings) -> tuple[TrainingStep, Model, Data]:
    keep_freed_memory()
    data, settings = load_data(source, settings)
    model = new_model(data, settings)
    batches, optimizer = Batches(data, model.labels, settings), build_optimizer(model.network, settings.train)
    return TrainingStep(model, optimizer, batches, data.store.images, World()), model, data
