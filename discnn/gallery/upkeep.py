"""Removing, renaming and merging a gallery's objects, and removing single views."""

from collections.abc import Iterable
from difflib import get_close_matches

from discnn.gallery import adding
from discnn.gallery.names import Name, Names
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.sources import object_name
from discnn.gallery.storage import Store
from pairs.errors import InputError


def existing(store: Store, names: Iterable[str], outcome: str = "") -> list[str]:
    """The objects that a user means, as the gallery spells them. One that is not there is an error."""
    names, found = list(map(object_name, names)), []
    if all(map(store.has_object, names)):
        return names
    spellings = Names(known := store.objects())
    for name in names:
        if (own := spellings.find(name)) is None:
            hint = "".join(f" Did you mean '{close}'?" for close in get_close_matches(name, known, n=1))
            raise InputError(f"{store.folder} has no object '{name}'{outcome}.{hint}")
        found.append(own)
    return found


def remove(store: Store, recognizer: Recognizer, objects: Iterable[str], views: Iterable[int]) -> None:
    """An object goes with its last view."""
    objects, single = existing(store, objects, ", so nothing was removed"), [store.view(id) for id in set(views)]
    for view in single:
        store.remove_view(view.id)
    reduced = {view.object for view in single}
    for name in {*objects, *(name for name in reduced if not store.views(name))}:
        store.remove(name)
    adding.embed_uncovered(store, recognizer, reduced)


def rename(store: Store, old: str, new: str) -> dict[str, object]:
    """Returns what ``Gallery.rename`` does."""
    [old], new, others = existing(store, [old]), object_name(new), store.objects()
    category = others.pop(old)
    if (into := Names(others).holder(new)) is None:
        store.rename({old: Name(new, category)})
        return {"object": new, "merged": False}
    store.rename({old: Name(into, others[into] or category)})
    return {"object": into, "merged": True}
