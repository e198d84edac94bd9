"""Finding image files, and writing files atomically, so that a crash leaves no partial one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from pairs.errors import InputError
from pairs.io.progress import warn

CONTACT_SHEET = "contact-sheet"
_SYSTEM_NAMES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
_SYSTEM_NAMES |= {"#recycle", "#snapshot", "@recycle", "lost+found", "system volume information"}


def is_hidden(name: str) -> bool:
    """Whether a file or folder is an operating system's or an editor's, and not the user's."""
    return (name.startswith(".") and name not in (".", "..")) or name.lower() in _SYSTEM_NAMES


def walk(root: Path) -> Iterator[str]:
    """Every visible file below ``root``, in name order. Links are followed, each folder once.

    A folder that is reached both by a link and by its own name keeps its own name.
    """
    visited, real_root = set(), root.resolve()

    def is_shortcut(link: Path) -> bool:
        if not link.is_symlink():
            return False
        target = link.resolve()
        is_inside = target.is_relative_to(real_root) and not any(map(is_hidden, target.relative_to(real_root).parts))
        return is_inside or real_root.is_relative_to(target)

    def closed(error: OSError) -> None:
        warn(f"Left out, because it cannot be opened: {error.filename} ({error.strerror}).")

    for folder, folders, names in os.walk(root, onerror=closed, followlinks=True):
        here = Path(folder)
        real = here.resolve()
        if real in visited or (here != root and is_shortcut(here)):
            warn(f"Left out, because it is a second path to {real}: {here}.")
            folders.clear()
            continue
        if here != root and ({"config.toml", "split.csv"} <= set(names) or {"study.toml", "results.csv"} <= set(names)):
            folders.clear()  # a run or a study, whose pictures are not data
            continue
        if "render.json" in names:
            names = [name for name in names if not name.startswith(CONTACT_SHEET)]
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        prefix = here.as_posix().rstrip("/")
        yield from (f"{prefix}/{name}" for name in sorted(names) if not is_hidden(name))


@contextmanager
def replacing(target: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a path beside ``target`` to write to, and rename it into place if all goes well.

    With ``durable`` it is on the disk before the rename, so that not even a power cut loses both old and new.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.stem}.{secrets.token_hex(4)}.partial{target.suffix}")
    try:
        with naming(target, partial):
            yield partial
            if durable:
                with partial.open("rb+") as file:
                    os.fsync(file.fileno())
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def naming(target: Path, partial: Path | None = None) -> Iterator[None]:
    """Name ``target`` in an ``OSError`` that names no file, as for a full disk, or that names ``partial``."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(target)) from None
        raise


@contextmanager
def exclusive(folder: Path, doing: str) -> Iterator[None]:
    """Create a folder if need be, and keep other processes from ``doing`` the same there meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is {doing} in {folder}. Wait for it, or stop it.") from None
    with lock:
        yield


def write_text(target: Path, text: str) -> None:
    """UTF-8, with the line ends that ``text`` has, on any system."""
    with replacing(target) as partial:
        partial.write_bytes(text.encode(errors="backslashreplace"))


def check_output(target: Path, suffix: str, mark: bytes, option: str = "--out") -> None:
    """An output may replace an earlier one of ours, known by ``mark`` near its start or end, and nothing else."""
    if target.suffix.lower() != suffix or target.is_dir():
        raise InputError(f"{option} {target} must be a file whose name ends in {suffix}.")
    if target.exists() and (size := target.stat().st_size):
        with target.open("rb") as file:
            start = file.read(4096)
            file.seek(max(size - 4096, 0))
            if mark not in start + file.read():
                raise InputError(f"{option} {target} exists, and this command did not write it. Name another file.")


def file_stamp(path: str) -> tuple[int, ...] | None:
    """Size and times. The change time catches a file that was replaced with its old modification time kept."""
    try:
        stat = os.stat(path)  # noqa: PTH116 - a Path takes longer to make than the call
    except (OSError, ValueError):
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def file_sizes(manifest: pd.DataFrame) -> pd.Series:
    """The size in bytes of each row's file, as text, and empty for a file that is missing."""
    sizes = {path: str(stamp[0]) for path in manifest["path"].unique() if (stamp := file_stamp(path))}
    return manifest["path"].map(sizes).astype(object)


def check_version(path: Path, found: object, known: int) -> None:
    if not isinstance(found, int):
        raise InputError(f"{path} has no format version, so discnn did not write it.")
    if found > known:
        raise InputError(f"{path} has format version {found}, and this discnn reads up to {known}. Upgrade discnn.")
