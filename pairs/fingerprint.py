"""Hashes of a source's images and labels, to tell whether the data has changed since a run."""

import hashlib
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import pandas as pd

from pairs.images import Framing
from pairs.io.cache import cache_slot
from pairs.io.checksums import is_intact, sha256, write_checked
from pairs.io.files import file_sizes
from pairs.io.progress import in_batches
from pairs.manifest import COLUMNS, INTEGER_COLUMNS, REAL_COLUMNS, column, has

IMAGES = "images"
_FILES_A_CHUNK = 1024


def fingerprint(manifest: pd.DataFrame, images: bool = True) -> dict[str, str]:
    """A digest of each column that discnn reads, and with ``images`` one of the files' contents.

    It stays the same when the folder is moved, or when a column that discnn does not read is edited.

    Example:
        >>> differences(stored, fingerprint(read_source("views.csv").manifest))  # ["azimuth"]
    """
    parts = {name: _values(manifest, name) for name in COLUMNS if name not in ("path", "mask") and has(manifest, name)}
    if images:
        parts[IMAGES] = file_digests(manifest).tolist()
    return {name: hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16] for name, values in parts.items()}


def differences(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The parts in which two fingerprints differ."""
    return [name for name in {**before, **now} if before.get(name) != now.get(name)]


def with_file_digests(manifest: pd.DataFrame) -> pd.DataFrame:
    """A manifest with what ``changed_files`` will need."""
    return manifest.assign(file_bytes=file_sizes(manifest), file_digest=file_digests(manifest))


def changed_files(stored: pd.DataFrame) -> list[str]:
    """The images that differ from when ``with_file_digests`` saw them. Earlier releases stored only sizes."""
    name, measure = ("file_digest", file_digests) if "file_digest" in stored else ("file_bytes", file_sizes)
    if name not in stored:
        return []
    return list(stored["path"][stored[name].fillna("") != measure(stored).fillna("")].unique())


def file_digests(manifest: pd.DataFrame) -> pd.Series:
    """A digest of each row's file, and of its mask. Files are read again only when one was touched."""
    masks = column(manifest, "mask")
    table = pd.DataFrame({"path": manifest["path"], "mask": masks, "crop": masks})  # so that the cache watches masks
    with cache_slot(table, Framing(0), "digests") as stem:
        if not is_intact(file := stem.with_suffix(".json")):
            digests = _read_through(list(pd.concat([table["path"], table["mask"].dropna()]).unique()))
            rows = [digests[path] + digests.get(mask, "") for path, mask in table[["path", "mask"]].to_numpy()]
            write_checked(file, json.dumps(rows))
        return pd.Series(json.loads(file.read_bytes()), manifest.index, dtype=object)


def _read_through(paths: list[str]) -> dict[str, str]:
    def digest(path: str) -> str:
        try:
            return sha256(path)[:16]
        except (OSError, ValueError):
            return ""

    digests: dict[str, str] = {}
    with ThreadPoolExecutor(4) as pool:
        for batch in in_batches("Reading files", len(paths), _FILES_A_CHUNK):
            digests.update(zip(paths[batch], pool.map(digest, paths[batch]), strict=True))
    return digests


def _values(manifest: pd.DataFrame, name: str) -> list[object]:
    values = column(manifest, name)
    if name == "sequence":  # a video's is its path, so only the grouping counts
        return pd.factorize(values)[0].tolist()
    if name in INTEGER_COLUMNS + REAL_COLUMNS:  # rounded, since the last bit does not survive a CSV file
        return (values.astype(float).round(6) + 0.0).tolist()
    return values.astype(object).where(values.notna(), None).tolist()
