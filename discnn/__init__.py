"""Networks that tell what an object is apart from how it is seen.

Each name is imported when it is first used, so that ``import discnn`` is quick and needs no torch.
"""

from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from discnn.gallery.answers import Answer
    from discnn.gallery.api import Gallery
    from discnn.models.encoder import Embeddings
    from discnn.models.model import Model
    from discnn.registry import register_backbone, register_loss, register_reader
    from discnn.run import Run
    from discnn.training.launch import train
    from pairs.errors import InputError

__all__ = [
    "Answer",
    "Embeddings",
    "Gallery",
    "InputError",
    "Model",
    "Run",
    "load",
    "register_backbone",
    "register_loss",
    "register_reader",
    "train",
]
_HOMES = {
    "Answer": "discnn.gallery.answers",
    "Embeddings": "discnn.models.encoder",
    "Gallery": "discnn.gallery.api",
    "InputError": "pairs.errors",
    "Model": "discnn.models.model",
    "Run": "discnn.run",
    "register_backbone": "discnn.registry",
    "register_loss": "discnn.registry",
    "register_reader": "discnn.registry",
    "train": "discnn.training.launch",
}


def load(path: str | PathLike[str], device: str = "auto") -> "Model":
    """Open a trained model, to embed and classify images with.

    Args:
        path: A run, its folder, or its ``model.safetensors`` alone.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.

    Example:
        >>> discnn.load("runs/a").predict("photo.jpg")[0]["category"]
    """
    from discnn.models.model import load_model

    return load_model(Path(path), device)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'discnn' has no attribute '{name}'")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
