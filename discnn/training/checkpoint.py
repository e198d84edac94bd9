"""``checkpoint.pt``: everything that is needed to resume a stopped run exactly."""

import pickle
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd
import torch
from torch import nn
from torch.utils.serialization import config as serialization

from pairs.errors import InputError, is_out_of_memory
from pairs.fingerprint import differences, fingerprint
from pairs.io.files import check_version, replacing
from pairs.manifest import TEXT_COLUMNS

FORMAT_VERSION = 2
_DAMAGE = zipfile.BadZipFile, zlib.error, pickle.UnpicklingError
_IS_FOLDER = 0x10  # torch silently skips a zip entry with this flag, leaving its tensor uninitialised


@dataclass
class Progress:
    """How far a run has come, and how fast. The timed counts leave out the first two steps of each start."""

    step: int = 0
    tie_started: bool = False
    timed_seconds: float = 0.0
    timed_pairs: int = 0
    timed_images: int = 0
    last_losses: dict[str, float] = field(default_factory=dict)
    loss_scaler: dict[str, float] = field(default_factory=dict)

    def speeds(self) -> dict[str, float]:
        if not self.timed_seconds:
            return {}
        counts = {"pairs_per_second": self.timed_pairs, "images_per_second": self.timed_images}
        rates = {name: count / self.timed_seconds for name, count in counts.items() if count}
        return rates | {"train_seconds": self.timed_seconds}


@dataclass(frozen=True)
class Checkpoint:
    """Saves and restores a network and its optimizer.

    ``fingerprint`` ties the file to the run's pixels and pairs, and ``columns`` to each column of its manifest.
    No random state is stored, because every step seeds itself.
    """

    path: Path
    network: nn.Module
    optimizer: torch.optim.Optimizer
    fingerprint: str
    columns: dict[str, str] = field(default_factory=dict)

    def save(self, progress: Progress) -> None:
        state = {
            "format_version": FORMAT_VERSION,
            "fingerprint": self.fingerprint,
            "columns": self.columns,
            "progress": asdict(progress),
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
        }
        with_checksums = serialization.patch({"save.compute_crc32": True})  # type: ignore[attr-defined]
        with replacing(self.path, durable=True) as partial, with_checksums:
            _write(state, partial)

    def restore(self, stored_manifest: Callable[[], pd.DataFrame] | None = None) -> Progress:
        """Load the file, if it is intact and the data is the same.

        Format version 1 has no ``columns``. Its angles, frames and so on are taken from ``stored_manifest``.
        """
        state = _read(self.path)
        before, now = state.get("columns"), self.columns
        if before is None:
            stored = fingerprint(stored_manifest(), images=False) if stored_manifest else {}
            before = now | {name: digest for name, digest in stored.items() if name not in TEXT_COLUMNS}
        if (changed := differences(before, now)) or state["fingerprint"] != self.fingerprint:
            raise InputError(
                f"The images, labels or split are not those that {self.path.parent} was trained on (changed: "
                f"{', '.join(changed) or 'pixels or pairs'}). Resume with the same data, or choose another --out."
            )
        # The optimizer's state goes by position, which is only safe while the trained layers keep their names.
        trained = [name for name, value in self.network.named_parameters() if value.requires_grad]
        if not set(trained) <= state["network"].keys():
            raise InputError(
                f"{self.path} has other layer names, probably from another version of the backbone's library. Resume "
                "with the versions in its config.toml."
            )
        self.network.load_state_dict(state["network"])
        self.optimizer.load_state_dict(state["optimizer"])
        return Progress(**state["progress"])


def _write(state: dict, path: Path) -> None:
    """torch hides the system's reason, such as a full disk, behind an error of its own."""
    with path.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def _read(path: Path) -> dict:
    """The file is a zip archive with a checksum on each part, which torch writes and does not check."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() or any(part.external_attr & _IS_FOLDER for part in archive.infolist()):
                raise zipfile.BadZipFile
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (*_DAMAGE, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{path} is damaged or is not a discnn checkpoint. Restore it, or train again.") from None
    check_version(path, state.get("format_version") if isinstance(state, dict) else None, FORMAT_VERSION)
    return state
