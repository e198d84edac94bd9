"""Recipes: named TOML files of settings, and how flags are laid over them."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from discnn.methods import METHODS
from discnn.settings import SECTION_OF, Settings
from pairs.errors import InputError, unknown
from pairs.table import read_text

_FOLDER = Path(__file__).parent
RECIPES = sorted(path.stem for path in _FOLDER.glob("*.toml"))
# What a run's config.toml holds besides settings. It can therefore serve as a recipe.
_RECORDS = ("format_version", "source", "versions")


def resolve(recipe: str | Path = "quick", /, **overrides: object) -> Settings:
    """A recipe's settings with ``overrides`` on top: ``resolve("quick", method="baseline", lr=0.1)``."""
    asked = flatten(overrides, "the options")
    files = _chain(str(recipe))
    methods = [flat["method"] for flat in [*(flat for flat, _ in files), asked] if "method" in flat]
    method = str(methods[-1]).lower() if methods else Settings().method
    values: dict[str, object] = {}
    layers = [part for flat, own in files for part in (flat, own.get(method, changes_for_method(flat, method)))]
    for layer in [*layers, asked]:
        if layer.get("steps") is not None or layer.get("epochs") is not None:
            values.update(steps=None, epochs=None)
        values.update(layer)
    return validate(values | {"method": method, "recipe": Path(recipe).stem})


def changes_for_method(stored: Mapping[str, object], method: str) -> dict[str, object]:
    """What a run's built-in recipe sets otherwise for ``method``. Values that the user chose stay."""
    recipe, own_method = str(stored.get("recipe")), stored.get("method")
    if recipe not in RECIPES or own_method not in METHODS or method == own_method:
        return {}
    old, new = (resolve(recipe, method=one).flat() for one in (own_method, method))
    return {name: value for name, value in new.items() if value != old[name] == stored.get(name)}


def validate(values: Mapping[str, object]) -> Settings:
    """Settings from leaves by name."""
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
        raise InputError(f"Setting {name}={first['input']}: {first['msg'].removeprefix('Value error, ')}") from None
    if (settings.train.steps is None) == (settings.train.epochs is None):
        raise InputError("Give the length of training with either --steps or --epochs, and not both.")
    return settings


def parse_assignments(assignments: Iterable[str]) -> dict[str, object]:
    """From ``KEY=VALUE`` strings. ``none`` clears a setting."""
    values: dict[str, object] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set {assignment}: write it as KEY=VALUE, as in --set lr=0.05.")
        values[key] = value
    return flatten(values, "--set")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _chain(recipe: str, folder: Path = Path(), below: tuple[Path, ...] = ()) -> list[tuple[dict, dict]]:
    """A recipe's settings and its settings by method, after those of the recipes that it builds on."""
    built_in = recipe.lower() in RECIPES
    path = (_FOLDER / f"{recipe.lower()}.toml" if built_in else folder / Path(recipe).expanduser()).resolve()
    if not path.is_file():
        raise unknown("recipe or recipe file", recipe, RECIPES)
    if path in below:
        raise InputError(f"{path} builds on itself. Change its 'base'.")
    tree = {key.lower(): value for key, value in read_toml(path).items()}
    base = tree.pop("base", None if built_in or "format_version" in tree else "quick")
    methods = tree.pop("methods", {})
    if not isinstance(methods, dict) or not all(isinstance(part, dict) for part in methods.values()):
        raise InputError(f"{path}: settings for one method go under a heading such as [methods.baseline].")
    if strange := methods.keys() - METHODS.keys():
        raise unknown(f"method in {path}", min(strange), METHODS)
    flat = flatten({key: value for key, value in tree.items() if key not in _RECORDS}, str(path))
    for name in ("test_instances", "start", "motion"):
        if flat.get(name):
            flat[name] = str(path.parent / str(flat[name]))
    own = flat, {method: flatten(part, str(path)) for method, part in methods.items()}
    return [*(_chain(str(base), path.parent, (*below, path)) if base else []), own]


def flatten(tree: Mapping[str, object], origin: str, prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            leaves = flatten(value, origin, f"{prefix}{key}.")
        else:
            section, _, name = f"{prefix}{key}".lower().replace("-", "_").rpartition(".")
            if name not in SECTION_OF:
                raise unknown(f"setting in {origin}:", name, SECTION_OF)
            if section and section != SECTION_OF[name]:
                home = f"under [{SECTION_OF[name]}]" if SECTION_OF[name] else "above the first heading"
                raise InputError(f"In {origin}, '{name}' belongs {home}, not under [{section}].")
            leaves = {name: None if str(value).lower() == "none" else value}
        if twice := leaves.keys() & flat.keys():
            raise InputError(f"In {origin}, '{min(twice)}' is set twice. Keep one.")
        flat |= leaves
    return flat
