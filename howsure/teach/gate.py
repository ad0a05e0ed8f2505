"""Who may reach a server that writes to someone's disk: its own page, and programs, but no other site's page."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# In a frame, another site could steer its visitor's clicks. As an image, it could measure the photos.
PRIVATE = {"X-Frame-Options": "DENY", "Cross-Origin-Resource-Policy": "same-origin"}
PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")


def is_loopback(host: str) -> bool:
    """Say whether a host is this computer. No name is looked up, because anyone can point a name of theirs here."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


class Gate:
    """Middleware that refuses requests from other sites and, if there is no password, from other computers."""

    def __init__(self, behind: ASGIApp, has_password: bool) -> None:
        self.behind = behind
        self.has_password = has_password

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_privately(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(PRIVATE)
            await send(message)

        if scope["type"] != "lifespan" and (refusal := self._refusal(scope)):
            await JSONResponse({"error": refusal}, 403)(scope, receive, send_privately)
        else:
            await self.behind(scope, receive, send_privately)

    def _refusal(self, scope: Scope) -> str:
        """Give the reason for refusing a request, or nothing if it may pass."""
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        origin = headers.get("origin")
        site = headers.get("sec-fetch-site")
        # A proxy that adds no header often speaks HTTP/1.0, which no browser does.
        is_forwarded = any(name.startswith(PROXY_HEADERS) for name in headers) or scope.get("http_version") == "1.0"
        if not self.has_password and (is_forwarded or not is_loopback(_name_in(host))):
            return "without a password, this server answers only at 127.0.0.1 or localhost, and not through a proxy"
        # Browsers name the site only to HTTPS and loopback. Elsewhere, all that changes anything has an origin.
        is_ours = site in ("same-origin", "none") if site else origin is None or origin.partition("://")[2] == host
        is_link = scope.get("method") == "GET" and scope["path"] == "/"
        return "" if is_ours or is_link else "this server takes no request from another site's page"


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
