"""A gallery over HTTP, with one page to try it on. No route changes the gallery, and none needs torch."""

import asyncio
import io
import logging
import shutil
import socket
import time
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np

from discnn.gallery.api import MOST_CANDIDATES, Gallery
from discnn.gallery.sources import as_picture, printable
from discnn.gallery.storage import transaction
from pairs.errors import InputError
from pairs.images import Picture, opened
from pairs.io.progress import console
from pairs.media import is_image

try:
    import python_multipart  # noqa: F401  Starlette would miss it only at the first upload
    from fastapi import FastAPI, HTTPException, Query, Request
    from fastapi import Path as Segment
    from fastapi.concurrency import run_in_threadpool
    from fastapi.responses import HTMLResponse, JSONResponse, Response
    from starlette.datastructures import UploadFile
    from starlette.types import Message

    from discnn.gallery.connections import IDLE_SECONDS, http_server
except ImportError:
    raise InputError("Serving needs three packages. Run: pip install fastapi uvicorn python-multipart") from None

MOST_BYTES = 32_000_000
MOST_PIXELS = 65_000_000  # a phone's "64 megapixels" are 9,248 x 6,944 or 9,280 x 6,944
MOST_PIXELS_A_SIDE = 65_535
MOST_IMAGES = 16
LEAST_BYTES_A_SECOND = 4_000
_ONLY_ITSELF = "default-src 'self' 'unsafe-inline' blob: data:"


def create_app(gallery: Gallery) -> FastAPI:
    """The server as an ASGI application, to run or to mount in another. It sees later changes to the gallery.

    Which hosts and origins may use it is for the application that mounts it to decide.

    Example::

        app.mount("/shop", create_app(discnn.Gallery("shop")))
    """
    app = FastAPI(openapi_url=None)  # its documentation pages would load scripts from elsewhere
    one_at_a_time = asyncio.Lock()  # an image takes all cores, and memory for its pixels
    page = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")

    @app.exception_handler(InputError)
    def unavailable(_: Request, error: InputError) -> JSONResponse:
        """Uploads raise their own errors, so this is a gallery at fault. The cause names the owner's files."""
        logging.getLogger(__name__).error(printable(error))
        return JSONResponse({"detail": "The gallery has no objects, or is damaged or gone. See the server's log."}, 503)

    @app.get("/")
    def home() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _ONLY_ITSELF})

    @app.get("/health")
    def health() -> dict[str, Any]:
        with transaction(gallery.folder) as store:
            return {"status": "ok", **store.counts()}

    @app.get("/objects")
    def objects() -> dict[str, Any]:
        with transaction(gallery.folder) as store:
            model = store.setting("model")
        return gallery.summary() | {"model": model and _model_name(model["name"], model["identity"])}

    @app.get("/views/{view}")
    def thumbnail(view: Annotated[int, Segment(lt=2**63, ge=0)]) -> Response:
        try:
            gallery.thumbnail(view).save(file := io.BytesIO(), "JPEG", quality=90)
        except InputError:
            raise HTTPException(404, f"The gallery has no view {view}.") from None
        return Response(file.getvalue(), media_type="image/jpeg")

    @app.post("/identify")
    async def identify(
        request: Request, k: Annotated[int, Query(ge=1, le=MOST_CANDIDATES)] = 5, points: bool = False
    ) -> list[dict[str, Any]]:
        def answer(upload: UploadFile) -> dict[str, Any]:
            [found] = gallery.identify(_picture(upload), k, points=points)
            candidates = [one | {"source": _file_name(one["source"])} for one in found["candidates"]]
            return found | {"path": upload.filename, "candidates": candidates}

        async with _limited(request).form(max_files=MOST_IMAGES) as form:
            if not (uploads := [one for one in form.getlist("image") if isinstance(one, UploadFile)]):
                raise HTTPException(400, 'Send a file in the multipart field "image", as in: curl -F image=@photo.jpg')
            answers = []
            async with one_at_a_time:
                for upload in uploads:
                    if await request.is_disconnected():
                        raise HTTPException(400, "The request was broken off.")
                    answers.append(await run_in_threadpool(answer, upload))
            return answers

    return app


def _file_name(path: str) -> str:
    """All that a client is told of a path. The gallery may have been made on any system."""
    return PureWindowsPath(path).name


def _model_name(name: str, identity: str) -> str:
    """A published model's whole name, or the last part of the path of a run or a folder."""
    return name if name == identity and not PureWindowsPath(name).anchor else _file_name(name)


def _limited(request: Request) -> Request:
    """The same request, refused as soon as it declares or brings too many bytes, or stalls."""
    too_large, count = HTTPException(413, f"The upload is too large: the limit is {MOST_BYTES / 1e6:g} MB."), 0
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    start = time.monotonic()

    async def receive() -> Message:
        nonlocal count
        behind = max(0, time.monotonic() - start - count / LEAST_BYTES_A_SECOND)
        try:
            message = await asyncio.wait_for(request.receive(), IDLE_SECONDS - behind)
        except TimeoutError:
            raise HTTPException(408, "The upload stalled, or is too slow.", {"Connection": "close"}) from None
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "The upload was broken off.")
        if (count := count + len(message["body"])) > MOST_BYTES:
            raise too_large
        return message

    return Request(request.scope, receive)


def _picture(upload: UploadFile) -> Picture:
    """Read an upload as ``identify`` reads a file, whatever its name says. Its header is judged before its pixels."""
    name = upload.filename or "the upload"
    with TemporaryDirectory() as folder:
        with (path := Path(folder, "upload.png")).open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        try:
            with opened(path) as image:
                format, (width, height) = image.format, image.size
            if format != "MPO" and not is_image(f".{format}"):  # MPO is a JPEG with more pictures behind it
                raise InputError(f"Cannot read {name} (it is {format}; send a JPEG or PNG)")
            if width * height > MOST_PIXELS or max(width, height) > MOST_PIXELS_A_SIDE:
                limit = f"{MOST_PIXELS:,} in all and {MOST_PIXELS_A_SIDE:,} a side"
                raise HTTPException(413, f"{name} is too large: {width} x {height} pixels, of at most {limit}.")
            return as_picture(path)
        except InputError as error:
            raise HTTPException(415, str(error).replace(str(path), name).rstrip(".") + ".") from None


def serve(gallery: Gallery, host: str = "127.0.0.1", port: int = 8000, allowed_hosts: Iterable[str] = ()) -> None:
    """Answer requests until interrupted. Port 0 takes any free one.

    ``allowed_hosts`` are names that clients may use besides IP addresses and this machine's own, such as a proxy's.
    """
    app, is_v6 = create_app(gallery), ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port.") from None
    with listener:
        if gallery.summary()["views"]:
            gallery.identify(np.zeros((64, 64, 3), np.uint8))  # loads the model, or says now that it is damaged
        address = f"[{host}]" if is_v6 else host
        console.print(f"Serving {gallery.folder} at http://{address}:{listener.getsockname()[1]}/ (Ctrl+C stops it)")
        http_server(app, host, allowed_hosts).run([listener])
