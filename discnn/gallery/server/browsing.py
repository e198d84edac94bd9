"""Searching a gallery's catalogue, a page at a time."""

import json
import threading
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from natsort import natsorted, ns

from discnn.gallery.privacy import file_name
from discnn.gallery.storage import DATABASE, Store, transaction


class _Listing(NamedTuple):
    """Each object's ``texts`` to search in, in the order of their names, and the fields' commonest ``headers``."""

    texts: dict[str, str]
    headers: list[str]


class Catalogue:
    """Threads can share one. It reads all names and fields once for each state of the gallery."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._kept: tuple[object, _Listing] | None = None

    def search(self, query: str, offset: int, limit: int) -> dict[str, Any]:
        """The objects whose name, category and fields hold every word of ``query``. One of that very name is first."""
        wanted = _folded(query).split()
        with transaction(self._folder) as store:
            texts, headers = self._listing(store)
            names, start = list(texts), " ".join(wanted) + "\n"
            for word in set(wanted):
                names = [name for name in names if word in texts[name]]
            names.sort(key=lambda name: not texts[name].startswith(start))
            page = [product(store, name, most_views=1) for name in names[offset : offset + limit]]
        return {"total": len(names), "products": page, "headers": headers}

    def _listing(self, store: Store) -> _Listing:
        file = (self._folder / DATABASE).stat()  # a change of fields alone is not counted among the changes
        state = store.setting("changes"), file.st_ino, file.st_mtime_ns
        with self._lock:
            if self._kept is None or self._kept[0] != state:
                self._kept = state, _read(store)
            return self._kept[1]


def _read(store: Store) -> _Listing:
    categories = store.objects()
    fields = {name: json.loads(data) for name, data in store.object_parts("fields").items()}
    texts = {
        name: _folded("\n".join([name, categories[name] or "", *fields.get(name, {}).values()]))
        for name in natsorted(categories, alg=ns.IGNORECASE)
    }
    headers = Counter(header for own in fields.values() for header in own)
    return _Listing(texts, [header for header, _ in headers.most_common()])


def _folded(text: str) -> str:
    """Without letter case or accents, so that ``mjolk`` finds ``Mjölk``."""
    if text.isascii():
        return text.lower()
    return "".join(one for one in unicodedata.normalize("NFKD", text).casefold() if not unicodedata.combining(one))


def product(store: Store, name: str, most_views: int | None = None) -> dict[str, Any]:
    views = store.views(name)
    return {
        "object": name,
        "category": views[0].category if views else None,
        "fields": store.fields(name),
        "view_count": len(views),
        "views": [{"id": view.id, "source": file_name(view.source)} for view in views[:most_views]],
    }
