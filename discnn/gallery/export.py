"""A copy of a gallery to take away, with a list of the few packages that run it."""

import errno
import secrets
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path, PureWindowsPath

from discnn.gallery.search import MOST_EXACT
from discnn.gallery.storage import DATABASE, EMBEDDINGS, MODEL_FILES, Store
from pairs.errors import InputError

REQUIREMENTS = (
    *("filelock", "joblib", "natsort", "numpy", "onnxruntime", "opencv-python-headless", "pandas", "pillow"),
    *("openpyxl", "platformdirs", "pyyaml", "rich", "safetensors", "scipy", "threadpoolctl", "typer"),
    *("fastapi", "jinja2", "pillow-heif", "python-multipart", "uvicorn"),  # to serve, write pages, and read HEIC
    *("motpy", "openpyxl", "pycocotools"),  # to follow objects through a video, for XLSX, and to score detections
)
_README = """This folder is a discnn gallery. It runs on ONNX Runtime, and needs no torch and no connection.

    pip install -r requirements.txt
    pip install --no-deps DISCNN     # its wheel, or its folder
    discnn identify THIS_FOLDER photograph.jpg
"""


def export(store: Store, out: Path, paths: bool) -> None:
    """Write one state of a gallery to a new folder, which appears whole or not at all."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out {out} exists and is not an empty folder. Name a new folder.")
    out = out.resolve()
    partial = out.with_name(f".{out.name}.{secrets.token_hex(4)}.partial")
    partial.mkdir(parents=True)
    try:
        _copy_records(store, partial, paths)
        (partial / EMBEDDINGS).write_bytes(store.embeddings(check=True).data)
        for name in filter(store.setting, MODEL_FILES):
            (partial / name).write_bytes(store.read_file(name))
        search = ["faiss-cpu"] if len(store.owners()) > MOST_EXACT else []
        (partial / "requirements.txt").write_text("\n".join([*REQUIREMENTS, *search]) + "\n")
        (partial / "README.txt").write_text(_README)
        if out.exists():  # Windows replaces no folder, even an empty one
            out.rmdir()
        partial.replace(out)
    except OSError as error:
        if error.filename and not str(error.filename).startswith(str(partial)):
            raise
        raise InputError(f"Cannot write {out} ({error.strerror}). Check its disk's free space.") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _copy_records(store: Store, folder: Path, paths: bool) -> None:
    """Without the photographs of the calibration, and without what the last change removed."""
    try:
        with closing(sqlite3.connect(folder / DATABASE)) as copy:
            store.back_up(copy)
            if not paths:
                _forget_paths(Store(folder, copy))
            tables = "select name from sqlite_master where name in ('photographs', 'journal')"
            copy.executescript("".join(f"delete from {name};" for (name,) in copy.execute(tables)) + "vacuum")
    except sqlite3.OperationalError as error:
        raise OSError(errno.EIO, str(error), str(folder / DATABASE)) from None


def _forget_paths(store: Store) -> None:
    """The gallery may have been made on any system, and a Windows path takes both kinds of slash."""
    for view in store.views():
        store.update_view(view._replace(source=PureWindowsPath(view.source).name))
    name, identity = (store.setting("model")[key] for key in ("name", "identity"))
    if name != identity or PureWindowsPath(name).anchor:  # a run or a folder, and no published model
        store.set("model", {"name": PureWindowsPath(name).name, "identity": PureWindowsPath(identity).name})
