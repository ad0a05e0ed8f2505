"""The HTTP API under `/v1`, and `/healthz`."""

import asyncio
import base64
import secrets
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute, Mount, Route

from howsure.engine import Engine
from howsure.web.guard import BUSY
from howsure.web.rendering import render
from model.errors import OversizedImage, UnreadableImage
from model.images.reader import FORMAT_NAMES, MAX_BYTES, MAX_PIXELS
from model.prediction import Prediction
from model.record import Record

MAX_REQUESTS = 64  # being received, decoded or answered
UPLOAD_SECONDS = 120  # or a stalled client would keep its place for ever


class Refusal(Record):
    error: str


REFUSALS = {
    400: "The request is not a multipart form with a file in the field `image`.",
    401: "The server has a password, and it is missing or wrong. Send it as HTTP Basic, with any user name.",
    408: f"The upload took more than {UPLOAD_SECONDS} seconds.",
    413: f"The file is over {MAX_BYTES // 10**6} MB or {MAX_PIXELS // 10**6} megapixels.",
    422: "The file is empty, damaged or not an image.",
    503: "Too many requests are waiting. Retry-After says when to try again.",
}
# The form is read by hand, after the password and the queue's bound are checked, so its schema is given by hand too.
IMAGE_FIELD = {"type": "string", "format": "binary", "description": FORMAT_NAMES}
FORM = {"schema": {"type": "object", "required": ["image"], "properties": {"image": IMAGE_FIELD}}}


def routes(engine: Engine, password: str | None) -> list[BaseRoute]:
    async def health(_: Request) -> JSONResponse:
        return JSONResponse({"status": "ok", "device": engine.device_name})

    return [Route("/healthz", health), Mount("/v1", _api(engine, password))]


def is_password(given: str, password: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), password.encode(errors="replace"))


def _api(engine: Engine, password: str | None) -> FastAPI:
    async def check_password(request: Request) -> None:
        if password and not is_password(_basic_password(request), password):
            raise HTTPException(401, "a password is needed", {"WWW-Authenticate": 'Basic realm="howsure"'})

    # FastAPI's own docs pages load their scripts from another host.
    api = FastAPI(
        title="howsure", version="1", servers=[{"url": "/v1"}], openapi_url=None, dependencies=[Depends(check_password)]
    )
    in_flight = 0

    @api.exception_handler(HTTPException)
    async def refuse(_: Request, refusal: HTTPException) -> JSONResponse:
        return JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)

    @api.post(
        "/predict",
        responses={status: {"model": Refusal, "description": text} for status, text in REFUSALS.items()},
        response_description="The verdict, the prediction set, and the five likeliest classes.",
        openapi_extra={"requestBody": {"required": True, "content": {"multipart/form-data": FORM}}},
    )
    async def predict(request: Request) -> Prediction:
        """Classify one image."""
        nonlocal in_flight
        if in_flight >= MAX_REQUESTS:
            raise HTTPException(503, BUSY)
        in_flight += 1
        try:
            return await _answer(request, engine)
        finally:
            in_flight -= 1
            await request.close()

    @api.get("/openapi.json", include_in_schema=False)
    async def schema() -> dict[str, Any]:
        return api.openapi()

    @api.get("/docs", include_in_schema=False)
    async def docs(request: Request) -> HTMLResponse:
        address = str(request.url.replace(query="")).removesuffix("/docs")
        return HTMLResponse(render("api.html", schema=api.openapi(), address=address))

    return api


async def _answer(request: Request, engine: Engine) -> Prediction:
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            image = (await request.form(max_files=1, max_fields=16)).get("image")
    except TimeoutError:
        raise HTTPException(408, "the upload took too long") from None
    except ValueError:
        raise HTTPException(400, "the multipart form is malformed") from None
    if not isinstance(image, UploadFile):
        raise HTTPException(400, "send the file in the multipart field 'image', as in curl -F image=@photo.jpg")
    try:
        pixels = await asyncio.wrap_future(engine.pixels(image.file))
    except UnreadableImage as error:
        raise HTTPException(413 if isinstance(error, OversizedImage) else 422, str(error)) from None
    return await asyncio.wrap_future(engine.predict(pixels))


def _basic_password(request: Request) -> str:
    try:
        return base64.b64decode(request.headers.get("authorization", "").partition(" ")[2]).decode().partition(":")[2]
    except ValueError:
        return ""
