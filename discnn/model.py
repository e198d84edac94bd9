"""A trained network with its labels and preprocessing, and the file that holds them."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from discnn.batches import as_tensor
from discnn.devices import choose_device
from discnn.network import Labels, Network
from discnn.run import MODEL_FILE, check_version
from discnn.settings import Settings
from pairs.errors import InputError
from pairs.files import replacing
from pairs.progress import progress

FORMAT_VERSION = 1
_PIXELS_A_BATCH = 128 * 64 * 64


@dataclass(frozen=True)
class Codes:
    """Both are float32 (images, units). Where a method has one code, they are the same."""

    identity: np.ndarray
    pose: np.ndarray


@dataclass(frozen=True)
class Model:
    network: Network
    labels: Labels
    settings: Settings

    @property
    def device(self) -> torch.device:
        return self.network.pixel_mean.device

    @property
    def batch_size(self) -> int:
        """Images at a time for inference."""
        return max(16, _PIXELS_A_BATCH // self.settings.data.size**2)

    @torch.no_grad()
    def encode(self, images: np.ndarray, rows: np.ndarray | None = None) -> Codes:
        """Codes of uint8 (images, size, size, 3), or of some ``rows`` of them. Always in fp32."""
        rows = np.arange(len(images)) if rows is None else rows
        identity = np.empty((len(rows), self.network.identity_units), np.float32)
        pose = np.empty((len(rows), self.network.pose_units), np.float32)
        self.network.eval()
        with progress("Encoding", len(rows)) as bar:
            for start in range(0, len(rows), self.batch_size):
                part = slice(start, start + self.batch_size)
                both = self.network.encode(as_tensor(images[rows[part]]).to(self.device))
                identity[part], pose[part] = (code.cpu().numpy() for code in both)
                bar.advance(len(both[0]))
        return Codes(identity, pose)

    @torch.no_grad()
    def logits(self, head: str, code: np.ndarray) -> np.ndarray:
        """What the ``category``, ``pose`` or ``transformation`` head makes of (samples, units) codes."""
        return self.network.heads.get_submodule(head)(torch.from_numpy(code).to(self.device)).cpu().numpy()

    def save(self, path: Path) -> None:
        weights = {name: value.cpu().contiguous() for name, value in self.network.state_dict().items()}
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "labels": json.dumps(asdict(self.labels)),
            "settings": self.settings.model_dump_json(exclude={"data": {"test_instances"}}),
        }
        with replacing(path) as partial:
            partial.write_bytes(save(weights, metadata))


def load_model(path: str | Path, device: str = "auto") -> Model:
    """Open a run folder's model, or a ``model.safetensors`` on its own."""
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise InputError(f"{file} does not exist. If its run was stopped, finish it with train --resume.")
    target = choose_device(device)
    try:
        with safe_open(file, "pt") as stored:
            metadata = stored.metadata() or {}
            check_version(file, int(metadata["format_version"]), FORMAT_VERSION)
            weights = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118 (not a dict)
        settings = Settings.model_validate_json(metadata["settings"])
        labels = Labels(**json.loads(metadata["labels"]))
        with torch.random.fork_rng(devices=[]):
            network = Network(settings, labels)
        network.load_state_dict(weights)
    except InputError:
        raise
    except (SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{file} is damaged or is not a discnn model ({error!r}). Copy it again.") from None
    return Model(place(network, target).eval(), labels, settings)


def place(network: Network, device: torch.device) -> Network:
    """Move a network to a device, channels last."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
