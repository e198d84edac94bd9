"""The ``discnn`` command. Each command imports what it needs, so that ``--help`` stays quick."""

import json
import sys
from collections.abc import Callable, Mapping
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from pairs.errors import InputError

if TYPE_CHECKING:
    from discnn.run import Run
    from discnn.settings import Settings

app = typer.Typer(
    help="Train networks that tell what an object is apart from how it is seen.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Source = Annotated[Path, Argument(help="A folder of images, a CSV or TSV manifest, or a text file of paths.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
RunOrModel = Annotated[Path, Argument(metavar="RUN", help="A run folder, or its model.safetensors alone.")]
Format = Annotated[str | None, Option(help="The source's format, if it is not to be recognised.")]
Recipe = Annotated[str | None, Option(help="A built-in recipe's name or a TOML file. Default: quick.")]
Scheme = Annotated[str | None, Option(help="ilab-7, ilab-11, ilab-18, ilab-56, gaps:5,10 or neighbours.")]
Size = Annotated[int | None, Option(help="Image side in pixels.")]
TestInstances = Annotated[str | None, Option(metavar="FILE", help="Test objects, as in testinstance_ids.txt.")]
Trial = Annotated[int | None, Option(help="Which trial of --test-instances. Default: 1.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting. Can be repeated.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]


@app.command()
def demo(
    out: Annotated[Path, Option(help="Folder for the images and the run.")] = Path("discnn-demo"),
    images: Annotated[int | None, Option(help="Render this many images. Default: 4224.")] = None,
    steps: Annotated[int | None, Option(help="Train for this many steps.")] = None,
) -> None:
    """Render a small turntable set, train on it and write a report. Needs no download."""
    from eval.demo import demo

    _show_run(demo(out, images, steps))


@app.command()
def render(
    folder: Annotated[Path, Argument(metavar="DIR")],
    layout: Annotated[str, Option(help="Name the files as ilab or as rgbd does.")] = "ilab",
    size: Annotated[int, Option(help="Image side in pixels.")] = 64,
    images: Annotated[int | None, Option(help="How many. Default: 8 objects in each of 6 categories.")] = None,
    seed: int = 0,
) -> None:
    """Render toy vehicles on a turntable: image files and manifest.csv."""
    from pairs.render import render_turntable

    print(render_turntable(folder, layout=layout, size=size, images=images, seed=seed))


@app.command()
def inspect(
    source: Source,
    format: Format = None,
    names_only: Annotated[bool, Option("--names-only", help="Do not open the images.")] = False,
    as_json: Json = False,
) -> None:
    """Count a source's images, categories and objects, and list its problems."""
    from pairs.audit import inspect

    _show(inspect(source, format, decode=not names_only), as_json)


@app.command()
def pairs(
    source: Source,
    scheme: Scheme = None,
    recipe: Annotated[str | None, Option(help="Count only this recipe's part of iLab.")] = None,
    test_instances: TestInstances = None,
    trial: Trial = None,
    format: Format = None,
    assignments: Set = None,
    as_json: Json = False,
) -> None:
    """Count a scheme's labels, pairs and images from file names alone."""
    from discnn.data import count_pairs

    settings = _settings(recipe, assignments, scheme=scheme, test_instances=test_instances, trial=trial, format=format)
    _show(count_pairs(source, settings.data), as_json)


@app.command()
def prepare(
    source: Source, size: Size = None, recipe: Recipe = None, format: Format = None, assignments: Set = None
) -> None:
    """Decode the images into the store ahead of training."""
    from discnn.backbones import with_own_preprocessing
    from discnn.data import prepare

    _show(prepare(source, with_own_preprocessing(_settings(recipe, assignments, size=size, format=format)).data))


@app.command()
def cache(
    remove: Annotated[list[str] | None, Option(metavar="NAME", help="Delete this entry. Can be repeated.")] = None,
    clear: Annotated[bool, Option("--clear", help="Delete every entry.")] = False,
    as_json: Json = False,
) -> None:
    """List the stores and gallery codes on disk, or delete them. They are made again when needed."""
    from pairs import cache

    if remove or clear:
        cache.remove(None if clear else remove)
    _show({"folder": str(cache.cache_folder()), "entries": cache.entries()}, as_json)


def _training_options(
    *,
    out: Annotated[Path, Option(metavar="RUN", help="The run folder to create.")],
    recipe: Recipe = None,
    method: Annotated[
        str | None, Option(help="discnn, baseline, shared, split-1 to split-3, separate or tied.")
    ] = None,
    backbone: Annotated[str | None, Option(help="small, alexnet, or a timm or Hugging Face name.")] = None,
    size: Size = None,
    scheme: Scheme = None,
    seen: Annotated[int | None, Option(metavar="CELLS", help="Category-pose cells to train on.")] = None,
    shots: Annotated[int | None, Option(metavar="K", help="Train on K images a category.")] = None,
    freeze: Annotated[bool | None, Option(help="Leave the backbone's weights as they are.")] = None,
    steps: Annotated[int | None, Option(help="Length of training in batches.")] = None,
    epochs: Annotated[int | None, Option(help="Length of training in passes over the data.")] = None,
    batch: Annotated[int | None, Option(help="Pairs a step, or images where there are no pairs.")] = None,
    seed: Annotated[int | None, Option(help="Decides the split, the first weights and the order.")] = None,
    test_instances: TestInstances = None,
    trial: Trial = None,
    format: Format = None,
    device: Annotated[str | None, Option(help="auto, cpu, cuda, cuda:N or mps.")] = None,
    devices: Annotated[int | None, Option(metavar="N", help="Train in N processes, on a GPU each or the CPU.")] = None,
    precision: Annotated[str | None, Option(help="auto, fp32 or bf16.")] = None,
    checkpoint_every: Annotated[int | None, Option(metavar="STEPS", help="Also how often to validate.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out, with its settings.")] = False,
    assignments: Set = None,
) -> None:
    """The options that train and finetune share. Most are settings of the same name."""


def _with_training_options(command: Callable[..., None]) -> Callable[..., None]:
    own = [part for part in signature(command).parameters.values() if part.kind != part.VAR_KEYWORD]
    command.__signature__ = Signature([*own, *signature(_training_options).parameters.values()])  # type: ignore[attr-defined]
    command.__annotations__ = {part.name: part.annotation for part in signature(command).parameters.values()}
    return command


def _train(
    source: Path,
    parent: Path | None,
    out: Path,
    recipe: str | None,
    resume: bool,
    assignments: list[str],
    **flags: object,
) -> None:
    from discnn.flags import given_values, run_settings

    settings = run_settings(source, out, recipe, given_values(assignments, flags), resume, parent)
    from eval.experiment import train

    _show_run(train(source, out, settings, resume))


@app.command()
@_with_training_options
def train(source: Source, **options: Any) -> None:
    """Train, score on held-out objects and write a report."""
    _train(source, None, **options)


@app.command()
@_with_training_options
def finetune(run: RunOrModel, source: Source, **options: Any) -> None:
    """Train on from a run's weights, with new heads. Without --recipe, it trains as that run did."""
    _train(source, run, **options)


@app.command()
def predict(
    run: RunOrModel,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Image files, folders or manifests.")],
    format: Format = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Name the category of each image."""
    from discnn.gallery import predict

    answers = predict(run, images, format, device)
    lines = (
        f"{one['path']}  {one['category']}  {one['confidence']:.1%}  {one.get('pose', '')}".rstrip() for one in answers
    )
    print(json.dumps(answers, indent=2) if as_json else "\n".join(lines))


@app.command()
def embed(
    run: RunOrModel,
    source: Source,
    out: Annotated[Path, Option(metavar="FILE.npz")],
    format: Format = None,
    device: Device = "auto",
) -> None:
    """Write each image's identity and pose codes."""
    from discnn.gallery import embed

    _show(embed(run, source, out, format, device))


@app.command()
def export(run: RunOrModel, out: Annotated[Path, Option(metavar="FILE.onnx")]) -> None:
    """Write the model as ONNX, with class names and preprocessing in its metadata."""
    from discnn.export import export

    _show(export(run, out))


@app.command()
def evaluate(
    run: RunFolder,
    source: Annotated[Path | None, Argument(help="Other images to score on. Default: the run's test set.")] = None,
    format: Format = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score a run on held-out images."""
    from eval.experiment import evaluate

    _show(evaluate(run, source, format, device), as_json)


@app.command()
def retrieve(
    run: RunOrModel,
    more: Annotated[list[Path] | None, Argument(metavar="[IMAGE]...", help="Further query images.")] = None,
    gallery: Annotated[Path | None, Option(metavar="SOURCE", help="Default: the run's test set.")] = None,
    query: Annotated[
        list[Path] | None, Option(metavar="IMAGE", help="Files or folders. Default: a sample of the gallery.")
    ] = None,
    k: Annotated[int, Option("-k", help="Neighbours for each query.")] = 5,
    against: Annotated[Path | None, Option(metavar="RUN2", help="A second run to show beside it.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="The page. Default: RUN/retrieval.html.")] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Find the nearest images by identity code, and show them on a page."""
    from eval.retrieve import retrieve

    page = out or (None if as_json else (run if run.is_dir() else Path()) / "retrieval.html")
    found = retrieve(run, gallery, [*(query or []), *(more or [])], k, against, page, device)
    print(json.dumps(found, indent=2) if as_json else page)


@app.command()
def neurons(run: RunFolder, device: Device = "auto", as_json: Json = False) -> None:
    """Score each neuron's selectivity, invariance and specialization, and write RUN/neurons.npz."""
    from eval.experiment import neurons

    _show(neurons(run, device), as_json)


@app.command()
def study(
    plan: Annotated[str, Argument(metavar="NAME|FILE", help="A built-in study's name or a TOML file.")],
    source: Source,
    out: Annotated[Path, Option(metavar="DIR", help="The study's folder. A stopped study goes on.")],
    seeds: Annotated[int | None, Option(help="Run each case with seeds 0 to N-1. Default: 3.")] = None,
    recipe: Annotated[str | None, Option(help="In place of the study's own.")] = None,
    steps: Annotated[int | None, Option(help="Length of each run in batches.")] = None,
    format: Format = None,
    test_instances: Annotated[str | None, Option(metavar="FILE", help="Seed n then uses trial n + 1.")] = None,
    pretrain: Annotated[Path | None, Option(metavar="SOURCE", help="Where a transfer study pretrains.")] = None,
    pretrain_set: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="A setting of the pretraining.")] = None,
    vary: Annotated[list[str] | None, Option(metavar="KEY=A,B", help="Values of a setting to compare.")] = None,
    assignments: Set = None,
) -> None:
    """Train every combination of some settings over several seeds, and compare them."""
    from eval.study.plan import read_plan
    from eval.study.runner import run_study

    flags = {"steps": steps, "format": format, "test_instances": test_instances}
    changed = read_plan(plan).changed(recipe, seeds, assignments or [], vary or [], **flags)
    outcome = run_study(changed.pretrained_with(pretrain_set or [], steps), source, out, pretrain)
    _show(outcome._asdict())
    raise typer.Exit(1 if outcome.failed else 0)


def _settings(recipe: str | None, assignments: list[str] | None, **flags: object) -> "Settings":
    from discnn.flags import given_values
    from discnn.recipes import resolve

    return resolve(recipe or "quick", **given_values(assignments, flags))


def _show(values: Mapping[str, object], as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(values, indent=2))
        return
    width = max(map(len, values), default=0)
    for name, value in values.items():
        if isinstance(value, list):
            lines = (", ".join(f"{k} {v}" for k, v in one.items()) if isinstance(one, dict) else one for one in value)
            print(f"{name:{width}}  {len(value)}", *lines, sep="\n- ")
        else:
            print(f"{name:{width}}  {round(value, 4) if isinstance(value, float) else value}")


def _show_run(run: "Run") -> None:
    _show(
        {name: value for name, value in run.read_metrics().items() if not name.startswith(("val_", "recall_at_1_from"))}
    )
    print(f"\nReport: {run.report}")


def main() -> None:
    """Run the command. A user's mistake ends with a message and exit code 2, and a stop with 130."""
    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"Error: {error.filename or 'a file'}: {error.strerror or error}.", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
