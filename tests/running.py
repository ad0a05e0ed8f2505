"""The product as a user runs it: a command, or a server in a process of its own."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from model.bundle.storage import load_bundle
from training.distributed import Process
from training.progress import Progress
from training.recipe import load_recipe
from training.run import train

ROOT = Path(__file__).parent.parent
HOWSURE = str(Path(sys.executable).with_name("howsure"))
TINY = ["network.widths=[8,16]", "epochs=4", "batch_size=16", "answers.views=2", "data.held_out=0.2"]
TINY_OPTIONS = [word for setting in TINY for word in ("--set", setting)]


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


def train_tiny(source, out, *settings, recipe="quick", unrelated=None, progress=None, device="cpu"):
    chosen = load_recipe(recipe, [*TINY * (recipe == "quick"), *settings])
    train(chosen, str(source), out, unrelated and str(unrelated), Process(torch.device(device)), progress or Progress())
    return load_bundle(out)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    temp: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def uploads(self):
        return [path for path in self.temp.glob("howsure-uploads-*/**/*") if path.is_file()]


@contextmanager
def serving(temp, command=(HOWSURE, "serve"), cwd=None, **variables):
    port = free_port()
    environment = os.environ | {"TMPDIR": str(temp), "GRADIO_SERVER_PORT": str(port)} | variables
    with subprocess.Popen(command, env=environment, cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert f":{port}" in process.stdout.readline()
            yield Server(process, port, temp)
        finally:
            process.terminate()
