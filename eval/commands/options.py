"""The options that several commands share, and how results are printed. It must stay quick to import."""

from collections.abc import Callable
from copy import copy
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

Source = Annotated[Path, Argument(help="A folder of images or videos, a CSV or TSV manifest, or a text file of paths.")]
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
Columns = Annotated[
    list[str] | None, Option("--column", metavar="OURS=YOURS", help="A manifest's own name for a column: object=SKU.")
]
Backgrounds = Annotated[str | None, Option(metavar="FOLDER", help="Photographs of places to put behind the objects.")]
Turn = Annotated[float | None, Option(metavar="DEGREES", help="Each sequence turns evenly through this angle.")]


def _training_options(
    *,
    out: Annotated[Path, Option(metavar="RUN", help="The run folder to create.")],
    recipe: Recipe = None,
    method: Annotated[
        str | None, Option(help="discnn, baseline, shared, split-1 to split-3, separate, tied or pooled.")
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
    motion: Annotated[str | None, Option(metavar="FILE.csv", help="Pairs and their rotations, from motion.")] = None,
    backgrounds: Backgrounds = None,
    device: Annotated[str | None, Option(help="auto, cpu, cuda, cuda:N or mps.")] = None,
    devices: Annotated[int | None, Option(metavar="N", help="Train in N processes, on a GPU each or the CPU.")] = None,
    precision: Annotated[str | None, Option(help="auto, fp32, bf16 or fp16.")] = None,
    checkpoint_every: Annotated[int | None, Option(metavar="STEPS", help="Also how often to validate.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out, with its settings.")] = False,
    assignments: Set = None,
) -> None:
    """The options that train and finetune share. Most are settings of the same name."""


def _reading_options(*, format: Format = None, columns: Columns = None, turn: Turn = None) -> None:
    """How to read a source. Each is the setting of the same name."""


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading a source. Those that were given are checked, and fill its ``**``."""
    options = signature(_reading_options).parameters

    @wraps(command)
    def run(**values: Any) -> None:
        from pairs.readers import check_options
        from pairs.readers.options import Options

        format, columns, turn = reading = [values.pop(name) for name in options]
        check_options(format, Options(columns=columns or (), turn=turn))
        command(**values, **{name: one for name, one in zip(options, reading, strict=True) if one not in (None, [])})

    return _with_parameters(run, [*_named_parameters(command), *options.values()])


def add_import_option(app: Typer) -> None:
    """Give every command ``--import``, which runs users' files before the command itself."""
    files = Option("--import", metavar="FILE.py", help="Run this first, to register a loss, backbone or reader.")
    option = Parameter("imports", Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[list[Path] | None, files])

    def importing(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(imports: list[Path] | None = None, **options: object) -> None:
            if imports:
                from discnn.config.plugins import import_files

                import_files(imports)
            command(**options)

        return _with_parameters(run, [*signature(command).parameters.values(), option])

    for info in app.registered_commands:
        info.callback = info.callback and importing(info.callback)
    for group in app.registered_groups:
        if group.typer_instance:
            add_import_option(group.typer_instance)


def without_options(app: Typer) -> Typer:
    """A copy that can only list its commands. Building their options is a tenth of the time of ``--help``."""
    listing = copy(app)
    listing.registered_commands = []
    for command in filter(None, (info.callback for info in app.registered_commands)):
        listing.command(command.__name__, help=command.__doc__)(lambda: None)
    return listing


def with_training_options(command: Callable[..., None]) -> Callable[..., None]:
    training = signature(_training_options).parameters.values()
    return with_reading_options(_with_parameters(command, [*_named_parameters(command), *training]))


def _named_parameters(command: Callable[..., None]) -> list[Parameter]:
    return [part for part in signature(command).parameters.values() if part.kind != part.VAR_KEYWORD]


def _with_parameters(command: Callable[..., None], parameters: list[Parameter]) -> Callable[..., None]:
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {part.name: part.annotation for part in parameters}
    return command
