"""A run is one typed tree of settings. Every leaf has a unique name, so ``--set lr=0.1`` is enough."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from discnn.config.methods import METHODS
from pairs.errors import unknown
from pairs.images import Framing
from pairs.readers.ilab import Part
from pairs.readers.options import Options

Share = Annotated[float, Field(ge=0, lt=1)]
Chance = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1, le=10**9)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DataSettings(Section):
    format: str | None = None
    size: Annotated[int, Field(ge=16, le=1024)] | Literal[0] = 64
    fit: Literal["pad", "crop", "stretch", "squash", "own"] = "pad"
    crop_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    columns: tuple[str, ...] = ()
    turn: Annotated[float, Field(ge=-36000, le=36000)] | None = None
    video_frames: Annotated[int, Field(ge=2, le=10_000)] = 72
    categories: tuple[str, ...] = ()
    shots: Count | None = None
    scheme: str | None = None
    motion: str | None = None
    neighbour_degrees: Annotated[float, Field(gt=0, le=180)] = 50.0
    test_share: Share = 0.25
    val_share: Share = 0.0
    train_on_all: bool = False
    test_instances: str | None = None
    trial: Count = 1
    ilab_categories: tuple[str, ...] = ()
    ilab_light: int | None = None
    ilab_focus: int | None = None
    ilab_first_background: int = 0

    @property
    def framing(self) -> Framing:
        return Framing(self.size, self.fit, self.crop_share, self.interpolation)

    @property
    def reading(self) -> Options:
        part = Part(self.ilab_categories, self.ilab_light, self.ilab_focus, self.ilab_first_background)
        return Options(part, self.columns, turn=self.turn, video_frames=self.video_frames)

    @property
    def reading_others(self) -> Options:
        """How to read images for inference, which need not be laid out as the training images were."""
        return Options(columns=self.columns, lenient=True, video_frames=self.video_frames)


class GridSettings(Section):
    unseen_cells: bool = False
    seen: Count | None = None
    own_cells: bool = True
    cells: Literal["any", "validation", "test"] = "any"
    factor: str | None = None
    fewest_seen: Count | None = None
    pose_bins: Annotated[int, Field(ge=2, le=360)] | None = None
    train_images: Count | None = None
    val_images: Count | None = None

    @property
    def is_on(self) -> bool:
        return self.unseen_cells or self.seen is not None


def is_on_hub(backbone: str) -> bool:
    """Whether a backbone's name is that of a Hugging Face model, or of a folder that holds one."""
    return "/" in backbone and not backbone.startswith("timm/") and not is_timm_on_hub(backbone)


def is_timm_on_hub(backbone: str) -> bool:
    """Whether it is timm's way to name one of its models on the Hugging Face hub."""
    return backbone.lower().startswith(("hf-hub:", "hf_hub:"))


class NetworkSettings(Section):
    backbone: str = "small"
    width: Annotated[float, Field(ge=1 / 16, le=8)] = 1.0
    features: Annotated[int, Field(ge=2, le=16384)] = 256
    fc6: Annotated[int, Field(ge=2, le=16384)] | None = None
    identity_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    dropout: Share = 0.0
    pooling: bool = True
    pretrained: bool = False
    freeze: bool = False
    depth: Annotated[int, Field(ge=1, le=1000)] | None = None
    frozen_stages: Annotated[int, Field(ge=0, le=5)] = 0
    frozen_stages_if_oriented: Annotated[int, Field(ge=0, le=5)] = 0
    code_units: Annotated[int, Field(ge=2, le=16384)] | None = None
    quarters: bool = False
    pooled_stages: tuple[Annotated[int, Field(ge=0, le=4)], ...] | None = None
    object_code: bool = False
    erase_pose: bool = False
    # Filled in for a Hugging Face backbone, so that its model file opens with no connection.
    hub_config: str | None = None


class LossSettings(Section):
    transformation_weight: Weight = 1.0
    tie_weight: Weight = 0.1
    tie_waits: bool = False
    pose_weight: Weight = 1.0
    object_weight: Weight = 1.0
    temperature: Annotated[float, Field(ge=0.01)] = 0.1
    spare_unseen: bool = False
    objective: Literal["erm", "group-dro", "crm"] = "erm"
    dro_rate: Annotated[float, Field(gt=0, le=10)] = 0.01
    seen_bonus: Annotated[float, Field(ge=-100, le=100)] = 0.0
    rotation_weight: Weight | None = None
    viewpoint: Literal["off", "read", "train"] = "off"
    viewpoint_weight: Weight = 1.0
    orientation: Literal["off", "read", "train"] = "off"
    views: Literal["left", "both"] = "both"
    # Weights by the names of the loss table. Those that have a setting of their own above are stored there.
    losses: dict[str, Weight] = {}

    def __hash__(self) -> int:
        return hash(tuple(frozenset(value.items()) if isinstance(value, dict) else value for _, value in self))

    def weight(self, term: str) -> float:
        """The factor on one term of the loss table."""
        weight = self.losses.get(term, getattr(self, f"{term}_weight", None))
        return 1.0 if weight is None else weight


class TrainSettings(Section):
    batch: Annotated[int, Field(ge=2, le=65536)] = 32
    pairs_per_object: Count = 1
    share_views: bool = False
    blocks: Count = 8
    steps: Count | None = None
    epochs: Count | None = None
    optimizer: Literal["sgd", "adamw"] = "sgd"
    lr: Annotated[float, Field(gt=0)] = 0.01
    backbone_lr_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    final_lr: Annotated[float, Field(gt=0)] = 0.0001
    schedule: Literal["log-linear", "cosine", "constant"] = "cosine"
    warmup_share: Share = 0.0
    momentum: Share = 0.9
    weight_decay: Weight = 0.0005


class AugmentSettings(Section):
    """The largest change of each kind, drawn uniformly. ``flip`` and ``rotate_degrees`` make pose labels wrong."""

    shift: Share = 0.0
    zoom: Share = 0.0
    rotate_degrees: Annotated[float, Field(ge=0, le=180)] = 0.0
    flip: bool = False
    brightness: Share = 0.0
    contrast: Share = 0.0
    saturation: Share = 0.0


class SyntheticViewSettings(Section):
    """Training on synthetic views in place of the images themselves. docs/clutter.md describes them."""

    made_views: bool = False
    backgrounds: str | None = None
    roll_degrees: Annotated[float, Field(ge=0, le=180)] = 40.0
    tilt_degrees: Annotated[float, Field(ge=0, le=75)] = 60.0
    other_objects: Annotated[int, Field(ge=0, le=16)] = 3
    occlusion: Chance = 0.6
    other_views: Chance = 0.5
    studio_views: Chance = 0.3
    lookalikes: Share = 0.0


class MachineSettings(Section):
    """The only settings that may change when a run is resumed."""

    device: str = "auto"
    devices: Annotated[int, Field(ge=1, le=256)] = 1
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    compile: bool | None = None
    checkpoint_every: Count = 500
    log_every: Count = 20


class Settings(Section):
    """All that decides a run, in sections. docs/training.md explains each setting.

    Example:
        >>> settings = resolve("quick").changed(lr=0.01)
        >>> settings.train.lr, settings.flat()["lr"]
    """

    recipe: str = "custom"
    method: str = "discnn"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    start: str | None = None
    # What the run takes from users' own files, as "backbone:NAME:FILE". It is shown in messages and never imported.
    plugins: tuple[str, ...] = ()
    data: DataSettings = DataSettings()
    grid: GridSettings = GridSettings()
    network: NetworkSettings = NetworkSettings()
    loss: LossSettings = LossSettings()
    train: TrainSettings = TrainSettings()
    augment: AugmentSettings = AugmentSettings()
    made: SyntheticViewSettings = SyntheticViewSettings()
    machine: MachineSettings = MachineSettings()

    @field_validator("method")
    @classmethod
    def _is_a_method(cls, name: str) -> str:
        if name not in METHODS:
            raise unknown("method", name, METHODS)
        return name

    @property
    def topology(self) -> str:
        """The name of the network's topology, among those of ``discnn.models.topologies``."""
        branching, network = METHODS[self.method].branching, self.network
        if METHODS[self.method].pooled:
            return "pooled"
        if branching == "cut":
            return "object-code" if network.object_code else "tied" if network.pooled_stages else "partition"
        return "shared" if branching == "nowhere" else "split"

    def changed(self, **leaves: object) -> "Settings":
        """A copy with other values for some leaves, by their own names."""
        return Settings.of(self.flat() | leaves)

    @classmethod
    def of(cls, leaves: Mapping[str, object]) -> "Settings":
        """Settings from one flat mapping, the inverse of ``flat``."""
        tree: dict[str, Any] = {}
        for name, value in leaves.items():
            section = SECTION_OF[name]
            (tree.setdefault(section, {}) if section else tree)[name] = value
        return cls.model_validate(tree)

    def flat(self) -> dict[str, object]:
        """Every leaf by its own name."""
        tree = self.model_dump(mode="json")
        return {name: (tree[section] if section else tree)[name] for name, section in SECTION_OF.items()}


SECTION_OF: dict[str, str | None] = {
    leaf: name if isinstance(field.default, Section) else None
    for name, field in Settings.model_fields.items()
    for leaf in (type(field.default).model_fields if isinstance(field.default, Section) else [name])
}
