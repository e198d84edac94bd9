"""The one network: an image goes in, an identity code and a pose code come out, and heads read them."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from discnn.backbones import build_backbone
from discnn.backbones.alexnet import initialise
from discnn.identity import CategoryHead, ObjectCode, PooledStages
from discnn.methods import METHODS
from discnn.settings import Settings
from pairs.errors import InputError

_HIDDEN_UNITS = 256
# The parts that read ``features``, and so still train when the backbone is frozen.
ABOVE_FEATURES = ("heads.", "neck.", "object_code.")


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


class Outputs(NamedTuple):
    """Codes are (images, units). Logits are (images, classes), or (pairs, classes) for the transformation.

    ``viewpoint`` is a unit vector for each image, and ``rotation`` a flat 3 x 3 matrix for each pair.
    ``object_code`` is the part of the identity code that tells objects apart, where there is one.
    """

    identity: Tensor
    pose: Tensor
    category_logits: Tensor | None
    transformation_logits: Tensor | None
    pose_logits: Tensor | None
    viewpoint: Tensor | None = None
    rotation: Tensor | None = None
    object_code: Tensor | None = None


class Heads(nn.Module):
    """One linear layer a classification, and two a regression. A pair is read from both pose codes, left first."""

    def __init__(
        self, identity_units: int, pose_units: int, labels: Labels, viewpoint_reads_only: bool, object_units: int = 0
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
        self._reads_only, self._object_units = viewpoint_reads_only, object_units

    def forward(self, identity: Tensor, pose: Tensor, left: Tensor, right: Tensor) -> Outputs:
        pair, read = torch.cat([pose[left], pose[right]], dim=1), pose.detach() if self._reads_only else pose
        return Outputs(
            identity,
            pose,
            None if self.category is None else self.category(identity),
            None if self.transformation is None else self.transformation(pair),
            None if self.pose is None else self.pose(pose),
            None if self.viewpoint is None else functional.normalize(self.viewpoint(read).float()),
            None if self.rotation is None else self.rotation(pair).float(),
            identity[:, : self._object_units] if self._object_units else None,
        )


class Network(nn.Module):
    """The two streams of a pair are one call on the stacked views, so they share their weights."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, settings: Settings, labels: Labels, fetch: bool = False) -> None:
        """With ``fetch``, a pretrained backbone is given its published weights."""
        super().__init__()
        shape, size = settings.network, settings.data.size
        # The backbone comes first, so that with one seed every method starts from the same weights.
        backbone = build_backbone(shape, size, fetch)
        self.parting = METHODS[settings.method].parting
        self.trunk, self.feature_count = backbone.stages, backbone.features
        self.identity_branch, self.pose_branch, self.neck = nn.Sequential(), nn.Sequential(), nn.Sequential()
        if isinstance(self.parting, int):
            if self.parting >= len(backbone.stages):
                raise InputError(f"--method {settings.method} needs a ResNet, small or alexnet as the --backbone.")
            if shape.code_units:
                raise InputError(f"code_units would join the branches of {settings.method}. Set it to none.")
            self.trunk, self.identity_branch = backbone.stages[: self.parting], backbone.stages[self.parting :]
            self.pose_branch = build_backbone(shape, size, fetch).stages[self.parting :]
            self.feature_count *= 2
        stages = shape.pooled_stages if self.parting == "cut" and "stem" in backbone.layers else None
        if stages and max(stages) > len(self.trunk) - 2:
            raise InputError(f"{shape.backbone} has pooled_stages from 0 to {len(self.trunk) - 2}, not {max(stages)}.")
        self.pooled = PooledStages(self.trunk, stages, size) if stages else None
        self._frozen = [self.trunk, self.identity_branch, self.pose_branch, self.pooled] if shape.freeze else []
        for part in filter(None, self._frozen):
            part.requires_grad_(False)
        if shape.code_units:
            layer = nn.Linear(self.feature_count, shape.code_units, bias=False)
            self.neck = nn.Sequential(layer, nn.BatchNorm1d(shape.code_units), nn.ReLU(), nn.Dropout(shape.dropout))
        units, self._pooled_units = shape.code_units or self.feature_count, self.pooled.units if self.pooled else 0
        has_object_code = shape.object_code and self.parting == "cut"
        object_units = (self._pooled_units or backbone.whole or self.feature_count) if has_object_code else 0
        self.object_code = ObjectCode(object_units) if object_units else None
        self.feature_count += self._pooled_units
        if self.parting == "nowhere":
            self.identity_units = self.pose_units = units
        elif self.pooled and not self.object_code:
            self.identity_units, self.pose_units = self._pooled_units, units
        else:
            share = shape.identity_share if self.parting == "cut" else 0.5
            cut = min(max(round(units * share), 1), units - 1)
            self.identity_units, self.pose_units = object_units + cut, units - cut
        reads_only = settings.loss.viewpoint == "read"
        self.heads = Heads(self.identity_units, self.pose_units, labels, reads_only, object_units)
        if backbone.head_std is not None:
            initialise(self.heads, backbone.head_std)
        self._layer_paths, self._standardise = backbone.layers, backbone.standardise
        self.is_pretrained = backbone.pixel_scale is not None
        mean, std = 255 * torch.tensor(backbone.pixel_scale or [[0.0] * 3, [1 / 255] * 3]).view(2, 3, 1, 1)
        self.register_buffer("pixel_mean", mean.clone())
        self.register_buffer("pixel_std", std.clone())

    def train(self, mode: bool = True) -> Self:
        """Frozen parts keep their BatchNorm statistics too."""
        super().train(mode)
        for part in filter(None, self._frozen):
            part.eval()
        return self

    def fit_pixel_scale(self, images: Tensor) -> None:
        """Take each channel's mean and spread from training images, (images, 3, size, size) at 0-255."""
        std, mean = torch.std_mean(images.float(), dim=(0, 2, 3))
        self.pixel_mean.copy_(mean.view(3, 1, 1))
        self.pixel_std.copy_(std.clamp(min=1).view(3, 1, 1) if self._standardise else torch.ones(3, 1, 1))

    def features(self, images: Tensor) -> Tensor:
        """The backbone's top layer for (images, 3, size, size) at 0-255, after any pooled stages or other branch."""
        # Spread over a row of pixels, the scale is applied ten times faster than by three channels at a time.
        row = self.pixel_mean.new_ones(1, 1, images.shape[3], 3).permute(0, 3, 1, 2)
        shared, outputs = (images - row * self.pixel_mean).div_(row * self.pixel_std), []
        for stage in self.trunk:
            shared = stage(shared)
            outputs += [shared] if self.pooled else []
        if isinstance(self.parting, int):
            return torch.cat([self.identity_branch(shared), self.pose_branch(shared)], dim=1)
        return torch.cat([self.pooled(outputs), shared], dim=1) if self.pooled else shared

    def encode(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Identity and pose codes of images, or of their ``features``. Where the codes do not part, they are one."""
        features = inputs if inputs.ndim == 2 else self.features(inputs)
        top = self.neck(features[:, self._pooled_units :])
        if self.parting == "nowhere":
            return top, top
        identity, pose = top[:, : -self.pose_units], top[:, -self.pose_units :]
        if self.object_code:
            return self.object_code(features, identity), pose
        return features[:, : self._pooled_units] if self.pooled else identity, pose

    def forward(self, inputs: Tensor, left: Tensor, right: Tensor) -> Outputs:
        """``left`` and ``right``, each (pairs,), say which of the inputs form pairs."""
        return self.heads(*self.encode(inputs), left, right)

    def layers(self) -> dict[tuple[str, str], nn.Module]:
        """The layers whose neurons are scored, from the input up, by name and branch."""
        branches = {"shared": self.trunk, "identity": self.identity_branch, "pose": self.pose_branch}
        layers = {
            (name, branch): part.get_submodule(path)
            for name, path in self._layer_paths.items()
            for branch, part in branches.items()
            if hasattr(part, path.partition(".")[0])
        }
        if self.pooled and not self.object_code:
            layers |= {("codes", "identity"): self.pooled, ("codes", "pose"): self.trunk[-1]}
        return layers

    def first_filters(self) -> Tensor | None:
        """The first convolution's filters, (filters, 3, height, width), each scaled to 0-1."""
        first = next((layer for layer in self.modules() if isinstance(layer, nn.Conv2d)), None)
        if first is None or first.in_channels != 3:
            return None
        weight = first.weight.detach().float().cpu()
        return 0.5 + 0.5 * weight / weight.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-12)
