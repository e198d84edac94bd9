"""What every topology shares: the pixel scale, the backbone, the heads, and the interface."""

from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from discnn.config.methods import METHODS
from discnn.config.settings import Settings
from discnn.models.backbones import build_backbone
from discnn.models.backbones.alexnet import initialise
from discnn.models.backbones.base import Backbone
from discnn.models.backbones.stages import feature_map, stages_of
from discnn.models.cells import CellPrior, wants_cell_prior
from discnn.models.dropout import share_masks
from discnn.models.erasure import PoseEraser
from discnn.models.heads import Heads, Labels, Outputs
from discnn.models.identity import ObjectEmbedding, PooledStages

# The parts that read ``features``, and so still train when the backbone is frozen.
ABOVE_FEATURES = ("heads.", "neck.", "object_code.", "eraser.")
# The stage whose feature map the patch tie trains, and a gallery matches.
_PATCH_STAGE = 3


class Network(nn.Module):
    """Maps images to an identity embedding and a pose embedding, and gives what the heads read from them.

    ``Network(...)`` builds the topology that the settings ask for. A topology is a subclass that fills in ``build``
    and ``embeddings``, and ``run_backbone`` if it has more than a trunk. The two streams of a pair are one call on the
    stacked views, so they share their weights.

    Args:
        settings: The method, the backbone and the image size.
        labels: The classes of each head.
        fetch: Whether a pretrained backbone gets its published weights. Without, no connection is used.

    Example:
        >>> network = Network(resolve("quick"), Labels(["cup", "dog"]))
        >>> identity, pose = network.encode(torch.zeros(4, 3, 64, 64))  # each (4, 128)
    """

    _topologies: ClassVar[dict[str, type["Network"]]] = {}
    pixel_mean: Tensor
    pixel_std: Tensor

    def __init_subclass__(cls, topology: str) -> None:
        cls._topologies[topology] = cls

    def __new__(cls, settings: Settings | None = None, *_: object, **__: object) -> "Network":
        """A copy is made with no settings, and keeps its class."""
        return super().__new__(cls._topologies[settings.topology] if settings else cls)

    def __init__(self, settings: Settings, labels: Labels, fetch: bool = False) -> None:
        super().__init__()
        # The backbone comes first, so that with one seed every method starts from the same weights.
        backbone = build_backbone(settings.network, settings.data.size, fetch)
        self.branching, self.has_one_embedding = METHODS[settings.method].branching, settings.topology == "shared"
        self.is_pretrained, self.has_stages = backbone.pixel_scale is not None, "stem" in backbone.layers
        # How many of the first features are the backbone's own embedding of the whole image.
        self.backbone_units = backbone.whole or backbone.features
        # Stored weights go by these names, and a stored optimizer by their order.
        self.trunk, self.feature_count = backbone.stages, backbone.features
        self.identity_branch, self.pose_branch, self.neck = nn.Sequential(), nn.Sequential(), nn.Sequential()
        self.pooled: PooledStages | None = None
        self.object_code: ObjectEmbedding | None = None
        self.identity_units, self.pose_units = self.build(backbone, settings, fetch)
        object_units = self.object_code.units if self.object_code else 0
        reads = settings.loss.viewpoint == "read", settings.loss.orientation == "read"
        grid = len(labels.categories), len(labels.poses)
        cells = CellPrior(*grid, settings.loss) if all(grid) and wants_cell_prior(settings.loss) else None
        self.heads = Heads(self.identity_units, self.pose_units, labels, reads[0], object_units, reads[1], cells)
        erases = settings.network.erase_pose and not self.has_one_embedding
        self.eraser = PoseEraser(self.identity_units) if erases else None
        if backbone.head_std is not None:
            initialise(self.heads, backbone.head_std)
        below: list[nn.Module | None] = (
            [self.trunk, self.identity_branch, self.pose_branch, self.pooled] if settings.network.freeze else []
        )
        frozen = max(settings.network.frozen_stages, settings.network.frozen_stages_if_oriented * labels.is_oriented)
        for stages in map(self.stages, (self.identity_branch, self.pose_branch)):
            below += [part for stage in stages[:frozen] for part in stage]
        self._dropouts = share_masks(self.trunk[-1], self.neck) if METHODS[settings.method].tie else []
        # In a list, so that it is no second child with weights of its own.
        layer = self.patch_layer() if "patch" in settings.loss.losses and frozen <= _PATCH_STAGE else None
        self._patch_layers = [layer] if layer else []
        self._frozen = [part.requires_grad_(False) for part in below if part]
        self._layer_paths, self._standardise = backbone.layers, backbone.standardise
        mean, std = 255 * torch.tensor(backbone.pixel_scale or [[0.0] * 3, [1 / 255] * 3]).view(2, 3, 1, 1)
        self.register_buffer("pixel_mean", mean.clone())
        self.register_buffer("pixel_std", std.clone())

    def build(self, backbone: Backbone, settings: Settings, fetch: bool) -> tuple[int, int]:
        """Add the topology's own layers, and return the widths of the identity embedding and the pose embedding."""
        raise NotImplementedError

    def run_backbone(self, pixels: Tensor) -> Tensor:
        """From scaled pixels to (images, feature_count): all that a frozen backbone can compute ahead."""
        return self.trunk(pixels)

    def embeddings(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """From (images, feature_count) to the identity embedding and the pose embedding."""
        raise NotImplementedError

    def stages(self, branch: nn.Sequential) -> list[list[nn.Module]]:
        """The modules of the stem and of each stage, through the trunk and one branch."""
        return stages_of([*self.trunk.named_children(), *branch.named_children()])

    def patch_layer(self) -> nn.Module | None:
        """The module whose output is the network's patches, if the backbone has enough stages."""
        stages = self.stages(self.identity_branch)
        return stages[_PATCH_STAGE][-1] if len(stages) > _PATCH_STAGE else None

    def add_neck(self, features: int, settings: Settings) -> int:
        """Put a new layer of ``code_units`` on the backbone, if that is set. Returns the top layer's width."""
        if units := settings.network.code_units:
            layer = nn.Linear(features, units, bias=False)
            self.neck = nn.Sequential(layer, nn.BatchNorm1d(units), nn.ReLU(), nn.Dropout(settings.network.dropout))
        return units or features

    def features(self, images: Tensor) -> Tensor:
        """The backbone's output, (images, feature_count), for RGB (images, 3, size, size) at 0-255."""
        # Spread over a row of pixels, the scale is applied ten times faster than by three channels at a time.
        row = self.pixel_mean.new_ones(1, 1, images.shape[3], 3).permute(0, 3, 1, 2)
        return self.run_backbone((images - row * self.pixel_mean).div_(row * self.pixel_std))

    def encode(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The identity embedding and the pose embedding, each (images, units), of images or of their ``features``."""
        identity, pose = self.embeddings(inputs if inputs.ndim == 2 else self.features(inputs))
        return identity if self.eraser is None else self.eraser(identity), pose

    def forward(self, inputs: Tensor, left: Tensor, right: Tensor, groups: Tensor | None = None) -> Outputs:
        """Both embeddings and every head's answer.

        Args:
            left, right: Which of the inputs form each pair, (pairs,).
            groups: Where pairs share views, a number below ``len(inputs)`` for each input, the same for all that
                pairs connect. They get one dropout mask. By default each pair does.
        """
        if not self._dropouts:
            return self._outputs(inputs, left, right)
        if groups is None:
            groups = torch.arange(len(inputs), device=left.device).index_put((right,), left)
        for layer in self._dropouts:
            layer.groups = groups
        try:
            return self._outputs(inputs, left, right)
        finally:
            for layer in self._dropouts:
                layer.groups = None

    def _outputs(self, inputs: Tensor, left: Tensor, right: Tensor) -> Outputs:
        if not self._patch_layers or inputs.ndim == 2:
            return self.heads(*self.encode(inputs), left, right)
        maps: list[Tensor] = []
        with self._patch_layers[0].register_forward_hook(lambda *call: maps.append(feature_map(call[2]))):
            return self.heads(*self.encode(inputs), left, right)._replace(patches=maps[0])

    def train(self, mode: bool = True) -> Self:
        """As in PyTorch, but frozen parts keep their BatchNorm statistics too."""
        super().train(mode)
        for part in self._frozen:
            part.eval()
        return self

    def fit_pixel_scale(self, images: Tensor) -> None:
        """Take each channel's mean and spread from training images, (images, 3, size, size) at 0-255."""
        std, mean = torch.std_mean(images.float(), dim=(0, 2, 3))
        self.pixel_mean.copy_(mean.view(3, 1, 1))
        self.pixel_std.copy_(std.clamp(min=1).view(3, 1, 1) if self._standardise else torch.ones(3, 1, 1))

    def layers(self) -> dict[tuple[str, str], nn.Module]:
        """The layers whose neurons are scored, from the input up, by name and branch."""
        branches = {"shared": self.trunk, "identity": self.identity_branch, "pose": self.pose_branch}
        return {
            (name, branch): part.get_submodule(path)
            for name, path in self._layer_paths.items()
            for branch, part in branches.items()
            if hasattr(part, path.partition(".")[0])
        }

    def first_filters(self) -> Tensor | None:
        """The first convolution's filters, (filters, 3, height, width), each scaled to 0-1."""
        first = next((layer for layer in self.modules() if isinstance(layer, nn.Conv2d)), None)
        if first is None or first.in_channels != 3:
            return None
        weight = first.weight.detach().float().cpu()
        return 0.5 + 0.5 * weight / weight.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-12)
