"""The ``score`` command: the toolkit's measures for any model, or for embeddings that were computed elsewhere."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from discnn.config.settings import Settings
from discnn.data.dataset import Data, pack_images, read_subset
from discnn.data.splitting import posed, split_source
from discnn.models.choice import choose
from discnn.models.encoder import Embeddings
from discnn.models.history import HELD_OUT
from discnn.models.model import Model
from eval.metrics.neurons import score_neurons
from eval.scoring.activations import record_activations
from eval.scoring.disentanglement import Embed
from eval.scoring.heldout import learned_from, run_of
from eval.scoring.scores import score_embeddings
from eval.scoring.stored_embeddings import StoredEmbeddings
from pairs.errors import InputError
from pairs.io.progress import warn
from pairs.manifest import column
from pairs.schemes import Pairs


def score(model: str, source: str | Path, settings: Settings, split: bool = True) -> dict[str, float]:
    """Retrieval, probe and, on a grid, neuron scores, under the keys that ``evaluate`` gives.

    Args:
        model: A run or its model file, a timm or Hugging Face name, or an ``.npz`` with the arrays ``path``,
            ``identity`` and optionally ``pose``, ``frame``, ``box`` and ``learned``, as ``discnn embed``
            writes it.
        settings: How the source is read and split.
        split: Whether to split as ``train`` does with these settings. Otherwise the source's own test images are
            scored, or all if it marks none.

    Example:
        >>> score("timm/resnet18.a1_in1k", "eth80", resolve("quick", seed=0))["recall_at_1_far"]
    """
    found = read_subset(source, settings.data)
    if split or settings.grid.is_on:
        manifest = split_source(found, settings)
    else:
        manifest = posed(found, settings)
        given = column(manifest, "split")
        tested = next((rows for rows in (given == "test", given == "val") if rows.any()), given != "unused")
        manifest = manifest.assign(split=given.mask(tested, "test"))
    if model.lower().endswith(".npz"):
        stored = StoredEmbeddings(Path(model), manifest, Path(source))
        if stored.history_is_incomplete:
            _warn_of_unknown_history(model)
        manifest = _without(manifest, stored.learned, f"the model of {model}")
        values = _measures(manifest, stored.embed, settings)
        return values | (_units(manifest, stored.embed) if settings.grid.is_on else {})
    return _of_model(model, manifest, settings)


def _without(manifest: pd.DataFrame, learned: np.ndarray | pd.Series, learner: str) -> pd.DataFrame:
    """The manifest with none of the ``learned`` rows among those that are scored."""
    is_pooled = column(manifest, "pool") == "test"  # the images that neurons are scored on
    scored = manifest["split"].isin(HELD_OUT) | is_pooled
    if not (known := scored & learned).any():
        return manifest
    if known.equals(scored):
        raise InputError(
            f"Every image that would be scored shows what {learner} was trained or validated on. Give other images, "
            "or the --seed that its run had."
        )
    warn(f"Leaving out {known.sum():,} images that {learner} was trained or validated on, or of such objects.")
    manifest = manifest.assign(split=manifest["split"].mask(known, "unused"))
    return manifest.assign(pool=manifest["pool"].mask(known)) if is_pooled.any() else manifest


def _warn_of_unknown_history(name: str) -> None:
    warn(
        f"{name} does not record all that its model was trained on. If any of these images or objects were among "
        "that, the scores are too high. Give its run folder, and they are left out."
    )


def _learned_by(name: str, model: Model, manifest: pd.DataFrame) -> np.ndarray | pd.Series:
    if (run := run_of(name)) and run.split.exists():
        return learned_from(run, manifest)
    if not model.history.is_complete:
        _warn_of_unknown_history(name)
    return model.history.covers(manifest)


def _of_model(name: str, manifest: pd.DataFrame, settings: Settings) -> dict[str, float]:
    chosen = choose(name)
    model = chosen.load(settings.machine.device)
    if chosen.run:
        manifest = _without(manifest, _learned_by(name, model, manifest), name)
    store = pack_images(manifest, model.settings.data)
    data = Data(manifest.assign(split=manifest["split"].where(store.readable, "unused")), store, Pairs.none())

    def embed(rows: np.ndarray) -> Embeddings:
        found = model.encode(store.images, rows)
        # Published embeddings are meant to be compared by cosine.
        return found if chosen.run else Embeddings(*2 * [normalize(found.identity)])

    values = _measures(data.manifest, embed, settings)
    if settings.grid.is_on:
        on_grid = Model(model.network, model.labels, model.settings.changed(unseen_cells=True))
        values |= record_activations(on_grid, data).metrics()
    return values


def _measures(manifest: pd.DataFrame, embed: Embed, settings: Settings) -> dict[str, float]:
    rows = np.flatnonzero(manifest["split"] == "test")
    if not len(rows):
        raise InputError("The split holds out no image that can be scored. Give more objects, or leave out --seed.")
    metrics, _ = score_embeddings(manifest, rows, embed(rows), embed, settings.grid.pose_bins)
    if not metrics:
        raise InputError("Nothing can be scored: the images have neither two objects nor two categories.")
    return {name: metric.value for name, metric in metrics.items()}


def _units(manifest: pd.DataFrame, embed: Embed) -> dict[str, float]:
    """Neuron scores, with each unit of the embeddings as a neuron."""
    rows = np.flatnonzero(manifest["pool"] == "test")
    found, cells = embed(rows), [manifest[name].to_numpy()[rows] for name in ("category", "pose")]
    units = found.identity if found.pose is found.identity else np.hstack([found.identity, found.pose])
    means = pd.DataFrame(units).groupby(cells).mean()
    means = means.reindex(pd.MultiIndex.from_product(means.index.levels))
    return score_neurons(means.to_numpy().T.reshape(-1, *means.index.levshape)).summary()
