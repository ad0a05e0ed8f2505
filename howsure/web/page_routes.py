"""What the page's script calls. Plain routes save the round trips of Gradio's queue.

A page may stay open while the model changes, so a reply says which model it came from.
"""

import asyncio
from typing import Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import Response
from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException

from howsure.engine import Engine, Photo, model_id
from howsure.formats import Answer, csv_table
from howsure.web.answer_card import answer_card, live_frame, tile
from howsure.web.api import receive_photo
from howsure.web.metrics import Metrics
from howsure.web.rendering import render
from howsure.web.tickets import Tickets
from model.drift import Observation, measure_drift
from model.prediction import TOP

WAITING_SECONDS = 30  # for a photo's turn in Gradio's queue


def page_routes(engine: Engine, waiting: Tickets[Photo], metrics: Metrics) -> APIRouter:
    """Build the routes under `/page`."""
    routes = APIRouter(prefix="/page", include_in_schema=False)

    @routes.post("/answer")
    async def answer(request: Request, rival: int | None = None, gpu: bool = True) -> dict[str, str]:
        """Answer a photo in full. For another rival the page sends it again, since nothing of it is kept here."""
        photo = await receive_photo(request, engine)
        if engine.lends_gpu and gpu and rival is None:
            ticket = waiting.issue(photo)
            asyncio.get_running_loop().call_later(WAITING_SECONDS, waiting.drop, ticket)
            return {"ticket": ticket, "model": model_id(engine.metadata)}
        examination, metadata = await asyncio.wrap_future(engine.examine(photo.pixels, rival))
        if rival is None:
            metrics.record_answer(photo, examination.prediction, metadata)
        return {"html": await asyncio.to_thread(answer_card, photo, examination, metadata), "model": model_id(metadata)}

    @routes.post("/tile")
    async def gallery_tile(request: Request) -> dict[str, Any]:
        photo = await receive_photo(request, engine)
        prediction, metadata = await asyncio.wrap_future(engine.predict(photo.pixels))
        metrics.record_answer(photo, prediction, metadata)
        html = await asyncio.to_thread(tile, photo, prediction, metadata)
        observation = photo.observation(prediction)
        return {"html": html, "prediction": prediction, "observation": observation, "model": model_id(metadata)}

    @routes.post("/drift")
    def gallery_drift(model: str, observations: list[Observation]) -> str:
        """Return a warning if the tiles' photos have drifted. Only the model that answered them can tell."""
        metadata = engine.metadata
        if model != model_id(metadata) or not {photo.answer for photo in observations} <= set(metadata.classes):
            raise HTTPException(409, "another model answered these photos")
        drift = measure_drift(observations, metadata)
        return str(drift) if drift and drift.detected else ""

    @routes.post("/frame")
    async def camera_frame(request: Request) -> dict[str, str]:
        photo = await receive_photo(request, engine)
        prediction, metadata = await asyncio.wrap_future(engine.predict(photo.pixels))
        return live_frame(prediction, metadata)

    @routes.get("/about/{part}")
    def about_model(part: Literal["known", "model"]) -> dict[str, str]:
        """Render a part of the page that describes the model, for a page that was loaded with another."""
        metadata = engine.metadata
        return {"html": render(f"{part}.html", metadata=metadata), "model": model_id(metadata)}

    @routes.post("/csv")
    async def gallery_csv(request: Request) -> Response:
        try:
            answers = TypeAdapter(list[Answer]).validate_json(await request.body())
        except ValidationError:
            raise HTTPException(400, "send a list of answers") from None
        text = await asyncio.to_thread(_csv, answers)
        return Response(text.encode("utf-8-sig"), media_type="text/csv")  # Excel needs the mark for accents

    return routes


def _csv(answers: list[Answer]) -> str:
    """Write the gallery's answers as CSV. They decide the columns, since their model may no longer be served."""
    ranks = {len(answer.prediction.top) for answer in answers if answer.prediction}
    if len(ranks) > 1:
        raise HTTPException(400, "send the answers of one model")
    return "".join(f"{line}\r\n" for line in csv_table(answers, ranks.pop() if ranks else TOP))
