"""Parsing and validating the settings that flags, ``--set`` and recipe files give."""

from collections.abc import Iterable, Mapping

from pydantic import ValidationError

from discnn.config.settings import SECTION_OF, Settings
from pairs.errors import InputError, unknown

# The field's usual names for some settings. Stored files use the names on the right.
SYNONYMS = {
    "batch_size": "batch",
    "image_size": "size",
    "embedding_dim": "code_units",
    "logit_adjustment": "spare_unseen",
}
_LOSSES = "losses."


def validate(values: Mapping[str, object]) -> Settings:
    """Check a flat mapping, as ``flatten`` gives it, and make settings of it. A bad value is an ``InputError``."""
    stored = values.get("losses")
    losses = dict(stored) if isinstance(stored, dict) else {}
    losses |= {name.removeprefix(_LOSSES): value for name, value in values.items() if name.startswith(_LOSSES)}
    values = {name: value for name, value in values.items() if not name.startswith(_LOSSES)}
    values["losses"] = {name: weight for name, weight in losses.items() if weight is not None}
    lists = {
        name: [part.strip(" '\"") for part in str(value).strip("[]").split(",") if part.strip()]
        for name, value in values.items()
        if isinstance(value, str | int) and name in ("categories", "ilab_categories", "columns", "pooled_stages")
    }
    try:
        settings = Settings.of({**values, **lists})
    except ValidationError as error:
        first = error.errors()[0]
        name = next(part for part in first["loc"] if part in SECTION_OF)
        name += f".{first['loc'][-1]}" if name == "losses" else ""
        raise InputError(f"Setting {name}={first['input']}: {first['msg'].removeprefix('Value error, ')}") from None
    if (settings.train.steps is None) == (settings.train.epochs is None):
        raise InputError("Give the length of training with either --steps or --epochs, and not both.")
    return settings


def parse_assignments(assignments: Iterable[str]) -> dict[str, object]:
    """From ``KEY=VALUE`` strings. ``none`` clears a setting."""
    return flatten(split_assignments(assignments), "--set")


def split_assignments(assignments: Iterable[str]) -> dict[str, object]:
    values: dict[str, object] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set {assignment}: write it as KEY=VALUE, as in --set lr=0.05.")
        values[key] = value
    return values


def flatten(tree: Mapping[str, object], origin: str, prefix: str = "") -> dict[str, object]:
    """From nested tables to one value a setting. ``origin`` names the file or flag in messages.

    Example:
        >>> flatten({"train": {"lr": 0.1}, "losses": {"tie": 0, "spread": 1}}, "my.toml")
        {'lr': 0.1, 'tie_weight': 0, 'losses.spread': 1}
    """
    flat: dict[str, object] = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            leaves = flatten(value, origin, f"{prefix}{key}.")
        else:
            leaves = {_own_name(f"{prefix}{key}", origin): None if str(value).lower() == "none" else value}
        if twice := leaves.keys() & flat.keys():
            raise InputError(f"In {origin}, '{min(twice)}' is set twice. Keep one.")
        flat |= leaves
    return flat


def _own_name(key: str, origin: str) -> str:
    section, _, name = key.lower().replace("-", "_").rpartition(".")
    if section.rpartition(".")[2] == "losses":
        return f"{name}_weight" if f"{name}_weight" in SECTION_OF else _LOSSES + name
    name = SYNONYMS.get(name, name)
    if name == "losses":
        raise InputError(f"In {origin}, give each loss its weight by name, as in losses.spread=0.1.")
    if name not in SECTION_OF:
        raise unknown(f"setting in {origin}:", name, SECTION_OF)
    if section and section != SECTION_OF[name]:
        home = f"under [{SECTION_OF[name]}]" if SECTION_OF[name] else "above the first heading"
        raise InputError(f"In {origin}, '{name}' belongs {home}, not under [{section}].")
    return name


def given_values(assignments: Iterable[str] | None, flags: Mapping[str, object]) -> dict[str, object]:
    """What flags and ``--set`` say. A flag that was not given is None."""
    given = {name: value for name, value in flags.items() if value is not None}
    assigned = parse_assignments(assignments or [])
    if twice := given.keys() & assigned.keys():
        raise InputError(f"'{min(twice)}' is given both as a flag and with --set. Keep one.")
    return given | assigned
