"""Making a new gallery's folder, and taking it away again if its first change fails."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from discnn.gallery import schema
from discnn.gallery.database import DATABASE, connected
from discnn.gallery.files import EMBEDDINGS, MODEL_FILES
from discnn.gallery.storage import is_gallery, transaction
from pairs.errors import InputError, some
from pairs.io.files import is_hidden


def create(folder: Path) -> None:
    """Make an empty gallery in a new or empty folder, unless there is one."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a gallery, or a new folder for one.")
    found = sorted(path.name for path in folder.glob("*") if not is_hidden(path.name))
    if found and not is_gallery(folder):
        raise InputError(f"{folder} holds {some(found)} and is not a gallery. Name a new or empty folder.")
    if (folder / EMBEDDINGS).exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    with connected(folder, "rwc") as database:
        database.execute("pragma journal_mode = wal")
        database.execute("begin immediate")
        if not database.execute("select 1 from sqlite_master").fetchone():
            schema.migrate(database, 0)
        database.execute("commit")
    (folder / EMBEDDINGS).touch()


@contextmanager
def undone_on_failure(folder: Path) -> Iterator[None]:
    """If the block fails, remove the gallery and the folders that it made, unless someone has put views there."""
    was_gallery, made = is_gallery(folder), [one for one in (folder, *folder.parents) if not one.exists()]
    try:
        yield
    except BaseException:
        if not was_gallery:
            with suppress(InputError, OSError):
                _discard_if_empty(folder)
                for one in made:
                    one.rmdir()
        raise


def _discard_if_empty(folder: Path) -> None:
    if (folder / EMBEDDINGS).exists():
        with transaction(folder, write=True) as store:
            if not store.is_empty:
                return
    for name in (EMBEDDINGS, *MODEL_FILES, DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm"):
        (folder / name).unlink(missing_ok=True)
