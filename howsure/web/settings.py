"""The server's settings: an option if given, else a variable, else the safe default."""

import os
from dataclasses import dataclass, field

from model.errors import UserError


@dataclass(frozen=True)
class Settings:
    model: str | None
    device: str | None
    host: str
    port: int | None  # None takes the first free one from 7860
    password: str | None = field(repr=False)


def read_settings(
    model: str | None = None, device: str | None = None, host: str | None = None, port: int | None = None
) -> Settings:
    chosen_port = _variable("HOWSURE_PORT", "GRADIO_SERVER_PORT") if port is None else str(port)
    if chosen_port and not (chosen_port.isdecimal() and 0 < int(chosen_port) < 2**16):
        raise UserError(f"the port must be a number from 1 to 65535, not '{chosen_port}'")
    return Settings(
        model=model or _variable("HOWSURE_MODEL"),
        device=device or _variable("HOWSURE_DEVICE"),
        host=host or _variable("HOWSURE_HOST", "GRADIO_SERVER_NAME") or "127.0.0.1",
        port=int(chosen_port) if chosen_port else None,
        password=os.environ.get("HOWSURE_PASSWORD") or None,
    )


def _variable(*names: str) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)
