"""Users' names and the model's figures, as people read them."""

import unicodedata

ESCAPED = {"Cc", "Cs", "Zl", "Zp"}  # control characters, undecodable bytes, line breaks
DIRECTION_MARKS = set("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: str) -> str:
    """Spell out what would steer a terminal or break a line."""
    return "".join(
        ascii(char)[1:-1] if char in DIRECTION_MARKS or unicodedata.category(char) in ESCAPED else char for char in text
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(probability: float) -> str:
    """A model's probability is never exactly 0 or 1, so it is never printed as either."""
    if probability < 0.001:
        return "<0.1%"
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def share(fraction: float, digits: int = 1) -> str:
    """A counted share, which shows as 0% or 100% only where it is."""
    step = 10.0 ** -(digits + 2)
    if 0 < fraction < step:
        return f"<{step:.{digits}%}"
    return f">{1 - step:.{digits}%}" if 1 - step < fraction < 1 else f"{fraction:.{digits}%}"
