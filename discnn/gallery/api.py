"""``discnn.Gallery``: known objects in a folder, and the answer for a new photograph."""

import io
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted
from PIL import Image

from discnn.gallery import adding, calibration, export, models, sources, storage
from discnn.gallery.calibration import Calibration
from discnn.gallery.incoming import Incoming
from discnn.gallery.names import Names
from discnn.gallery.ranking import COMPARED, Candidate
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.sources import One, Picture
from discnn.gallery.storage import MODEL, Store, View, transaction
from pairs.errors import InputError
from pairs.io.progress import warn
from pairs.media import is_image
from pairs.rotations import to_quaternions

MOST_CANDIDATES = 100
_WIDEST_MARGIN = 0.5
Answer = dict[str, Any]


class Gallery:
    """Known objects, by one or more views each. It needs no training, and threads and processes can share it.

    Args:
        folder: the gallery. Unless ``create`` is false, a new or empty folder becomes one.
        model: a Hugging Face or timm name, or a run. The first ``add`` copies it into the gallery, and after that it
            can be left out. The default is SigLIP.

    Example::

        gallery = discnn.Gallery("shop")
        gallery.add("studio/")
        gallery.identify("photograph.jpg")[0]["object"]
    """

    def __init__(self, folder: str | Path, model: str | Path | None = None, *, create: bool = True) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._model = None if model is None else models.choose(model)
        self._recognizer = Recognizer()
        self._has_warned = False
        if create:
            storage.create(self.folder)
        with transaction(self.folder) as store:
            self._check_model(store)

    def add(
        self,
        source: One | pd.DataFrame,
        object: str | None = None,
        *,
        up: str | None = None,
        format: str | None = None,
        columns: Iterable[str] = (),
    ) -> dict[str, Any]:
        """Add views, all or none.

        Args:
            source: an image, a video, a mesh, a folder of them, a manifest (a file or a DataFrame), or an image in
                memory. The object is the nearest part of a file's path that names a thing: ``milk`` for ``milk.jpg``
                and for ``milk/images/front.jpg``.
            object: one name for all that ``source`` holds.
            up: the meshes' up axis, such as ``z``. The default is y for OBJ and glTF, and else z.
            format: the source's format, if it is not to be recognised. With ``images``, each file is an object.
            columns: a manifest's own names for columns, such as ``["object=SKU"]``.

        Returns:
            How many views were ``added``, were ``already_there``, and ``replaced`` a stored one because they bring
            another orientation or mask. The names of the ``new_objects``, and of the ``extended_objects`` that were
            there before and got more views.
        """
        incoming = Incoming(source, object, up, format, columns)
        with transaction(self.folder, write=True) as store:
            self._check_model(store)
            if not store.setting("model"):
                model = self._model or models.choose(models.DEFAULT)
                store.write_file(MODEL, models.as_onnx(model))
                store.set("model", {"name": sources.printable(model.name), "identity": model.identity})
            return adding.add_views(store, self._recognizer, incoming.arrivals(store))

    def remove(self, *objects: str) -> None:
        """Remove objects with all their views. If one of them is not there, none is removed."""
        with transaction(self.folder, write=True) as store:
            known = store.objects()
            names = Names(known)
            for name in dict.fromkeys(map(sources.object_name, objects)):
                if (found := names.find(name)) is None:
                    hint = "".join(f" Did you mean '{close}'?" for close in get_close_matches(name, known, n=1))
                    raise InputError(f"{self.folder} has no object '{name}', so nothing was removed.{hint}")
                store.remove(found)
            if store.is_empty:
                store.set("calibration", None)

    def identify(
        self, images: One | Picture | pd.DataFrame | Iterable[One | Picture], k: int = 5, *, points: bool = False
    ) -> list[Answer]:
        """Say which object each image shows.

        Args:
            images: an image (a path, a PIL image or a uint8 array), a video, a folder, a manifest, or a list of these.
                An unreadable file is an error if it is named itself, and a warning in a folder or manifest.
            k: how many candidates to list. It does not change the answer.
            points: give each candidate what matched, as ``points``: rows of x and y in the photograph and x and y in
                the view, each a share of the image's width or height. There are none if nothing matched as a whole.

        Returns:
            For each image: ``path`` (None for one in memory), ``object`` (always the best guess), ``category``,
            ``known`` (whether to trust it), ``confidence`` from 0 to 1, and ``candidates``, best first, each with
            ``object``, ``score``, ``view`` (for ``thumbnail``) and that view's ``source``. If the object's views
            have orientations, also ``rotation`` as ``[qw, qx, qy, qz]``, from object to camera.
        """
        is_one = isinstance(images, str | Path | Image.Image | Picture | pd.DataFrame) or not np.iterable(images)
        answers = []
        for one in [images] if is_one or getattr(images, "ndim", 4) != 4 else images:  # type: ignore[union-attr]
            if isinstance(one, str | Path) and is_image(str(one)) and not Path(one).is_dir():
                answers.append({"path": str(one)} | self._answer(sources.as_picture(one), k, points))
            elif isinstance(one, str | Path | pd.DataFrame):
                answers += [answer for *_, answer in self.identify_rows(sources.read_photographs(one), k, points)]
            else:
                answers.append({"path": None} | self._answer(sources.as_picture(one), k, points))  # type: ignore[arg-type]
        return answers

    def identify_rows(
        self, manifest: pd.DataFrame, k: int = 5, points: bool = False
    ) -> Iterator[tuple[int, Picture, Answer]]:
        """``identify`` for a manifest, as it goes: each readable row's position, its picture and its answer."""
        where = sources.addresses(manifest)
        for row, picture in sources.pictures(manifest, "Identifying"):
            yield row, picture, where[row] | self._answer(picture, k, points)

    def read_labelled(self, photographs: str | Path | pd.DataFrame) -> pd.DataFrame:
        """Read labelled photographs as ``add`` reads views. Gives a manifest with the column ``in_gallery``."""
        table, known = sources.read_labelled(photographs), self.objects()
        names = sources.names_of(table)
        table["object"] = list(map(Names(known).match(names).get, names))
        return table.assign(in_gallery=table["object"].isin(list(known)))

    def has_view(self, object: str, picture: Picture) -> bool:
        """Whether this very picture is one of the object's views, and so is no test of the gallery."""
        with transaction(self.folder) as store:
            return store.has_view(object, sources.digest(picture))

    def calibrate(self, photographs: str | Path | pd.DataFrame, precision: float = 0.98) -> dict[str, Any]:
        """Fit ``known`` and ``confidence`` so that ``precision`` of the known answers are right. It adds no views.

        ``photographs`` are labelled as views are. Those of objects that are not in the gallery should be refused.
        Returns what the fit gives on these photographs, which flatters it a little.
        """
        fewest, table = calibration.fewest_photographs(precision), self.read_labelled(photographs)
        with transaction(self.folder) as store:
            changes, rows = store.setting("changes"), []
            for row, picture in sources.pictures(table, "Calibrating"):
                if not store.has_view(name := table["object"].iloc[row], sources.digest(picture)):
                    best, margin = _best(self._recognizer.candidates(store, picture, 1))
                    rows.append((best.familiarity, margin, best.view.object == name, table["in_gallery"].iloc[row]))
        if len(rows) < fewest:
            raise InputError(
                f"{len(rows)} photographs are too few for a precision of {precision}. It takes at least {fewest}, and "
                f"better {3 * fewest}, that are not views in the gallery. The gallery is unchanged."
            )
        familiarity, margins, right, in_gallery = map(np.array, zip(*rows, strict=True))
        fitted = calibration.fit(familiarity, margins, right, precision)
        known = fitted.confidence(familiarity, margins) >= fitted.threshold
        if known.sum() < 3 * fewest:
            warn(f"{known.sum()} answered photographs are too few to be sure of {precision}. It takes {3 * fewest}.")
        with transaction(self.folder, write=True) as store:
            store.set("calibration", {"fit": fitted._asdict(), "precision": precision, "changes": changes})
        return {
            "photographs": len(rows),
            "strangers": int((~in_gallery).sum()),
            "threshold": fitted.threshold,
            "answered": float(known[in_gallery].mean()),
            "precision": float(right[known].mean()),
        }

    def export(self, out: str | Path) -> dict[str, Any]:
        """Write a copy to a new folder, with ``requirements.txt`` for a machine without torch. It answers the same."""
        with transaction(self.folder) as store:
            self._recognizer.index(store)  # which refuses an empty gallery
            is_int8 = self._recognizer.encoder(store).about["int8"]
            export.export(store, Path(out).expanduser())
            return {**store.counts(), "weights": "int8" if is_int8 else "float32", "folder": str(out)}

    def summary(self) -> dict[str, Any]:
        """The numbers of ``objects`` and ``views``, the ``model``, the state of the ``calibration``, and ``names``."""
        with transaction(self.folder) as store:
            fitted = store.setting("calibration")
            state = "none" if not fitted else "stale" if fitted["changes"] != store.setting("changes") else "current"
            model = store.setting("model", {}).get("name")
            return {**store.counts(), "model": model, "calibration": state, "names": natsorted(store.objects())}

    def objects(self) -> dict[str, str | None]:
        """Each object's category."""
        with transaction(self.folder) as store:
            return dict(natsorted(store.objects().items()))

    def views(self, object: str | None = None) -> list[View]:
        """The views of one object or of all, in the order in which they were added."""
        with transaction(self.folder) as store:
            return store.views() if object is None else _views_of(store, [object])

    def thumbnail(self, view: int) -> Image.Image:
        """The whole image of a view, by its ``id``, at up to 256 pixels a side."""
        with transaction(self.folder) as store:
            return Image.open(io.BytesIO(store.part(store.view(view).id, "thumbnail")))

    def codes(self) -> np.ndarray:
        """The global codes, (rows, units) and read-only. A view's ``code`` is its row."""
        with transaction(self.folder) as store:
            return store.codes(check=True)

    def near_duplicates(self, least: float = 0.75, among: Iterable[str] | None = None) -> list[dict[str, Any]]:
        """Pairs of ``objects`` whose ``views`` have a ``similarity`` of at least ``least``, the most alike first.

        Each object's first view is searched for among the others, so the time grows with objects times views.
        ``among`` names the only objects to search for.
        """
        pairs: dict[frozenset[str], dict[str, Any]] = {}
        with transaction(self.folder) as store:
            index, codes = self._recognizer.index(store), store.codes()
            views = store.views() if among is None else _views_of(store, among)
            for view in {one.object: one for one in reversed(views) if one.code is not None}.values():
                for hit, *_ in index.search(codes[view.code].astype(np.float32), view.is_cut_out, COMPARED):
                    other = store.view_of_code(hit.row)
                    if other.object != view.object and hit.similarity >= least:
                        pair = {"objects": [view.object, other.object], "views": [view.id, other.id]}
                        pairs[frozenset([view.object, other.object])] = {**pair, "similarity": hit.similarity}
        return sorted(pairs.values(), key=lambda pair: -pair["similarity"])

    def _answer(self, picture: Picture, k: int, points: bool) -> Answer:
        if not 1 <= k <= MOST_CANDIDATES:
            raise InputError(f"-k must be from 1 to {MOST_CANDIDATES}, not {k}.")
        with transaction(self.folder) as store:
            candidates, fitted = self._recognizer.candidates(store, picture, k), self._calibration(store)
        best, margin = _best(candidates)
        confidence = float(fitted.confidence(best.familiarity, margin))
        listed = [
            {"object": one.view.object, "score": round(one.score, 5), "view": one.view.id, "source": one.view.source}
            | ({"points": one.points.astype(float).round(4).tolist()} if points else {})
            for one in candidates[:k]
        ]
        return {
            "object": best.view.object,
            "category": best.view.category,
            "known": confidence >= fitted.threshold,
            "confidence": confidence,
            "candidates": listed,
        } | ({} if best.rotation is None else {"rotation": to_quaternions(best.rotation[None])[0].round(6).tolist()})

    def _calibration(self, store: Store) -> Calibration:
        if not (stored := store.setting("calibration")):
            return Calibration()
        if stored["changes"] != store.setting("changes") and not self._has_warned:
            self._has_warned = True
            warn(f"The calibration of {self.folder} is stale: views have changed since. Run gallery calibrate again.")
        return Calibration(**stored["fit"])

    def _check_model(self, store: Store) -> None:
        if (own := store.setting("model")) and self._model and self._model.identity != own["identity"]:
            raise InputError(
                f"{self.folder} holds codes of the model {own['name']} as it was then, and cannot mix them with codes "
                f"of {self._model.name}. Leave out --model, or make a new gallery."
            )


def _views_of(store: Store, objects: Iterable[str]) -> list[View]:
    """Names are only looked up among all the gallery's if they are not spelled as stored."""
    names = cache(lambda: Names(store.objects()))
    return [view for name in objects for view in store.views(name) or store.views(names().find(name) or name)]


def _best(candidates: list[Candidate]) -> tuple[Candidate, float]:
    """The first candidate, and its margin over the second."""
    best, *others = candidates
    return best, min([_WIDEST_MARGIN, *(best.score - other.score for other in others)])
