"""What stands between the internet and Gradio, whose own defaults suit a demo among friends."""

import asyncio
import json
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from howsure.web import tickets
from howsure.web.password import Password
from model.images.reader import MAX_BYTES, TOO_MANY_BYTES

OWN_ROUTES = re.compile(r"/(healthz|metrics|v1/.*|page/.*|gradio_api/upload)")
EVENT_ROUTES = re.compile(r"/gradio_api/(queue/join|call/(v2/)?(predict|page)/?)")
# Only what the page and gradio_client use. Among the rest are a proxy, files, deep links, run history and monitoring.
GRADIO_ROUTES = re.compile(
    r"/(|config/?|login/?|theme\.css|favicon\.ico|robots\.txt|manifest\.json|(assets|static|svelte)/.+)"
    r"|/gradio_api/(info/?|startup-events|app_id/?|queue/data|heartbeat/[^/]+|cancel|reset/?)"
    r"|/gradio_api/call/(v2/)?(predict|page)/\w+"
)
MAX_UPLOAD_BYTES = MAX_BYTES + 2**16  # with room for the form around the file
MAX_OTHER_BYTES = 10**5
MAX_UPLOADS = 64  # being received, decoded or answered
BODY_SECONDS = 120  # or a stalled client would keep its place for ever
RETRY_SECONDS = 2
# The browser may load nothing from another host. Gradio's own scripts need `inline` and `eval`.
CONTENT_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"


class Guard:
    """Middleware that checks every request, and sends it to our own routes, to Gradio's, or nowhere."""

    def __init__(
        self, gradio: Any, own: ASGIApp, password: Password | None, sign_in_page: str, allowed_origins: Sequence[str]
    ) -> None:
        self.gradio = gradio
        self.gradio_stack = gradio.middleware_stack
        self.own = own
        self.password = password
        self.sign_in_page = sign_in_page
        self.allowed_origins = allowed_origins
        self.uploads = 0
        self._respond_with_cors = CORSMiddleware(
            self._respond, allowed_origins, ["POST"], allow_headers=["*"], expose_headers=["Retry-After"]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.gradio_stack(scope, receive, send)
        elif self._is_allowed_cross_origin(Request(scope)):
            await self._respond_with_cors(scope, receive, send)
        else:
            await self._respond(scope, receive, send)

    def _is_allowed_cross_origin(self, request: Request) -> bool:
        return route_path(request.scope) == "/v1/predict" and request.headers.get("origin") in self.allowed_origins

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Send the route's reply, or a refusal as JSON, with the headers that every reply has."""

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Gradio would let any site's page call it with the visitor's cookies.
                message["headers"] = [h for h in message["headers"] if not h[0].lower().startswith(b"access-control-")]
                headers = MutableHeaders(scope=message)
                headers.setdefault("Content-Security-Policy", CONTENT_POLICY)
                if message["status"] == 503:
                    headers["Retry-After"] = str(RETRY_SECONDS)
            await send(message)

        path = route_path(scope)
        call = self._call_own_route if OWN_ROUTES.fullmatch(path) else self._call_gradio
        try:
            await call(path, scope, receive, send_with_headers)
        except HTTPException as error:
            refusal = JSONResponse({"error": error.detail}, error.status_code, error.headers)
            await refusal(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass

    async def _call_own_route(self, path: str, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a request to one of our own routes, after checking the password and the number of uploads."""
        request = Request(scope)
        if path != "/healthz" and not await self._is_authorised(request):
            # The page has a form for the password, so its calls must not bring up the browser's own prompt.
            prompt = {} if path.startswith("/page/") else {"WWW-Authenticate": 'Basic realm="howsure", charset="UTF-8"'}
            raise HTTPException(401, "a password is needed", prompt)
        is_upload = request.method == "POST"
        if is_upload and self.uploads >= MAX_UPLOADS:
            raise HTTPException(503, "the server is busy; try again shortly")
        receive = _limit_body(request, receive, MAX_UPLOAD_BYTES, TOO_MANY_BYTES)
        scope = {**scope, "path": path, "root_path": "", "public_root": scope.get("root_path", "")}
        self.uploads += is_upload
        try:
            await self.own(scope, receive, send)
        finally:
            self.uploads -= is_upload

    async def _call_gradio(self, path: str, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a request to Gradio, except for those that we must answer differently, such as signing in and out."""
        request = Request(scope)
        if path == "/logout":  # Gradio's own signs out everyone of the same user name
            for token in request.cookies.values():
                self.gradio.tokens.pop(token, None)
            await RedirectResponse("./", 303)(scope, receive, send)
            return
        if path == "/" and self.password and not await self.gradio.get_current_user(request):
            # Gradio's own form cannot tell a lockout from a wrong password.
            await HTMLResponse(self.sign_in_page, headers={"Cache-Control": "no-store"})(scope, receive, send)
            return
        receive = _limit_body(request, receive, MAX_OTHER_BYTES, "the request is too large")
        if EVENT_ROUTES.fullmatch(path):
            event = await _event_with_tickets(Request(scope, receive))
            scope, receive = _replace_body(scope, receive, event, b"application/json")
        elif not GRADIO_ROUTES.fullmatch(path):
            raise HTTPException(404, "not found")
        elif self.password and path.startswith("/login") and request.method == "POST":
            form = await _checked_login(Request(scope, receive), self.password)
            scope, receive = _replace_body(scope, receive, form, b"application/x-www-form-urlencoded")
        elif path.startswith("/gradio_api/info"):
            self.gradio.api_info = None  # it holds the address by which the first caller came
        await self.gradio_stack(scope, receive, send)

    async def _is_authorised(self, request: Request) -> bool:
        """Check the sign-in cookie or the Authorization header. A cookie never counts for another site's page."""
        if not self.password:
            return True
        if self._is_allowed_cross_origin(request):
            return self.password.check_basic(request)
        if request.method == "POST" and request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return False
        return bool(await self.gradio.get_current_user(request)) or self.password.check_basic(request)


def route_path(scope: Scope) -> str:
    """Return the request's path without the sub-path of a proxy, which may or may not have stripped it."""
    prefix = urlsplit(scope.get("root_path", "")).path.rstrip("/")
    path = scope["path"]
    if f"{path}/".startswith(f"{prefix}/"):
        path = path.removeprefix(prefix)
    return path or "/"


def _limit_body(request: Request, receive: Receive, limit: int, reason: str) -> Receive:
    """Wrap `receive` so that it refuses a body that is too slow, or too long by its declared or its real length."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise HTTPException(413, reason)
    deadline = asyncio.get_running_loop().time() + BODY_SECONDS
    received = 0
    unfinished = request.method == "POST"

    async def receive_within_limits() -> Message:
        nonlocal received, unfinished
        try:
            async with asyncio.timeout_at(deadline if unfinished else None):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, "the upload took too long") from None
        received += len(message.get("body", b""))
        unfinished = message.get("more_body", False)
        if received > limit:
            raise HTTPException(413, reason)
        return message

    return receive_within_limits


async def _checked_login(request: Request, password: Password) -> bytes:
    """Check a sign-in form, and return it with a user name. Gradio needs one, and does not limit guesses."""
    try:
        form = await request.form(max_files=0, max_fields=16)
    except ValueError:
        raise HTTPException(400, "the form is malformed") from None
    user = str(form.get("username", "")).strip() or "visitor"
    given = str(form.get("password", ""))
    if not password.check(request, user, given):
        raise HTTPException(400, "the password is wrong")
    return urlencode({"username": user, "password": given}).encode()


async def _event_with_tickets(request: Request) -> bytes:
    """Return an event's JSON with each file as its ticket. Gradio would open any other path or URL, so refuse those."""

    def as_ticket(value: dict[str, Any]) -> dict[str, Any]:
        if "path" in value and not str(value["path"]).startswith(tickets.PREFIX):
            raise HTTPException(400, "upload the file itself; this server opens no URL and no other path")
        return {"ticket": value["path"]} if "path" in value else value

    try:
        return json.dumps(json.loads(await request.body(), object_hook=as_ticket)).encode()
    except (ValueError, RecursionError):
        raise HTTPException(400, "the request is not JSON") from None


def _replace_body(scope: Scope, receive: Receive, body: bytes, content_type: bytes) -> tuple[Scope, Receive]:
    """Return the scope and `receive` of the same request with another body."""
    headers = [header for header in scope["headers"] if header[0] not in (b"content-type", b"content-length")]
    headers += [(b"content-type", content_type), (b"content-length", b"%d" % len(body))]
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return {**scope, "headers": headers}, replay
