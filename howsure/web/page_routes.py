"""What the page's script calls. Plain routes save the round trips of Gradio's queue."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response
from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException

from howsure.engine import Engine, Photo
from howsure.formats import Answer, csv_lines
from howsure.web.answer_card import answer_card, live_frame, tile
from howsure.web.api import receive_photo
from howsure.web.tickets import Tickets
from model.prediction import TOP

WAITING_SECONDS = 30  # for a photo's turn in Gradio's queue


def page_routes(engine: Engine, waiting: Tickets[Photo]) -> APIRouter:
    routes = APIRouter(prefix="/page", include_in_schema=False)

    @routes.post("/answer")
    async def answer(request: Request, rival: int | None = None, gpu: bool = True) -> dict[str, str]:
        """Another rival takes the photo again, since nothing of it is kept here."""
        photo = await receive_photo(request, engine)
        if engine.lends_gpu and gpu and rival is None:
            ticket = waiting.issue(photo)
            asyncio.get_running_loop().call_later(WAITING_SECONDS, waiting.drop, ticket)
            return {"ticket": ticket}
        examination, metadata = await asyncio.wrap_future(engine.examine(photo.pixels, rival))
        return {"html": await asyncio.to_thread(answer_card, photo, examination, metadata)}

    @routes.post("/tile")
    async def in_gallery(request: Request) -> dict[str, Any]:
        photo = await receive_photo(request, engine)
        prediction = await asyncio.wrap_future(engine.predict(photo.pixels))
        return {"html": await asyncio.to_thread(tile, photo, prediction), "prediction": prediction}

    @routes.post("/frame")
    async def live(request: Request) -> dict[str, str]:
        photo = await receive_photo(request, engine)
        return live_frame(await asyncio.wrap_future(engine.predict(photo.pixels)))

    @routes.post("/csv")
    async def table(request: Request) -> Response:
        try:
            answers = TypeAdapter(list[Answer]).validate_json(await request.body())
        except ValidationError:
            raise HTTPException(400, "send a list of answers") from None
        text = await asyncio.to_thread(_csv, answers, engine.metadata.classes)
        return Response(text.encode("utf-8-sig"), media_type="text/csv")  # Excel needs the mark for accents

    return routes


def _csv(answers: list[Answer], classes: list[str]) -> str:
    """The page's results may outlive the model that gave them, so the table has the ranks that all of them have."""
    ranks = min(TOP, len(classes), *(len(found.top) for _, found, _ in answers if found))
    even = (
        Answer(file, found and found.model_copy(update={"top": found.top[:ranks]}), error)
        for file, found, error in answers
    )
    return "".join(f"{line}\r\n" for line in csv_lines(even, classes, ranks))
