"""A frozen backbone's features for scenes. Each is kept in the cache under its scene's pixels."""

import hashlib
import io
import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from discnn.data.synthetic_scenes.canvas import PatchLabels, Scene
from discnn.models.onnx_encoder import OnnxEncoder
from discnn.models.patch_features import patch_features
from pairs.cpus import map_on_cores
from pairs.images import square
from pairs.io.cache import cache_folder, require_room
from pairs.io.checksums import write_checked
from pairs.io.files import naming, replacing
from pairs.io.progress import progress

_SPARE_BYTES = 4 * 10**9  # of features that other galleries, or other seeds, left in the cache


class SceneSet(NamedTuple):
    """int8 ``features`` (scenes, side, side, units), and ``labels`` with the same first axis.

    The features are mapped from a temporary file, so they need not fit in memory. ``digest`` changes with any pixel.
    ``files`` hold the features in the cache, and ``computed`` counts those that were not there yet.
    """

    features: np.ndarray
    labels: PatchLabels
    digest: str
    computed: int
    files: Sequence[Path] = ()


def encode_scenes(
    title: str, scenes: Sequence[Callable[[], Scene]], encoder: Callable[[], OnnxEncoder], model: str, cells: int = 1
) -> SceneSet:
    """Draw and encode scenes on all cores.

    Args:
        encoder: gives one that suits the calling thread.
        model: tells this encoder's features from others in the cache.
        cells: the labels' grid has so many cells along a patch.
    """
    entry = cache_folder() / hashlib.sha256(f"scene features 1 {model}".encode()).hexdigest()[:24]
    entry.mkdir(parents=True, exist_ok=True)
    write_checked(entry / "about.json", json.dumps({"kind": "features of synthetic scenes", "source": model}))

    def work(draw: Callable[[], Scene]) -> tuple[Path, np.ndarray, PatchLabels, bool]:
        scene, own = draw(), encoder()
        crop = square(Image.fromarray(scene.pixels), own.framing._replace(fit="stretch"))
        file = entry / f"{hashlib.sha256(crop.tobytes()).hexdigest()[:32]}.npz"
        if is_new := (features := _read(file)) is None:
            features = patch_features(own, crop)
            with replacing(file) as partial:
                np.savez(partial, features)
        assert features is not None
        return file, features, scene.labels(cells * len(features)), is_new

    files, labels, computed = list[Path](), [], 0
    uncached = max(len(scenes) - len(list(entry.glob("*.npz"))), 0)  # at least so many
    with (
        naming(cache_folder()),
        tempfile.TemporaryFile(dir=cache_folder()) as stack,
        progress(title, len(scenes)) as bar,
        closing(map_on_cores(work, scenes)) as results,
    ):
        for _, (file, features, own, is_new) in results:
            if not files:
                require_room((len(scenes) + uncached) * features.nbytes, f"The features of {len(scenes):,} scenes")
            stack.write(features.tobytes())
            computed += is_new
            files.append(file)
            labels.append(own)
            bar.advance()
        stack.flush()
        stacked = np.asarray(np.memmap(stack, np.int8, "r+", shape=(len(scenes), *features.shape)))
    digest = hashlib.sha256("".join(file.name for file in files).encode()).hexdigest()
    return SceneSet(stacked, PatchLabels(*map(np.stack, zip(*labels, strict=True))), digest, computed, files)


def _read(file: Path) -> np.ndarray | None:
    """None if the file is missing, or fails the archive's checksum."""
    try:
        with zipfile.ZipFile(file) as archive:
            # np.load would trust the array's header, and skip the checksum if that promises fewer bytes.
            features = np.load(io.BytesIO(archive.read("arr_0.npy")))
        os.utime(file)
    except (OSError, ValueError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return None
    return features


def prune(sets: Iterable[SceneSet]) -> None:
    """For each model of these sets, keep their files in the cache, and the most recently used of the others."""
    used = {file for one in sets for file in one.files}
    for entry in {file.parent for file in used}:
        _prune(set(entry.glob("*.npz")) - used)


def _prune(files: set[Path]) -> None:
    with suppress(OSError):  # another process is pruning too
        spare = sorted(((file.stat(), file) for file in files), key=lambda one: -one[0].st_mtime)
        for total, (_, file) in zip(np.cumsum([about.st_size for about, _ in spare]), spare, strict=True):
            if total > _SPARE_BYTES:
                file.unlink()
