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
import psutil

ROOT = Path(__file__).resolve().parent.parent


class App:
    def __init__(self, process: subprocess.Popen[bytes], port: int, temp: Path) -> None:
        self.process, self.temp = process, temp
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300)

    def megabytes(self) -> float:
        return float(psutil.Process(self.process.pid).memory_info().rss / 1e6)

    def post(self, photo: bytes) -> Any:
        return self.client.post("/v1/predict", files={"image": photo}).raise_for_status().json()

    def event(self, photo: bytes) -> Any:
        """What the page does with a photo: upload it, join the queue, and wait for the result."""
        (path,) = self.client.post("/gradio_api/upload", files={"files": ("photo.jpg", photo)}).json()
        file, session = {"path": path, "meta": {"_type": "gradio.FileData"}}, {"session_hash": uuid.uuid4().hex}
        self.client.post("/gradio_api/queue/join", json={"data": [file], "fn_index": 0} | session).raise_for_status()
        with self.client.stream("GET", "/gradio_api/queue/data", params=session) as stream:
            result = next(line for line in stream.iter_lines() if '"process_completed"' in line)
        return json.loads(result.removeprefix("data:"))["output"]["data"][0]


@contextmanager
def running(module: str) -> Iterator[App]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as temp:
        variables = os.environ | {"GRADIO_SERVER_PORT": str(port), "TMPDIR": temp}
        with subprocess.Popen(
            [sys.executable, "-m", module], cwd=ROOT, env=variables, stdout=subprocess.DEVNULL
        ) as process:
            app = App(process, port, Path(temp))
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
