"""Names, lists and numbers as text for people to read."""

import unicodedata
from collections.abc import Iterable

ESCAPED = {"Cc", "Cs", "Zl", "Zp"}  # control characters, undecodable bytes, line breaks
DIRECTION_MARKS = set("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal or break a line."""
    return "".join(
        ascii(char)[1:-1] if char in DIRECTION_MARKS or unicodedata.category(char) in ESCAPED else char for char in text
    )


def quoted(name: str) -> str:
    """Put a user's name for something in quotes, so that a class called 2 is not read as a count."""
    return f"'{name}'"


def listed(items: Iterable[str], word: str = "and", limit: int = 12) -> str:
    """Join items as in "a, b and c". A list longer than `limit` ends as in "a, b and 3 more"."""
    shown = list(items)
    if len(shown) > limit:
        shown = [*shown[: limit - 1], f"{len(shown) - limit + 1:,} more"]
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}"


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 photo" or "1,200 photos"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(probability: float) -> str:
    """Format a model's probability. It is never exactly 0 or 1, so it is never printed as either."""
    if probability < 0.001:
        return "<0.1%"
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def share(fraction: float, digits: int = 1) -> str:
    """Format a counted share as a percentage. Rounding never turns it into 0% or 100%."""
    step = 10.0 ** -(digits + 2)
    if 0 < fraction < step:
        return f"<{step:.{digits}%}"
    return f">{1 - step:.{digits}%}" if 1 - step < fraction < 1 else f"{fraction:.{digits}%}"
