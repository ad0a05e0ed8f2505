"""Serving with every setting taken from the environment, which is all that a Space offers."""

import importlib
import os


def main() -> None:
    if on_zero_gpu():
        importlib.import_module("spaces")  # it patches torch, so it must be imported first

    from howsure.server import serve
    from model.errors import exit_on_user_error

    with exit_on_user_error():
        serve()


def on_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")
