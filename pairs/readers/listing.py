"""The files of a source, from a folder or from a text file of paths. Readers go by these names."""

import os
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from pairs.errors import InputError, some
from pairs.io.files import is_hidden, walk
from pairs.io.tables import open_text
from pairs.media import IMAGE_SUFFIXES, is_image, is_unread, is_video, without_twins

_SAMPLED_NAMES = 2000


def absolute(path: str, folder: Path) -> str:
    """A path as a user wrote it in a file in ``folder``, made absolute, with slashes on any system.

    A backslash separates folders, unless a file has it in its name.
    """
    joined = os.path.join(folder, path)  # noqa: PTH118 (pathlib is too slow for millions)
    if "\\" in path and not os.path.lexists(joined):
        joined = os.path.join(folder, path.replace("\\", "/"))  # noqa: PTH118
    return os.path.normpath(joined).replace(os.path.sep, "/")


def listed_paths(file: Path, wanted: Callable[[str], bool] | None = None) -> list[str]:
    """The paths in a text file, each of them once, in its order."""
    with open_text(file) as text:
        lines = (line.strip().strip('"').replace("\\", "/") for line in filter(wanted, text))
        visible = (line for line in lines if line and not _is_hidden_path(line))
        return list(dict.fromkeys(absolute(line, file.parent) for line in visible if not line.startswith("# ")))


@dataclass(frozen=True)
class Listing:
    """``origin`` is what the user named, and ``root`` the folder that holds all ``files``."""

    origin: Path
    root: str
    files: list[str]

    @classmethod
    def of(cls, path: Path, wanted: Callable[[str], bool] | None = None) -> "Listing":
        """List a source. ``wanted`` filters the paths as they are read, so only those that it keeps use memory."""
        if path.is_dir():
            return cls(path, path.as_posix(), without_twins(list(filter(wanted, walk(path)))))
        if is_video(path.name):
            return cls(path, path.parent.as_posix(), [path.as_posix()])
        files = sorted(listed_paths(path, wanted))
        images = [file for file in files if is_image(file) or is_video(file)] or [path.as_posix()]
        return cls(path, posixpath.commonpath([posixpath.dirname(images[i]) for i in (0, -1)]), files)

    @cached_property
    def images(self) -> pd.Series:
        return pd.Series([file for file in self.files if is_image(file)], dtype=object)

    @cached_property
    def videos(self) -> pd.Series:
        return pd.Series([file for file in self.files if is_video(file)], dtype=object)

    @cached_property
    def media(self) -> pd.Series:
        return pd.concat([self.images, self.videos], ignore_index=True)

    @cached_property
    def stems(self) -> pd.Series:
        """Each image's name without folder and extension."""
        return pd.Series([path[path.rfind("/") + 1 : path.rfind(".")] for path in self.images], dtype=object)

    def passed_over(self) -> list[str]:
        """A problem that names the files which were probably meant as images. In a list, all were."""
        if self.origin.is_dir():
            files = list(filter(is_unread, self.files))
        else:
            files = [file for file in self.files if not (is_image(file) or is_video(file) or file.endswith("_loc.txt"))]
        if not files or self.media.empty:
            return []
        return [f"Left out, because the name does not end in {' '.join(IMAGE_SUFFIXES)}: {some(files)}. Convert them."]

    def mostly_named(self, pattern: re.Pattern[str]) -> bool:
        """Whether most images have such a name.

        A dataset's names are unique. Names that recur from folder to folder are a camera's, and then the
        folders carry the meaning.
        """
        sample = self.stems[:: 1 + len(self.stems) // _SAMPLED_NAMES]
        sample = sample[[not stem.endswith("_mask") or bool(pattern.fullmatch(stem)) for stem in sample]]
        if sum(bool(pattern.fullmatch(stem)) for stem in sample) * 2 <= len(sample):
            return False
        return self.stems.nunique() * 2 > len(self.stems)

    def parse(self, pattern: re.Pattern[str], example: str) -> tuple[pd.DataFrame, list[str]]:
        """``path``, ``stem`` and the pattern's named groups for each image that fits, and what was left out."""
        matches = [pattern.fullmatch(stem) for stem in self.stems]
        fits = pd.Series([match is not None for match in matches], dtype=bool)
        if not fits.any():
            raise InputError(f"No image in {self.origin} has a name like {example}. Check --format.")
        groups = [match.groups() for match in matches if match]
        table = pd.DataFrame(groups, index=fits.index[fits], columns=list(pattern.groupindex), dtype=object)
        table = table.assign(path=self.images[fits], stem=self.stems[fits])
        again = table["stem"].duplicated()
        problems = []
        if strange := [
            path for path, stem in zip(self.images[~fits], self.stems[~fits], strict=True) if stem[-5:] != "_mask"
        ]:
            problems.append(f"Left out, because not named like {example}: {some(strange)}.")
        if again.any():
            problems.append(f"Left out, because another file has the same name: {some(table['path'][again])}.")
        return table[~again], problems


def _is_hidden_path(path: str) -> bool:
    """A listed path may lead through a hidden folder such as ``.cache``, but not end in one."""
    parts = path.split("/")
    return any(is_hidden(part) for part in parts[-2:]) or "__MACOSX" in parts
