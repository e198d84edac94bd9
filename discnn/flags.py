"""From a command line to settings."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from discnn.recipes import parse_assignments, resolve
from discnn.run import Run
from discnn.settings import Settings
from pairs.errors import InputError


def given_values(assignments: Iterable[str] | None, flags: Mapping[str, object]) -> dict[str, object]:
    """What flags and ``--set`` say. A flag that was not given is None."""
    given = {name: value for name, value in flags.items() if value is not None}
    assigned = parse_assignments(assignments or [])
    if twice := given.keys() & assigned.keys():
        raise InputError(f"'{min(twice)}' is given both as a flag and with --set. Keep one.")
    return given | assigned


def run_settings(
    source: Path, out: Path, recipe: str | None, given: Mapping[str, object], resume: bool, parent: Path | None
) -> Settings:
    """For ``train``, or with a ``parent`` for ``finetune``.

    A run that is resumed stands in for its recipe, so that its flags need not be typed again.
    """
    if resume and recipe is None and Run(out).config.exists():
        return Run.open(out).read_settings(**given, **({"start": str(parent.absolute())} if parent else {}))
    if parent is None:
        return resolve(recipe or "quick", **given)
    from discnn.transfer import finetune_settings  # imports torch

    return finetune_settings(parent, source, recipe, given)
