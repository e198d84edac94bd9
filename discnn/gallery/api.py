"""``discnn.Gallery``: known objects in a folder, and the answer for a new photograph."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted
from PIL import Image

from discnn.gallery import (
    adding,
    creating,
    detecting,
    detection_evaluation,
    evaluation,
    export,
    frames,
    identifying,
    labelled,
    sources,
    upkeep,
)
from discnn.gallery.answers import Answer, Detections
from discnn.gallery.cameras import GivenIntrinsics
from discnn.gallery.copying import Copy
from discnn.gallery.frames import Images
from discnn.gallery.incoming import Incoming
from discnn.gallery.names import Names
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import MODEL, Store, View, is_gallery, transaction
from discnn.models import choice
from pairs.cpus import map_on_cores
from pairs.errors import InputError
from pairs.images import Picture
from pairs.io.progress import warn
from pairs.io.tables import offering_encodings
from pairs.readers.options import Options

MOST_CANDIDATES = 100
_MOST_ALIKE = 5  # near-duplicates of one object, with itself


class Gallery:
    """Known objects, by one or more views each. It needs no training, and threads and processes can share it.

    Args:
        folder: the gallery. Unless ``create`` is false, a new or empty folder becomes one.
        model: a Hugging Face or timm name, or a run. The first ``add`` copies it into the gallery, and after that it
            can be left out. The default is SigLIP.

    Example::

        gallery = discnn.Gallery("shop")
        gallery.add("studio/")
        gallery.identify("photograph.jpg")[0].object
    """

    def __init__(self, folder: str | Path, model: str | Path | None = None, *, create: bool = True) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._model = None if model is None else choice.choose(model)
        self._recognizer = Recognizer()
        self._has_warned = False
        if create:
            creating.create(self.folder)
        with transaction(self.folder) as store:
            self._check_model(store)

    def __len__(self) -> int:
        """The number of objects."""
        with transaction(self.folder) as store:
            return store.counts()["objects"]

    def __bool__(self) -> bool:
        """True even with no objects, as an open file is."""
        return True

    def __contains__(self, object: object) -> bool:
        return isinstance(object, str) and bool(self.views(object))

    def __iter__(self) -> Iterator[str]:
        return iter(self.objects())

    def __repr__(self) -> str:
        about = self.summary()
        return f"<Gallery {self.folder}: {about['objects']} objects, {about['views']} views, model {about['model']}>"

    def add(
        self,
        source: "Images | Gallery",
        object: str | None = None,
        *,
        up: str | None = None,
        symmetry: str | None = None,
        format: str | None = None,
        columns: Iterable[str] = (),
        encoding: str | None = None,
        replace: bool = False,
        paths: bool = True,
    ) -> dict[str, Any]:
        """Add views, all or none.

        Args:
            source: an image, a video, a mesh, a folder of them, a manifest (CSV, XLSX or a DataFrame), another
                gallery, an image in memory, or a list of these. The object is the nearest part of a file's path that
                names a thing: ``milk`` for ``milk.jpg`` and for ``milk/images/front.jpg``. A manifest's other columns
                become the objects' ``fields``.
            object: one name for all that ``source`` holds.
            up: the meshes' up axis, such as ``z``. The default is y for OBJ and glTF, and else z.
            symmetry: the turns that leave the meshes looking the same, in their files' axes, such as ``z:4``, or
                ``none``. The default is what a manifest or a BOP dataset says, or else what their shape shows.
            format: the source's format, if it is not to be recognised. With ``images``, each file is an object.
            columns: a manifest's own names for columns, such as ``["object=SKU"]``.
            encoding: that of a CSV file which is not Unicode, such as ``cp1252``.
            replace: the objects that ``source`` has views of lose their other views.
            paths: if false, a file's views get only its name as their ``source``, which suits a temporary file.

        Returns:
            How many views were ``added``, were ``already_there``, ``replaced`` a stored one, or were ``removed`` with
            none in their place. The names of the ``new_objects``, of the ``extended_objects`` that were there before
            and got new views, and of the ``updated_objects`` whose fields or category changed.
        """

        def opened(one: Any) -> Incoming | Copy:
            one = one.folder if isinstance(one, Gallery) else one
            folder = Path(one).expanduser() if isinstance(one, str | Path) else self.folder
            if not is_gallery(folder) or folder.samefile(self.folder):
                return Incoming(one, object, up, format, columns, encoding, symmetry, paths)
            if object is not None or up or symmetry or format or columns or encoding:
                raise InputError(f"{one} is a gallery, which is added as it is. Only --model and --replace apply.")
            return Copy(folder)

        if not (incoming := list(map(opened, [source] if isinstance(source, Gallery) else frames.each(source)))):
            raise InputError("The list of sources is empty.")
        with self._changing("add") as store:
            self._check_model(store)
            if not store.setting("model"):
                model = self._model or choice.choose(choice.DEFAULT)
                store.write_file(MODEL, choice.as_onnx(model))
                store.set("model", {"name": sources.printable(model.name), "identity": model.identity})
            return adding.add(store, self._recognizer, incoming, replace)

    def remove(self, *objects: str, views: Iterable[int] = ()) -> None:
        """Remove objects with all their views, and single ``views`` by their ids. An object goes with its last view.

        If one of them is not there, none is removed.
        """
        with self._changing("remove") as store:
            upkeep.remove(store, self._recognizer, objects, views)

    def rename(self, old: str, new: str) -> dict[str, Any]:
        """Give an object another name. If the gallery has an object of that name, the two are merged.

        Returns the ``object`` as it is now spelled, and whether it was ``merged``.
        """
        with self._changing("rename") as store:
            return upkeep.rename(store, old, new)

    def undo(self) -> str:
        """Take back the last change, whichever it was, and return its name, such as ``add``. Only one is kept."""
        with transaction(self.folder, write=True) as store:
            return store.undo()

    def train(
        self,
        *,
        backgrounds: str | Path | None = None,
        photos: str | Path | None = None,
        recipe: str | Path | None = None,
        resume: bool = False,
        **settings: object,
    ) -> dict[str, Any]:
        """Train heads on synthetic scenes of the objects, so that ``detect`` works and ``identify`` gains.

        Args:
            backgrounds: a folder of photographs of places that show none of the objects.
            photos: labelled photographs to train on too, as for ``evaluate``.
            recipe: a TOML file of settings, such as an earlier training's ``config.toml``.
            resume: go on with a training that was stopped.
            settings: any setting by name, such as ``seed=1``.

        Returns:
            The numbers of ``objects`` and ``scenes``, the ``heads``, the last ``losses``, and the ``run``'s folder.
        """
        if find_spec("torch") is None:
            raise InputError("Training needs torch. Install discnn with its dependencies.")
        from discnn.gallery.training import train

        given = {
            name: path for name, path in {"backgrounds": backgrounds, "photos": photos}.items() if path is not None
        }
        return train(self.folder, self._recognizer, recipe, given | settings, resume)

    def identify(
        self,
        images: Images,
        k: int = 5,
        *,
        points: bool = False,
        intrinsics: GivenIntrinsics = None,
        fps: float | None = None,
    ) -> list[Answer]:
        """Say which object each image shows.

        Args:
            images: an image (a path, a PIL image or a uint8 array), a video, a folder, a manifest, or a list of these.
                An unreadable file is an error if it is named itself, and a warning in a folder or manifest.
            k: how many candidates to list. It does not change the answer.
            points: give each candidate its verified keypoints.
            intrinsics: the camera's, as for ``detect``.
            fps: how many frames of each second of a video to answer for. The default is 24 frames in all.
        """
        return [answer for _, answer in self.identify_each(images, k, points=points, intrinsics=intrinsics, fps=fps)]

    def identify_each(
        self,
        images: Images,
        k: int = 5,
        *,
        points: bool = False,
        intrinsics: GivenIntrinsics = None,
        fps: float | None = None,
    ) -> Iterator[tuple[Picture, Answer]]:
        """``identify`` as it goes: each readable image's picture, and its answer. It reads a few images ahead."""
        if not 1 <= k <= MOST_CANDIDATES:
            raise InputError(f"-k must be from 1 to {MOST_CANDIDATES}, not {k}.")
        with transaction(self.folder) as store:
            if _calibration_state(store) == "stale" and not self._has_warned:
                self._has_warned = True
                warn(f"The calibration of {self.folder} is stale, so its precision may not hold. Calibrate it again.")
            yield from identifying.identify_each(store, self._recognizer, images, k, points, intrinsics, fps)

    def detect(self, images: Images, intrinsics: GivenIntrinsics = None, fps: float | None = None) -> list[Detections]:
        """Find, name and count the objects in each image. The gallery must have been trained.

        Args:
            images: as for ``identify``.
            intrinsics: fx, fy, cx and cy in the upright image's pixels, a 3 x 3 camera matrix, or an OpenCV or ROS
                calibration file. With them, an object that has a mesh gets a ``pose``. The default is what a manifest
                or a BOP dataset gives, and ``"none"`` leaves those out.
            fps: how many frames of each second of a video to look at.
        """
        return list(self.detect_each(images, intrinsics, fps))

    def detect_each(
        self, images: Images, intrinsics: GivenIntrinsics = None, fps: float | None = None
    ) -> Iterator[Detections]:
        """``detect`` as it goes. A video's frames come when all are done, since each helps to name the others."""
        with transaction(self.folder) as store:
            yield from detecting.detect_each(store, self._recognizer, images, intrinsics, fps)

    def embed(self, images: Images) -> np.ndarray:
        """The embeddings of what ``identify`` takes, as float32 (images, units) of length 1, in its answers' order."""
        with transaction(self.folder) as store:
            found = map_on_cores(lambda one: self._recognizer.features(store, one[1]), frames.photographs(images))
            return np.array([features.embedding for _, features in found])

    def evaluate(
        self,
        photographs: str | Path | pd.DataFrame,
        *,
        detect: bool = False,
        intrinsics: GivenIntrinsics = None,
        format: str | None = None,
        columns: Iterable[str] = (),
        encoding: str | None = None,
    ) -> Any:
        """Score the gallery on labelled photographs, which are read as ``add`` reads views. It does not change.

        Photographs of objects that are not in the gallery should be refused. With ``detect``, the photographs are
        whole scenes (a manifest with boxes, COCO JSON or a BOP dataset), and ``intrinsics`` are as for ``detect``.
        Returns the keys of ``evaluate --json``, as an ``Evaluation`` or a ``DetectionEvaluation``.
        """
        if detect:
            options = Options(columns=tuple(columns), encoding=encoding)
            with transaction(self.folder) as store:
                return detection_evaluation.evaluate(store, self._recognizer, photographs, intrinsics, format, options)
        if intrinsics is not None:
            raise InputError("--intrinsics is for scoring whole scenes. Add --detect, or leave it out.")
        with offering_encodings():
            table = sources.read_labelled(photographs, format=format, columns=columns, encoding=encoding)
        with transaction(self.folder) as store:
            return evaluation.evaluate(store, self._recognizer, table)

    def calibrate(
        self,
        photographs: str | Path | pd.DataFrame,
        precision: float = 0.98,
        *,
        force: bool = False,
        format: str | None = None,
        columns: Iterable[str] = (),
        encoding: str | None = None,
    ) -> dict[str, Any]:
        """Set the threshold of ``known`` so that ``precision`` of the known answers to new photographs are right.

        ``photographs`` are as for ``evaluate``. They become no views, but the gallery keeps them, and refits the
        threshold whenever it changes. A threshold that answers under a tenth of them is refused, unless ``force``.
        Returns the ``threshold``, and what it gives on these photographs.
        """
        with offering_encodings():
            table = sources.read_labelled(photographs, format=format, columns=columns, encoding=encoding)
        with transaction(self.folder, write=True, change="calibrate") as store:
            return labelled.calibrate(store, self._recognizer, table, precision, force)

    def export(self, out: str | Path, *, paths: bool = True) -> dict[str, Any]:
        """Write a copy to a new folder, with ``requirements.txt`` for a machine without torch. It answers the same.

        Without ``paths``, each view's ``source`` is cut to its file's name, so the copy tells none of your folders.
        """
        with transaction(self.folder) as store:
            self._recognizer.index(store)  # which refuses an empty gallery
            is_int8 = self._recognizer.encoder(store).is_int8
            export.export(store, Path(out).expanduser(), paths)
            return {**store.counts(), "weights": "int8" if is_int8 else "float32", "folder": str(out)}

    def summary(self) -> dict[str, Any]:
        """The numbers of ``objects`` and ``views``, the ``model``, the state of the ``calibration``, and ``names``."""
        with transaction(self.folder) as store:
            model, state = store.setting("model", {}).get("name"), _calibration_state(store)
            return {**store.counts(), "model": model, "calibration": state, "names": natsorted(store.objects())}

    def objects(self) -> dict[str, str | None]:
        """Each object's category."""
        with transaction(self.folder) as store:
            return dict(natsorted(store.objects().items()))

    def fields(self, object: str) -> dict[str, str]:
        """What the catalogue says of an object, under its own headers."""
        with transaction(self.folder) as store:
            return store.fields(*upkeep.existing(store, [object]))

    def views(self, object: str | None = None) -> list[View]:
        """The views of one object or of all, in the order in which they were added."""
        with transaction(self.folder) as store:
            return store.views() if object is None else _views_of(store, [object])

    def thumbnail(self, view: int) -> Image.Image:
        """The whole image of a view, by its ``id``, at up to 256 pixels a side."""
        with transaction(self.folder) as store:
            return Image.open(io.BytesIO(store.part(store.view(view).id, "thumbnail")))

    def near_duplicates(self, least: float = 0.75, among: Iterable[str] | None = None) -> list[dict[str, Any]]:
        """Pairs of ``objects`` whose ``views`` have a ``similarity`` of at least ``least``, the most alike first.

        Each object's first view is searched for among the others, so the time grows with objects times views.
        ``among`` names the only objects to search for.
        """
        pairs: dict[frozenset[str], dict[str, Any]] = {}
        with transaction(self.folder) as store:
            index, embeddings = self._recognizer.index(store), store.embeddings(check=True)
            views = store.views() if among is None else _views_of(store, among)
            for view in {one.object: one for one in reversed(views) if one.row is not None}.values():
                for hit, *_ in index.search(embeddings[view.row].astype(np.float32), view.is_cut_out, _MOST_ALIKE):
                    other = store.view_of_row(hit.row)
                    if other.object != view.object and hit.similarity >= least:
                        pair = {"objects": [view.object, other.object], "views": [view.id, other.id]}
                        pairs[frozenset([view.object, other.object])] = {**pair, "similarity": hit.similarity}
        return sorted(pairs.values(), key=lambda pair: -pair["similarity"])

    @contextmanager
    def _changing(self, change: str) -> Iterator[Store]:
        """A write that refits the calibration, in the same transaction, if it changes any view."""
        with transaction(self.folder, write=True, change=change) as store:
            changes = store.setting("changes")
            yield store
            if store.setting("changes") != changes:
                labelled.refit(store, self._recognizer)

    def _check_model(self, store: Store) -> None:
        if (own := store.setting("model")) and self._model and self._model.identity != own["identity"]:
            raise InputError(
                f"{self.folder} holds embeddings of the model {own['name']} as it was then, and cannot mix them with "
                f"those of {self._model.name}. Leave out --model, or make a new gallery."
            )


def _views_of(store: Store, objects: Iterable[str]) -> list[View]:
    """Names are only looked up among all the gallery's if they are not spelled as stored."""
    names = cache(lambda: Names(store.objects()))
    return [view for name in objects for view in store.views(name) or store.views(names().find(name) or name)]


def _calibration_state(store: Store) -> str:
    stored = store.setting("calibration")
    return "none" if not stored else "current" if stored["is_shown"] else "stale"
