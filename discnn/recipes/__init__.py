"""Recipes: named TOML files of settings, and how flags are laid over them."""

from collections.abc import Mapping
from pathlib import Path

from discnn.config.methods import METHODS
from discnn.config.overrides import flatten, validate
from discnn.config.settings import Settings
from pairs.errors import InputError, unknown
from pairs.io.tables import read_toml

_FOLDER = Path(__file__).parent
DEFAULT = "standard"
RECIPES = sorted(path.stem for path in _FOLDER.glob("*.toml"))
# What a run's config.toml holds besides settings. It can therefore serve as a recipe.
_RECORDS = ("format_version", "source", "versions")


def resolve(recipe: str | Path = DEFAULT, /, **overrides: object) -> Settings:
    """The settings of a recipe, with some changed.

    Args:
        recipe: A built-in recipe's name, a TOML file, or a run's ``config.toml``.
        overrides: Any setting by name.

    Example:
        >>> resolve("quick", method="baseline", lr=0.1, losses={"tie": 0.3})
    """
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
    """What a run's built-in recipe would change for another ``method``. Values that the user chose stay."""
    recipe, own_method = str(stored.get("recipe")), stored.get("method")
    if recipe not in RECIPES or own_method not in METHODS or method == own_method:
        return {}
    old, new = (resolve(recipe, method=one).flat() for one in (own_method, method))
    return {name: value for name, value in new.items() if value != old[name] == stored.get(name)}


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
    for name in ("test_instances", "start", "motion", "backgrounds"):
        if flat.get(name):
            flat[name] = str(path.parent / str(flat[name]))
    own = flat, {method: flatten(part, str(path)) for method, part in methods.items()}
    return [*(_chain(str(base), path.parent, (*below, path)) if base else []), own]
