"""Starting a server, and calling it as a browser or a program does."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

ROOT = Path(__file__).resolve().parent.parent


class App:
    """A client of a running server."""

    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self.client = httpx.Client(base_url=self.url, timeout=300)

    def post(self, photo: bytes, route: str = "/v1/predict") -> Any:
        return self.client.post(route, files={"image": photo}).raise_for_status().json()

    def event(self, photo: bytes) -> Any:
        """Upload a photo, join the queue and wait for the result, as a stock page and `gradio_client` do."""
        (path,) = self.client.post("/gradio_api/upload", files={"files": ("photo.jpg", photo)}).json()
        file = {"path": path, "meta": {"_type": "gradio.FileData"}}
        session = {"session_hash": uuid.uuid4().hex}
        self.client.post("/gradio_api/queue/join", json={"data": [file], "fn_index": 0} | session).raise_for_status()
        with self.client.stream("GET", "/gradio_api/queue/data", params=session) as stream:
            result = next(line for line in stream.iter_lines() if '"process_completed"' in line)
        return json.loads(result.removeprefix("data:"))["output"]["data"][0]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(module: str, model: Path | None = None) -> Iterator[App]:
    """Run a module's server in a process of its own for the length of a `with` block."""
    port = free_port()
    with tempfile.TemporaryDirectory() as temp:
        variables = os.environ | {"GRADIO_SERVER_PORT": str(port), "TMPDIR": temp, "HOWSURE_MODEL": str(model or "")}
        command = [sys.executable, "-m", module]
        app = App(port)
        with subprocess.Popen(command, cwd=ROOT, env=variables, stdout=subprocess.DEVNULL) as process:
            try:
                while not _listening(app):
                    if process.poll() is not None:
                        raise RuntimeError(f"{module} did not start")
                    time.sleep(0.05)
                yield app
            finally:
                process.terminate()


def _listening(app: App) -> bool:
    try:
        return app.client.get("/robots.txt").is_success
    except httpx.TransportError:
        return False
