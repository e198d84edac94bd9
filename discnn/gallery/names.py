"""Which of a gallery's objects a name means."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from pairs.errors import InputError, some
from pairs.readers.words import spelling


class Name(NamedTuple):
    """An object as a source calls it. Where two categories share a name, ``object`` is ``category/name``."""

    object: str
    category: str | None = None

    @property
    def bare(self) -> str:
        return self.object.removeprefix(f"{self.category}/") if self.category else self.object

    @property
    def full(self) -> str:
        return f"{self.category}/{self.bare}" if self.category else self.object


def _key(name: str) -> str:
    return "/".join(map(spelling, name.split("/")))


class Names:
    """A gallery's names, which match whatever their letter case, spaces, Unicode form and leading zeros."""

    def __init__(self, categories: Mapping[str, str | None]) -> None:
        self._categories = categories
        self._known_categories = {spelling(one) for one in categories.values() if one}
        self._by_key: dict[str, list[Name]] = defaultdict(list)
        for name in (Name(*item) for item in categories.items()):
            for key in {_key(name.bare), _key(name.full)}:
                self._by_key[key].append(name)

    def find(self, text: str) -> str | None:
        """The object that a user means by ``name`` or ``category/name``, if there is one."""
        return text if text in self._categories else _only(text, self._by_key.get(_key(text), []))

    def holder(self, text: str) -> str | None:
        """The object that has this very name. Unlike ``find``, it does not take ``cup`` for ``red/cup``."""
        alike = [one for one in self._by_key.get(_key(text), []) if _key(text) in (_key(one.object), _key(one.full))]
        return text if text in self._categories else _only(text, alike)

    def surely(self, label: Name) -> str | None:
        """The object of a stored label, unless there is doubt: another may have taken a removed one's name."""
        with suppress(InputError):
            if found := self.find(label.full) or self.find(label.bare):
                categories = {spelling(one) for one in (label.category, self._categories[found]) if one}
                return found if len(categories) < 2 else None
        return None

    def match(self, names: Iterable[Name], settled: Mapping[Name, str] | None = None) -> dict[Name, str]:
        """The gallery's name for each of one source's objects. One that it lacks gets a name that is free.

        ``settled`` holds those that are known to be in the gallery already.
        """
        names, found = list(dict.fromkeys(names)), dict(settled or {})
        for name in names:
            same_category = [one for one in self._by_key.get(_key(name.full), []) if name.category]
            if name not in found and (own := _only(name.full, same_category)):
                found[name] = own
        taken, new = set(found.values()), dict[str, str]()
        claims: dict[str, Name] = {}
        for name in (name for name in names if name not in found):
            if own := self._in_any_category(name, taken):
                if _key((other := claims.setdefault(own, name)).full) != _key(name.full):
                    raise InputError(
                        f"Both '{other.full}' and '{name.full}' may be the gallery's '{own}'. Rename the one that is "
                        "not, or give both one folder."
                    )
                found[name] = own
            else:
                is_free = _key(name.object) not in self._by_key
                found[name] = new.setdefault(_key(name.full), name.object if is_free else name.full)
        return found

    def _in_any_category(self, name: Name, taken: set[str]) -> str | None:
        """By its name alone, unless its category shows that it is another object."""
        if not name.category:
            return self.find(name.object)
        is_known = spelling(name.category) in self._known_categories
        alike = [one for one in self._by_key.get(_key(name.bare), []) if one.object not in taken]
        return _only(name.bare, [one for one in alike if not (one.category and is_known)])


def _only(text: str, alike: list[Name]) -> str | None:
    exact = [one for one in alike if text in (one.object, one.full)]
    if len(chosen := exact or alike) > 1:
        listed = some((repr(one.object) for one in chosen), 5)
        raise InputError(f"'{text}' may be any of the gallery's objects {listed}. Spell it as one of them.")
    return chosen[0].object if chosen else None
