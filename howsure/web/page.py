"""The Gradio page, and the endpoint for `gradio_client`."""

import base64
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gradio as gr
from fastapi import APIRouter
from starlette.types import ASGIApp

from howsure.engine import Engine, Photo, model_id
from howsure.web.answer_card import answer_card
from howsure.web.examples import built_in_examples, read_examples
from howsure.web.metrics import Metrics
from howsure.web.rendering import render
from howsure.web.settings import ServerSettings
from howsure.web.tickets import Tickets
from model.bundle.schema import Metadata
from model.images.file_formats import SUFFIX
from model.images.finding import CLUTTER
from model.images.reader import MAX_BYTES, TOO_MANY_BYTES
from model.prediction import Prediction

MAX_WAITING = 64
EXPIRED = "The upload has expired, or was not sent with handle_file. Send it again."
TABS = {"one": "One photo", "many": "Many files", "model": "The model"}


class Site(NamedTuple):
    """The page and routes that are served around an engine. Teach has a site of its own."""

    tabs: dict[str, str]  # each one's name and label
    part: Callable[[str], str]  # the HTML of a tab, the heading or the footer
    head: str
    routes: Sequence[APIRouter] = ()
    gate: Callable[[ASGIApp], ASGIApp] = lambda guard: guard  # goes in front of the guard
    allowed_origins: Sequence[str] = ()  # the other sites whose pages may call /v1/predict


def plain_site(metadata: Metadata, settings: ServerSettings) -> Site:
    """Describe the site of `howsure serve`, which only reads a model."""
    values = page_values(settings, metadata)
    return Site(
        tabs=TABS,
        part=lambda name: render("page.html", part=name, **values),
        head=render("head.html", **head_values(metadata.preprocessing.size)),
        allowed_origins=settings.allowed_origins,
    )


def page_values(settings: ServerSettings, metadata: Metadata | None) -> dict[str, Any]:
    """Collect the values that `page.html` is filled with."""
    built_in = built_in_examples(metadata) if metadata else []
    examples = read_examples(settings.examples) if settings.examples else built_in
    return {
        "metadata": metadata,
        "inspects": bool(metadata and metadata.calibration.inspection),
        "model_id": model_id(metadata) if metadata else None,
        "title": settings.shown_title,
        "locked": bool(settings.password),
        "examples": {name: base64.b64encode(jpeg).decode() for name, jpeg in examples},
        "credited": not settings.examples,
    }


def head_values(model_side: int) -> dict[str, Any]:
    """Collect what the page's script must know of the server's rules."""
    return {
        "max_bytes": MAX_BYTES,
        "too_many_bytes": TOO_MANY_BYTES,
        "image_name": SUFFIX.pattern.replace(r"\Z", "$"),
        "clutter": sorted(CLUTTER),
        "model_side": model_side,
    }


def build_page(
    engine: Engine,
    title: str,
    site: Site,
    answers: Tickets[Prediction | str],
    waiting: Tickets[Photo],
    metrics: Metrics,
) -> gr.Blocks:
    """Lay the site out in Gradio's tabs, and add the events that go through Gradio's queue."""

    async def predict(image: gr.FileData) -> dict[str, Any]:
        """Classify one image. The reply is that of POST /v1/predict."""
        answer = answers.look_up(image.get("ticket")) if isinstance(image, dict) else None
        if not isinstance(answer, Prediction):
            raise gr.Error(answer or EXPIRED, print_exception=False)
        return answer.model_dump(mode="json")

    def on_lent_gpu(ticket: str) -> str:
        """Answer a waiting photo on ZeroGPU, and return the answer as HTML."""
        photo = waiting.look_up(ticket)
        waiting.drop(ticket)
        if not photo:
            raise gr.Error(EXPIRED, print_exception=False)
        examination = engine.examine_on_lent_gpu(photo.pixels)
        metrics.record_answer(photo, examination.prediction, engine.metadata)
        return answer_card(photo, examination, engine.metadata)

    def add_part(name: str) -> None:
        # Gradio never updates these, so what the script puts inside them stays.
        gr.HTML(site.part(name), elem_classes="howsure", apply_default_css=False, padding=False, js_on_load=None)

    with gr.Blocks(title=title, analytics_enabled=False, fill_width=True) as page:
        add_part("heading")
        with gr.Tabs(overflow_behavior="wrap"):  # the script could not open a tab that is hidden in a menu
            for name, label in site.tabs.items():
                with gr.Tab(label, elem_id=f"{name}-tab"):
                    add_part(name)
        add_part("footer")
        gr.api(predict, api_name="predict", concurrency_limit=16)
        if engine.lends_gpu:  # a GPU is lent only to an event of the queue
            gr.api(on_lent_gpu, api_name="page", api_visibility="undocumented", concurrency_limit=8)
    return page.queue(max_size=MAX_WAITING, api_open=False)
