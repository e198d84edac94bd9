"""The ``retrieve`` command: search a gallery with one run, or with two side by side."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from discnn.data import Data
from discnn.model import Model, load_model
from discnn.run import Run
from eval.heldout import learned_from, own_test_views, views_of
from eval.report.page import check_target
from eval.report.retrieval_page import Side, write_retrieval_page
from eval.scores import score
from eval.search import Hit, example_places, search
from eval.views import Views
from pairs.errors import InputError
from pairs.manifest import column
from pairs.progress import warn
from pairs.readers import read_source
from pairs.schemes import Pairs
from pairs.store import decode_now

MOST_NEIGHBOURS_ON_A_PAGE = 100


def retrieve(
    folder: str | Path,
    gallery: str | Path | None = None,
    queries: Sequence[str | Path] = (),
    k: int = 5,
    against: str | Path | None = None,
    out: Path | None = None,
    device: str = "auto",
) -> list[dict[str, object]]:
    """Each query's neighbours by identity code, and with ``out`` a page that shows them.

    The gallery is the run's test images unless one is given. The queries are a sample of it unless given.
    """
    if k < 1:
        raise InputError(f"-k must be 1 or more, not {k}.")
    if out is not None:
        check_target(out)
    runs = [Run.open(path) for path in (folder, against) if path is not None]
    models = [load_model(run.folder, device) for run in runs]
    galleries = _test_galleries(runs, models) if gallery is None else _given_galleries(gallery, models)
    places = example_places(galleries[0])
    asked = [
        _given_queries(queries, views) if queries else Views(views.model, views.data, views.rows[places])
        for views in galleries
    ]
    hits = [search(these, views, k) for these, views in zip(asked, galleries, strict=True)]
    if out is not None:
        # A given gallery may hold training images, so it gets no scores.
        sides = [
            Side(str(run.folder), these, views, score(views) if gallery is None else None)
            for run, these, views in zip(runs, asked, galleries, strict=True)
        ]
        write_retrieval_page(out, sides, min(k, MOST_NEIGHBOURS_ON_A_PAGE))
    return [
        {"query": path}
        | {
            key: _listed(found[at], views)
            for key, found, views in zip(("neighbours", "against"), hits, galleries, strict=False)
        }
        for at, path in enumerate(asked[0].table["path"])
    ]


def _test_galleries(runs: list[Run], models: list[Model]) -> list[Views]:
    first = own_test_views(runs[0], models[0])
    if len(runs) == 1:
        return [first]
    manifest, held_out = first.data.manifest, first.data.rows("test", "unseen")
    fair = ~learned_from(runs[1], manifest) & held_out
    if not fair.any():
        raise InputError(
            f"{runs[1].folder} learned from every test object of {runs[0].folder}. Train both with one --seed."
        )
    if fair.sum() < len(first):
        warn(f"The runs have different splits. Comparing on the {fair.sum():,} images that both held out.")
    return [views_of(model, manifest, fair) for model in models]


def _given_galleries(source: str | Path, models: list[Model]) -> list[Views]:
    found = read_source(source)
    for problem in found.problems:
        warn(problem)
    return [views_of(model, found.manifest, pd.Series(True, found.manifest.index)) for model in models]


def _given_queries(paths: Sequence[str | Path], gallery: Views) -> Views:
    """A query that the gallery's source lists takes its labels from there."""
    wanted = pd.DataFrame({"path": [Path(os.path.normpath(Path(path).absolute())).as_posix() for path in paths]})
    table = wanted.merge(gallery.data.manifest.drop_duplicates("path"), on="path", how="left").assign(split="test")
    settings = gallery.model.settings.data
    store = decode_now(table, settings.size, settings.fit)
    if store.failures:
        raise InputError(f"--query: {next(iter(store.failures.values()))}.")
    return Views.of(gallery.model, Data(table, store, Pairs.none()), "test")


def _listed(hits: list[Hit], gallery: Views) -> list[dict[str, object]]:
    labels = {name: column(gallery.table, name) for name in ("path", "category", "object")}
    return [
        {name: values[hit.place] for name, values in labels.items() if pd.notna(values[hit.place])}
        | {"distance": hit.distance}
        for hit in hits
    ]
