"""The application: its page, what it tells of the gallery, and the other routes put together."""

import asyncio
import logging
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi import Path as Segment
from fastapi.responses import JSONResponse, Response

from discnn.gallery.answers import SURE_BOX
from discnn.gallery.api import Gallery
from discnn.gallery.privacy import model_name
from discnn.gallery.server import answering, editing, training
from discnn.gallery.server.access import EditorsOnly
from discnn.gallery.sources import printable
from discnn.gallery.storage import transaction
from pairs.errors import InputError

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_ONLY_ITSELF = "default-src 'self'; img-src 'self' blob: data:"


def create_app(gallery: Gallery, *, edit: bool = False, token: str | None = None) -> FastAPI:
    """The server as an ASGI application, to run or to mount in another. It sees later changes to the gallery.

    Which hosts and origins may read from it is for the application that mounts it to decide.

    Args:
        edit: add the routes that change the gallery.
        token: what those routes then ask of every client. With none, they answer only this machine.

    Example::

        app.mount("/shop", create_app(discnn.Gallery("shop")))
    """
    if token is not None and not edit:
        raise InputError("A token guards only editing. Add --edit, or leave the token out.")
    app = FastAPI(openapi_url=None)  # its documentation pages would load scripts from elsewhere
    one_at_a_time = asyncio.Lock()  # an image takes all cores, and memory for its pixels
    app.include_router(answering.routes(gallery, one_at_a_time))
    for router in (editing.routes(gallery, one_at_a_time), training.routes(gallery)) if edit else ():
        app.include_router(router, prefix="/edit", dependencies=[Depends(EditorsOnly(token))])
    # Another site could put the page in a frame, and have a visitor click on its buttons unawares.
    _add_page(app, f"{_ONLY_ITSELF}; frame-ancestors 'self'" if edit else _ONLY_ITSELF)

    @app.exception_handler(InputError)
    def unavailable(_: Request, error: InputError) -> JSONResponse:
        """Uploads raise their own errors, so this is a gallery at fault. The cause names the owner's files."""
        logging.getLogger(__name__).error(printable(error))
        return JSONResponse({"detail": "The gallery has no objects, or is damaged or gone. See the server's log."}, 503)

    @app.exception_handler(OSError)
    def out_of_room(_: Request, error: OSError) -> JSONResponse:
        logging.getLogger(__name__).error(printable(error))
        return JSONResponse({"detail": "The server cannot use a file. Its disk may be full. See its log."}, 503)

    @app.get("/health")
    def health() -> dict[str, Any]:
        with transaction(gallery.folder) as store:
            return {"status": "ok", **store.counts()}

    @app.get("/about")
    def about() -> dict[str, Any]:
        can_detect = answering.can_detect(gallery)
        return {"objects": len(gallery), "can_detect": can_detect, "can_edit": edit, "sure_box": SURE_BOX}

    @app.get("/objects")
    def objects() -> dict[str, Any]:
        with transaction(gallery.folder) as store:
            model = store.setting("model")
        return gallery.summary() | {"model": model and model_name(model["name"], model["identity"])}

    @app.get("/views/{view}")
    def thumbnail(view: Annotated[int, Segment(lt=2**63, ge=0)]) -> Response:
        try:
            return answering.jpeg(gallery.thumbnail(view))
        except InputError:
            raise HTTPException(404, f"The gallery has no view {view}.") from None

    return app


def _add_page(app: FastAPI, policy: str) -> None:
    paths = Path(__file__).with_name("page").iterdir()
    files = {one.name: (one.read_bytes(), _MEDIA_TYPES[one.suffix]) for one in paths if one.suffix in _MEDIA_TYPES}

    @app.get("/page/{name}")
    async def part(name: str) -> Response:
        if name not in files:
            raise HTTPException(404, "The page has no such file.")
        content, media_type = files[name]
        return Response(content, headers={"Content-Security-Policy": policy}, media_type=media_type)

    @app.get("/")
    async def home() -> Response:
        return await part("index.html")
