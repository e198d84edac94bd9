"""Reading the images of a request, within limits of size and time."""

import asyncio
import re
import shutil
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fastapi import HTTPException, Request
from starlette.datastructures import FormData, UploadFile
from starlette.types import Message

from discnn.gallery.pixels import LONGEST_SIDE
from discnn.gallery.privacy import file_name
from discnn.gallery.server import connections
from pairs.errors import InputError
from pairs.images import Picture, opened
from pairs.media import is_image
from pairs.thumbnails import read_thumbnail

MOST_BYTES = 32_000_000
MOST_PIXELS = 65_000_000  # a phone's "64 megapixels" are 9,248 x 6,944 or 9,280 x 6,944
MOST_PIXELS_A_SIDE = 65_535
MOST_IMAGES = 16
LEAST_BYTES_A_SECOND = 4_000


class Photograph(NamedTuple):
    """An upload that could be read: the client's ``name`` for it, a temporary file, and its upright ``size``."""

    name: str | None
    path: Path
    size: tuple[int, int]
    picture: Picture


@asynccontextmanager
async def form_with_images(request: Request, most: int = MOST_IMAGES) -> AsyncIterator[tuple[FormData, list]]:
    """A request's form, and the files in its field ``image``."""
    async with _limited(request).form(max_files=most) as form:
        if not (uploads := [one for one in form.getlist("image") if isinstance(one, UploadFile)]):
            raise HTTPException(400, 'Send a file in the multipart field "image", as in: curl -F image=@photo.jpg')
        yield form, uploads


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
            message = await asyncio.wait_for(request.receive(), connections.IDLE_SECONDS - behind)
        except TimeoutError:
            raise HTTPException(408, "The upload stalled, or is too slow.", {"Connection": "close"}) from None
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "The upload was broken off.")
        if (count := count + len(message["body"])) > MOST_BYTES:
            raise too_large
        return message

    return Request(request.scope, receive)


async def check_connected(request: Request) -> None:
    """A client may have given up while it waited for its turn."""
    if await request.is_disconnected():
        raise HTTPException(400, "The request was broken off.")


def numbers(request: Request, form: FormData, name: str) -> list[float] | None:
    """A list such as ``1,2,3`` from the form or the query. It is never passed on as text, which could name a file."""
    if not (given := form.get(name) or request.query_params.get(name)):
        return None
    try:
        return [float(part.strip("[]() \r\n")) for part in str(given).split(",")]
    except ValueError:
        raise HTTPException(422, f"Give {name} as numbers with commas between them.") from None


@contextmanager
def read(upload: UploadFile, side: int = LONGEST_SIDE) -> Iterator[Photograph]:
    """Read an upload as ``identify`` reads a file, whatever its name says. Its header is judged before its pixels."""
    name = upload.filename or "the upload"
    with TemporaryDirectory(prefix="discnn-upload-") as folder:
        with (path := Path(folder, _safe_name(name))).open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        try:
            with opened(path) as image:
                format, (width, height) = image.format, image.size
            if format != "MPO" and not is_image(f".{format}"):  # MPO is a JPEG with more pictures behind it
                raise InputError(f"Cannot read {name} (it is {format}; send a JPEG or PNG)")
            if width * height > MOST_PIXELS or max(width, height) > MOST_PIXELS_A_SIDE:
                limit = f"{MOST_PIXELS:,} in all and {MOST_PIXELS_A_SIDE:,} a side"
                raise HTTPException(413, f"{name} is too large: {width} x {height} pixels, of at most {limit}.")
            picture = read_thumbnail(path, side)
        except InputError as error:
            raise HTTPException(415, str(error).replace(str(path), name).rstrip(".") + ".") from None
        short, long = sorted((width, height))
        is_wide = picture.pixels.shape[1] >= picture.pixels.shape[0]
        yield Photograph(upload.filename, path, (long, short) if is_wide else (short, long), picture)


def _safe_name(name: str) -> str:
    """It is like the client's, since it becomes a view's source, and any file system takes it for an image's."""
    safe = "upload-" + re.sub(r"[^A-Za-z0-9.-]+", "_", file_name(name))[-80:]
    return safe if is_image(safe) else f"{safe}.png"
