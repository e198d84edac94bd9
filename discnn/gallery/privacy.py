"""What a server's clients and an export without paths are told of them: the names of files, and never their folders."""

import os
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any


def file_name(path: str) -> str:
    """The gallery may have been made on any system, and a Windows path takes both kinds of slash."""
    return PureWindowsPath(path).name


def model_name(name: str, identity: str) -> str:
    """A published model's whole name, or the last part of the path of a run or a folder."""
    return name if name == identity and not PureWindowsPath(name).anchor else file_name(name)


def without_sources(answer: Mapping[str, Any]) -> dict[str, Any]:
    """An answer or a detection, with each candidate's source cut to its file's name."""
    return {**answer, "candidates": [one | {"source": file_name(one["source"])} for one in answer["candidates"]]}


def cause(message: str, gallery: Path) -> str:
    """An error's message without the gallery's folder. One that may name any other path is withheld."""
    told = message.replace(f"{gallery}{os.sep}", "").replace(str(gallery), "GALLERY")
    return "The server's log has the cause." if "/" in told or "\\" in told else told
