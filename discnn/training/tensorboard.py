"""What a run shows in TensorBoard."""

import re
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.tensorboard import SummaryWriter

from discnn.data.dataset import Data
from discnn.data.feature_cache import encode_rows
from discnn.data.samplers import fixed_sample
from discnn.losses import Targets, accuracies, loss_terms, weighted
from discnn.models.inputs import as_tensor
from discnn.models.model import Model
from discnn.training.step import StepResult
from pairs.io.tables import printable
from pairs.manifest import has

_PROJECTED_IMAGES = 1024
_THUMBNAIL = 32
_SHOWN_PAIRS = 8


class TensorBoardLogger:
    """Writes a run's events into its folder. ``steps_done`` is the step that it resumes from, or 0."""

    def __init__(self, folder: Path, steps_done: int) -> None:
        if steps_done:
            time.sleep(1 - time.time() % 1)  # event files are ordered by a timestamp in whole seconds
        # A killed run has logged steps past its checkpoint, and purge_step hides them.
        self._writer = SummaryWriter(str(folder), purge_step=steps_done + 1)

    def scalars(self, group: str, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(f"{group}/{name}", value, step)

    def heads(self, model: Model, step: StepResult, at: int) -> None:
        """Each head's accuracy, and the norm of each weighted term's gradient at the top layer."""
        targets = step.batch.targets
        self.scalars("accuracy", accuracies(step.outputs, targets), at)
        identity, pose = (embedding.detach().float().requires_grad_() for embedding in step.outputs[:2])
        outputs = model.network.heads(identity, pose, targets.left, targets.right)
        terms = loss_terms(outputs, targets, "tie" in step.terms, model.settings.loss.temperature, step.terms)
        for name, term in weighted(terms, model.settings.loss).items():
            if not term.requires_grad:
                continue
            gradients = torch.autograd.grad(term, (identity, pose), retain_graph=True, materialize_grads=True)
            self.scalars("gradient", {name: torch.cat(gradients, dim=1).norm().item()}, at)

    def samples(self, images: Tensor, targets: Targets, step: int) -> None:
        """Left views above right views, as the network gets them."""
        pairs = torch.cat([images[targets.left[:_SHOWN_PAIRS]], images[targets.right[:_SHOWN_PAIRS]]], dim=2)
        tag, shown = ("pairs", pairs) if len(pairs) else ("images", images[:_SHOWN_PAIRS])
        self._writer.add_images(f"samples/{tag}", shown.to("cpu", torch.uint8), step)

    def filters(self, model: Model, step: int) -> None:
        if (filters := model.network.first_filters()) is not None:
            enlarged = functional.interpolate(functional.pad(filters, (0, 1, 0, 1), value=1), scale_factor=4)
            self._writer.add_images("conv1/filters", enlarged, step)

    def projector(self, model: Model, data: Data) -> None:
        """Embeddings of held-out images. One writer must add them all, since a second overwrites the first's list."""
        rows = np.flatnonzero(data.rows("test", "unseen") if data.rows("test").any() else data.rows("train"))
        rows = fixed_sample(rows, _PROJECTED_IMAGES)
        embeddings = encode_rows(model, data.store, rows)
        thumbnails = torch.cat(
            [
                functional.interpolate(as_tensor(data.store.images[part]) / 255, _THUMBNAIL, mode="area")
                for part in np.array_split(rows, 1 + len(rows) // 64)
            ]
        )
        # Path and split are always there. With one column alone the file would have to go without a header.
        known = [name for name in ("category", "object", "pose", "azimuth", "elevation") if has(data.manifest, name)]
        header = [*known, "split", "path"]
        table = data.manifest.iloc[rows][header].astype(object)
        metadata = [[_one_line(cell) for cell in row] for row in table.where(table.notna(), "-").to_numpy()]
        shown = {"identity": embeddings.identity}
        if not model.network.has_one_embedding:
            shown["pose"] = embeddings.pose
        for tag, embedding in shown.items():
            self._writer.add_embedding(embedding, metadata, thumbnails, tag=tag, metadata_header=header)

    def close(self) -> None:
        self._writer.close()


def _one_line(cell: object) -> str:
    """The projector's file has no escapes, so a tab or a line break would shift every label after it."""
    return printable(re.sub(r"\s", " ", str(cell)))
