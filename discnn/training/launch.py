"""From a source and settings to a trained run: the checks, the run folder, and the processes."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from discnn.config.methods import METHODS
from discnn.config.overrides import flatten
from discnn.config.plugins import IMPORTED, import_files, plugins_of, require_plugins
from discnn.config.settings import Settings
from discnn.config.usage import Facts, idle_settings
from discnn.data.dataset import Data, load_data
from discnn.data.torch_dataset import manifest_of
from discnn.devices import keep_freed_memory
from discnn.losses import LOSSES
from discnn.models.backbones import with_own_preprocessing
from discnn.models.model import Model
from discnn.recipes import resolve
from discnn.run import Run
from discnn.training.distributed import World
from discnn.training.run_settings import run_settings
from discnn.training.trainer import Trainer, new_model
from pairs.errors import InputError, unknown
from pairs.io.progress import console, warn
from pairs.readers import Readable


def train(
    source: Any, out: str | Path, recipe: str | Path | None = None, *, resume: bool = False, **settings: object
) -> Run:
    """Train a model and save it in a run folder.

    It does not score the model: ``discnn report RUN`` does that and writes the report.

    Args:
        source: A folder or manifest, a DataFrame with a manifest's columns, or a torch Dataset whose items are
            dicts with ``image`` and any manifest columns.
        out: The run folder to create.
        recipe: A built-in recipe's name or a TOML file. The default is ``standard``, or the run's own with ``resume``.
        resume: Continue the run in ``out``, if there is one.
        settings: Any setting by name, such as ``steps=400`` or ``losses={"tie": 0.3}``.

    Example:
        >>> run = discnn.train("photos", "runs/a", recipe="best", steps=400)
        >>> discnn.load(run).predict("new.jpg")
    """
    given = flatten(settings, "the options")
    chosen = run_settings(source, Path(out), None if recipe is None else str(recipe), given, resume, None)
    with trained(source, out, chosen, resume, given) as trainer:
        run = trainer.run
        run.write_metrics(run.stored_metrics() | trainer.summary())
    return run


@contextmanager
def trained(
    source: Any,
    out: str | Path,
    settings: Settings,
    resume: bool = False,
    given: Collection[str] = (),
    validate: Callable[[Model, Data], Mapping[str, float]] = lambda model, data: {},
) -> Iterator[Trainer]:
    """Train to the end, and yield the trainer while the run folder is still locked.

    Bad input leaves no folder behind, and the CPU's random state is kept. Under torchrun, every process but the
    first exits when its training ends.

    Args:
        given: The settings that the user named, for the warnings about those that have no effect.
        validate: Scores the model at each checkpoint, for TensorBoard.
    """
    run, world = Run(Path(out)), World.of(settings)
    if not world.rank:
        run.check_usable(resume)
    require_plugins(settings, "backbone", "loss", "reader")
    if strange := [name for name in settings.loss.losses if name not in LOSSES]:
        raise InputError(f"{unknown('loss', strange[0], LOSSES)} For one of your own, pass its file with --import.")
    asked = settings.changed(
        start=settings.start and str(Path(settings.start).absolute()), plugins=plugins_of(settings)
    )
    with _readable(source, run) as source, torch.random.fork_rng(devices=[]):
        if world.rank:
            run_worker(source, out, settings, world)
            raise SystemExit(0)
        data, settings = load_data(source, with_own_preprocessing(run.with_stored_backbone(asked)))
        model = new_model(data, settings, run.checkpoint.exists(), world)
        warn(*idle_settings(_facts(asked, model, data), resolve(method=settings.method), given))
        with run.claimed(source, settings, resume):
            with world.joined(settings, partial(_spawned_worker, IMPORTED, source, out, settings)):
                trainer = Trainer(run, model, data, world)
                run.write_manifest(data.manifest)
                trainer.fit(lambda model: validate(model, data))
            yield trainer


@contextmanager
def _readable(source: Any, run: Run) -> Iterator[Readable]:
    """A Dataset's images are kept in the run folder, so that the run can be scored later."""
    if isinstance(source, str | Path | pd.DataFrame):
        yield source
        return
    is_new = not run.folder.exists()
    try:
        yield manifest_of(source, run.dataset_images)
    finally:
        if not run.config.exists():
            shutil.rmtree(run.dataset_images, ignore_errors=True)
            if is_new:
                with suppress(OSError):
                    run.folder.rmdir()


def _facts(asked: Settings, model: Model, data: Data) -> Facts:
    heads = [name for name, _ in model.network.heads.named_children()]
    terms = [*heads, *["tie"] * METHODS[asked.method].tie, *["object"] * bool(model.network.object_code)]
    scheme = model.settings.data.scheme if len(data.pairs) else None
    network = model.network
    is_transformer = not network.has_stages and bool(network.stages(network.identity_branch))
    return Facts(asked, data.manifest, terms, scheme, network.has_stages, is_transformer)


def run_worker(source: Readable, out: str | Path, settings: Settings, world: World) -> None:
    """Take part in a run as any rank but the first. It prints and writes nothing."""
    run, console.quiet = Run(Path(out)), True
    with world.joined(settings):
        data, settings = load_data(source, Run.open(out).read_settings(**settings.machine.model_dump()))
        Trainer(run, new_model(data, settings, run.checkpoint.exists(), world), data, world).follow()


def _spawned_worker(
    imports: Sequence[Path], source: Readable, out: str | Path, settings: Settings, world: World
) -> None:
    import_files(imports)
    keep_freed_memory()
    run_worker(source, out, settings, world)
