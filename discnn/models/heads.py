"""The heads that read the identity and pose embeddings, what their classes stand for, and what they give."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from discnn.models.cells import CellPrior
from discnn.models.identity import CategoryHead

_HIDDEN_UNITS = 256


@dataclass(frozen=True)
class Labels:
    """What each head's outputs stand for. A head with no labels is not built.

    Where the data has no categories, the training objects stand in for them and ``are_objects`` is true.
    """

    categories: list[str] = field(default_factory=list)
    transformations: list[str] = field(default_factory=list)
    poses: list[str] = field(default_factory=list)
    are_objects: bool = False
    has_viewpoint: bool = False
    has_rotation: bool = False
    has_orientation: bool = False
    # False where orientations count from a source image that has none, and so mean nothing outside training.
    is_oriented: bool = False


class Outputs(NamedTuple):
    """Embeddings are (images, units). Logits are (images, classes), or (pairs, classes) for the transformation.

    ``viewpoint`` is a unit vector for each image, and ``rotation`` a flat 3 x 3 matrix for each pair.
    ``object_code`` is the part of the identity embedding that tells objects apart, where there is one.
    ``orientation`` is a flat 3 x 3 matrix for each image, from object to camera. ``patches`` is a feature map from
    the middle of the trunk, (images, channels, height, width), where a loss asks for one. ``cell_logits`` are CRM's,
    (images, categories, poses).
    """

    identity: Tensor
    pose: Tensor
    category_logits: Tensor | None
    transformation_logits: Tensor | None
    pose_logits: Tensor | None
    viewpoint: Tensor | None = None
    rotation: Tensor | None = None
    object_code: Tensor | None = None
    orientation: Tensor | None = None
    patches: Tensor | None = None
    cell_logits: Tensor | None = None


class Heads(nn.Module):
    """Classifiers of one linear layer, and regressors of two. A pair's head reads two pose embeddings."""

    def __init__(
        self,
        identity_units: int,
        pose_units: int,
        labels: Labels,
        viewpoint_reads_only: bool,
        object_units: int = 0,
        orientation_reads_only: bool = False,
        cells: CellPrior | None = None,
    ) -> None:
        super().__init__()

        def head(inputs: int, classes: list[str], kind: type[nn.Linear] = nn.Linear) -> nn.Linear | None:
            return kind(inputs, len(classes)) if classes else None

        def regression(inputs: int, outputs: int) -> nn.Sequential:
            return nn.Sequential(nn.Linear(inputs, _HIDDEN_UNITS), nn.ReLU(), nn.Linear(_HIDDEN_UNITS, outputs))

        self.category = head(
            identity_units - object_units, labels.categories, CategoryHead if object_units else nn.Linear
        )
        self.transformation = head(2 * pose_units, labels.transformations)
        self.pose = head(pose_units, labels.poses)
        self.rotation = regression(2 * pose_units, 9) if labels.has_rotation else None
        self.viewpoint = regression(pose_units, 3) if labels.has_viewpoint else None
        self.orientation = regression(pose_units, 9) if labels.has_orientation else None
        self.cells = cells
        self._orientation_reads_only = orientation_reads_only
        self._reads_only, self._object_units = viewpoint_reads_only, object_units

    def forward(self, identity: Tensor, pose: Tensor, left: Tensor, right: Tensor) -> Outputs:
        pair, read = torch.cat([pose[left], pose[right]], dim=1), pose.detach() if self._reads_only else pose
        turned = pose.detach() if self._orientation_reads_only else pose
        category_logits = None if self.category is None else self.category(identity)
        pose_logits, cell_logits = None if self.pose is None else self.pose(pose), None
        if self.cells is not None and category_logits is not None and pose_logits is not None:
            cell_logits = self.cells.training_logits(category_logits, pose_logits)
        return Outputs(
            identity,
            pose,
            category_logits,
            None if self.transformation is None else self.transformation(pair),
            pose_logits,
            None if self.viewpoint is None else functional.normalize(self.viewpoint(read).float()),
            None if self.rotation is None else self.rotation(pair).float(),
            identity[:, : self._object_units] if self._object_units else None,
            None if self.orientation is None else self.orientation(turned).float(),
            cell_logits=cell_logits,
        )

    def answer(self, head: str, identity: Tensor, pose: Tensor) -> Tensor:
        """The test-time logits of ``category`` or ``pose``. With a cell prior, each depends on both embeddings."""
        if self.cells is None:
            return self.get_submodule(head)(identity if head == "category" else pose)
        both = self.get_submodule("category")(identity), self.get_submodule("pose")(pose)
        return self.cells.marginals(*both)[head == "pose"]
