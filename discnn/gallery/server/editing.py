"""The routes that browse and change the catalogue. Each change is one call that ``undo`` can take back."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import numpy as np
import pandas as pd
from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, Json, ValidationError
from starlette.datastructures import UploadFile

from discnn.gallery import sources
from discnn.gallery.api import Gallery
from discnn.gallery.catalogue import check_names
from discnn.gallery.names import Name, Names
from discnn.gallery.privacy import cause
from discnn.gallery.server import browsing, uploads
from discnn.gallery.storage import Store, transaction
from pairs.errors import InputError
from pairs.images import clipped
from pairs.manifest import BOX, COLUMNS

MOST_A_PAGE = 100


class _Addition(BaseModel):
    """The text in the form of an added view."""

    object: Annotated[str, Field(max_length=1000)]
    new: bool = False
    fields: Json[Annotated[dict[str, Annotated[str, Field(max_length=10_000)]], Field(max_length=200)]] = {}


def routes(gallery: Gallery, one_at_a_time: asyncio.Lock) -> APIRouter:
    router, catalogue = APIRouter(), browsing.Catalogue(gallery.folder)

    @router.get("/state")
    def state() -> dict[str, int]:
        """``revision`` rises with every change of a view, a name or the heads."""
        with transaction(gallery.folder) as store:
            return {**store.counts(), "revision": store.setting("changes", 0)}

    async def changed(request: Request, change: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        async with one_at_a_time:
            await uploads.check_connected(request)
            try:
                outcome = await run_in_threadpool(change)
            except InputError as error:
                logging.getLogger(__name__).error(message := sources.printable(error))
                raise HTTPException(409, f"Nothing was changed. {cause(message, gallery.folder)}") from None
            return outcome | await run_in_threadpool(state)

    @router.get("/products")
    def products(
        q: Annotated[str, Query(max_length=200)] = "",
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=0, le=MOST_A_PAGE)] = 24,
    ) -> dict[str, Any]:
        return catalogue.search(q, offset, limit)

    @router.get("/product")
    def product(object: str) -> dict[str, Any]:
        with transaction(gallery.folder) as store:
            return browsing.product(store, _stored_name(store, object))

    @router.post("/views")
    async def add(request: Request) -> dict[str, Any]:
        async with uploads.form_with_images(request, 1) as (form, [upload]):
            try:
                addition = _Addition.model_validate(dict(form))
            except ValidationError as error:
                raise HTTPException(422, "{loc[0]}: {msg}.".format(**error.errors()[0])) from None
            box = uploads.numbers(request, form, "box")
            return await changed(request, lambda: _add(gallery, upload, addition, box))

    @router.delete("/views/{view}")
    async def remove(request: Request, view: int) -> dict[str, Any]:
        def change() -> dict[str, Any]:
            with transaction(gallery.folder) as store:
                try:
                    name = store.view(view).object
                except InputError:
                    raise HTTPException(404, f"The gallery has no view {view}.") from None
            gallery.remove(views=[view])
            with transaction(gallery.folder) as store:
                return {"object": name, "is_gone": not store.has_object(name)}

        return await changed(request, change)

    @router.post("/undo")
    async def undo(request: Request, revision: int | None = None) -> dict[str, Any]:
        def change() -> dict[str, Any]:
            with transaction(gallery.folder, write=True) as store:
                if revision not in (None, store.setting("changes", 0)):
                    raise HTTPException(409, "The catalogue has changed since, and only the last change can be undone.")
                return {"undone": store.undo()}

        return await changed(request, change)

    return router


def _add(gallery: Gallery, upload: UploadFile, addition: _Addition, box: list[float] | None) -> dict[str, Any]:
    """It goes in as one row of a sheet, so that the view and its fields are one change."""
    if reserved := addition.fields.keys() & {*COLUMNS, "named_after", ""}:
        raise HTTPException(422, f"A field cannot be called '{min(reserved)}'.")
    with uploads.read(upload) as photograph:
        with transaction(gallery.folder) as store:
            name = (_free_name if addition.new else _stored_name)(store, addition.object)
            cut = _box(box, photograph.size) if box else {}
            row = pd.DataFrame([{"path": str(photograph.path), "object": name, **cut, **addition.fields}])
            picture = next(sources.pictures(row, "Reading"))[1] if cut else photograph.picture
            if (holders := store.holders(sources.digest(picture))) and name not in holders:
                raise HTTPException(409, f"This picture is already a view of '{min(holders)}'. Remove it there first.")
        added = gallery.add(row, paths=False)
    return {"object": name, "is_new": bool(added["new_objects"]), "already_there": bool(added["already_there"])}


def _stored_name(store: Store, text: str) -> str:
    """A mistyped name must not become a new object."""
    if (name := _found(store, text)) is None:
        raise HTTPException(404, f"The catalogue has no product '{text}'.")
    return name


def _free_name(store: Store, text: str) -> str:
    """A new object must not join one that happens to have its name."""
    if (taken := _found(store, text)) is not None:
        raise HTTPException(409, f"The catalogue already has '{taken}'. Choose that product, or give another name.")
    with _as_refusal():
        check_names([Name(name := sources.object_name(text))])
    return name


def _found(store: Store, text: str) -> str | None:
    if store.has_object(text):
        return text
    names = Names(store.objects())
    with _as_refusal():
        return names.find(sources.object_name(text))


def _box(box: list[float], size: tuple[int, int]) -> dict[str, int]:
    if len(box) != 4 or not np.isfinite(box).all():
        raise HTTPException(422, "Give box as X0,Y0,X1,Y1 in the upright image's pixels.")
    left, top, right, bottom = map(round, box)
    with _as_refusal():
        return dict(zip(BOX, clipped((left, top, right, bottom), size), strict=True))


@contextmanager
def _as_refusal() -> Iterator[None]:
    """For checks of the client's own text, whose messages name no file."""
    try:
        yield
    except InputError as error:
        raise HTTPException(422, str(error)) from None
