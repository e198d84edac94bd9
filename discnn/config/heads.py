"""The settings of ``gallery train``. docs/training-a-gallery.md explains each."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from discnn.config.settings import Count, MachineSettings, Section, TrainSettings, Weight
from pairs.errors import InputError, unknown
from pairs.io.files import check_version
from pairs.io.tables import read_toml

FORMAT_VERSION = 1
Scenes = Annotated[int, Field(ge=0, le=100_000)]
_FEWEST_AN_OBJECT, _MOST_AN_OBJECT = 8, 100


class HeadSettings(Section):
    """All that decides a gallery's training, beside the gallery itself."""

    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    backgrounds: str | None = None
    photos: str | None = None
    close_scenes: Annotated[int, Field(ge=1, le=100_000)] = 1400
    wide_scenes: Scenes = 800
    pose_scenes: Scenes = 800
    steps: Count = 1200
    lr: Annotated[float, Field(gt=0)] = 0.004
    weight_decay: Weight = 0.05
    place_weight: Weight = 0.0
    tie_weight: Weight = 0.0
    separate: bool = False
    device: str = "auto"
    checkpoint_every: Count = 200
    log_every: Count = 20

    def close_scenes_each(self, objects: int) -> int:
        """A large gallery needs more scenes in all, and a tiny one fewer."""
        fewest = min(_FEWEST_AN_OBJECT, self.close_scenes)
        return min(max(round(self.close_scenes / objects), fewest), max(_MOST_AN_OBJECT, self.close_scenes // 14))

    @property
    def train(self) -> TrainSettings:
        shared = self.model_dump(include={"steps", "lr", "weight_decay"})
        return TrainSettings(**shared, optimizer="adamw", final_lr=self.lr / 1000, warmup_share=0.05)

    @property
    def machine(self) -> MachineSettings:
        return MachineSettings(**self.model_dump(include=set(MachineSettings.model_fields)))


def head_settings(recipe: str | Path | None, changes: Mapping[str, object]) -> HeadSettings:
    """The defaults, under a ``recipe`` file such as an earlier training's ``config.toml``, under ``changes``."""
    stored = {} if recipe is None else read_toml(Path(recipe).expanduser())
    if recipe is not None:
        check_version(Path(recipe), stored.pop("format_version", FORMAT_VERSION), FORMAT_VERSION)
        for name in stored.keys() & {"backgrounds", "photos"}:
            stored[name] = str(Path(recipe).expanduser().parent / Path(str(stored[name])).expanduser())
    values = {name.lower().replace("-", "_"): value for part in (stored, changes) for name, value in part.items()}
    if strange := values.keys() - HeadSettings.model_fields.keys():
        raise unknown("setting of gallery train:", min(strange), HeadSettings.model_fields)
    for name in values.keys() & {"backgrounds", "photos"}:
        if not str(values[name]).strip():
            raise InputError(f"The setting {name} is empty. Give a path, or none.")
        is_cleared = str(values[name]).lower() == "none"
        values[name] = None if is_cleared else str(Path(str(values[name])).expanduser().absolute())
    try:
        return HeadSettings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"Setting {first['loc'][0]}={first['input']}: {first['msg']}") from None
