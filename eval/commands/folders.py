"""Telling a run from a gallery, so that one given for the other leads to the right command."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pairs.errors import InputError

# By the command that was typed: what does the nearest job with the other kind of folder.
_WITH_A_GALLERY = {
    "predict": "To name its objects in images: discnn identify {} IMAGE",
    "retrieve": "To see its nearest objects to an image: discnn identify {} IMAGE --out found.html",
    "score": "To score it: discnn evaluate {} PHOTOS",
    "finetune": "To teach it more objects: discnn gallery add {} SOURCE",
}
_WITH_A_RUN = {
    "identify": "To classify images with it: discnn predict {} IMAGE",
    "detect": "To classify images with it: discnn predict {} IMAGE",
    "retrieve": "To compare two runs: discnn retrieve RUN --against {}",
    "add": "To train it on more images: discnn finetune {} SOURCE --out NEW_RUN",
}
_MAKE_A_RUN = "To make a run: discnn train SOURCE --out RUN"
_MAKE_A_GALLERY = "To make a gallery with its model: discnn gallery add GALLERY SOURCE --model {}"


def check_kinds(command: str, values: Mapping[str, Any]) -> None:
    """Refuse a gallery as a command's ``run``, ``against`` or ``model``, and a run as its ``gallery``."""
    for path in filter(None, map(values.get, ("run", "against", "model"))):
        from discnn.gallery.storage import is_gallery

        if is_gallery(path):
            raise _mistaken(path, "a gallery, not a run", _WITH_A_GALLERY.get(command), _MAKE_A_RUN)
    if (path := values.get("gallery")) and _is_run(path):
        raise _mistaken(path, "a run, not a gallery", _WITH_A_RUN.get(command), _MAKE_A_GALLERY)


def kind_of(path: Path) -> Literal["gallery", "run"]:
    """For a command that takes either. Even a part of a run counts as one, so that opening it says what is missing."""
    from discnn.gallery.storage import is_gallery

    if is_gallery(path):
        return "gallery"
    if path.is_file() or any((path / name).exists() for name in ("config.toml", "model.safetensors")):
        return "run"
    raise InputError(f"{path} is neither a run nor a gallery." if path.exists() else f"{path} does not exist.")


def _is_run(path: Path) -> bool:
    """By file names alone, since a machine that only serves a gallery may lack what ``discnn.run`` imports."""
    is_model = path.suffix == ".safetensors" and path.is_file()
    return is_model or all((path / name).is_file() for name in ("config.toml", "split.csv"))


def _mistaken(path: str | Path, kind: str, *remedies: str | None) -> InputError:
    lines = [remedy.format(shlex.quote(str(path))) for remedy in remedies if remedy]
    return InputError("\n".join([f"{path} is {kind}.", *lines]))
