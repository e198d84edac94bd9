"""A study's plan: a recipe, what is fixed, and what varies."""

import hashlib
import itertools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from discnn.config.overrides import flatten, parse_assignments
from discnn.recipes import RECIPES
from pairs.errors import InputError, unknown
from pairs.io.tables import read_toml

MAX_RUNS = 10_000
# In place of a list for ``seen``: the source's own levels of diversity.
LEVELS = "levels"
_FOLDER = Path(__file__).parent
STUDIES = sorted(path.stem for path in _FOLDER.glob("*.toml"))

Scalar = bool | int | float | str
# A value of one setting, or a table with a ``name`` and several settings.
Choice = Scalar | dict[str, Scalar | list[Scalar]]


class Case(NamedTuple):
    """One combination. ``labels`` names its choice for each thing varied."""

    labels: dict[str, Scalar]
    settings: dict[str, object]

    def folder_name(self, seed: int | str) -> str:
        name = "_".join(f"{key}-{value}" for key, value in self.labels.items())
        plain = re.sub(r"[^\w.-]+", "-", name).lower()[:120]
        # Two names that differ only in what a folder name cannot hold must not share a folder.
        mark = "" if plain == name else "-" + hashlib.sha256(name.encode()).hexdigest()[:6]
        return f"{plain}{mark}_seed-{seed}"


class Plan(BaseModel):
    """Differences are taken along the first key of ``vary``, and the last is the plots' horizontal axis."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    title: str = "Study"
    about: str = ""
    recipe: str = "quick"
    seeds: Annotated[int, Field(ge=1)] = 3
    metrics: list[str] = []
    set: dict[str, object] = {}
    pretrain: dict[str, object] = {}
    # How many seeds some named tables of ``vary`` get, where that is more than ``seeds``.
    more_seeds: dict[str, int] = {}
    vary: dict[str, Annotated[list[Choice], Field(min_length=1)] | Scalar]

    def changed(
        self, recipe: str | None, seeds: int | None, fixed: Iterable[str], varied: Iterable[str], **flags: object
    ) -> "Plan":
        """The plan with command-line overrides applied. A setting that is fixed there is no longer varied."""
        given = {name: value for name, value in flags.items() if value is not None} | parse_assignments(fixed)
        lists = {}
        for assignment in varied:
            key, _, values = assignment.partition("=")
            lists[key.strip().lower()] = self._chosen(key.strip().lower(), values)
        own = flatten(self.set, "the study's [set]")
        if given.keys() & {"steps", "epochs"}:
            own = {name: value for name, value in own.items() if name not in ("steps", "epochs")}
        changes = {
            "recipe": recipe or self.recipe,
            "seeds": self.seeds if seeds is None else seeds,
            "more_seeds": self.more_seeds if seeds is None else {},
            "set": {name: value for name, value in (own | given).items() if name not in lists},
            "vary": {name: values for name, values in self.vary.items() if name not in given} | lists,
        }
        return _validated(self.model_dump() | changes, "the study's options")

    def pretrained_with(self, assignments: Iterable[str], steps: int | None) -> "Plan":
        """The plan with command-line overrides applied to its pretraining runs."""
        given = parse_assignments(assignments)
        length = {} if steps is None or "epochs" in given else {"steps": steps}
        return self.model_copy(update={"pretrain": flatten(self.pretrain, "the study's [pretrain]") | length | given})

    def _chosen(self, key: str, text: str) -> list[Choice]:
        """A named table of the plan can be picked by its name. Semicolons separate values that hold commas."""
        own = self.vary.get(key)
        named = {str(c.get("name")): c for c in own if isinstance(c, dict)} if isinstance(own, list) else {}
        return [
            named.get(part, _number(part))
            for part in map(str.strip, text.split(";" if ";" in text or ":" in text else ","))
            if part
        ]

    @property
    def most_seeds(self) -> int:
        return max([self.seeds, *self.more_seeds.values()])

    def seeds_of(self, case: Case) -> int:
        return max(self.seeds, *(self.more_seeds.get(str(label), 0) for label in case.labels.values()))

    def cases(self) -> list[Case]:
        """Every combination. The first key changes fastest, so that compared runs are trained one after the other."""
        options = {key: values if isinstance(values, list) else [values] for key, values in self.vary.items()}
        count = self.most_seeds
        for key, values in options.items():
            count *= len(values)
            if len({str(_label(key, value)) for value in values}) < len(values):
                raise InputError(f"The study lists a value of '{key}' twice. Keep one.")
        if count > MAX_RUNS:
            raise InputError(f"The study has {count:,} runs, and the limit is {MAX_RUNS:,}. Vary less.")
        cases = []
        for backwards in itertools.product(*reversed(options.values())):
            chosen = dict(zip(options, reversed(backwards), strict=True))
            settings = flatten(self.set, "the study's [set]")
            for key, value in chosen.items():
                own = {k: v for k, v in value.items() if k != "name"} if isinstance(value, dict) else {key: value}
                settings |= flatten(own, "the study's [vary]")
            if settings.keys() & {"seed", "recipe"}:
                raise InputError("A study sets its own seeds and has one recipe. Use 'seeds' and 'recipe' at its top.")
            cases.append(Case({key: _label(key, value) for key, value in chosen.items()}, settings))
        return cases


def read_plan(name: str | Path) -> Plan:
    path = _FOLDER / f"{str(name).lower()}.toml" if str(name).lower() in STUDIES else Path(name)
    if not path.is_file():
        raise unknown("study or study file", str(name), STUDIES)
    plan = _validated({"title": path.stem} | {key.lower(): value for key, value in read_toml(path).items()}, str(path))
    recipe = plan.recipe if plan.recipe.lower() in RECIPES else str(path.parent / plan.recipe)
    return plan.model_copy(update={"recipe": recipe, "vary": {key.lower(): value for key, value in plan.vary.items()}})


def _validated(values: dict[str, object], origin: str) -> Plan:
    try:
        return Plan.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"In {origin}, '{'.'.join(map(str, first['loc'][:2]))}': {first['msg']}. A study has title, about, "
            "recipe, seeds, metrics, [set] and [pretrain] tables of settings, and a [vary] table of lists."
        ) from None


def _label(key: str, value: Choice) -> Scalar:
    label = value.get("name") if isinstance(value, dict) else value
    if label is None or isinstance(label, list):
        raise InputError(f"Each table in the study's list for '{key}' needs a name.")
    return label


def _number(text: str) -> Scalar:
    """A number or a truth value as TOML would read it, so that the case gets the same name either way."""
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    if re.fullmatch(r"-?\d*\.?\d+(e-?\d+)?", text):
        return float(text)
    return {"true": True, "false": False}.get(text.lower(), text)
