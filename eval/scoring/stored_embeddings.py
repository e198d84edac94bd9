"""Embeddings that were computed elsewhere, matched to the rows of a manifest."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from discnn.models.encoder import Embeddings
from discnn.models.inference import NO_BOX
from pairs.errors import InputError, some
from pairs.manifest import BOX, boxes, image_names, inner_frames

_ARRAYS = ("path", "identity", "pose", "frame", "box", "learned", "history_is_incomplete")


class StoredEmbeddings:
    """An ``.npz`` file. Its paths may be absolute, or start here, beside the file, or in the source.

    ``learned`` marks the manifest's rows that, as the file says, its model was trained or validated on.
    With ``history_is_incomplete``, there may be others.
    """

    def __init__(self, file: Path, manifest: pd.DataFrame, source: Path) -> None:
        self._file, self._manifest, self._arrays = file, manifest, (arrays := _read_arrays(file))
        wanted = [list(map(os.path.realpath, manifest["path"])), inner_frames(manifest).fillna(-1).astype(int)]
        parts: list[object] = [arrays["frame"].astype(int)]
        if arrays["box"].any():
            for keys, table in ((wanted, manifest), (parts, pd.DataFrame(arrays["box"], columns=list(BOX)))):
                keys.append([str(box or NO_BOX) for box in boxes(table)])
        elif any(boxes(manifest)) and not pd.MultiIndex.from_arrays(wanted).is_unique:
            raise InputError(
                f"{source} has several boxes in one image, and {file} has no array called box to say which of them "
                "each embedding shows. Add one of x0, y0, x1 and y1, or run `discnn embed` on this source again."
            )

        def places(folder: Path) -> np.ndarray:
            paths = [os.path.realpath(folder / path.replace("\\", "/")) for path in arrays["path"]]
            listed = pd.MultiIndex.from_arrays([paths, *parts])
            if not listed.is_unique:
                raise InputError(f"{file} lists an image twice: {some(arrays['path'][listed.duplicated()])}.")
            return listed.get_indexer(pd.MultiIndex.from_arrays(wanted))

        folders = Path(), file.parent, source if source.is_dir() else source.parent
        self._places = max(map(places, folders), key=lambda found: (found >= 0).sum())
        self.learned = np.isin(self._places, np.flatnonzero(arrays["learned"]))
        self.history_is_incomplete = "history_is_incomplete" in arrays

    def embed(self, rows: np.ndarray) -> Embeddings:
        if (missing := rows[(places := self._places[rows]) < 0]).size:
            raise InputError(f"{self._file} has no embedding of {some(image_names(self._manifest).iloc[missing])}.")
        identity = self._arrays["identity"][places]
        return Embeddings(identity, self._arrays["pose"][places] if "pose" in self._arrays else identity)


def _read_arrays(file: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(file) as stored:
            arrays = {name: stored[name] for name in _ARRAYS if name in stored}
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {file} ({error}). Save it with numpy.savez, and paths as an array of str."
        ) from None
    if not {"path", "identity"} <= arrays.keys():
        raise InputError(f"{file} needs the arrays path and identity.")
    arrays["path"] = arrays["path"].astype(str).ravel()
    for name in arrays.keys() & {"identity", "pose"}:
        array = arrays[name]
        if (
            array.ndim != 2
            or len(array) != len(arrays["path"])
            or array.dtype.kind not in "fiub"
            or not np.isfinite(array).all()
        ):
            raise InputError(
                f"In {file}, {name} must hold one row of finite numbers for each of the {len(arrays['path']):,} paths."
            )
        arrays[name] = array.astype(np.float32, copy=False)
    count = len(arrays["path"])
    for name, shape in {"frame": (count,), "box": (count, 4), "learned": (count,)}.items():
        array = arrays.setdefault(name, np.full(shape, -1 if name == "frame" else 0))
        if array.shape != shape or array.dtype.kind not in "fiub" or not np.isfinite(array).all():
            raise InputError(f"In {file}, {name} must be finite numbers of shape {shape}: an entry for each path.")
    return arrays
