"""`python app.py`, and the entry point on Hugging Face Spaces. Every setting comes from the environment."""

import importlib

from howsure.web.settings import on_zero_gpu, read_settings


def main() -> None:
    if on_zero_gpu():
        importlib.import_module("spaces")  # it patches torch, so it must be imported first

    from howsure.web.server import serve
    from model.errors import exit_on_user_error

    with exit_on_user_error():
        serve(read_settings())


if __name__ == "__main__":
    main()
