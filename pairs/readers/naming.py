"""Which object a file shows, by the nearest part of its path that names a thing. docs/data.md gives the rules."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from pairs.errors import InputError, some
from pairs.media import is_image, is_mesh, is_video
from pairs.readers import words
from pairs.readers.folders import split_folders

_LEAST_PRODUCT_NUMBER = 100
_WIDEST_MEAN_STEP = 30  # between the numbers of frames that were picked from a video
_WIDEST_STEP_OF_FEW = 2  # between the numbers of photographs, of which some were deleted
_FEW = 10
_FULL_TURN = 360


class Unnamed(InputError):
    """The paths do not say which object some files show."""


class Label(NamedTuple):
    """``named_after`` is the folder or file that gave the object its name."""

    object: str
    category: str | None
    named_after: Path


def is_counter(part: str) -> bool:
    """Whether it is a number so small that unrelated things are likely to share it."""
    return words.is_number(part) and int(part) < _LEAST_PRODUCT_NUMBER


class Namer:
    """Names the ``files`` of one source, which lie below ``root``. ``problems`` says what had to be assumed."""

    def __init__(self, files: Iterable[str], root: Path, source: Path) -> None:
        self.problems: list[str] = []
        self._root, self._source = root, source
        self._files = [Path(file) for file in dict.fromkeys(files)]
        self._subfolders: dict[Path, set[str]] = defaultdict(set)
        for folder in {file.parent for file in self._files}:
            for inner in self._below_root(folder):
                self._subfolders[inner.parent].add(inner.name)
        self._things = {folder: _things_among(names) for folder, names in self._subfolders.items()}
        self._splits = {root / name for name in split_folders(self._subfolders[root])}
        self._named = {folder: self._named_folders(folder) for folder in {file.parent for file in self._files}}

    def by_file(self) -> dict[str, Label]:
        """Each file is an object, in the category of its folder."""
        return {file.as_posix(): _label(file.stem, file, self._named[file.parent]) for file in self._files}

    def by_path(self) -> dict[str, Label]:
        labels: dict[Path, Label] = {}
        homed: dict[Path, list[Path]] = defaultdict(list)
        loose: dict[Path, list[Path]] = defaultdict(list)
        for file in self._files:
            named = self._named[file.parent]
            (homed[named[-1]] if named else loose[file.parent]).append(file)
        for home, files in homed.items():
            # As in category/object.mp4 and category/object.glb.
            is_category = all(not is_image(file.name) and _has_own_name(file, home.name) for file in files)
            for file in files:
                named = self._named[file.parent]
                labels[file] = _label(file.stem, file, named) if is_category else _label(home.name, home, named[:-1])
        for folder, files in loose.items():
            labels |= self._loose_labels(folder, files)
        _check_categories(labels.values())
        self._note_doubts(labels)
        self._note_joined(labels)
        return {file.as_posix(): label for file, label in labels.items()}

    def _below_root(self, folder: Path) -> list[Path]:
        return [folder, *folder.parents][: len(folder.parts) - len(self._root.parts)][::-1]

    def _named_folders(self, folder: Path) -> list[Path]:
        """Those from the root down to ``folder`` that name a category or an object."""
        named: list[Path] = []
        for one in self._below_root(folder):
            if is_counter(one.name):
                is_alone = int(one.name) <= 1 and len(self._subfolders[one.parent]) == 1
                is_name = not (is_alone and (named or self._owner(one.parent)))
            else:
                is_name = one.name in self._things[one.parent] and one not in self._splits
            named += [one] * is_name
        return named

    def _owner(self, folder: Path) -> Path | None:
        """The object whose folder this is or lies in, looking above the source too."""
        passed: list[Path] = []
        for one in (folder, *folder.parents):
            is_inside = one != self._root and one.is_relative_to(self._root)
            is_workplace = one != self._source and (Path.cwd().is_relative_to(one) or Path.home().is_relative_to(one))
            if is_workplace or not one.name or (words.is_collection(one.name) and not is_inside):
                return None
            if not is_inside and words.is_name(one.name) and not _is_only_take(one):
                return next(filter(_is_one_of_several_things, passed), one)
            passed += [one] * (not is_inside)
        return None

    def _loose_labels(self, folder: Path, files: list[Path]) -> dict[Path, Label]:
        """For files with no named folder inside the source: each is an object, or all are views of their owner."""
        owner = self._owner(folder)
        name = owner.name if owner else ""
        views = _views_among(files, folder, name)
        own = {file: Label(file.stem, None, file) for file in files}
        others = sorted(own.keys() - set(views))
        if not views or (others and (not owner or all(file.stem == name for file in views))):
            return own
        if not owner:
            raise Unnamed(
                f"Nothing in these paths names an object: {some(views)}. Put each object's files in a folder that has "
                "its name. If each file is an object, pass --format images."
            )
        if others:
            raise Unnamed(
                f"{folder} holds views of one object, such as {views[0].name}, beside files with names of their own, "
                f"such as {others[0].name}. Put each object's files in a folder, and give the folder above. If each "
                "file is an object, pass --format images."
            )
        counted = [file for file in views if _view_numbers(file, name)]
        if counted and _may_count_products(folder, owner):
            raise Unnamed(
                f"The numbered files in {folder} may be objects, or views of '{owner.name}'. If each is an object, "
                f"pass --format images. If each folder is one, give the folder that holds '{owner.name}'."
            )
        if len(counted) > 1:
            self.problems.append(
                f"The numbered files in {folder} are taken as views of '{owner.name}'. If each is an object, pass "
                "--format images."
            )
        return dict.fromkeys(files, Label(owner.name, None, owner))

    def _note_doubts(self, labels: dict[Path, Label]) -> None:
        """Say where the names follow the documented layouts, but look as if something else was meant."""
        in_one: dict[Path, set[str]] = defaultdict(set)
        apart: dict[tuple[Path, str], set[str]] = defaultdict(set)
        for file, label in labels.items():
            if label.named_after != file:
                if _has_own_name(file, label.object) and not re.search(r"\d", file.stem) and len(file.stem) > 1:
                    in_one[label.named_after].add(file.stem)
            elif (found := re.fullmatch(r"(.+)[-_ ](\w+?)\d*", file.stem)) and found[2].lower() in words.SIDES:
                apart[file.parent, found[1]].add(file.name)
        if merged := [folder for folder, stems in in_one.items() if len(stems) > 1]:
            self.problems.append(
                f"Each of these folders is taken as one object, though its files have names of their own: "
                f"{some(merged)}. If each file is an object, pass --format images."
            )
        if split := [name for names in apart.values() if len(names) > 1 for name in sorted(names)]:
            self.problems.append(
                f"Each of these files is taken as an object: {some(split, 4)}. If some are views of one object, put "
                "them in a folder that has its name."
            )

    def _note_joined(self, labels: dict[Path, Label]) -> None:
        """Say where folders with different names above them, as of two brands, give one object."""
        ways: dict[tuple[str, str | None], dict[tuple[str, ...], Path]] = defaultdict(dict)
        for file, label in labels.items():
            above = tuple(one.name for one in self._named[file.parent] if one != label.named_after)
            ways[label.object, label.category][above] = label.named_after
        for (name, category), places in ways.items():
            places |= ways.get((name, None), {}) if category else {}
        if joined := [" = ".join(map(str, places.values())) for places in ways.values() if len(places) > 1]:
            self.problems.append(f"These are taken as one object each: {some(joined, 2)}. Rename any that differ.")


def _label(name: str, named_after: Path, above: list[Path]) -> Label:
    return Label(name, above[-1].name if above else None, named_after)


def _check_categories(labels: Iterable[Label]) -> None:
    homes: dict[str, dict[str | None, Path]] = defaultdict(dict)
    for label in labels:
        homes[label.object][label.category] = label.named_after
    for name, places in homes.items():
        if None in places and len(places) > 2:
            raise InputError(
                f"'{name}' is in several categories and also in none, so it is unclear which are one object: "
                f"{some(places.values())}. Give one of these folders at a time."
            )


def _after_folders_name(file: Path, folder: str) -> str:
    stem, prefix = words.spelling(file.stem), words.spelling(folder)
    return stem.removeprefix(prefix).strip("-_. ()") if prefix and not stem.removeprefix(prefix)[:1].isalpha() else stem


def _has_own_name(file: Path, folder: str) -> bool:
    """Whether a file's name says more than its folder's name and a view, as ``milk/milk_front.jpg`` does not."""
    rest = _after_folders_name(file, folder)
    if is_mesh(file.name):
        return bool(rest) and not (words.is_any_mesh(file.stem) or words.is_any_mesh(rest))
    is_whole = rest == words.spelling(file.stem)
    is_numbered = is_counter(rest) if is_whole else words.is_number(rest) and not folder[-1].isdigit()
    return bool(rest) and not (is_numbered or words.is_view(file.stem) or words.is_view(rest))


def _view_numbers(file: Path, owner: str) -> list[int] | None:
    """The numbers that must count up if the file is to be a view of ``owner``, or None if it has a name anyway."""
    if words.is_number(file.stem) and not is_mesh(file.name):
        return [int(file.stem)] if owner else None
    if _has_own_name(file, owner):
        return None
    rest = _after_folders_name(file, owner)
    return [] if words.is_stamp(file.stem) or words.is_stamp(rest) else words.numbers_in(rest)


def _views_among(files: list[Path], folder: Path, owner: str) -> list[Path]:
    """Those that only say which view they are. The whole folder decides, so that a file added alone gets the same."""
    numbers = {file: _view_numbers(file, owner) for file in {*files, *_pictures_in(folder)}}
    is_count = _counts_up([number for found in numbers.values() for number in found or ()])
    views = {file for file, found in numbers.items() if found == [] or (found and is_count)}
    is_sure = (numbers[file] or is_mesh(file.name) or words.is_surely_view(file.stem) for file in views)
    if len(views) < len(numbers) and not any(is_sure):  # top.jpg beside shirt.jpg
        views = {file for file in views if _after_folders_name(file, owner) != words.spelling(file.stem)}
    return [file for file in files if file in views]


def _counts_up(numbers: list[int]) -> bool:
    """Whether they count views or degrees from the start, as 1, 2, 4 and 0, 90, 180 do, unlike 13, 14 or 1, 57."""
    first, last, count = min(numbers, default=0), max(numbers, default=0), len(set(numbers))
    if first == 0:
        return last <= max(_FULL_TURN, _WIDEST_MEAN_STEP * count)
    return first <= 2 and last <= count * (_WIDEST_STEP_OF_FEW if count < _FEW else _WIDEST_MEAN_STEP)


def _may_count_products(folder: Path, owner: Path) -> bool:
    """Whether its files are numbered from 1, as products are too. ``images/0001.jpg`` is how programs save frames."""
    stems = {file.stem for file in _pictures_in(folder)}
    start = "0*[1-9]" if folder == owner else "[1-9]"
    return len(stems) > 1 and all(re.match(start, stem) and not words.is_stamp(stem) for stem in stems)


def _things_among(folders: Collection[str]) -> set[str]:
    """Which of these neighbours name things. ``Original`` does beside ``Paprika``, and ``cam_350`` does anywhere."""
    doubtful = {name for name in folders if not words.is_name(name) and words.may_be_name(name)}
    things = set(filter(words.is_name, folders))
    if not _counts_up([number for name in doubtful for number in words.numbers_in(name)]):
        things |= set(filter(words.numbers_in, doubtful))
    return things | doubtful if things else things


def _is_one_of_several_things(folder: Path) -> bool:
    if not words.may_be_name(folder.name):
        return False
    return folder.name in _things_among([one.name for one in _shown_in(folder.parent) if one.is_dir()])


def _pictures_in(folder: Path) -> list[Path]:
    return [file for file in _shown_in(folder) if is_image(file.name) or is_video(file.name)]


def _shown_in(folder: Path) -> list[Path]:
    """What it holds, but for hidden files, masks and depth maps."""
    return [one for one in folder.glob("[!.]*") if not re.search(r"(?i)(^|_)(mask|depth)s?$", one.stem)]


def _is_only_take(folder: Path) -> bool:
    """Whether it is ``0`` or ``1`` with no folder beside it."""
    return is_counter(folder.name) and int(folder.name) <= 1 and sum(map(Path.is_dir, folder.parent.iterdir())) == 1
