"""From a model's name to an encoder, in torch or as an ONNX file. A pretrained model's file is kept in the cache."""

import hashlib
import json
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from discnn.models.onnx_encoder import gpu_providers
from pairs.errors import InputError
from pairs.io.cache import cache_folder, locked
from pairs.io.files import replacing, write_text
from pairs.io.progress import console

if TYPE_CHECKING:
    from discnn.models.model import Model

DEFAULT = "google/siglip-base-patch16-224"
SHORT_NAMES = {"siglip": DEFAULT, "dinov2": "facebook/dinov2-small"}
# Raise this when conversion changes, so that no older file is taken from the cache.
_CONVERSION = 2


class ModelChoice(NamedTuple):
    """A model as a user named it. Equal ``identity`` means equal embeddings. ``run`` is a run's model file."""

    name: str
    identity: str
    run: Path | None = None

    def load(self, device: str, layers: int | None = None, size: int | None = None) -> "Model":
        """The model in torch. ``layers`` and ``size`` are for a pretrained transformer."""
        from discnn.models.model import load_model
        from discnn.models.pretrained import load_pretrained

        return load_model(self.run, device) if self.run else load_pretrained(self.name, device, layers, size)


def choose(model: str | Path) -> ModelChoice:
    """Take a run, its model file, a Hugging Face name or folder, or a timm name."""
    path = Path(model).expanduser()
    if (path / "config.json").is_file():
        return ModelChoice(str(path.absolute()), str(path.resolve()))
    file = path / "model.safetensors" if path.is_dir() else path
    if file.is_file():
        with file.open("rb") as opened:
            return ModelChoice(str(model), hashlib.file_digest(opened, "sha256").hexdigest(), file)
    if path.exists() or path.is_absolute() or str(model).startswith(".") or path.suffix == ".safetensors":
        raise InputError(f"{file} does not exist. Give a finished run, or a pretrained model such as {DEFAULT}.")
    name = SHORT_NAMES.get(str(model).lower(), str(model))
    name = name if "/" in name else f"timm/{name}"
    return ModelChoice(name, name)


def as_onnx(model: ModelChoice, layers: int | None = None, size: int | None = None) -> bytes:
    """The model as ``OnnxEncoder`` takes it. A transformer can be cut to its first ``layers``, at another ``size``."""
    if model.run or Path(model.name).is_absolute():
        return _converted(model, layers, size)
    key = " ".join(map(str, [_CONVERSION, model.name, layers, size, *gpu_providers()]))
    entry = cache_folder() / hashlib.sha256(key.encode()).hexdigest()[:24]
    entry.mkdir(parents=True, exist_ok=True)
    with locked(entry):
        for file in entry.glob("*.onnx"):
            if file.stem == hashlib.sha256(data := file.read_bytes()).hexdigest():
                return data
        data = _converted(model, layers, size)
        write_text(entry / "about.json", json.dumps({"kind": "model", "source": model.name}))
        with replacing(entry / f"{hashlib.sha256(data).hexdigest()}.onnx") as partial:
            partial.write_bytes(data)
        return data


def _converted(model: ModelChoice, layers: int | None, size: int | None) -> bytes:
    if find_spec("torch") is None:
        raise InputError(f"Preparing {model.name} for a gallery needs torch. Install discnn with its dependencies.")
    console.print(f"Converting {model.name} for ONNX Runtime. This is done once.")
    from discnn.models.conversion import convert

    return convert(model.load("cpu", layers, size), int8=not gpu_providers())
