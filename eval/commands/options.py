"""The options that several commands share. It must stay quick to import."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_RECIPES = (
    "standard (a small network, for a laptop), best (slower, for retrieval), quick (with the published loss), "
    "pretrained (on a frozen backbone), clutter (an encoder for a gallery), another built-in recipe, or a TOML file."
)

Source = Annotated[Path, Argument(help="A folder of images or videos, a CSV or TSV manifest, or a text file of paths.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run folder, as train writes it.")]
RunOrModel = Annotated[Path, Argument(metavar="RUN", help="A run folder, or its model.safetensors alone.")]
Format = Annotated[str | None, Option(help="The source's layout, such as classes or objects. Default: detected.")]
Recipe = Annotated[str | None, Option(help=f"{_RECIPES} Default: standard.")]
Scheme = Annotated[str | None, Option(help="Which views to pair: neighbours, gaps:5,10 or ilab-7, -11, -18, -56.")]
Size = Annotated[int | None, Option(help="Image side in pixels.")]
TestInstances = Annotated[str | None, Option(metavar="FILE", help="Test objects, as in testinstance_ids.txt.")]
Trial = Annotated[int | None, Option(help="Which trial of --test-instances. Default: 1.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting, as in lr=0.05. Repeatable.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Json = Annotated[bool, Option("--json", help="Print the whole result as JSON, and nothing else.")]
Csv = Annotated[bool, Option("--csv", help="Print a CSV table, with a manifest's own columns, and nothing else.")]
Xlsx = Annotated[Path | None, Option(metavar="FILE.xlsx", help="Also write that table for Excel, with codes as text.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Of a CSV file that is not Unicode: cp1252.")]
Columns = Annotated[
    list[str] | None, Option("--column", metavar="OURS=YOURS", help="A manifest's own name for a column: object=SKU.")
]
Intrinsics = Annotated[
    str | None,
    Option(
        metavar="FX,FY,CX,CY|FILE",
        help="The camera, for poses: in pixels, or an OpenCV or ROS calibration file. "
        "Default: what a manifest or BOP's files give. 'none' leaves those out.",
    ),
]
Backgrounds = Annotated[str | None, Option(metavar="FOLDER", help="Background photographs for synthetic views.")]
Turn = Annotated[float | None, Option(metavar="DEGREES", help="Each sequence turns evenly through this angle.")]


def _training_options(
    *,
    out: Annotated[Path, Option(metavar="RUN", help="The run folder to create.")],
    recipe: Annotated[str | None, Option(help=f"{_RECIPES} Default: standard, or the fine-tuned run's.")] = None,
    method: Annotated[
        str | None, Option(help="discnn, baseline, shared, split-1 to split-3, separate, tied or pooled.")
    ] = None,
    backbone: Annotated[str | None, Option(help="small, alexnet, or a timm or Hugging Face name.")] = None,
    size: Size = None,
    scheme: Scheme = None,
    seen: Annotated[int | None, Option(metavar="CELLS", help="Train on this many category-pose combinations.")] = None,
    shots: Annotated[int | None, Option(metavar="K", help="Train on K images a category.")] = None,
    freeze: Annotated[bool | None, Option(help="Leave the backbone's weights as they are.")] = None,
    steps: Annotated[int | None, Option(help="Length of training in batches.")] = None,
    epochs: Annotated[int | None, Option(help="Length of training in passes over the data.")] = None,
    batch: Annotated[int | None, Option(help="Pairs a step, or images where there are no pairs.")] = None,
    seed: Annotated[int | None, Option(help="Seeds the split, the initial weights and the batches.")] = None,
    test_instances: TestInstances = None,
    trial: Trial = None,
    motion: Annotated[str | None, Option(metavar="FILE.csv", help="Relative rotations, from `discnn motion`.")] = None,
    backgrounds: Backgrounds = None,
    device: Annotated[str | None, Option(help="auto, cpu, cuda, cuda:N or mps.")] = None,
    devices: Annotated[int | None, Option(metavar="N", help="Train in N processes, on a GPU each or the CPU.")] = None,
    precision: Annotated[str | None, Option(help="auto, fp32, bf16 or fp16.")] = None,
    checkpoint_every: Annotated[int | None, Option(metavar="STEPS", help="Save and validate this often.")] = None,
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

    return with_parameters(run, [*_named_parameters(command), *options.values()])


def with_training_options(command: Callable[..., None]) -> Callable[..., None]:
    training = signature(_training_options).parameters.values()
    return with_reading_options(with_parameters(command, [*_named_parameters(command), *training]))


def _named_parameters(command: Callable[..., None]) -> list[Parameter]:
    return [part for part in signature(command).parameters.values() if part.kind != part.VAR_KEYWORD]


def with_parameters(command: Callable[..., None], parameters: list[Parameter]) -> Callable[..., None]:
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {part.name: part.annotation for part in parameters}
    return command
