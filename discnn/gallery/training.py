"""``gallery train``: from a gallery's objects to its heads. This file needs torch."""

import os
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
import torch
from torch.nn import functional

from discnn.config.heads import FORMAT_VERSION, HeadSettings, head_settings
from discnn.config.settings import MachineSettings
from discnn.data.synthetic_scenes.canvas import Scene
from discnn.data.synthetic_scenes.features import SceneSet, encode_scenes, prune
from discnn.data.synthetic_scenes.maker import SceneMaker
from discnn.devices import choose_device
from discnn.gallery import heads, labelled
from discnn.gallery.cast import scene_maker
from discnn.gallery.heads import DETECTOR, IDENTITY, POSE
from discnn.gallery.poses.viewpoints import fragment_maps
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import DATABASE, DETECTOR_MODEL, MODEL, POSE_MODEL, Store, transaction
from discnn.gallery.training_records import CHECKPOINT, CONFIG, FOLDER, read_metrics, write_metrics
from discnn.models import choice
from discnn.models.export import trace
from discnn.models.onnx_encoder import OnnxEncoder
from discnn.models.patch_features import CELLS
from discnn.training.heads.detector import DetectorTask
from discnn.training.heads.identity import IdentityTask
from discnn.training.heads.pose import PoseTask
from discnn.training.heads.task import Task
from discnn.training.heads.trainer import HeadTrainer
from pairs.cpus import compute_threads
from pairs.errors import InputError
from pairs.io.files import exclusive, write_text
from pairs.io.progress import console

# The default model names well, but a smaller one is quicker on whole scenes and keeps more of their geometry.
_BACKBONES = {DETECTOR_MODEL: ("facebook/dinov2-small", 9, 336), POSE_MODEL: ("facebook/dinov2-small", 9, 168)}


def train(
    folder: Path, recognizer: Recognizer, recipe: str | Path | None, changes: Mapping[str, object], resume: bool
) -> dict[str, Any]:
    """Returns what ``Gallery.train`` does. The gallery is written to once, at the end, and answers meanwhile."""
    run, started = folder / FOLDER, time.perf_counter()
    settings = (
        _resumed(run, recipe, changes)
        if resume
        else head_settings(recipe, changes if recipe else _with_last_sources(folder, changes))
    )
    choose_device(settings.device)
    if closed := [one for one in (folder, folder / DATABASE, run) if one.exists() and not os.access(one, os.W_OK)]:
        raise InputError(f"Cannot write {closed[0]}, and training changes the gallery. Train a copy that is writable.")
    with exclusive(run, "training"), torch.random.fork_rng(devices=[]):
        with transaction(folder) as store:
            maker, model = scene_maker(store, settings), store.setting(MODEL)
            views = _view_ids(store)
            if not resume:
                _start(run, settings)
            backbones = _Backbones(store)
            tasks = _tasks(maker, backbones, settings)
        trainer = HeadTrainer(tasks, settings, run / CHECKPOINT)
        prune(scenes := [task.scenes for task in trainer.tasks.values()])
        trainer.fit()
        graphs = {name: _graph(task) for name, task in trainer.tasks.items()}
        learned, none = _prototypes(trainer.tasks, maker)
        seen = heads.Seen(len(learned), max(map(max, views.values())))
        with transaction(folder, write=True, change="train") as store:
            if store.setting(MODEL) != model:
                raise InputError(f"Another gallery took the place of {folder} during training. Train it again.")
            objects = {new: learned[old] for old, new in _names_now(views, _view_ids(store)).items()}
            backbones.keep(store)
            heads.keep(store, graphs, objects, none, seen)
            labelled.refit(store, recognizer)
            checksums = store.blob_checksums()
        summary = {
            "objects": len(objects),
            "heads": list(graphs),
            "scenes": sum(len(one.features) for one in scenes),
            "scenes_encoded": sum(one.computed for one in scenes),
            "steps": settings.steps,
            "seconds": round(time.perf_counter() - started, 1),
            "losses": trainer.progress.last_losses,
        }
        write_metrics(folder, summary | {"settings": settings.model_dump(), "curves": trainer.curves()}, checksums)
    return summary | {"run": str(run)}


def _with_last_sources(folder: Path, changes: Mapping[str, object]) -> dict[str, object]:
    """The backgrounds and photographs of the present heads, so that training again does not lose them."""
    with transaction(folder) as store:
        last = (read_metrics(store) or {}).get("settings", {})
    sources = {name: last[name] for name in ("backgrounds", "photos") if last.get(name) and name not in changes}
    for name, path in sources.items():
        if not Path(path).exists():
            raise InputError(
                f"The last training used {path}, which is gone. Give --{name} again, or --set {name}=none."
            )
        console.print(f"Using --{name} {path}, as the last training did.")
    return sources | dict(changes)


def _view_ids(store: Store) -> dict[str, frozenset[int]]:
    found = defaultdict(list)
    for view in store.views():
        found[view.object].append(view.id)
    return {name: frozenset(ids) for name, ids in found.items()}


def _names_now(then: Mapping[str, frozenset[int]], now: Mapping[str, frozenset[int]]) -> dict[str, str]:
    """What the trained objects are called now, by their views. One that lost a view or was merged is left out."""
    trained, names = frozenset[int]().union(*then.values()), {ids: name for name, ids in then.items()}
    return {names[ids & trained]: name for name, ids in now.items() if ids & trained in names}


def _start(run: Path, settings: HeadSettings) -> None:
    """The last training's metrics and report stay for as long as its heads do."""
    for file in [run / CHECKPOINT, *run.glob("events.out.tfevents.*")]:
        file.unlink(missing_ok=True)
    write_text(run / CONFIG, tomli_w.dumps({"format_version": FORMAT_VERSION} | settings.model_dump(exclude_none=True)))


def _resumed(run: Path, recipe: str | Path | None, changes: Mapping[str, object]) -> HeadSettings:
    if not (run / CONFIG).is_file():
        raise InputError(f"{run.parent} has no training to resume. Leave out --resume.")
    stored, asked = head_settings(run / CONFIG, {}), head_settings(recipe or run / CONFIG, changes)
    if changed := [
        name for name, value in asked if value != getattr(stored, name) and name not in MachineSettings.model_fields
    ]:
        raise InputError(f"--resume cannot change {', '.join(changed)}. Leave that out, or train without --resume.")
    return asked


class _Backbones:
    """The frozen models under the heads. A gallery with another model than the default uses that one for all."""

    def __init__(self, store: Store) -> None:
        self._store, self._new = store, dict[str, bytes]()

    def _file(self, name: str) -> bytes:
        if self._store.setting(name):
            return self._store.read_file(name)
        if self._store.setting("model")["identity"] != choice.DEFAULT:
            return self._store.read_file(MODEL)
        model, layers, size = _BACKBONES[name]
        return self._new.setdefault(name, choice.as_onnx(choice.choose(model), layers, size))

    def encode(self, title: str, name: str, scenes: Sequence[Callable[[int], Scene]], cells: int) -> SceneSet:
        """Each of ``scenes`` is drawn at the model's size."""
        file = self._file(name)
        encoder = cache(partial(OnnxEncoder, file))
        size = encoder(1).framing.size
        drawn = [partial(one, size) for one in scenes]
        return encode_scenes(title, drawn, lambda: encoder(compute_threads()), str(zlib.crc32(file)), cells)

    def keep(self, store: Store) -> None:
        for name, file in self._new.items():
            store.write_file(name, file)


def _tasks(maker: SceneMaker, backbones: _Backbones, settings: HeadSettings) -> dict[str, Callable[[], Task]]:
    each = settings.close_scenes_each(objects := sum(one.number >= 0 for one in maker.subjects))
    scenes: list[Any] = []
    for one in maker.subjects:
        # Unlisted objects come from real photographs. With many scenes, all that looks real would pass for unknown.
        count = each if one.number >= 0 else min(each, len(one.views))
        scenes += [partial(maker.close, subject=one, number=n) for n in range(count)]
        scenes += [partial(maker.photographed, subject=one, number=n) for n in range(len(one.photographs))]
    close = backbones.encode("Encoding close scenes", MODEL, scenes, 1)
    tasks: dict[str, Callable[[], Task]] = {IDENTITY: partial(IdentityTask, close, objects, settings)}
    if scenes := [partial(maker.wide, number=number) for number in range(settings.wide_scenes)]:
        tasks[DETECTOR] = partial(
            DetectorTask, backbones.encode("Encoding wide scenes", DETECTOR_MODEL, scenes, CELLS), objects
        )
    meshes, each = [one for one in maker.subjects if one.mesh], settings.pose_scenes
    if scenes := [partial(maker.posed, subject=one, number=number) for one in meshes for number in range(each)]:
        posed = backbones.encode("Encoding poses", POSE_MODEL, scenes, CELLS)
        tasks[POSE] = partial(PoseTask, posed, np.arange(len(meshes)).repeat(each).tolist())
    return tasks


def _graph(task: Task) -> bytes:
    example = torch.from_numpy(np.tile(task.scenes.features[:1], (1, 2, 3, 1)))
    outputs = [f"output{number}" for number in range(len(task.head(example)))]
    return trace(task.head, example, "features", outputs, {1: "rows", 2: "columns"}).SerializeToString()


@torch.no_grad()
def _prototypes(tasks: Mapping[str, Task], maker: SceneMaker) -> tuple[dict[str, dict], dict[str, np.ndarray]]:
    """Each object's arrays by their head, and those of look-alikes and background."""
    tables = {name: functional.normalize(task.prototypes).numpy() for name, task in tasks.items() if name != POSE}
    subjects = [one for one in maker.subjects if one.number >= 0]
    learned = {one.name: {name: table[one.number] for name, table in tables.items()} for one in subjects}
    if isinstance(pose := tasks.get(POSE), PoseTask):
        for one, own, centres in zip([one for one in subjects if one.mesh], pose.prototypes, pose.centres, strict=True):
            assert one.mesh is not None
            learned[one.name] |= {POSE: own.detach().numpy(), heads.MAPS: fragment_maps(one.mesh, centres.numpy())}
    return learned, {name: table[len(subjects) :] for name, table in tables.items()}
