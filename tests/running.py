"""The product as a user runs it: a command, or a server in a process of its own."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
import torch

from benchmarks.apps import free_port
from model.bundle.storage import load_bundle
from training.distributed import Process
from training.overrides import parse_overrides
from training.progress import Progress
from training.recipe import load_recipe
from training.train import train

ROOT = Path(__file__).parent.parent
HOWSURE = str(Path(sys.executable).with_name("howsure"))
TINY = ["network.widths=[8,16]", "epochs=6", "batch_size=16", "answers.views=2", "data.held_out=0.2"]


def as_options(settings):
    return [word for setting in settings for word in ("--set", setting)]


TINY_OPTIONS = as_options(TINY)


class Notes(Progress):
    def __init__(self):
        self.text = ""

    def note(self, message):
        self.text += message + "\n"


class Interrupting(Progress):
    def __init__(self, after=1):
        self.after = after

    def epoch(self, row):
        if row.number == self.after:
            raise KeyboardInterrupt


def recipe_with(name, *settings):
    return load_recipe(name, parse_overrides(settings))


def train_tiny(source, out, *settings, recipe="quick", unrelated=None, progress=None, device="cpu"):
    chosen = recipe_with(recipe, *TINY * (recipe == "quick"), *settings)
    process, others = Process(torch.device(device)), unrelated and str(unrelated)
    train(chosen, str(source), out, process, progress or Progress(), unrelated=others)
    return load_bundle(out)


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    temp: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def files(self):
        return [path for path in self.temp.rglob("*") if path.is_file()]


@contextmanager
def serving(temp, command=(HOWSURE, "serve"), cwd=None, **variables):
    port = int(variables.get("GRADIO_SERVER_PORT") or free_port())
    environment = os.environ | {"TMPDIR": str(temp), "GRADIO_SERVER_PORT": str(port)} | variables
    with subprocess.Popen(command, env=environment, cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert f":{port}" in process.stdout.readline()
            yield Server(process, port, temp)
        finally:
            process.terminate()


NGINX = """
daemon off; master_process off; pid {temp}/nginx.pid; events {{}}
http {{
  access_log off; client_max_body_size 51m; proxy_buffering off; proxy_request_buffering off; proxy_http_version 1.1;
  client_body_temp_path {temp}; proxy_temp_path {temp}; fastcgi_temp_path {temp}; uwsgi_temp_path {temp};
  scgi_temp_path {temp};
  server {{
    listen 127.0.0.1:{port};
    location /sub/ {{ proxy_pass {target}/; proxy_set_header Host $http_host; }}
  }}
}}
"""


@contextmanager
def nginx(server, temp):
    """A real proxy that strips the prefix /sub."""
    program, port = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"), free_port()
    if not program:
        pytest.skip("no nginx on the PATH")
    (temp / "nginx.conf").write_text(NGINX.format(temp=temp, port=port, target=server.url))
    with subprocess.Popen([program, "-e", "stderr", "-c", temp / "nginx.conf"]) as process:
        try:
            while process.poll() is None:
                try:
                    httpx.get(f"http://127.0.0.1:{port}/sub/healthz")
                    break
                except httpx.ConnectError:
                    time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/sub"
        finally:
            process.terminate()
