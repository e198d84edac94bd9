"""The distribution of each factor of a scene, from its defaults and a user's TOML file."""

import tomllib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pairs.errors import InputError, unknown
from pairs.io.tables import read_text

_MOST_BYTES = 10**6


class Factor(NamedTuple):
    """``default`` is written as in the file. A factor has ``choices``, or else is a number within ``limits``."""

    default: object
    choices: Sequence[str | int] = ()
    limits: tuple[float, float] = (0, 0)


class Distribution(NamedTuple):
    """``values`` with their ``weights``, or with no weights a uniform range between two values."""

    values: tuple[Any, ...]
    weights: tuple[float, ...] = ()

    def at(self, quantile: float) -> Any:
        if not self.weights:
            return round(self.values[0] + quantile * (self.values[1] - self.values[0]), 3)
        return self.values[np.searchsorted(np.cumsum(self.weights)[:-1], quantile * sum(self.weights), side="right")]


@dataclass(frozen=True)
class Factors:
    """``given[name]`` lists (other factor, its value, distribution). The last that applies takes ``name``'s place."""

    plain: dict[str, Distribution]
    given: dict[str, list[tuple[str, object, Distribution]]] = field(default_factory=dict)

    def of(self, name: str, drawn: Mapping[str, object]) -> Distribution:
        biased = [one for other, value, one in self.given.get(name, []) if drawn[other] == value]
        return biased[-1] if biased else self.plain[name]

    def draw(self, name: str, drawn: Mapping[str, object], key: Sequence[int]) -> Any:
        """Each factor has its own random stream, so that changing one leaves the others' values as they were."""
        return self.of(name, drawn).at(np.random.default_rng([*key, zlib.crc32(name.encode())]).random())

    def deal(self, name: str, drawn: Mapping[str, object], key: Sequence[int], index: int) -> Any:
        """Draw without replacement, and reshuffle when the values run out, so that equal weights give equal counts."""
        distribution = self.of(name, drawn)
        shuffles, place = divmod(index, cards := len(distribution.values))
        rng = np.random.default_rng([*key, zlib.crc32(name.encode()), shuffles])
        return distribution.at((rng.permutation(cards)[place] + rng.random()) / cards)


def read_file(file: Path | None, tables: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The file's ``tables``, each empty if it is absent."""
    text = "" if file is None else read_text(file, _MOST_BYTES + 1)
    if len(text) > _MOST_BYTES:
        raise InputError(f"{file} is over {_MOST_BYTES:,} characters, which is the limit for --factors.")
    try:
        found = _table(tomllib.loads(text), "the file", tables)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if loose := [name for name, value in found.items() if not isinstance(value, dict)]:
        raise InputError(f"{file}: {loose[0]} must be a table, which starts with the line [{loose[0]}].")
    return {name: found.get(name, {}) for name in tables}


def resolve(known: Mapping[str, Factor], asked: Mapping[str, Mapping[str, Any]]) -> Factors:
    """``known`` is in the order of drawing, and starts with category and pose."""
    written = {name: factor.default for name, factor in known.items()} | _table(asked["factors"], "[factors]", known)
    rules: list[tuple[str, object, object]] = []
    if cells := _table(asked["cells"], "[cells]", known["category"].choices):
        if written["category"] is not known["category"].default or written["pose"] is not known["pose"].default:
            raise InputError("[cells] already says which categories and poses occur. Take both out of [factors].")
        written["category"] = list(cells)
        rules += [("category", category, {"pose": poses}) for category, poses in cells.items()]
    discrete = [name for name, factor in known.items() if factor.choices]
    for other, cases in _table(asked["given"], "[given]", discrete).items():
        rules += [(other, *case) for case in _table(cases, f"[given.{other}]", known[other].choices).items()]
    factors = Factors({name: _distribution(name, known[name], written[name]) for name in known})
    for other, value, changes in rules:
        later = list(known)[list(known).index(other) + 1 :]
        for name, one in _table(changes, f"[given.{other}.{value}]", later).items():
            factors.given.setdefault(name, []).append((other, value, _distribution(name, known[name], one)))
    return factors


def _choice(text: object, where: str, choices: Sequence[Any] | Mapping[str, Any]) -> Any:
    exact, folded = {str(one): one for one in choices}, {str(one).casefold(): one for one in choices}
    found = exact.get(str(text), folded.get(str(text).strip().casefold()))
    if found is None:
        raise unknown(f"name in {where}:", str(text), exact)
    return found


def _table(written: object, where: str, keys: Sequence[Any] | Mapping[str, Any]) -> dict[Any, Any]:
    if not isinstance(written, Mapping):
        raise InputError(f"{where} must be a table of names and values.")
    table = {_choice(key, where, keys): value for key, value in written.items()}
    if len(table) < len(written):
        raise InputError(f"{where} has one name twice, in different letter case. Keep one.")
    return table


def _is_within(value: object, low: float, high: float) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and low <= value <= high


def _distribution(name: str, factor: Factor, written: object) -> Distribution:
    """From one value, a list of equally likely ones, ``{ value = weight }``, or ``{ from = 1, to = 2 }``."""
    listed = list(written) if isinstance(written, list | tuple) else [written]
    ends = {str(key).lower(): value for key, value in written.items()} if isinstance(written, dict) else {}
    is_range = set(ends) == {"from", "to"}
    if not factor.choices:
        values, (low, high) = [ends["from"], ends["to"]] if is_range else listed, factor.limits
        if not values or not all(_is_within(value, low, high) for value in values):
            raise InputError(f"{name} takes numbers from {low:g} to {high:g}: one, a list, or {{ from = , to = }}.")
        return Distribution(tuple(values), () if is_range else (1,) * len(values))
    if is_range:
        first, last = (list(factor.choices).index(_choice(ends[end], name, factor.choices)) for end in ("from", "to"))
        weights = dict.fromkeys(factor.choices[first : last + 1], 1)
    elif isinstance(written, dict):
        weights = _table(written, name, factor.choices)
    else:
        chosen = [_choice(value, name, factor.choices) for value in listed]
        weights = {value: chosen.count(value) for value in dict.fromkeys(chosen)}
    if not all(_is_within(weight, 0, 1e9) for weight in weights.values()) or not sum(weights.values()):
        raise InputError(f"{name} needs at least one value, and weights that are numbers from 0 up.")
    weights = {value: weight for value, weight in weights.items() if weight}
    return Distribution(tuple(weights), tuple(weights.values()))
