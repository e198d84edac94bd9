"""The commands ``embed`` and ``predict``, and the embeddings of a whole source, computed once and cached.

Images are decoded as they go by and not packed, so memory and disk hold embeddings alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from discnn.models.encoder import Embeddings, Encoder
from discnn.models.model import Model, load_model, weights_digest
from pairs.audit import readable, unreadable
from pairs.errors import InputError
from pairs.io.cache import cache_slot
from pairs.io.checksums import is_intact, replacing_checked
from pairs.io.decoding import decode_rows
from pairs.io.files import check_output, replacing
from pairs.io.progress import warn
from pairs.manifest import addresses, boxes, inner_frames
from pairs.media import is_image
from pairs.readers import read_images
from pairs.readers.options import Options

FORMAT_VERSION = 1
NO_BOX = (0, 0, 0, 0)
# The columns of a manifest whose paths are the thumbnails of a gallery.
GALLERY_VIEW, GALLERY_SOURCE = "_view", "_source"
_EMBEDDINGS = ("identity", "pose")


@dataclass(frozen=True)
class EmbeddedImages:
    """The readable rows of a manifest as ``table``, with one row of ``embeddings`` for each."""

    table: pd.DataFrame
    embeddings: Embeddings

    @cached_property
    def addresses(self) -> list[dict[str, object]]:
        """Each image's ``path``, ``frame`` and ``box``. A gallery's view has its source as ``path``, and ``view``."""
        if GALLERY_VIEW not in self.table:
            return addresses(self.table)
        views = zip(self.table[GALLERY_SOURCE], self.table[GALLERY_VIEW].tolist(), strict=True)
        return [{"path": source or None, "view": view} for source, view in views]

    @property
    def labels(self) -> pd.DataFrame:
        """The table, with each of a gallery's views under the path that it came from."""
        if GALLERY_VIEW not in self.table:
            return self.table
        paths = self.table[GALLERY_SOURCE].where(self.table[GALLERY_SOURCE] != "", self.table["path"])
        return self.table.drop(columns=[GALLERY_VIEW, GALLERY_SOURCE]).assign(path=paths)

    def take(self, rows: np.ndarray) -> "EmbeddedImages":
        return EmbeddedImages(self.table.iloc[rows].reset_index(drop=True), self.embeddings.take(rows))


def embed_manifest(model: Encoder, manifest: pd.DataFrame, strict: bool = False) -> EmbeddedImages:
    """Embed a manifest's images. An unreadable one is left out with a warning, or with ``strict`` is an error."""
    rows: list[int] = []

    def crops() -> Iterator[np.ndarray]:
        decoded = decode_rows(manifest, model.framing)
        for row, crop in readable(map(_raise_if_failed, decoded) if strict else decoded):
            rows.append(row)
            yield crop

    embeddings = model.encode_stream(crops(), len(manifest))
    return EmbeddedImages(manifest.iloc[rows].reset_index(drop=True), embeddings)


def _raise_if_failed(crop: np.ndarray | InputError) -> np.ndarray:
    if isinstance(crop, InputError):
        raise InputError(f"{crop}.")
    return crop


def as_asked(inherited: Options, columns: Sequence[str], turn: float | None) -> Options:
    """How a trained model reads a source: by the user's column names, which must exist, or else by its run's."""
    return inherited._replace(columns=columns or inherited.columns, lenient=not columns, turn=turn)


def embed_source(
    model: Model, source: str | Path, format: str | None = None, columns: Sequence[str] = (), turn: float | None = None
) -> EmbeddedImages:
    """Encode a source, unless the same model has encoded the same files before."""
    found = read_images(source, format, as_asked(model.settings.data.reading_others, columns, turn))
    warn(*found.problems)
    manifest = found.manifest
    encoder = f"{weights_digest(model.network.state_dict())} {model.settings.network} {model.settings.method}"
    with cache_slot(manifest, model.framing, "codes", encoder) as stem:
        file = stem.with_suffix(".npz")
        if not is_intact(file):
            gallery = embed_manifest(model, manifest.assign(_row=np.arange(len(manifest))))
            embeddings = {name: getattr(gallery.embeddings, name) for name in _EMBEDDINGS[: len(model.units)]}
            with replacing_checked(file) as partial:
                np.savez(partial, rows=gallery.table["_row"], **embeddings)
            return EmbeddedImages(gallery.table.drop(columns="_row"), gallery.embeddings)
        with np.load(file) as stored:
            rows, identity = stored["rows"], stored["identity"]
            pose = stored.get("pose", identity)
    warn(*unreadable([f"Cannot read {path}" for path in manifest["path"].drop(index=rows)]))
    return EmbeddedImages(manifest.iloc[rows].reset_index(drop=True), Embeddings(identity, pose))


def embed(
    run: Path,
    source: Path,
    out: Path,
    format: str | None = None,
    device: str = "auto",
    columns: Sequence[str] = (),
    turn: float | None = None,
) -> dict[str, object]:
    """Write ``path``, ``identity`` and ``pose``.

    Where some row needs them, ``frame`` and ``box`` say which part of its file it shows, and ``learned`` that the
    model was trained or validated on that image or its object.
    """
    check_output(out, ".npz", mark=b"identity.npy")
    model = load_model(run, device)
    gallery = embed_source(model, source, format, columns, turn)
    arrays = {
        "path": gallery.table["path"].to_numpy(str),
        **{name: getattr(gallery.embeddings, name) for name in _EMBEDDINGS},
    }
    if (frames := inner_frames(gallery.table)).notna().any():
        arrays["frame"] = frames.fillna(-1).to_numpy(int)
    if any(cuts := boxes(gallery.table)):
        arrays["box"] = np.array([box or NO_BOX for box in cuts])
    if (learned := model.history.covers(gallery.table)).any():
        arrays["learned"] = learned
    if not model.history.is_complete:
        arrays["history_is_incomplete"] = np.array(True)
    with replacing(out) as partial, partial.open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, **arrays)
    return {"images": len(gallery.table), "file": str(out)}


def predict(
    run: Path,
    inputs: Sequence[Path],
    format: str | None = None,
    device: str = "auto",
    columns: Sequence[str] = (),
    turn: float | None = None,
) -> list[dict[str, object]]:
    """Predictions for image files, and for all images of folders and manifests, in the order given."""
    model = load_model(run, device)
    results = []
    for are_files, group in groupby(inputs, key=lambda path: is_image(path.name) and not path.is_dir()):
        if are_files:
            galleries = [embed_manifest(model, pd.DataFrame({"path": list(map(str, group))}), strict=True)]
        else:
            galleries = [embed_source(model, source, format, columns, turn) for source in group]
        for gallery in galleries:
            answers = zip(gallery.addresses, model.classify(gallery.embeddings), strict=True)
            results += [where | answer for where, answer in answers]
    return results
