"""Starting, watching and stopping a training. It is ``gallery train`` in a child process, so the server answers on."""

import os
import re
import subprocess
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException

from discnn.gallery.api import Gallery
from discnn.gallery.heads import head_names
from discnn.gallery.privacy import cause
from discnn.gallery.storage import transaction
from discnn.gallery.training_records import CONFIG, FOLDER, read_metrics
from pairs.io.progress import EVERY_SECOND, console

# By its path, since an application that mounts the server may have a module cli of its own.
CHILD = (str(Path(__file__).parents[3] / "cli.py"), "gallery", "train")
_PROGRESS = re.compile(r"(?P<stage>[\w ]+) (?P<done>\d+)/(?P<total>\d+), ")


class Training:
    """The last training that this server started. Threads can share it.

    ``status`` has its ``state``: idle, running, finished, stopped or failed. One that runs has a ``stage`` of which
    so much is ``done`` of a ``total``, once it has got that far. One that failed has a ``cause``.
    """

    def __init__(self, folder: Path) -> None:
        self.status: dict[str, Any] = {"state": "idle"}
        self._folder, self._lock = folder, threading.Lock()
        self._running: tuple[subprocess.Popen[str], threading.Thread] | None = None
        self._is_stopping = False

    def start(self) -> None:
        recipe = self._last_settings()
        variables = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "utf-8", EVERY_SECOND: "1"}
        with self._lock:
            if self.status["state"] == "running":
                raise HTTPException(409, "A training is already running.")
            process = subprocess.Popen(
                [sys.executable, "-P", *CHILD, self._folder, *recipe],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                env=os.environ | variables,
            )
            self.status, self._is_stopping = {"state": "running"}, False
            self._running = process, threading.Thread(target=self._watch, args=[process], daemon=True)
            self._running[1].start()

    def _last_settings(self) -> list[str]:
        """Those that gave the present heads, and not those of a training that has failed or been undone since."""
        with transaction(self._folder) as store:
            if head_names(store):
                settings = (read_metrics(store) or {}).get("settings", {})
                return [f"--set={name}={value}" for name, value in settings.items() if value is not None]
        return ["--recipe", str(last)] if (last := self._folder / FOLDER / CONFIG).is_file() else []

    def stop(self) -> None:
        """A kill leaves the old heads or the new, and the features that were computed stay in the cache."""
        with self._lock:
            if self._running:
                (process, watcher), self._running, self._is_stopping = self._running, None, True
                process.kill()
                watcher.join()

    def _watch(self, process: subprocess.Popen[str]) -> None:
        why = "It ended without a message, which can mean too little memory. See the server's log."
        with process:
            for line in map(str.rstrip, process.stderr or ()):
                if bar := _PROGRESS.match(line):
                    counts = {name: int(bar[name]) for name in ("done", "total")}
                    self.status = {"state": "running", "stage": bar["stage"], **counts}
                    continue
                console.print(line)
                if line.startswith("Error: "):
                    why = cause(line.removeprefix("Error: "), self._folder)
        if process.returncode == 0:
            self.status = {"state": "finished"}
        else:
            self.status = {"state": "stopped"} if self._is_stopping else {"state": "failed", "cause": why}


def routes(gallery: Gallery) -> APIRouter:
    training, has_torch = Training(gallery.folder), find_spec("torch") is not None

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        yield
        training.stop()

    router = APIRouter(lifespan=lifespan)

    @router.get("/training")
    def status() -> dict[str, Any]:
        status = training.status  # read first, so that the gallery's state is no older
        with transaction(gallery.folder) as store:
            return status | {"has_torch": has_torch, "is_trained": bool(head_names(store))}

    @router.post("/training", status_code=202)
    def start() -> dict[str, Any]:
        if not has_torch:
            raise HTTPException(501, "Training needs torch, which this server lacks. Install discnn with it.")
        training.start()
        return status()

    @router.delete("/training")
    def stop() -> dict[str, Any]:
        training.stop()
        return status()

    return router
