"""Failures that a user can mend. Each message is one line that names the cause."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from model.text import printable


class UserError(Exception):
    """A wrong call: a bad recipe, bundle, folder, device or option."""


class UnreadableImage(Exception):
    """One input cannot be read. The others can still be answered."""


class OversizedImage(UnreadableImage):
    """An input is past the limit on bytes or on pixels."""


def rejected_keys(error: ValidationError) -> str:
    """List every rejected key and the reason, on one line."""
    lines = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        reason = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
        lines.append(f"{key}: {reason}" if key else reason)
    return "; ".join(lines)


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Turn a user's mistake into one line on standard error and exit status 2, in place of a traceback."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (UserError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        print(f"howsure: {printable(cause)}", file=sys.stderr)
        raise SystemExit(2) from None
