"""Gradio's clients upload first and call second. A ticket stands for the upload in between, so no file is written."""

import secrets
import threading
import time
from collections import OrderedDict
from typing import Generic, TypeVar

PREFIX = "howsure-ticket-"
Held = TypeVar("Held")


class Tickets(Generic[Held]):
    """Values that can be looked up by a random name until they expire, or until newer ones push them out."""

    def __init__(self, capacity: int, seconds: float) -> None:
        self._capacity = capacity
        self._seconds = seconds
        self._lock = threading.Lock()
        self._held: OrderedDict[str, tuple[float, Held]] = OrderedDict()

    def issue(self, value: Held) -> str:
        ticket = PREFIX + secrets.token_hex(16)
        with self._lock:
            self._held[ticket] = time.monotonic() + self._seconds, value
            if len(self._held) > self._capacity:
                self._held.popitem(last=False)
        return ticket

    def look_up(self, ticket: object) -> Held | None:
        expiry, value = self._held.get(str(ticket), (0, None))
        return value if time.monotonic() < expiry else None

    def drop(self, ticket: object) -> None:
        with self._lock:
            self._held.pop(str(ticket), None)
