"""The ``retrieve`` command: search a gallery with one run, or with two side by side."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from discnn.gallery.storage import is_gallery, transaction
from discnn.models.history import HELD_OUT
from discnn.models.inference import GALLERY_SOURCE, GALLERY_VIEW, EmbeddedImages, embed_manifest, embed_source
from discnn.models.model import Model, load_model
from discnn.run import Run
from eval.report.retrieval_page import Side, write_retrieval_page
from eval.scoring.heldout import learned_from, open_run, own_test_views, views_of
from eval.scoring.neighbours import examples, search
from eval.scoring.scores import score
from eval.scoring.views import Views
from pairs.errors import InputError
from pairs.io.files import check_output
from pairs.io.progress import warn
from pairs.manifest import BOX, column, inner_frames
from pairs.media import is_unread, is_video
from pairs.readers import read_images
from pairs.readers.listing import absolute

# A page shows this much, and --json all.
MOST_NEIGHBOURS_SHOWN = 50
MOST_QUERIES_SHOWN = 100
_REMEDY = "Give its run, or the images to search as --gallery."


def retrieve(
    folder: str | Path,
    gallery: str | Path | None = None,
    queries: Sequence[str | Path] = (),
    k: int = 5,
    against: str | Path | None = None,
    out: Path | None = None,
    device: str = "auto",
    format: str | None = None,
    columns: Sequence[str] = (),
    turn: float | None = None,
) -> list[dict[str, object]]:
    """Each query's neighbours by identity embedding, and with ``out`` a page that shows them.

    ``gallery`` is a source of images or a ``Gallery``'s folder, and by default the run's test images. The queries,
    files or folders, are a sample of it unless given. A given gallery may hold training images, so the page gives no
    scores for it. A query that cannot be read is left out with a warning. ``format``, ``columns`` and ``turn`` say
    how to read a source.
    """
    if k < 1:
        raise InputError(f"-k must be 1 or more, not {k}.")
    if gallery is not None and is_gallery(gallery) and (format or columns or turn is not None):
        raise InputError(f"--format, --column and --turn say how to read images, and {gallery} is a gallery.")
    if out is not None:
        check_output(out, ".html", mark=b"<title>Retrieval: ")
    names = [str(path) for path in (folder, against) if path is not None]
    models = [load_model(name, device) for name in names]
    tests = _test_views([open_run(name, _REMEDY) for name in names], models) if gallery is None else []
    sides = []
    with TemporaryDirectory() as scratch:
        views = _stored_views(gallery, Path(scratch)) if gallery is not None and is_gallery(gallery) else None
        for number, (name, model) in enumerate(zip(names, models, strict=True)):
            if gallery is None:
                searched = tests[number].gallery
            elif views is None:
                searched = embed_source(model, gallery, format, columns, turn)
            else:
                searched = embed_manifest(model, views)
            asked = _given_queries(queries, model, searched) if queries else examples(searched)
            sides.append(Side(name, model.settings, asked, searched, score(tests[number]) if tests and out else None))
        if out is not None:
            write_retrieval_page(out, sides, min(k, MOST_NEIGHBOURS_SHOWN), MOST_QUERIES_SHOWN)
    results: list[dict[str, object]] = [
        {"query" if key == "path" else key: value for key, value in address.items()}
        for address in sides[0].queries.addresses
    ]
    for key, side in zip(("neighbours", "against"), sides, strict=False):
        for result, hits in zip(results, search(side.queries, side.gallery, k), strict=True):
            result[key] = _listed(hits, side.gallery)
    return results


def _stored_views(folder: str | Path, scratch: Path) -> pd.DataFrame:
    """A manifest of a gallery's thumbnails, written to ``scratch``. The files that they came from may be gone."""
    with transaction(Path(folder)) as store:
        if not (views := store.views()):
            raise InputError(f"{folder} has no objects. Add some with: discnn gallery add {folder} SOURCE")
        files = [scratch / f"view-{view.id}.jpg" for view in views]
        for file, view in zip(files, views, strict=True):
            file.write_bytes(store.part(view.id, "thumbnail"))
    table = pd.DataFrame(views).rename(columns={"id": GALLERY_VIEW, "source": GALLERY_SOURCE})
    return table[["object", "category", GALLERY_VIEW, GALLERY_SOURCE]].assign(path=list(map(str, files)))


def _test_views(runs: list[Run], models: list[Model]) -> list[Views]:
    first = own_test_views(runs[0], models[0])
    if len(runs) == 1:
        return [first]
    manifest = first.data.manifest
    fair = ~learned_from(runs[1], manifest) & first.data.rows(*HELD_OUT)
    if not fair.any():
        raise InputError(
            f"{runs[1].folder} learned from every test object of {runs[0].folder}. Train both with one --seed."
        )
    if fair.sum() < len(first):
        warn(f"The runs have different splits. Comparing on the {fair.sum():,} images that both held out.")
    return [views_of(model, manifest, fair) for model in models]


def _given_queries(queries: Sequence[str | Path], model: Model, gallery: EmbeddedImages) -> EmbeddedImages:
    """A query that is in the gallery takes its labels from there."""
    parts, failures = [], []
    for query in queries:
        try:
            parts.append(_query_images(query, model))
        except InputError as error:
            failures.append(error)
    if not parts:
        raise failures[0]
    warn(*failures)
    asked, known = (
        table.reindex(columns=table.columns.union(BOX)).assign(frame=inner_frames(table))
        for table in (pd.concat(parts, ignore_index=True), gallery.labels)
    )
    address = ["path", "frame", *BOX]
    return embed_manifest(model, asked[address].merge(known.drop_duplicates(address), on=address, how="left"))


def _query_images(query: str | Path, model: Model) -> pd.DataFrame:
    if not (Path(query).is_dir() or is_video(str(query)) or is_unread(str(query))):
        return pd.DataFrame({"path": [absolute(str(query), Path.cwd())]})
    found = read_images(query, None, model.settings.data.reading_others)
    warn(*found.problems)
    return found.manifest


def _listed(hits: dict[int, float], gallery: EmbeddedImages) -> list[dict[str, object]]:
    labels = {name: column(gallery.table, name) for name in ("category", "object")}
    return [
        gallery.addresses[place]
        | {name: values[place] for name, values in labels.items() if pd.notna(values[place])}
        | {"distance": distance}
        for place, distance in hits.items()
    ]
