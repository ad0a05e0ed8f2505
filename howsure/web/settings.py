"""The server's settings: an option if given, else a variable, else what `deploy` staged, else the safe default."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import AnyHttpUrl, TypeAdapter, ValidationError

from model.errors import UserError

STAGED = Path(__file__).parents[1] / "staged"  # only in a Space
STAGED_SETTINGS = STAGED / "settings.json"
STAGED_EXAMPLES = STAGED / "examples"


@dataclass(frozen=True)
class ServerSettings:
    model: str | None
    device: str | None
    host: str
    port: int | None  # None takes the first free one from 7860
    title: str | None
    examples: str | None
    password: str | None = field(repr=False)
    metrics: bool = False
    allowed_origins: tuple[str, ...] = ()

    @property
    def shown_title(self) -> str:
        return self.title or "howsure"


def read_settings(
    model: str | None = None,
    device: str | None = None,
    host: str | None = None,
    port: int | None = None,
    title: str | None = None,
    examples: str | None = None,
) -> ServerSettings:
    """Complete the given options from the environment. Raises `UserError` for a value that is malformed."""
    chosen_port = _variable("HOWSURE_PORT", "GRADIO_SERVER_PORT") if port is None else str(port)
    if chosen_port and not (chosen_port.isdecimal() and 0 < int(chosen_port) < 2**16):
        raise UserError(f"the port must be a number from 1 to 65535, not '{chosen_port}'")
    staged = json.loads(STAGED_SETTINGS.read_bytes()) if STAGED_SETTINGS.exists() else {}
    origins = (_variable("HOWSURE_ALLOW_ORIGINS") or "").split(",")
    return ServerSettings(
        model=chosen("model", model),
        device=chosen("device", device),
        host=host or _variable("HOWSURE_HOST", "GRADIO_SERVER_NAME") or "127.0.0.1",
        port=int(chosen_port) if chosen_port else None,
        title=chosen("title", title) or staged.get("title"),
        examples=chosen("examples", examples) or (str(STAGED_EXAMPLES) if STAGED_EXAMPLES.exists() else None),
        password=os.environ.get("HOWSURE_PASSWORD") or None,
        metrics=_switch("HOWSURE_METRICS"),
        allowed_origins=tuple(_origin(text.strip()) for text in origins if text.strip()),
    )


def chosen(name: str, option: str | None) -> str | None:
    """Return the option if it was given, and otherwise the variable HOWSURE_<NAME>."""
    return option or _variable(f"HOWSURE_{name.upper()}")


def _variable(*names: str) -> str | None:
    """Return the first of these environment variables that is set and not blank."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def _switch(name: str) -> bool:
    try:
        return TypeAdapter(bool).validate_python(_variable(name) or False)
    except ValidationError:
        raise UserError(f"{name} must be 1 or 0, not '{_variable(name)}'") from None


def _origin(text: str) -> str:
    """Spell a site's origin as a browser sends it: in lower-case ASCII, with no default port and no final slash."""
    with suppress(ValidationError):
        if origin := re.fullmatch(r"(https?://([\w.-]+|\[[\da-f:]+\])(:\d+)?)/", str(AnyHttpUrl(text))):
            return origin[1]
    raise UserError(
        f"HOWSURE_ALLOW_ORIGINS has '{text}', which is not an origin; write each site as in https://example.com "
        "or http://localhost:3000, with no path or '*', and with commas between them"
    )


def on_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")
