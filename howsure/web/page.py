"""The Gradio page, and the endpoint for `gradio_client`."""

import base64
from typing import Any

import gradio as gr

from howsure.engine import Engine, Photo
from howsure.web.answer_card import answer_card
from howsure.web.examples import built_in_examples, read_examples
from howsure.web.rendering import render
from howsure.web.settings import Settings
from howsure.web.tickets import Tickets
from model.prediction import Prediction

MAX_WAITING = 64
EXPIRED = "The upload has expired, or was not sent with handle_file. Send it again."


def build_page(
    engine: Engine, settings: Settings, answers: Tickets[Prediction | str], waiting: Tickets[Photo]
) -> gr.Blocks:
    metadata = engine.metadata
    examples = read_examples(settings.examples) if settings.examples else built_in_examples(metadata)
    values = {
        "metadata": metadata,
        "title": settings.shown_title,
        "locked": bool(settings.password),
        "examples": {name: base64.b64encode(jpeg).decode() for name, jpeg in examples},
        "credited": not settings.examples,
    }

    async def predict(image: gr.FileData) -> dict[str, Any]:
        """Classify one image. The reply is that of POST /v1/predict."""
        answer = answers.look_up(image.get("ticket")) if isinstance(image, dict) else None
        if not isinstance(answer, Prediction):
            raise gr.Error(answer or EXPIRED, print_exception=False)
        return answer.model_dump(mode="json")

    def on_lent_gpu(ticket: str) -> str:
        photo = waiting.look_up(ticket)
        waiting.drop(ticket)
        if not photo:
            raise gr.Error(EXPIRED, print_exception=False)
        return answer_card(photo, engine.examine_on_lent_gpu(photo.pixels), metadata)

    def part(name: str) -> None:
        # Gradio never updates these, so what the script puts inside them stays.
        content = render("page.html", part=name, **values)
        gr.HTML(content, elem_classes="howsure", apply_default_css=False, padding=False, js_on_load=None)

    with gr.Blocks(title=settings.shown_title, analytics_enabled=False, fill_width=True) as page:
        part("heading")
        for label, name in (("One photo", "one"), ("Many files", "many"), ("The model", "model")):
            with gr.Tab(label, elem_id=f"{name}-tab"):
                part(name)
        part("footer")
        gr.api(predict, api_name="predict", concurrency_limit=16)
        if engine.lends_gpu:  # a GPU is lent only to an event of the queue
            gr.api(on_lent_gpu, api_name="page", api_visibility="undocumented", concurrency_limit=8)
    return page.queue(max_size=MAX_WAITING, api_open=False)
