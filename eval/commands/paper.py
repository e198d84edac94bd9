"""The ``paper`` command. It imports what it needs, so that ``--help`` stays quick."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from eval.commands.output import show


def paper(
    name: Annotated[str, Argument(metavar="PAPER", help="zhao (disCNN) or madan (Shared and Separate).")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to fill. A stopped command goes on.")],
    data: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=PATH",
            help="A real dataset in place of a render: ilab, rgbd, imagenet or eth80 for zhao, and cars, ilab or mnist "
            "for madan. Repeatable.",
        ),
    ] = None,
    seeds: Annotated[int | None, Option(help="Run each case with seeds 0 to N-1. Default: 5 to 18.")] = None,
    full: Annotated[bool, Option("--full", help="Train the paper's own networks, on --data. It needs a GPU.")] = False,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="[NAME.]KEY=VALUE", help="A setting of all runs, or those on one dataset. Repeatable."),
    ] = None,
) -> None:
    """Test a paper's claims, and write a page with its figures beside ours.

    With no --data it renders stand-ins for the paper's datasets, and trains small networks on them.
    """
    from discnn.devices import keep_freed_memory
    from eval.paper.plan import read_paper
    from eval.paper.runner import run_paper

    keep_freed_memory()
    outcome = run_paper(read_paper(name), out, data or [], assignments or [], seeds, full)
    show(outcome._asdict())
    raise Exit(1 if outcome.failed else 0)
