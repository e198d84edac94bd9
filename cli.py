"""The ``discnn`` command. Each command imports what it needs, so that ``--help`` stays quick."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from eval.commands import gallery as gallery_commands
from eval.commands.detect import detect
from eval.commands.evaluate import evaluate_gallery
from eval.commands.failures import clear_failures
from eval.commands.folders import kind_of
from eval.commands.identify import identify
from eval.commands.options import (
    Backgrounds,
    Device,
    Encoding,
    Intrinsics,
    Json,
    Recipe,
    RunFolder,
    RunOrModel,
    Scheme,
    Set,
    Size,
    Source,
    TestInstances,
    Trial,
    with_reading_options,
    with_training_options,
)
from eval.commands.output import show, show_answers, show_run, show_scores
from eval.commands.paper import paper
from eval.commands.program import add_common_steps, new_program, without_options
from eval.commands.serve import serve
from pairs.errors import InputError

if TYPE_CHECKING:
    from discnn.config.settings import Settings

# Our messages name a broken video and our bars show progress, so the libraries' own only add noise.
_QUIET_LIBRARIES = {"OPENCV_FFMPEG_LOGLEVEL": "-8", "OPENCV_LOG_LEVEL": "ERROR", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}

app = new_program()
app.add_typer(gallery_commands.app, name="gallery")
app.command()(identify)
app.command()(detect)
app.command()(serve)
app.command()(paper)


@app.command()
def demo(
    out: Annotated[Path, Option(help="Folder for the images and the run.")] = Path("discnn-demo"),
    images: Annotated[int | None, Option(help="Render this many images. Default: 4224.")] = None,
    steps: Annotated[int | None, Option(help="Train for this many steps.")] = None,
) -> None:
    """Render toys, train on them and report. It needs no data."""
    from eval.demo import demo

    _keep_freed_memory()
    show_run(demo(out, images, steps))


@app.command()
def render(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to fill.")],
    scene: Annotated[str, Option(help="turntable, fleet (harder toys, on maps) or street.")] = "turntable",
    meshes: Annotated[Path | None, Option(metavar="FOLDER", help="Your category/object.glb, obj, ply, stl.")] = None,
    up: Annotated[str | None, Option(help="The meshes' up axis. Default: y for glb and obj, else z.")] = None,
    factors: Annotated[Path | None, Option(metavar="FILE.toml", help="Distributions, cells and biases.")] = None,
    layout: Annotated[str | None, Option(help="The turntable's cameras and names: ilab, rgbd or ring.")] = None,
    lights: Annotated[int | None, Option(help="Show each turntable object under this many lights.")] = None,
    backgrounds: Annotated[int | None, Option(help="Show each on this many backgrounds.")] = None,
    size: Annotated[int, Option(help="Image side in pixels.")] = 64,
    images: Annotated[int | None, Option(help="How many images. Default: about 4,000.")] = None,
    samples: Annotated[int | None, Option(help="Rays a pixel. Default: 4 on the turntable, 9 in the street.")] = None,
    seed: Annotated[int, Option(help="Seeds the objects and the scenes.")] = 0,
    shard: Annotated[str, Option(metavar="I/N", help="Render one of N parts, counted from 1.")] = "1/1",
    variant: Annotated[str, Option(help="Mitsuba's scalar, llvm or cuda.")] = "scalar",
) -> None:
    """Render a labelled synthetic dataset, of toys or your meshes."""
    options = locals().copy()
    from pairs.render import render

    print(render(options.pop("folder"), **options))


@app.command()
@with_reading_options
def inspect(
    source: Source,
    scheme: Scheme = None,
    names_only: Annotated[bool, Option("--names-only", help="Do not open the images.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE.html", help="Draw the grid, pairs and synthetic views.")] = None,
    backgrounds: Backgrounds = None,
    assignments: Set = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Count a dataset's images and objects, and list its problems.

    Given a gallery, it draws the synthetic scenes that `gallery train` would learn from, with their labels.
    """
    from discnn.gallery.storage import is_gallery

    if is_gallery(source):
        if scheme or names_only or reading:
            raise InputError(f"{source} is a gallery, for which inspect takes only --out, --backgrounds and --set.")
        show(gallery_commands.inspect_gallery(source, out, backgrounds, assignments or []), as_json)
        return
    from eval.report.data_page import inspect

    settings = _settings(None, assignments, scheme=scheme, **reading)
    synthetic = _settings("clutter", assignments, backgrounds=backgrounds)
    show(inspect(source, settings.data, not names_only, out, synthetic), as_json)


@app.command()
@with_reading_options
def pairs(
    source: Source,
    scheme: Scheme = None,
    recipe: Annotated[str | None, Option(help="Count only this recipe's part of iLab.")] = None,
    test_instances: TestInstances = None,
    trial: Trial = None,
    assignments: Set = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Count the pairs of views that training would get from a dataset."""
    from discnn.data.dataset import count_pairs

    flags = {"scheme": scheme, "test_instances": test_instances, "trial": trial}
    settings = _settings(recipe, assignments, **reading, **flags)
    show(count_pairs(source, settings.data), as_json)


@app.command()
@with_reading_options
def prepare(
    source: Source,
    size: Size = None,
    recipe: Recipe = None,
    assignments: Set = None,
    **reading: Any,
) -> None:
    """Decode and cache a dataset ahead of training. This is optional."""
    from discnn.data.dataset import prepare
    from discnn.models.backbones import with_own_preprocessing

    settings = _settings(recipe, assignments, size=size, **reading)
    show(prepare(source, with_own_preprocessing(settings).data))


@app.command()
@with_reading_options
def motion(
    source: Source,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The file to write.")],
    scheme: Scheme = None,
    fov: Annotated[
        float | None, Option(metavar="DEGREES", help="The longer side's field of view. Default: EXIF, or estimated.")
    ] = None,
    solver: Annotated[str | None, Option(help="five-point (the default), or eight-point.")] = None,
    reconstruct: Annotated[bool, Option("--reconstruct", help="Write a manifest of oriented frames.")] = False,
    assignments: Set = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Estimate camera rotations in videos, as labels for train --motion.

    With --reconstruct, the file is a manifest with an orientation for each frame. Give it as the source to `gallery
    add`, so that `identify` answers with a rotation, or to `train`.
    """
    from discnn.data.dataset import read_subset, source_pairs
    from pairs.motion.reconstruction import write_orientations
    from pairs.motion.two_view import write_motion
    from pairs.motion.views import as_footage

    if reconstruct and (scheme or solver):
        raise InputError("--reconstruct chooses its own pairs. Leave out --scheme and --solver.")
    settings = _settings(None, assignments, scheme=scheme, **reading).data
    found = as_footage(read_subset(source, settings))
    if reconstruct:
        show(write_orientations(found.manifest, fov, out), as_json)
    else:
        show(write_motion(found.manifest, source_pairs(found, settings), fov, out, solver or "five-point"), as_json)


@app.command()
def cache(
    remove: Annotated[list[str] | None, Option(metavar="NAME", help="Delete this entry. Can be repeated.")] = None,
    clear: Annotated[bool, Option("--clear", help="Delete every entry.")] = False,
    as_json: Json = False,
) -> None:
    """List or delete cached files, which are made again when needed."""
    from pairs.io import cache

    if remove or clear:
        cache.remove(None if clear else remove)
    show({"folder": str(cache.cache_folder()), "entries": cache.entries()}, as_json)


def _train(
    source: Path,
    parent: Path | None,
    out: Path,
    recipe: str | None,
    resume: bool,
    assignments: list[str],
    **flags: object,
) -> None:
    from discnn.config.overrides import given_values
    from discnn.training.run_settings import run_settings

    given = given_values(assignments, flags)
    settings = run_settings(source, out, recipe, given, resume, parent)
    from eval.experiment import train

    _keep_freed_memory()
    show_run(train(source, out, settings, resume, given))


@app.command()
@with_training_options
def train(source: Source, **options: Any) -> None:
    """Train on a dataset, and write a run with test scores and a report."""
    _train(source, None, **options)


@app.command()
@with_training_options
def finetune(run: RunOrModel, source: Source, **options: Any) -> None:
    """Train a new run, starting from a run's weights and settings."""
    _train(source, run, **options)


@app.command()
@with_reading_options
def predict(
    run: RunOrModel,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Image files, folders or manifests.")],
    device: Device = "auto",
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Classify images into the categories and poses that a run learned."""
    from discnn.models.inference import predict

    show_answers(predict(run, images, device=device, **reading), as_json)


@app.command()
@with_reading_options
def embed(
    run: RunOrModel,
    source: Source,
    out: Annotated[Path, Option(metavar="FILE.npz", help="Gets the arrays path, identity and pose.")],
    device: Device = "auto",
    **reading: Any,
) -> None:
    """Save a run's identity and pose embeddings of images, for NumPy."""
    from discnn.models.inference import embed

    show(embed(run, source, out, device=device, **reading))


@app.command()
def export(
    folder: Annotated[Path, Argument(metavar="RUN|GALLERY", help="A run, its model.safetensors, or a gallery.")],
    out: Annotated[Path, Option(metavar="FILE.onnx|FOLDER", help="A file for a run, a folder for a gallery.")],
    no_paths: Annotated[
        bool, Option("--no-paths", help="Cut each view's source to its file's name, so a gallery's copy hides folders.")
    ] = False,
) -> None:
    """Write a run as ONNX, or a gallery's copy that works without torch.

    A gallery's copy is a folder to take to another machine. It has a requirements.txt, and a README.txt with the lines
    that install and run it there.
    """
    if kind_of(folder) == "gallery":
        show(gallery_commands.open_gallery(folder).export(out, paths=not no_paths))
        return
    if no_paths:
        raise InputError(f"--no-paths is for a gallery, and {folder} is a run.")
    from discnn.models.export import export

    show(export(folder, out))


@app.command()
@with_reading_options
def evaluate(
    folder: Annotated[Path, Argument(metavar="RUN|GALLERY", help="A run folder, or a gallery.")],
    source: Annotated[Path | None, Argument(help="Labelled images. Default for a run: its test images.")] = None,
    device: Device = "auto",
    out: Annotated[Path | None, Option(metavar="FILE.html", help="For a gallery: a page of its mistakes.")] = None,
    detect: Annotated[
        bool, Option("--detect", help="Score a gallery's detections, on a manifest with boxes, COCO JSON or BOP.")
    ] = False,
    intrinsics: Intrinsics = None,
    encoding: Encoding = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Measure the accuracy of a gallery or a run on labelled images."""
    if kind_of(folder) == "gallery":
        if "turn" in reading or device not in ("auto", "cpu"):
            raise InputError(f"--turn and --device are for a run, and {folder} is a gallery.")
        evaluate_gallery(
            folder, source, out, as_json, detect=detect, intrinsics=intrinsics, encoding=encoding, **reading
        )
        return
    if detect or intrinsics or encoding:
        raise InputError(f"--detect, --intrinsics and --encoding are for a gallery, and {folder} is a run.")
    if out:
        raise InputError(f"--out is for a gallery, and {folder} is none. For a run's page: discnn report {folder}")
    from eval.experiment import evaluate

    show_scores(evaluate(folder, source, device=device, **reading), as_json)


@app.command()
@with_reading_options
def score(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL", help="A timm or Hugging Face name such as timm/resnet50.a1_in1k, a run, or embeddings.npz."
        ),
    ],
    source: Source,
    seed: Annotated[
        int | None,
        Option(
            help="Score the images that train holds out with this seed, to compare with such a run. "
            "Default: the images that the source marks as test or val, or else all."
        ),
    ] = None,
    seen: Annotated[int | None, Option(metavar="CELLS", help="Split as in train, and score neurons.")] = None,
    recipe: Annotated[str | None, Option(help="Split as this recipe does. Default: standard.")] = None,
    device: Device = "auto",
    assignments: Set = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Benchmark any model (timm, Hugging Face, a run) or saved embeddings by retrieval and linear probes."""
    from eval.score import score

    settings = _settings(recipe, assignments, seed=seed, seen=seen, device=device, **reading)
    show_scores(score(model, source, settings, split=seed is not None), as_json)


@app.command()
def report(
    folder: Annotated[Path, Argument(metavar="RUN|GALLERY", help="A run folder, or a trained gallery.")],
    device: Device = "auto",
) -> None:
    """Write a finished run's report.html and metrics.json anew, or a trained gallery's report."""
    from discnn.gallery.storage import is_gallery

    if is_gallery(folder):
        if device not in ("auto", "cpu"):
            raise InputError(f"--device is for a run, and {folder} is a gallery.")
        print(f"Report: {gallery_commands.write_report(folder)}")
        return
    from eval.experiment import report

    show_run(report(folder, device))


@app.command()
@with_reading_options
def retrieve(
    run: RunOrModel,
    more: Annotated[list[Path] | None, Argument(metavar="[IMAGE]...", help="Further query images.")] = None,
    gallery: Annotated[Path | None, Option(metavar="SOURCE", help="Images or a gallery. Default: test set.")] = None,
    query: Annotated[list[Path] | None, Option(metavar="IMAGE", help="Files or folders. Default: a sample.")] = None,
    k: Annotated[int, Option("-k", help="Neighbours for each query.")] = 5,
    against: Annotated[Path | None, Option(metavar="RUN2", help="A second run to show beside it.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="The page. Default: RUN/retrieval.html.")] = None,
    device: Device = "auto",
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Find the images most like a query image, by a run's identity embedding."""
    from eval.retrieve import retrieve

    page = out or (None if as_json else (run if run.is_dir() else Path()) / "retrieval.html")
    found = retrieve(run, gallery, [*(query or []), *(more or [])], k, against, page, device, **reading)
    print(json.dumps(found, indent=2) if as_json else page)


@app.command()
def neurons(run: RunFolder, device: Device = "auto", as_json: Json = False) -> None:
    """Measure the selectivity and invariance of a run's neurons."""
    from eval.experiment import neurons

    show(neurons(run, device), as_json)


@app.command()
@with_reading_options
def study(
    plan: Annotated[str, Argument(metavar="NAME|FILE", help="A built-in study's name or a TOML file.")],
    source: Source,
    out: Annotated[Path, Option(metavar="DIR", help="The study's folder. A stopped study goes on.")],
    seeds: Annotated[int | None, Option(help="Run each case with seeds 0 to N-1. Default: 3.")] = None,
    recipe: Annotated[str | None, Option(help="In place of the study's own.")] = None,
    steps: Annotated[int | None, Option(help="Length of each run in batches.")] = None,
    test_instances: Annotated[str | None, Option(metavar="FILE", help="Seed n then uses trial n + 1.")] = None,
    pretrain: Annotated[Path | None, Option(metavar="SOURCE", help="Where a transfer study pretrains.")] = None,
    pretrain_set: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="A setting of the pretraining.")] = None,
    vary: Annotated[list[str] | None, Option(metavar="KEY=A,B", help="Values of a setting to compare.")] = None,
    assignments: Set = None,
    **reading: Any,
) -> None:
    """Compare methods or settings, by training each with several seeds."""
    from eval.study.plan import read_plan
    from eval.study.runner import run_study

    flags = {"steps": steps, "test_instances": test_instances, **reading}
    changed = read_plan(plan).changed(recipe, seeds, assignments or [], vary or [], **flags)
    _keep_freed_memory()
    outcome = run_study(changed.pretrained_with(pretrain_set or [], steps), source, out, pretrain)
    show(outcome._asdict())
    raise Exit(1 if outcome.failed else 0)


add_common_steps(app)


def _keep_freed_memory() -> None:
    from discnn.devices import keep_freed_memory

    keep_freed_memory()


def _settings(recipe: str | None, assignments: list[str] | None, **flags: object) -> "Settings":
    from discnn.config.overrides import given_values
    from discnn.recipes import DEFAULT, resolve

    return resolve(recipe or DEFAULT, **given_values(assignments, flags))


def main() -> None:
    """Run the command. A user's mistake ends with a message and exit code 2, and a stop with 130."""
    for name, value in _QUIET_LIBRARIES.items():
        os.environ.setdefault(name, value)
    with clear_failures():
        (without_options(app) if sys.argv[1:] == ["--help"] else app)()


if __name__ == "__main__":
    main()
