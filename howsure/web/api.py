"""The HTTP API under `/v1`, `/healthz`, `/metrics`, and the upload of Gradio's clients."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, BinaryIO
from urllib.parse import urlsplit

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from prometheus_client.exposition import choose_encoder
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from howsure.engine import Engine, Photo
from howsure.web.guard import BODY_SECONDS
from howsure.web.metrics import Metrics
from howsure.web.rendering import render
from howsure.web.tickets import Tickets
from model.errors import OversizedImage, UnreadableImage
from model.images.file_formats import FORMAT_NAMES
from model.images.reader import MAX_BYTES, MAX_PIXELS
from model.prediction import Prediction
from model.record import Record


class Refusal(Record):
    error: str


REFUSALS = {
    400: "The request is not a multipart form with a file in the field `image`.",
    401: "The server has a password, and it is missing or wrong. Send it as HTTP Basic, with any user name.",
    408: f"The upload took more than {BODY_SECONDS} seconds.",
    413: f"The file is over {MAX_BYTES // 10**6} MB or {MAX_PIXELS // 10**6} megapixels.",
    422: "The file is empty, damaged, unsupported or not an image.",
    429: "There have been too many wrong passwords. Retry-After says when to try again.",
    503: "Too many requests are waiting, or the server is out of room. Retry-After says when to try again.",
}
# The form is read by hand, after the password and the queue's bound are checked, so its schema is given by hand too.
IMAGE_FIELD = {"type": "string", "format": "binary", "description": FORMAT_NAMES}
FORM = {"schema": {"type": "object", "required": ["image"], "properties": {"image": IMAGE_FIELD}}}


def build_api(engine: Engine, answers: Tickets[Prediction | str], metrics: Metrics, has_password: bool) -> FastAPI:
    """Build the app that holds our own routes. The guard checks a request before it gets here."""
    api = FastAPI(title="howsure", version="1", openapi_url=None)  # FastAPI's own docs load scripts from another host

    async def answer(photo: Photo) -> Prediction:
        prediction, metadata = await asyncio.wrap_future(engine.predict(photo.pixels))
        metrics.record_answer(photo, prediction, metadata)
        return prediction

    @api.exception_handler(HTTPException)
    async def refuse(_: Request, refusal: HTTPException) -> JSONResponse:
        return JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)

    @api.post(
        "/v1/predict",
        response_model=Prediction,
        responses={status: {"model": Refusal, "description": text} for status, text in REFUSALS.items()},
        response_description="The verdict, the prediction set, 'none of these' and the five likeliest classes.",
        openapi_extra={"requestBody": {"required": True, "content": {"multipart/form-data": FORM}}},
    )
    async def predict(request: Request) -> Response:
        """Classify one image."""
        prediction = await answer(await receive_photo(request, engine))
        return Response(prediction.model_dump_json(), media_type="application/json")

    @api.post("/gradio_api/upload", include_in_schema=False)
    async def upload(request: Request) -> list[str]:
        """Classify a Gradio client's upload now, and return a ticket with which its next call fetches the answer."""
        try:
            photo = await receive_photo(request, engine, "files")
        except HTTPException as refusal:
            if refusal.status_code != 422:
                raise
            metrics.refusals.labels(422).inc()  # the client is told only at its call, so this reply is a 200
            return [answers.issue(refusal.detail)]
        return [answers.issue(await answer(photo))]

    @api.get("/healthz", include_in_schema=False)
    async def health() -> dict[str, str]:
        return {"status": "ok", "device": engine.device_name}

    @api.get("/metrics", include_in_schema=False)
    def scrape(request: Request) -> Response:
        if not metrics.enabled:
            raise HTTPException(404, "not found")
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(metrics), media_type=content_type)

    @api.get("/v1/openapi.json", include_in_schema=False)
    async def schema(request: Request) -> dict[str, Any]:
        whole = api.openapi()
        paths = {path.removeprefix("/v1"): described for path, described in whole["paths"].items()}
        return whole | {"servers": [{"url": f"{urlsplit(_public_address(request)).path}/v1"}], "paths": paths}

    @api.get("/v1/docs", include_in_schema=False)
    async def docs(request: Request) -> HTMLResponse:
        address = _public_address(request)
        return HTMLResponse(render("api.html", schema=api.openapi(), address=address, locked=has_password))

    return api


async def receive_photo(request: Request, engine: Engine, field: str = "image") -> Photo:
    async with uploaded(request, field) as file:
        return await asyncio.wrap_future(engine.read(file))


@asynccontextmanager
async def uploaded(request: Request, field: str = "image") -> AsyncIterator[BinaryIO]:
    """Open a form's file, and turn a bad form or an unreadable image into an HTTP refusal.

    A large file waits in a temporary file with no name, so nothing outlives the request.
    """
    try:
        form = await request.form(max_files=1, max_fields=16)
    except ValueError:
        raise HTTPException(400, "the multipart form is malformed") from None
    except OSError:
        raise HTTPException(503, "the server has no room for so large a file; send a smaller one") from None
    try:
        if not isinstance(image := form.get(field), UploadFile):
            raise HTTPException(400, f"send the file in the multipart field '{field}', as in curl -F {field}=@a.jpg")
        yield image.file
    except UnreadableImage as error:
        raise HTTPException(413 if isinstance(error, OversizedImage) else 422, str(error)) from None
    finally:
        await form.close()


def _public_address(request: Request) -> str:
    """Return the server's address as the visitor knows it, which a proxy may have changed."""
    root = request.scope["public_root"].rstrip("/")
    scheme, host = (
        request.headers.get(f"x-forwarded-{name}", default).partition(",")[0].strip()
        for name, default in (("proto", request.url.scheme), ("host", request.url.netloc))
    )
    return root if urlsplit(root).netloc else f"{scheme}://{host}{root}"
