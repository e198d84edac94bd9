"""The cache folder: what was decoded or computed from a source's images, and can be rebuilt."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from pairs.errors import InputError, some
from pairs.images import Framing
from pairs.io.checksums import is_intact, write_checked
from pairs.io.decoding import addresses
from pairs.io.files import file_stamp
from pairs.io.progress import console

# Raise this when decoding changes, so that no older entry is served.
FORMAT_VERSION = 2
_DAYS_KEPT = 30
_ABOUT = "about.json"


def cache_folder() -> Path:
    return Path(os.environ.get("DISCNN_CACHE") or user_cache_path("discnn"))


@contextmanager
def cache_slot(manifest: pd.DataFrame, framing: Framing, kind: str, maker: str = "") -> Iterator[Path]:
    """Lock the cache entry for some images, and yield a path to which its files add their suffix.

    ``kind`` and ``maker`` tell entries of the same images apart. The path changes when any image does, and what was
    made from the earlier images is then deleted.
    """
    table = addresses(manifest)
    folder = cache_folder() / _digest([FORMAT_VERSION, kind, maker, *framing, *table["path"]])
    files = pd.concat([table["path"], table["mask"].dropna()]).unique()
    key = _digest([table.to_csv(index=False), *map(file_stamp, files)])
    folder.mkdir(parents=True, exist_ok=True)
    os.utime(folder)
    _prune()
    with locked(folder):
        for path in folder.iterdir():
            if ".partial" in path.name or not path.name.lstrip(".").startswith(("lock", _ABOUT, key)):
                with suppress(PermissionError):  # Windows keeps a file that is still mapped
                    path.unlink()
        if not is_intact(folder / _ABOUT):
            about = {"kind": kind, "images": len(table), "size": framing.size, "source": _root(table["path"])}
            write_checked(folder / _ABOUT, json.dumps(about))
        yield folder / key


def _root(paths: pd.Series) -> str:
    folders = [Path(path).absolute().parent for path in paths.agg(["min", "max"])]
    return os.path.commonpath(folders) if folders[0].drive == folders[1].drive else str(folders[0])


@contextmanager
def locked(entry: Path) -> Iterator[None]:
    lock = FileLock(entry / "lock")
    try:
        held = lock.acquire(timeout=2)
    except Timeout:
        console.print(f"Waiting for another process to fill {entry}.")
        held = lock.acquire()
    with held:
        yield


def require_room(needed: int, what: str, or_else: str = "") -> None:
    """Check the cache's free disk space before a long job starts to fill it."""
    if needed > (free := shutil.disk_usage(cache_folder()).free):
        raise InputError(
            f"{what} need {needed / 1e9:.1f} GB, and {cache_folder()} has {free / 1e9:.1f} GB free. "
            f"Make room with `discnn cache`, or set DISCNN_CACHE to a folder on a larger disk{or_else}."
        )


def entries() -> list[dict[str, object]]:
    """What the cache holds, the most recently used first."""
    return [
        {
            "name": folder.name,
            "megabytes": round(sum(file.stat().st_size for file in folder.iterdir()) / 1e6, 1),
            "last_used": date.fromtimestamp(folder.stat().st_mtime).isoformat(),
            **(json.loads((folder / _ABOUT).read_bytes()) if is_intact(folder / _ABOUT) else {}),
        }
        for folder in sorted(_folders(), key=lambda folder: -folder.stat().st_mtime)
    ]


def remove(names: Collection[str] | None = None) -> None:
    """Delete these entries, or all. One that is being filled is kept, and is an error."""
    folders = {folder.name: folder for folder in _folders()}
    if strange := set(names or ()) - set(folders):
        raise InputError(f"{cache_folder()} has no entry {some(sorted(strange))}. `discnn cache` lists them.")
    if busy := [name for name in (folders if names is None else set(names)) if not _delete(folders[name])]:
        raise InputError(f"Another process is filling {some(busy)}, so it was kept. Try again when that has ended.")


def _folders() -> list[Path]:
    """Our own entries, and nothing else that the user keeps in the same folder. On Windows, no lock file stays."""
    named = cache_folder().glob("[0-9a-f]" * 24)
    return [folder for folder in named if (folder / "lock").exists() or (folder / _ABOUT).exists()]


def _delete(folder: Path) -> bool:
    try:
        FileLock(folder / "lock").acquire(timeout=0).lock.release()
    except Timeout:
        return False
    shutil.rmtree(folder)
    return True


def _prune() -> None:
    """Delete the entries that nothing has used for a long time."""
    for folder in _folders():
        with suppress(OSError):  # another process is pruning too
            if time.time() - folder.stat().st_mtime > _DAYS_KEPT * 86_400:
                _delete(folder)


def _digest(items: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(f"{item!a}\n".encode())
    return digest.hexdigest()[:24]
