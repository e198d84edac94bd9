"""The routes that answer for uploaded photographs."""

import asyncio
import io
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from PIL import Image
from starlette.datastructures import UploadFile

from discnn.gallery import detection
from discnn.gallery.api import MOST_CANDIDATES, Gallery
from discnn.gallery.cameras import Cameras
from discnn.gallery.privacy import without_sources
from discnn.gallery.server import uploads
from discnn.gallery.server.uploads import Photograph
from discnn.gallery.storage import transaction
from pairs.errors import InputError
from pairs.lens import Lens

_PREVIEW_SIDE = 1600


def routes(gallery: Gallery, one_at_a_time: asyncio.Lock) -> APIRouter:
    router = APIRouter()

    async def answer_each(request: Request, answer: Callable[[Photograph, Lens | None], dict]) -> list[dict[str, Any]]:
        def one(upload: UploadFile) -> dict[str, Any]:
            with uploads.read(upload) as photograph:
                return answer(photograph, _lens(cameras, photograph)) | {"path": photograph.name}

        async with uploads.form_with_images(request) as (form, files):
            cameras, answers = _cameras(uploads.numbers(request, form, "intrinsics")), []
            async with one_at_a_time:
                for upload in files:
                    await uploads.check_connected(request)
                    answers.append(await run_in_threadpool(one, upload))
            return answers

    @router.post("/identify")
    async def identify(
        request: Request, k: Annotated[int, Query(ge=1, le=MOST_CANDIDATES)] = 5, points: bool = False
    ) -> list[dict[str, Any]]:
        def answer(photograph: Photograph, lens: Lens | None) -> dict[str, Any]:
            image = photograph.path if lens else photograph.picture
            return without_sources(gallery.identify(image, k, points=points, intrinsics=lens)[0])

        return await answer_each(request, answer)

    @router.post("/detect")
    async def detect(request: Request) -> list[dict[str, Any]]:
        def answer(photograph: Photograph, lens: Lens | None) -> dict[str, Any]:
            if not can_detect(gallery):
                raise HTTPException(
                    409, "The gallery has not been trained to detect. Run: discnn gallery train GALLERY"
                )
            [found] = gallery.detect(photograph.path, lens or "none")
            return found | {"detections": list(map(without_sources, found.detections))}

        return await answer_each(request, answer)

    @router.post("/preview")
    async def preview(request: Request) -> Response:
        """Browsers cannot show HEIC or TIFF, and do not all turn a picture upright as the gallery does."""

        def shown(upload: UploadFile) -> Response:
            with uploads.read(upload, _PREVIEW_SIDE) as photograph:
                return jpeg(Image.fromarray(photograph.picture.pixels))

        async with uploads.form_with_images(request, 1) as (_, [upload]), one_at_a_time:
            await uploads.check_connected(request)
            return await run_in_threadpool(shown, upload)

    return router


def can_detect(gallery: Gallery) -> bool:
    with transaction(gallery.folder) as store:
        try:
            detection.check_trained(store)
        except InputError:
            return False
    return True


def jpeg(image: Image.Image) -> Response:
    image.save(file := io.BytesIO(), "JPEG", quality=90)
    return Response(file.getvalue(), media_type="image/jpeg")


def _cameras(intrinsics: list[float] | None) -> Cameras:
    try:
        return Cameras(intrinsics)
    except InputError:
        raise HTTPException(422, "Give intrinsics as FX,FY,CX,CY in pixels, as in 600,600,319.5,239.5.") from None


def _lens(cameras: Cameras, photograph: Photograph) -> Lens | None:
    try:
        return cameras.lens(photograph.name or "the upload", photograph.size, {})
    except InputError as error:
        raise HTTPException(422, str(error)) from None
