"""The run folder: its files, and the rules that keep one run from overwriting another."""

import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import distributions
from itertools import islice
from pathlib import Path

import pandas as pd
import tomli_w

from discnn.config.settings import SECTION_OF, Settings
from discnn.recipes import resolve
from pairs.errors import InputError
from pairs.fingerprint import with_file_digests
from pairs.io.checksums import require_unaltered, write_checked
from pairs.io.files import check_version, exclusive, is_hidden
from pairs.io.progress import warn
from pairs.io.tables import printable, read_text, read_toml, write_table
from pairs.readers import spreadsheet

FORMAT_VERSION = 1
MODEL_FILE = "model.safetensors"
_BEFORE_THEY_EXISTED = {"own_cells": False}
_LIBRARIES = ("discnn", "torch", "lightning-fabric", "timm", "numpy", "pandas", "pillow")


def _versions() -> dict[str, str]:
    """The versions of the main libraries. One that pip does not list, such as discnn run from a clone, is left out."""
    return {name: found.version for name in _LIBRARIES for found in islice(distributions(name=name), 1)}


class _File:
    """An attribute of ``Run`` that gives the path of one file in its folder."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, run: "Run", owner: type) -> Path:
        return run.folder / self._name


@dataclass(frozen=True)
class Run:
    """A run folder: the paths of its files, and their contents. It serves wherever a path does.

    Example:
        >>> run = Run.open("runs/a")
        >>> run.read_metrics()["category_accuracy"], run.read_settings().train.lr
    """

    folder: Path

    config = _File("config.toml")
    split = _File("split.csv")
    checkpoint = _File("checkpoint.pt")
    model = _File(MODEL_FILE)
    metrics = _File("metrics.json")
    report = _File("report.html")
    neurons = _File("neurons.npz")
    dataset_images = _File(".images")  # where the images of a torch Dataset are saved

    def __fspath__(self) -> str:
        return str(self.folder)

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        run = cls(Path(folder))
        if not run.config.is_file():
            raise InputError(f"{folder} is not a run folder: it has no config.toml. Give the --out of a train.")
        require_unaltered(run.config, "Restore it. To train with other settings, give a copy of it as --recipe.")
        check_version(run.config, read_toml(run.config).get("format_version"), FORMAT_VERSION)
        return run

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def read_settings(self, **changes: object) -> Settings:
        """The stored settings, with ``devices`` reset to 1 so that a multi-process run opens on any machine."""
        return resolve(self.config, **self._later_settings() | {"devices": 1} | changes).changed(
            recipe=read_toml(self.config).get("recipe", "custom")
        )

    def _later_settings(self) -> dict[str, object]:
        """The settings that did not exist when the run was stored, with the values that it ran by."""
        stored = {
            name for key, part in read_toml(self.config).items() for name in (part if isinstance(part, dict) else [key])
        }
        defaults = Settings().flat() | _BEFORE_THEY_EXISTED
        return {name: value for name, value in defaults.items() if name not in stored and value not in (None, {})}

    def read_manifest(self) -> pd.DataFrame:
        require_unaltered(self.split, "Restore it, or have `train --resume` write it again.")
        return spreadsheet.read_stored(self.split.absolute())

    def read_metrics(self) -> dict[str, float]:
        remedy = f"`discnn report {self.folder}` writes it again."
        require_unaltered(self.metrics, remedy)
        try:
            return json.loads(read_text(self.metrics))
        except json.JSONDecodeError:
            raise InputError(f"{self.metrics} is damaged. {remedy}") from None

    def stored_metrics(self) -> dict[str, float]:
        """What ``metrics.json`` holds, or nothing if it is missing or damaged."""
        try:
            return self.read_metrics() if self.metrics.exists() else {}
        except InputError:
            warn(f"{self.metrics} is damaged or was edited, and is not used.")
            return {}

    def write_metrics(self, metrics: Mapping[str, float]) -> None:
        write_checked(self.metrics, json.dumps(metrics, indent=2, allow_nan=False) + "\n")

    def check_usable(self, resume: bool) -> None:
        """Refuse a folder that holds anything, unless it is a run and is to be resumed."""
        if self.folder.is_file():
            raise InputError(f"--out {self.folder} is a file. Name a new folder.")
        if self.config.exists():
            if not resume:
                raise InputError(
                    f"{self.folder} already holds a run. Continue it with --resume, or choose another --out."
                )
            Run.open(self.folder)
            if self.model.exists() and not self.checkpoint.exists():
                raise InputError(f"{self.folder} is finished and has no checkpoint.pt to resume. Choose another --out.")
        elif self.folder.exists() and not all(is_hidden(path.name) for path in self.folder.iterdir()):
            raise InputError(f"{self.folder} is not empty and holds no run. Choose another --out.")

    def check_same(self, settings: Settings) -> None:
        """Refuse to resume with settings that differ from the stored ones, apart from the machine's."""
        before, now = self.read_settings().flat(), settings.flat()
        free = {"recipe", "plugins", "backgrounds", "test_instances", "motion"} | {
            name for name in now if SECTION_OF[name] == "machine"
        }
        free |= self._later_settings().keys()
        # What these settings leave to the source or the backbone was filled in before it was stored.
        free |= {"hub_config"} | {name for name in ("scheme", "size") if not now[name]}
        free |= {"fit", "crop_share", "interpolation"} if now["fit"] == "own" else set()
        if changed := [f"{k} was {before[k]}, not {now[k]}" for k in now if k not in free and before[k] != now[k]]:
            raise InputError(
                f"Cannot resume {self.folder} with other settings: {'; '.join(changed)}. "
                "Leave those flags out, or choose another --out."
            )

    def with_stored_backbone(self, settings: Settings) -> Settings:
        """When resuming, keep the stored values of settings that the backbone filled in, or that the run predates."""
        stored = self.read_settings().flat() if self.config.exists() else None
        if stored is None or stored["backbone"] != settings.network.backbone:
            return settings
        left = ["hub_config", *self._later_settings(), *["size"] * (settings.data.size == 0)]
        left += ["fit", "crop_share", "interpolation"] * (settings.data.fit == "own")
        return settings.changed(**{name: stored[name] for name in left})

    @contextmanager
    def claimed(self, source: object, settings: Settings, resume: bool) -> Iterator[None]:
        """Create or reopen the run folder, and lock it against other processes."""
        with exclusive(self.folder, "training"):
            self.check_usable(resume)
            if self.config.exists():
                self.check_same(settings)
            else:
                self._write_config(source, settings)
            yield

    def write_manifest(self, manifest: pd.DataFrame) -> None:
        write_table(with_file_digests(spreadsheet.for_storing(manifest)), self.split, checked=True)

    def _write_config(self, source: object, settings: Settings) -> None:
        config = {
            "format_version": FORMAT_VERSION,
            "source": printable(Path(source).absolute() if isinstance(source, str | Path) else type(source).__name__),
            **settings.model_dump(mode="json", exclude_none=True),
            "versions": {"python": platform.python_version()} | _versions(),
        }
        write_checked(self.config, tomli_w.dumps(config))
