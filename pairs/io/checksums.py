"""Checksums for the files that we write and read again, and whose format has none of its own.

Each is stored in a hidden file beside the one that it checks.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pairs.errors import InputError
from pairs.io.files import file_stamp, replacing, write_text

# A larger file is only read through again if its size or times have changed.
_MOST_BYTES_ALWAYS_READ = 2**28


def sha256(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def record_checksum(path: Path, digest: str | None = None) -> None:
    """Store the checksum of a file as it is now. Give its ``digest`` if that is known."""
    write_text(checksum_file(path), f"{digest or sha256(path)} {file_stamp(str(path))}\n")


@contextmanager
def replacing_checked(target: Path) -> Iterator[Path]:
    """As ``replacing``, and record the new file's checksum. A crash on the way never leaves a wrong one."""
    with replacing(target, durable=True) as partial:
        yield partial
        digest = sha256(partial)
        checksum_file(target).unlink(missing_ok=True)
    record_checksum(target, digest)


def write_checked(target: Path, text: str) -> None:
    with replacing_checked(target) as partial:
        partial.write_bytes(text.encode(errors="backslashreplace"))


def is_intact(path: Path) -> bool:
    """Whether a file exists, has a checksum, and matches it. A cached file that does not is rebuilt."""
    if not (path.is_file() and checksum_file(path).is_file()):
        return False
    digest, _, stamp = checksum_file(path).read_text("ascii", errors="replace").strip().partition(" ")
    is_untouched = path.stat().st_size > _MOST_BYTES_ALWAYS_READ and stamp == str(file_stamp(str(path)))
    return is_untouched or digest == sha256(path)


def is_altered(path: Path) -> bool:
    """Whether a file differs from its checksum. One with none does not, since earlier releases wrote none."""
    return path.is_file() and checksum_file(path).is_file() and not is_intact(path)


def require_unaltered(path: Path, remedy: str) -> None:
    if is_altered(path):
        raise InputError(
            f"{path} is damaged or was edited: it does not match the checksum in {checksum_file(path).name}. {remedy}"
        )
