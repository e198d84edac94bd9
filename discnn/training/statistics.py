"""Statistics of the training images that a network stores: cell counts, pose means and CRM's normalisers."""

import math

import numpy as np
import torch
from torch import Tensor

from discnn.data.dataset import Data
from discnn.data.feature_cache import encode_rows
from discnn.data.samplers import fixed_sample
from discnn.losses import UNLABELLED
from discnn.models.heads import Labels
from discnn.models.model import Model
from pairs.errors import InputError
from pairs.grid import cell_sizes
from pairs.manifest import column, has, label_indices
from pairs.poses import with_poses

_MOST_IMAGES = 4096


def count_cells(data: Data, labels: Labels) -> Tensor:
    """The training images of each cell, (categories, poses)."""
    train = data.manifest[data.rows("train")]
    category = label_indices(column(train, "object" if labels.are_objects else "category"), labels.categories)
    pose = label_indices(column(train, "pose"), labels.poses)
    known = (category != UNLABELLED) & (pose != UNLABELLED)
    return torch.from_numpy(cell_sizes(category, pose, known, (len(labels.categories), len(labels.poses)))).float()


def pose_classes(data: Data, bins: int | None) -> np.ndarray:
    """Each manifest row's pose class, for ``erase_pose``. It is -1 for a row that is not trained on or has none."""
    manifest = data.manifest if has(data.manifest, "pose") else with_poses(data.manifest, bins)
    poses = np.where(data.rows("train"), label_indices(manifest["pose"]), UNLABELLED)
    if len(np.unique(poses[poses != UNLABELLED])) < 2:
        raise InputError("erase_pose needs training images of two poses or more.")
    return poses


def refresh_statistics(model: Model, data: Data) -> None:
    """Recompute the statistics that depend on the weights. Only inference reads them."""
    if (eraser := model.network.eraser) is not None:
        poses = pose_classes(data, model.settings.grid.pose_bins)
        rows = fixed_sample(np.flatnonzero(poses != UNLABELLED), _MOST_IMAGES)
        eraser.directions.zero_()
        eraser.fit(torch.from_numpy(encode_rows(model, data.store, rows).identity), torch.from_numpy(poses[rows]))
    _extrapolate_normalisers(model, data)


@torch.no_grad()
def _extrapolate_normalisers(model: Model, data: Data) -> None:
    """CRM's second step (Mahajan et al., 2025): the normaliser of every cell, seen or not, from training images."""
    if (cells := model.network.heads.cells) is None or cells.offsets is None:
        return
    rows = fixed_sample(np.flatnonzero(data.rows("train")), _MOST_IMAGES)
    embeddings = encode_rows(model, data.store, rows)
    both = model.logits("category", embeddings.identity), model.logits("pose", embeddings.pose)
    category, pose = (torch.from_numpy(logits).to(model.device) for logits in both)
    parts = []
    for a, b in zip(category.split(model.batch_size), pose.split(model.batch_size), strict=True):
        seen = cells.training_logits(a, b)
        assert seen is not None
        parts.append((a[:, :, None] + b[:, None] - seen.logsumexp(dim=(1, 2), keepdim=True)).logsumexp(dim=0))
    cells.normalisers.copy_(torch.stack(parts).logsumexp(dim=0) - math.log(len(rows)))
