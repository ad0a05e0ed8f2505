"""The server's password, and the limit on guessing it."""

import base64
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Hashable

from starlette.exceptions import HTTPException
from starlette.requests import Request

WINDOW_SECONDS = 60
GUESSES_PER_ADDRESS = 10
GUESSES_IN_ALL = 60
MAX_KNOWN = 4096


class Password:
    """Checks passwords. Once a caller is out of guesses, the right one is refused too, or guessing could go on.

    An address and user name that have given the right one have guesses of their own, so strangers cannot lock them out.
    """

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode(errors="replace")
        self._wrong: dict[Hashable, deque[float]] = defaultdict(deque)
        self._known: dict[tuple[str, str], None] = {}

    def matches(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self._secret)

    def check(self, request: Request, user: str, given: str) -> bool:
        """Return whether the password is right, and count a wrong one. Raises a 429 after too many of those."""
        now = time.monotonic()
        address = request.client.host if request.client else ""
        caller = (address, user[:64])
        for key, times in list(self._wrong.items()):
            while times and times[0] < now - WINDOW_SECONDS:
                times.popleft()
            if not times:
                del self._wrong[key]
        limits: dict[Hashable, int] = {address: GUESSES_PER_ADDRESS, None: GUESSES_IN_ALL}
        if caller in self._known:
            limits = {caller: GUESSES_PER_ADDRESS}
        if any(len(self._wrong.get(key, ())) >= limit for key, limit in limits.items()):
            raise HTTPException(429, "too many wrong passwords; wait a minute", {"Retry-After": str(WINDOW_SECONDS)})
        if not self.matches(given):
            for key in limits:
                self._wrong[key].append(now)
            return False
        self._known[caller] = None
        if len(self._known) > MAX_KNOWN:
            del self._known[next(iter(self._known))]
        return True

    def check_basic(self, request: Request) -> bool:
        """Check the password in the request's HTTP Basic Authorization header."""
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        try:
            user, _, given = base64.b64decode(encoded).decode().partition(":")
        except ValueError:
            return False
        return scheme.lower() == "basic" and self.check(request, user, given)
