"""The program round the commands: its list of them, ``--version``, and what every command does before its own work."""

from collections.abc import Callable
from copy import copy
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperGroup

from eval.commands.failures import advice_on_shortage
from eval.commands.folders import check_kinds
from eval.commands.options import with_parameters

_ABOUT = """Recognise objects and their poses in photographs, and train networks that keep identity apart from pose.

\b
A GALLERY is a folder of known objects, from `gallery add`. It can be trained too.
A RUN is a folder with a trained model and its scores, from `train`.
"""
_JOBS = {
    "Recognise your own objects, with a gallery": ("gallery", "identify", "detect", "serve"),
    "Train a model": ("demo", "train", "finetune", "study", "paper"),
    "Use a trained model": ("predict", "retrieve", "embed"),
    "Take a gallery or a model to another machine": ("export",),
    "Measure a gallery or a model": ("evaluate", "score", "report", "neurons"),
    "Check and make datasets": ("inspect", "pairs", "prepare", "render", "motion", "cache"),
}


class _CommandsByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List each command with the whole first paragraph of its help."""
        for job, names in _JOBS.items():
            listed: dict[str, Any] = {}
            for name in names:
                inner = getattr(self.commands[name], "commands", {})
                listed |= {f"{name} {word}": one for word, one in inner.items()} or {name: self.commands[name]}
            with formatter.section(job):
                formatter.write_dl([(name, (one.help or "").partition("\n\n")[0]) for name, one in listed.items()])


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("discnn", version("discnn"))
        raise Exit


def new_program() -> Typer:
    app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    option = Option("--version", callback=_print_version, help="Show the version and exit.")

    @app.callback(cls=_CommandsByJob, help=_ABOUT, epilog="`discnn COMMAND --help` explains a command's options.")
    def program(version: Annotated[bool, option] = False) -> None: ...

    return app


def add_common_steps(app: Typer) -> None:
    """Have every command take ``--import``, tell a run from a gallery, and advise when memory or disk runs out."""
    for info in app.registered_commands:
        info.callback = info.callback and _with_common_steps(info.callback)
    for group in app.registered_groups:
        if group.typer_instance:
            add_common_steps(group.typer_instance)


def _with_common_steps(command: Callable[..., None]) -> Callable[..., None]:
    files = Option("--import", metavar="FILE.py", help="Run this first, to register a loss, backbone or reader.")
    option = Parameter("imports", Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[list[Path] | None, files])

    @wraps(command)
    def run(imports: list[Path] | None = None, **values: Any) -> None:
        with advice_on_shortage(values):
            check_kinds(command.__name__, values)
            if imports:
                from discnn.config.plugins import import_files

                import_files(imports)
            command(**values)

    return with_parameters(run, [*signature(command).parameters.values(), option])


def without_options(app: Typer) -> Typer:
    """A copy that can only list its commands. Building their options is a tenth of the time of ``--help``."""
    listing = copy(app)
    listing.registered_commands = []
    for command in filter(None, (info.callback for info in app.registered_commands)):
        listing.command(command.__name__, help=command.__doc__)(lambda: None)
    return listing
