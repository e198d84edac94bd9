"""What is known of a gallery's training: the files in its folder ``training``, and what came after. No torch."""

import json
from pathlib import Path
from typing import Any

from natsort import natsorted

from discnn.gallery.heads import head_names, trained_objects
from discnn.gallery.storage import Store
from pairs.io.files import write_text

FOLDER, CONFIG, CHECKPOINT, METRICS, REPORT = "training", "config.toml", "checkpoint.pt", "metrics.json", "report.html"


def write_metrics(folder: Path, metrics: dict[str, Any], checksums: dict[str, int]) -> None:
    """``checksums`` are those of the new heads. The report on the earlier ones goes."""
    (folder / FOLDER / REPORT).unlink(missing_ok=True)
    write_text(folder / FOLDER / METRICS, json.dumps(metrics | {"checksums": checksums}, indent=2))


def read_metrics(store: Store) -> dict[str, Any] | None:
    """None unless the file describes the heads that the gallery has now. After an undo or an export it does not."""
    try:
        metrics = json.loads((store.folder / FOLDER / METRICS).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return metrics if isinstance(metrics, dict) and metrics.get("checksums") == store.blob_checksums() else None


def changed_objects(store: Store) -> list[str]:
    """The objects that were added or merged since training, or that gained or lost a view."""
    if not head_names(store):
        return []
    trained, last_view = set(trained_objects(store)), store.setting("heads")["last_view"]
    return natsorted({view.object for view in store.views() if view.object not in trained or view.id > last_view})
