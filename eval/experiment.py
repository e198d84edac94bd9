"""Whole jobs: train and report, or score a finished run."""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from discnn.config.settings import Settings
from discnn.data.dataset import Data, load_for_synthetic_views, pack_images
from discnn.models.history import HELD_OUT
from discnn.models.model import Model, load_model
from discnn.run import Run
from discnn.training.launch import trained
from eval.report.run_page import write_run_page
from eval.scoring.activations import record_activations
from eval.scoring.heldout import learned_from, new_test_views, open_run, own_manifest, own_test_views, parent_of
from eval.scoring.outcome import outcome_of, validate
from eval.scoring.scores import score
from eval.scoring.views import Views
from pairs.errors import InputError, some
from pairs.fingerprint import changed_files
from pairs.io.files import exclusive
from pairs.io.progress import warn
from pairs.manifest import Source, column, has
from pairs.poses import with_poses
from pairs.schemes import Pairs

_OF_TRAINING = re.compile(r"loss_|steps|train|\w+_per_second")
# Another device rounds differently, which can change a few predictions.
_NEARLY = {"rel_tol": 0.02, "abs_tol": 0.02}


def train(source: Any, out: str | Path, settings: Settings, resume: bool = False, given: Collection[str] = ()) -> Run:
    """Train, score on the held-out images and write the report, as ``discnn train`` does.

    Args:
        source: A path, a DataFrame or a torch Dataset, as for ``discnn.train``.
        out: The run folder to create, or with ``resume`` to go on with.
        settings: From ``resolve``.
        given: The settings that the user named, for the warnings about those that have no effect.

    Example:
        >>> train("photos", "runs/a", resolve("quick", steps=400)).read_metrics()["category_accuracy"]
    """
    with trained(source, out, settings, resume, given, validate) as trainer:
        _report(trainer.run, trainer.model, trainer.data, trainer.summary())
    return trainer.run


def report(folder: str | Path, device: str = "auto") -> Run:
    """Score a finished run, such as one of ``discnn.train``, and write its ``metrics.json`` and ``report.html``."""
    run = Run.open(folder)
    with exclusive(run.folder, "training or scoring"):
        model = replace(load_model(run.folder, device), settings=run.read_settings())
        data = _stored_data(run, model)
        of_training = {name: value for name, value in run.stored_metrics().items() if _OF_TRAINING.match(name)}
        _report(run, model, data, of_training)
    return run


def _stored_data(run: Run, model: Model) -> Data:
    if model.settings.made.made_views:
        return load_for_synthetic_views(Source("manifest", own_manifest(run, strict=True)), model.settings)[0]
    return replace(own_test_views(run, model, strict=True).data, manifest=run.read_manifest())


def _report(run: Run, model: Model, data: Data, of_training: dict[str, float]) -> None:
    views = Views.of(model, data, *HELD_OUT)
    notes = _caveats(views) + _inherited_leaks(run, views) + _unseen_advice(model)
    warn(*notes)
    outcome = outcome_of(views)
    warn(*outcome.warnings())
    metrics = outcome.values() | of_training
    grid = None
    if model.settings.grid.is_on or model.labels.poses:
        with suppress(InputError):  # too little was held out to make a grid
            grid = record_activations(model, data)
    if grid is not None:
        grid.save(run.neurons)
        metrics |= grid.metrics()
    write_run_page(run, outcome, grid, metrics, outcome.warnings() + notes)
    run.write_metrics(metrics)


def evaluate(
    folder: str | Path,
    source: str | Path | None = None,
    format: str | None = None,
    device: str = "auto",
    turn: float | None = None,
    columns: Sequence[str] = (),
) -> dict[str, float]:
    """Score a run again, on its own test images or on another source. Nothing in the run folder changes."""
    run = open_run(folder, f"Give its run, or use `discnn score {folder} SOURCE`.")
    model = load_model(run.folder, device)
    if model.settings.made.made_views:
        if source is not None:
            raise InputError(
                f"{run.folder} was trained for a gallery. To score it on {source}, run `discnn gallery add GALLERY "
                f"IMAGES --model {run.folder}`, and then `discnn evaluate GALLERY {source}`."
            )
        model = replace(model, settings=run.read_settings())
        return outcome_of(Views.of(model, _stored_data(run, model), *HELD_OUT)).values()
    views = own_test_views(run, model) if source is None else new_test_views(run, model, source, format, turn, columns)
    warn(*_caveats(views))
    values = score(views).values()
    if not values:
        raise InputError("Nothing can be scored: the images have no known category and no two objects.")
    return _still_true(run, values) | values if source is None else values


def _still_true(run: Run, fresh: dict[str, float]) -> dict[str, float]:
    """The stored metrics, which hold more than ``evaluate`` computes, or nothing if they seem out of date."""
    stored = {} if changed_files(run.read_manifest()) else run.stored_metrics()
    other = [name for name in fresh if name in stored and not math.isclose(fresh[name], stored[name], **_NEARLY)]
    if other:
        warn(f"{run.metrics} has other values for {some(other)}, so it is not used. Was the model replaced?")
    return {} if other else stored


def neurons(folder: str | Path, device: str = "auto") -> dict[str, object]:
    """Score every layer's neurons on held-out images, write ``neurons.npz``, and sum up the last layer."""
    run = Run.open(folder)
    model = load_model(run.folder, device)
    manifest = own_manifest(run, strict=True)
    if not has(manifest, "pose"):
        manifest = with_poses(manifest, model.settings.grid.pose_bins)
    grid = record_activations(model, Data(manifest, pack_images(manifest, model.settings.data), Pairs.none()))
    grid.save(run.neurons)
    return {**grid.metrics(), "file": str(run.neurons)}


def _inherited_leaks(run: Run, views: Views) -> list[str]:
    """Warnings for a fine-tuned run whose parent learned from what this run holds out."""
    if not len(views) or (parent := parent_of(run)) is None:
        return []
    notes, manifest = [], views.data.manifest
    if (known := learned_from(parent, views.table)).any():
        notes.append(
            f"{known.sum():,} of the held-out images show what {parent.folder} was trained or validated on, so "
            "the scores are too high. Use that run's --seed, or other test objects."
        )
    unseen = manifest[manifest["cell"] == "unseen"] if views.model.settings.grid.is_on else manifest[:0]
    if len(unseen) and (known := learned_from(parent, unseen, whole_objects=False)).any():
        notes.append(
            f"{parent.folder} learned from {known.sum():,} images of the unseen cells, so the scores on those cells "
            "are too high. Start from a run on the same grid and seed, or on other images."
        )
    return notes


def _unseen_advice(model: Model) -> list[str]:
    """Madan et al.'s networks are judged on unseen combinations, which only a grid holds out."""
    settings, labels = model.settings, model.labels
    if settings.grid.is_on or not labels.poses or len(labels.categories) < 2 or settings.data.train_on_all:
        return []
    return [
        "This run held out no combination of category and pose, so it has no scores on unseen ones. For those, "
        f"train with --recipe grid-quick --method {settings.method}, or add --set unseen_cells=true."
    ]


def _caveats(views: Views) -> list[str]:
    """Warnings of what the scores leave out."""
    if views.model.settings.made.made_views:
        return []
    labels, notes = views.model.labels, []
    if not len(views):
        why = "" if views.model.settings.data.train_on_all else " Testing needs two objects in a category."
        notes.append(f"No image was held out, so there are no scores.{why}")
    if column(views.table, "object").nunique() == 1:
        notes.append(
            "Only one object was held out, so every neighbour is right and there is no recall. That needs two: "
            "use six objects or more, or raise test_share."
        )
    strange = sorted(set(column(views.table, "category").dropna()) - set(labels.categories))
    if strange and not labels.are_objects:
        notes.append(f"Category accuracy leaves out the categories that were not trained: {some(strange, 10)}.")
    return notes
