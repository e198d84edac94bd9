"""From a source and settings to what training needs: a split manifest, pairs, labels and packed images."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from discnn.config.methods import METHODS
from discnn.config.settings import DataSettings, Settings
from discnn.data.splitting import split_source, trial_objects
from pairs.audit import digest, duplicates, label_problems, unreadable
from pairs.errors import InputError, some
from pairs.io.progress import warn
from pairs.io.tables import read_text
from pairs.manifest import Source, column, has, names
from pairs.motion.file import read_motion
from pairs.readers import Readable, read_images, read_source
from pairs.readers.options import Options
from pairs.schemes import Pairs, make_pairs
from pairs.splits import split_objects
from pairs.store import PackedImages, pack

_MOST_BACKGROUNDS = 5000
# For a larger store, only `inspect` looks for the same image in two splits.
_MOST_BYTES_COMPARED = 2 * 10**9


@dataclass(frozen=True)
class Data:
    """A run's data: the ``manifest`` with its ``split`` column, and the ``store`` and ``pairs`` that index its rows."""

    manifest: pd.DataFrame
    store: PackedImages
    pairs: Pairs
    # For synthetic views: each row's mask, and the photographs of --backgrounds.
    masks: PackedImages | None = None
    backgrounds: PackedImages | None = None

    def rows(self, *splits: str) -> np.ndarray:
        """Which rows belong to any of these splits: a boolean for each."""
        return self.manifest["split"].isin(splits).to_numpy()

    def fingerprint(self) -> str:
        """Changes with any pixel, label or split, but not when the folder is moved."""
        labels = pd.DataFrame({name: column(self.manifest, name) for name in ("category", "object", "pose", "split")})
        total = hashlib.sha256(f"{self.store.checksum}{labels.to_csv()!a}".encode())
        for array in (self.pairs.left, self.pairs.right, self.pairs.label):
            total.update(array.astype(np.int64).tobytes())
        if self.pairs.rotation is not None:
            total.update(self.pairs.rotation.tobytes())
        for store in filter(None, (self.masks, self.backgrounds)):
            total.update(store.checksum.encode())
        return total.hexdigest()


def read_subset(source: Readable, settings: DataSettings, options: Options | None = None) -> Source:
    """Read a source, keep the recipe's part of it, and warn of what was left out."""
    found = read_source(source, settings.format, options or settings.reading)
    warn(*found.problems)
    return _only_categories(found, settings.categories) if settings.categories else found


def _only_categories(source: Source, wanted: Sequence[str]) -> Source:
    """``wanted`` holds names, or one text file with a name at the start of each line."""
    category = column(source.manifest, "category")
    if len(wanted) == 1 and wanted[0].lower().endswith(".txt"):
        lines, known = filter(None, map(str.strip, read_text(Path(wanted[0])).splitlines())), set(category.dropna())
        wanted = [line if line in known else line.split()[0] for line in lines]
    if (strange := set(wanted) - set(category.dropna())) or not wanted:
        raise InputError(
            f"The source has no category {some(sorted(strange)) or 'of that empty list'}. "
            f"It has: {some(names(category), 10) or 'none'}."
        )
    return source.with_rows(source.manifest[category.isin(wanted)])


def source_pairs(source: Source, settings: DataSettings, required: bool = True) -> Pairs:
    """The pairs of a motion file, the settings' scheme, or else the format's. If ``required``, there must be some."""
    scheme = settings.scheme or source.scheme
    if settings.motion is not None:
        return read_motion(Path(settings.motion), source.manifest)
    try:
        if scheme is None:
            raise InputError(
                "This source has no pairs, which need each image's object and its frame, azimuth, or camera and "
                "rotation. Use category/object/ folders or a manifest with those columns, or train with "
                "--method baseline."
            )
        return make_pairs(source.manifest, scheme, settings.neighbour_degrees)
    except InputError:
        if required:
            raise
        return Pairs.none()


def count_pairs(source: str | Path, settings: DataSettings) -> dict[str, int]:
    """Labels, pairs and images, from names alone. Only a trial's objects are held out."""
    found = read_subset(source, settings)
    kept = np.ones(len(found.manifest), bool)
    if (held_out := trial_objects(settings)) is not None:
        kept = (split_objects(found.manifest, 0, test_objects=held_out) == "train").to_numpy()
    pairs = source_pairs(found, settings).within(kept)
    return {"labels": len(np.unique(pairs.label)), "pairs": len(pairs), "images": int(kept.sum())}


def pack_images(manifest: pd.DataFrame, settings: DataSettings) -> PackedImages:
    """Decode a manifest's images into the store, and warn of those that cannot be read."""
    store = pack(manifest, settings.framing)
    if not store.readable.any():
        raise InputError(f"None of the {len(manifest):,} images can be read. {store.failures[0]}.")
    warn(*unreadable(store.failures.values()))
    return store


def load_data(source: Readable, settings: Settings) -> tuple[Data, Settings]:
    """Read, split, pair and pack a source for training.

    Returns:
        The data, and the settings with the scheme that the source turned out to have.

    Example:
        >>> data, settings = load_data("photos", resolve("quick"))
        >>> data.store.images[data.rows("train")].shape  # (images, 64, 64, 3)
    """
    data = settings.data
    found = read_subset(source, data)
    if settings.made.made_views:
        return load_for_synthetic_views(found, settings)
    warn(*label_problems(found.manifest))
    manifest = split_source(found, settings)
    method, scheme = METHODS[settings.method], data.scheme or found.scheme
    needs_pairs = method.transformation
    # The baseline samples disCNN's pairs, where there are any, so that it sees the same images as often.
    follows_pairs = bool(scheme or data.motion) and not method.pose and not settings.grid.is_on and not data.shots
    pairs = Pairs.none()
    if needs_pairs or follows_pairs:
        pairs = source_pairs(found.with_rows(manifest), data, required=needs_pairs or data.scheme is not None)
        scheme = scheme if len(pairs) else None
    store = pack_images(manifest, data)
    loaded = Data(manifest.assign(split=manifest["split"].where(store.readable, "unused")), store, pairs)
    if loaded.rows("train").sum() < 2:
        raise InputError("Fewer than two images are left for training. Check the source's split.")
    if needs_pairs and not len(pairs.within(loaded.rows("train"))):
        raise InputError(
            f"--scheme {scheme} yields no pair among the training images. Choose another, or --method baseline."
        )
    if store.images.nbytes < _MOST_BYTES_COMPARED and not has(manifest, "draw"):
        pictures = (digest(image) if good else None for image, good in zip(store.images, store.readable, strict=True))
        warn(*duplicates(loaded.manifest, pictures, leaks_only=True))
    trials, motion = (file and str(Path(file).absolute()) for file in (data.test_instances, data.motion))
    return loaded, settings.changed(scheme=scheme, test_instances=trials, motion=motion)


def load_for_synthetic_views(found: Source, settings: Settings) -> tuple[Data, Settings]:
    """As ``load_data``, with masks and backgrounds. Nothing is held out but what the source itself marks."""
    data, folder = settings.data, settings.made.backgrounds
    if settings.network.freeze or settings.grid.is_on or data.shots:
        raise InputError("Synthetic views do not work with --freeze, --seen or --shots. For speed, set frozen_stages.")
    manifest = with_objects(found.manifest)
    store = pack_images(manifest, data)
    split = column(manifest, "split").fillna("train").replace("unseen", "test").where(store.readable, "unused")
    if not (split == "train").any():
        raise InputError("The source marks no readable image for training. Check its split.")
    masks = backgrounds = None
    if has(manifest, "mask"):
        masks = pack_images(manifest.assign(path=manifest["mask"].fillna(manifest["path"])), data)
        if masks.failures.keys() - store.failures.keys():
            raise InputError("Synthetic views need every mask to be readable. Fix those files, or clear their cells.")
    if folder is not None:
        backgrounds = _backgrounds(folder, manifest["path"][split != "train"], data.size)
    folder = folder and str(Path(folder).absolute())
    loaded = Data(manifest.assign(split=split), store, Pairs.none(), masks, backgrounds)
    return loaded, settings.changed(backgrounds=folder)


def with_objects(manifest: pd.DataFrame) -> pd.DataFrame:
    """Fill in missing object names with the image's category, or else with its file name."""
    own = manifest["path"].map(lambda path: Path(path).stem)
    return manifest.assign(object=column(manifest, "object").fillna(column(manifest, "category")).fillna(own))


def _backgrounds(folder: str, held_out: pd.Series, size: int) -> PackedImages:
    photographs = read_images(folder).manifest
    if (leaks := photographs["path"].isin(held_out)).any():
        raise InputError(
            f"--backgrounds holds images that are held out for scoring: {some(photographs['path'][leaks])}."
        )
    photographs = photographs.sample(min(len(photographs), _MOST_BACKGROUNDS), random_state=0).sort_index()
    framing = DataSettings(size=min(2 * size, 1024), fit="crop")
    store = pack_images(photographs, framing)
    return pack_images(photographs[store.readable], framing) if store.failures else store


def prepare(source: str | Path, settings: DataSettings) -> dict[str, object]:
    """Fill the store, and say what it holds and where."""
    store = pack_images(read_subset(source, settings).manifest, settings)
    return {
        "images": int(store.readable.sum()),
        "megabytes": round(store.images.nbytes / 1e6),
        "store": str(store.path),
    }
