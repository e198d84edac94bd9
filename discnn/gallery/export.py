"""A copy of a gallery to take away, with a list of the few packages that run it."""

import errno
import secrets
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np

from discnn.gallery.privacy import file_name, model_name
from discnn.gallery.search import MOST_EXACT
from discnn.gallery.storage import DATABASE, EMBEDDINGS, MODEL_FILES, Store
from pairs.errors import InputError

REQUIREMENTS = (
    *("filelock", "joblib", "natsort", "numpy", "onnxruntime", "opencv-python-headless", "pandas", "pillow"),
    *("platformdirs", "pyyaml", "rich", "safetensors", "scipy", "threadpoolctl", "typer"),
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
        (partial / EMBEDDINGS).write_bytes((embeddings := _embeddings_in_use(store)).data)
        _copy_records(store, partial, paths, zlib.crc32(embeddings.data))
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


def _embeddings_in_use(store: Store) -> np.ndarray:
    """Those of removed views are blanked."""
    embeddings = store.embeddings(check=True).copy()
    embeddings[np.setdiff1d(np.arange(len(embeddings)), store.owners()[:, 0])] = 0
    return embeddings


def _copy_records(store: Store, folder: Path, paths: bool, checksum: int) -> None:
    """Without the calibration's photographs, and what the last change removed. ``checksum`` is the embeddings'."""
    try:
        with closing(sqlite3.connect(folder / DATABASE)) as copy:
            store.back_up(copy)
            own = Store(folder, copy)
            own.set(EMBEDDINGS, own.setting(EMBEDDINGS) | {"checksum": checksum})
            if not paths:
                _forget_paths(own)
            tables = "select name from sqlite_master where name in ('photographs', 'journal')"
            copy.executescript("".join(f"delete from {name};" for (name,) in copy.execute(tables)) + "vacuum")
    except sqlite3.OperationalError as error:
        raise OSError(errno.EIO, str(error), str(folder / DATABASE)) from None


def _forget_paths(store: Store) -> None:
    for view in store.views():
        store.update_view(view._replace(source=file_name(view.source)))
    name, identity = (store.setting("model")[key] for key in ("name", "identity"))
    if name != identity or model_name(name, identity) != name:  # a run or a folder, and no published model
        store.set("model", {"name": file_name(name), "identity": file_name(identity)})
