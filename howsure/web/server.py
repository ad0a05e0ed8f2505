"""Starting the page and the API, and stopping them cleanly."""

import os
import signal
import socket
import threading
from contextlib import closing

import gradio as gr
from starlette.middleware import Middleware

from howsure.engine import Engine
from howsure.web import api
from howsure.web.guard import Guard
from howsure.web.hosting import on_zero_gpu
from howsure.web.page import build_page
from howsure.web.rendering import FOLDER, render
from howsure.web.settings import Settings, read_settings
from howsure.web.uploads import Uploads, private_uploads
from model.bundle.storage import load_bundle
from model.classifier import Classifier
from model.cpu.allocator import reuse_small_blocks
from model.errors import UserError
from model.images.reader import MAX_BYTES


def serve(
    model: str | None = None, device: str | None = None, host: str | None = None, port: int | None = None
) -> None:
    """Returns when the process is told to stop."""
    settings, stop = read_settings(model, device, host, port), threading.Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:  # as under nohup
            signal.signal(getattr(signal, name), lambda *_: stop.set())
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    reuse_small_blocks()
    with private_uploads() as uploads, closing(_engine(settings)) as engine:
        engine.warm_up()
        page = build_page(engine, uploads)
        address = _launch(page, engine, uploads, settings)
        print(f"howsure is at {address} (device: {engine.device_name}). Ctrl+C stops it.", flush=True)
        while not stop.wait(0.2):
            pass
        page.server.config.timeout_graceful_shutdown = 2  # a container is given only seconds to stop
        page.close(verbose=False)


def _engine(settings: Settings) -> Engine:
    if on_zero_gpu():
        from howsure.web.zero_gpu import ZeroGpuEngine

        return ZeroGpuEngine(load_bundle(settings.model))
    return Engine(Classifier.load(settings.model, settings.device))


def _launch(page: gr.Blocks, engine: Engine, uploads: Uploads, settings: Settings) -> str:
    _check_address(settings)
    password = settings.password
    _, address, _ = page.launch(
        server_name=settings.host,
        server_port=settings.port,
        auth=(lambda _, given: api.is_password(given, password)) if password else None,
        auth_message="Any user name will do.",
        app_kwargs={"routes": api.routes(engine, password), "middleware": [Middleware(Guard, uploads)]},
        max_file_size=MAX_BYTES,
        state_session_capacity=256,
        share=False,
        run_history=False,
        enable_monitoring=False,
        mcp_server=False,
        ssr_mode=False,  # its Node server would stand in front of our routes
        pwa=False,
        footer_links=[],
        theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]),
        head=render("head.html"),
        favicon_path=FOLDER / "icon.svg",
        quiet=True,
        prevent_thread_lock=True,
    )
    return address


def _check_address(settings: Settings) -> None:
    """Gradio reports every failure to listen as a port in use, after trying a hundred."""
    host = settings.host.strip("[]")
    try:
        socket.create_server(
            (host, settings.port or 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ).close()
    except OSError as error:
        where = f"{settings.host}:{settings.port}" if settings.port else settings.host
        raise UserError(f"cannot listen on {where}: {str(error.strerror).partition(' (')[0]}") from error
