"""A model's answers and activations in every cell of the category-pose grid, on held-out images."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from discnn.data.dataset import Data
from discnn.models.model import Model
from discnn.models.topologies import Partition
from eval.metrics.neurons import score_neurons
from eval.scoring.classification import answers
from eval.scoring.views import Views
from pairs.errors import InputError
from pairs.io.files import replacing
from pairs.manifest import column, label_indices, names

FORMAT_VERSION = 1
_IMAGES_AT_A_TIME = 4096


@dataclass(frozen=True)
class GridActivations:
    """Arrays are (categories, poses), NaN or -1 where a cell has no image.

    ``grids`` holds (neurons, categories, poses) mean activations for each layer and branch, from the input up.
    ``example`` is a manifest row from each cell.
    """

    data: Data
    categories: list[str]
    poses: list[str]
    example: np.ndarray
    accuracy: dict[str, np.ndarray]
    grids: dict[tuple[str, str], np.ndarray]

    def last_layer(self) -> dict[str, np.ndarray]:
        """The last convolutional layer's grids, by branch."""
        last = list(self.grids)[-1][0]
        return {branch: grids for (layer, branch), grids in self.grids.items() if layer == last}

    def metrics(self) -> dict[str, float]:
        branches = self.last_layer()
        values = score_neurons(np.concatenate(list(branches.values()))).summary()
        if len(branches) > 1:
            values["identity_branch_category_share"] = float(score_neurons(branches["identity"]).is_category.mean())
            values["pose_branch_pose_share"] = float(score_neurons(branches["pose"]).is_pose.mean())
        return values

    def save(self, target: Path) -> None:
        """The last layer's arrays under plain names, and every layer's under ``layer/branch/name``."""
        branches = self.last_layer()
        arrays = {
            "format_version": np.array(FORMAT_VERSION),
            "categories": np.array(self.categories),
            "poses": np.array(self.poses),
            "branch": np.repeat(list(branches), [len(grids) for grids in branches.values()]),
        }
        prefixed = {f"{layer}/{branch}/": grids for (layer, branch), grids in self.grids.items()}
        for prefix, grids in ({"": np.concatenate(list(branches.values()))} | prefixed).items():
            arrays |= {prefix + name: value for name, value in {"grids": grids, **vars(score_neurons(grids))}.items()}
        with replacing(target) as partial:
            np.savez(partial, **arrays)  # type: ignore[arg-type]


def record_activations(model: Model, data: Data) -> GridActivations:
    """Run the model over the held-out images, and average each neuron and each head's accuracy by cell.

    Sums are kept by the batch, so memory does not grow with the number of images.
    """
    manifest = data.manifest
    lines = column(manifest, "object" if model.labels.are_objects else "category")
    held_out = (column(manifest, "pool") == "test").to_numpy() if model.settings.grid.is_on else data.rows("test")
    rows = np.flatnonzero(held_out & data.store.readable & lines.notna() & manifest["pose"].notna())
    categories, poses = names(lines.iloc[rows]), names(manifest["pose"].iloc[rows])
    shape = len(categories), len(poses)
    if min(shape) < 2:
        raise InputError(f"Neurons are scored over two categories and two poses or more, and {shape} are held out.")
    cell = label_indices(lines, categories) * len(poses) + label_indices(manifest["pose"], poses)
    count = shape[0] * shape[1]
    sums = {key: _CellSums(torch.from_numpy(cell[rows]), count) for key in model.network.layers()}
    tallies: dict[str, np.ndarray] = {}
    with ExitStack() as hooks:
        for key, layer in model.network.layers().items():
            hooks.enter_context(layer.register_forward_hook(sums[key].add))
        for part in np.array_split(rows, 1 + len(rows) // _IMAGES_AT_A_TIME):
            views = Views(model, data, part, model.encode(data.store.images, part))  # the pass that the hooks record
            for head in ("category", "pose"):
                if given := answers(views, head):
                    at = cell[part[given.places]]
                    tally = np.stack([np.bincount(at, given.rank == 0, count), np.bincount(at, minlength=count)])
                    tallies[head] = tallies.get(head, 0) + tally
    sizes = np.bincount(cell[rows], minlength=count)
    example = np.full(count, -1)
    example[cell[rows[::-1]]] = rows[::-1]
    accuracy = {head: _mean(right, total).reshape(shape) for head, (right, total) in tallies.items()}
    grids = {key: _mean(layer.total.numpy().T, sizes).reshape(-1, *shape) for key, layer in sums.items()}
    return GridActivations(data, categories, poses, example.reshape(shape), accuracy, _cut_in_two(grids, model))


def _mean(total: np.ndarray, size: np.ndarray) -> np.ndarray:
    return total / np.where(size > 0, size, np.nan)


def _cut_in_two(grids: dict[tuple[str, str], np.ndarray], model: Model) -> dict[tuple[str, str], np.ndarray]:
    """Where the embeddings are the two parts of the pooled last layer, those parts are its branches."""
    network = model.network
    (layer, branch), last = list(grids.items())[-1]
    mixes = any(True for _ in network.trunk[-1].parameters()) if isinstance(network, Partition) else True
    if mixes or len(network.neck) or len(last) != network.identity_units + network.pose_units:
        return grids
    del grids[layer, branch]
    return grids | {
        (layer, "identity"): last[: network.identity_units],
        (layer, "pose"): last[network.identity_units :],
    }


class _CellSums:
    """One layer's activations, summed by cell as ``total``: (cells, neurons). A neuron is a channel's spatial mean."""

    def __init__(self, cells: Tensor, count: int) -> None:
        self._cells, self._count, self.total = cells, count, torch.zeros(0)

    def add(self, layer: nn.Module, inputs: object, output: Tensor) -> None:
        """A forward hook. Images must come in the order of ``cells``."""
        # Images are square, so the two equal axes are space. Transformers put their channels last.
        if output.ndim == 4 and output.shape[2] == output.shape[3]:
            output = output.movedim(1, -1)
        means = output.reshape(len(output), -1, output.shape[-1]).mean(dim=1).cpu().double()
        if not len(self.total):
            self.total = means.new_zeros(self._count, means.shape[1])
        self.total.index_add_(0, self._cells[: len(means)], means)
        self._cells = self._cells[len(means) :]
