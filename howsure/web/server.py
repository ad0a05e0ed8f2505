"""Starting the page and the API, and stopping them cleanly."""

import os
import re
import signal
import socket
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from typing import Any

import gradio as gr
import jinja2
from fastapi import FastAPI
from gradio.routes import templates as gradio_templates

from howsure.engine import Engine, Photo
from howsure.web.api import build_api
from howsure.web.guard import MAX_UPLOADS, Guard
from howsure.web.metrics import Metrics
from howsure.web.page import Site, build_page, plain_site
from howsure.web.page_routes import WAITING_SECONDS, page_routes
from howsure.web.password import Password
from howsure.web.rendering import FOLDER, TEMPLATES, render
from howsure.web.settings import ServerSettings, on_zero_gpu
from howsure.web.tickets import Tickets
from model.bundle.storage import load_bundle
from model.classifier import Classifier
from model.cpu.allocator import reuse_small_blocks
from model.errors import UserError
from model.images.reader import MAX_BYTES
from model.prediction import Prediction

KEPT_ANSWERS = 4096
ANSWER_SECONDS = 300  # between a Gradio client's upload and its call


def serve(settings: ServerSettings) -> None:
    """Load the model, and serve the page and the API until the process is told to stop."""
    check_address(settings)
    stop = stop_signal()
    reuse_small_blocks()
    with closing(_load_engine(settings)) as engine:
        engine.warm_up()
        with served(engine, settings, plain_site(engine.metadata, settings)):
            wait_for(stop)


def stop_signal() -> threading.Event:
    """Return an event that is set when the process is told to stop."""
    stop = threading.Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:  # as under nohup
            signal.signal(getattr(signal, name), lambda *_: stop.set())
    return stop


def wait_for(stop: threading.Event) -> None:
    while not stop.wait(0.2):  # on Windows, no signal ends a wait
        pass


@contextmanager
def served(engine: Engine, settings: ServerSettings, site: Site) -> Iterator[None]:
    """Serve a site in the background for the length of a `with` block."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    answers = Tickets[Prediction | str](KEPT_ANSWERS, ANSWER_SECONDS)
    waiting = Tickets[Photo](MAX_UPLOADS, WAITING_SECONDS)
    metrics = Metrics(settings.metrics)
    page = build_page(engine, settings.shown_title, site, answers, waiting, metrics)
    own = build_api(engine, answers, metrics, bool(settings.password))
    for routes in (page_routes(engine, waiting, metrics), *site.routes):
        own.include_router(routes)
    address = _launch(page, own, metrics, settings, site)
    print(f"howsure is at {address} (device: {engine.device_name}). Ctrl+C stops it.", flush=True)
    try:
        yield
    finally:
        page.server.config.timeout_graceful_shutdown = 2  # a container is given only seconds to stop
        page.close(verbose=False)


def _load_engine(settings: ServerSettings) -> Engine:
    if on_zero_gpu():
        from howsure.web.zero_gpu import ZeroGpuEngine

        return ZeroGpuEngine(load_bundle(settings.model))
    return Engine(Classifier.load(settings.model, settings.device))


def _replace_link_preview(title: str) -> None:
    """Put our title in place of Gradio's in its HTML. Our `head` is added by a script, which no link preview runs."""
    name = "frontend/index.html"
    templates = gradio_templates.env
    assert templates.loader
    source = re.sub(r'<meta\s+\w+="(og|twitter):[^>]*>', "", templates.loader.get_source(templates, name)[0])
    source = source.replace("<base ", "<title>{{ title|e }}</title>{{ link_preview(title) }}<base ", 1)
    templates.loader = jinja2.ChoiceLoader([jinja2.DictLoader({name: source}), templates.loader])
    templates.globals |= {
        "title": title,
        "link_preview": vars(TEMPLATES.get_template("controls.html").module)["link_preview"],
    }


def _launch(page: gr.Blocks, own: FastAPI, metrics: Metrics, settings: ServerSettings, site: Site) -> str:
    """Start Gradio behind the guard, with all that we do not use switched off, and return its address."""
    password = Password(settings.password) if settings.password else None

    @asynccontextmanager
    async def install_guard(app: Any) -> AsyncIterator[None]:
        """Wrap Gradio's finished stack, since middleware that is given to Gradio ends up inside its CORS."""
        sign_in_page = render("sign_in.html", title=settings.shown_title)
        guard = Guard(app, own, password, sign_in_page, site.allowed_origins)
        app.middleware_stack = site.gate(metrics.middleware(guard))
        yield

    _replace_link_preview(settings.shown_title)
    theme = gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
    _, address, _ = page.launch(
        server_name=settings.host,
        server_port=settings.port,
        auth=(lambda _, given: password.matches(given)) if password else None,
        app_kwargs={"lifespan": install_guard},
        max_file_size=MAX_BYTES,
        state_session_capacity=256,
        share=False,
        run_history=False,
        enable_monitoring=False,
        mcp_server=False,
        ssr_mode=False,  # its Node server would stand in front of our routes
        pwa=False,
        footer_links=[],
        theme=theme.set(body_background_fill_dark="#0f1624"),  # as `--paper`
        head=site.head,
        favicon_path=FOLDER / "icon.svg",
        quiet=True,
        prevent_thread_lock=True,
    )
    return address


def check_address(settings: ServerSettings) -> None:
    """Raise the true cause if the address cannot be listened on. Gradio would call any cause a port in use."""
    host = settings.host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, settings.port or 0), family=family).close()
    except OSError as error:
        where = f"{settings.host}:{settings.port}" if settings.port else settings.host
        raise UserError(f"cannot listen on {where}: {str(error.strerror).partition(' (')[0]}") from error
