"""mishaps.py kill|fill GALLERY SOURCE OUT: each change to many copies, each cut short at another point."""

import os
import shutil
import signal
import sqlite3
import sys
from itertools import count
from pathlib import Path

from discnn.gallery.api import Gallery
from pairs.errors import InputError
from tests.discnn.gallery.shop import store_heads

CHANGES = {
    "add": lambda gallery, source: gallery.add(source),
    "remove": lambda gallery, _: gallery.remove("p0", views=[gallery.views("p1")[0].id]),
    "replace": lambda gallery, source: gallery.add(Path(source, "sheet.csv"), replace=True),
    "merge": lambda gallery, _: gallery.rename("p0", "p1"),
    "train": lambda gallery, _: store_heads(gallery),
    "undo": lambda gallery, _: gallery.undo(),
}


def kill_at(moment):
    """The moments are the starts of all that writes: SQL statements, and syncs of files."""
    moments, connect, fsync = count(), sqlite3.connect, os.fsync
    last = [None]

    def tick(statement="commit"):
        is_new, last[0] = statement != last[0] or statement == "commit", statement  # a trigger repeats its statement
        if is_new and statement.startswith(("insert", "update", "delete", "commit")) and next(moments) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("pragma cache_size = 1")  # so that unfinished changes reach the disk
        database.set_trace_callback(tick)
        return database

    sqlite3.connect, os.fsync = traced, lambda file: (fsync(file), tick())
    return tick


def fill_at(moment):
    import resource  # which Windows lacks

    resource.setrlimit(
        resource.RLIMIT_FSIZE, (moment and 13_000 + moment * 20_000,) * 2
    )  # SQLite's log needs an index of 32 kB
    return lambda: None


def cut_short(mishap, change, original, source, out):
    for moment in count(step=3 if mishap == "kill" and change in ("replace", "train", "undo") else 1):
        folder = shutil.copytree(original, Path(out, change, f"{moment:03}"))
        if not (child := os.fork()):
            code = 1
            try:
                last_moment = {"kill": kill_at, "fill": fill_at}[mishap](moment)
                CHANGES[change](Gallery(folder), source)
                last_moment()
                code = 0
            except InputError as error:
                code = 2 if "Cannot write" in str(error) else 1
            finally:
                os._exit(code)
        ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert ending in (0, {"kill": -signal.SIGKILL, "fill": 2}[mishap]), (moment, ending)
        if not ending:
            break


if __name__ == "__main__":
    for name in CHANGES:
        cut_short(sys.argv[1], name, *sys.argv[2:])
