"""Networks that tell what an object is apart from how it is seen."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from discnn.model import Model

__all__ = ["load"]


def load(path: str | Path, device: str = "auto") -> "Model":
    """Open a trained model: a run folder, or its ``model.safetensors`` alone."""
    from discnn.model import load_model  # here, so that settings and recipes import without torch

    return load_model(path, device)
