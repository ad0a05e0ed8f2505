"""What stands between the internet and Gradio, whose own defaults suit a demo among friends."""

import asyncio
import json
import re
from typing import Any
from urllib.parse import urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from howsure.web import tickets
from howsure.web.password import Password
from model.images.reader import MAX_BYTES, TOO_MANY_BYTES

OWN_ROUTES = re.compile(r"/(healthz|v1/.*|page/.*|gradio_api/upload)")
EVENT_ROUTES = re.compile(r"/gradio_api/(queue/join|call/(v2/)?(predict|page)/?)")
# Only what the page and gradio_client use. Among the rest are a proxy, files, deep links, run history and monitoring.
GRADIO_ROUTES = re.compile(
    r"/(|config/?|login/?|theme\.css|favicon\.ico|robots\.txt|manifest\.json|(assets|static|svelte)/.+)"
    r"|/gradio_api/(info/?|startup-events|app_id/?|queue/data|heartbeat/[^/]+|cancel|reset/?)"
    r"|/gradio_api/call/(v2/)?(predict|page)/\w+"
)
UPLOAD_LIMIT, OTHER_LIMIT = (MAX_BYTES + 2**16, TOO_MANY_BYTES), (10**5, "the request is too large")
MAX_UPLOADS = 64  # being received, decoded or answered
BODY_SECONDS = 120  # or a stalled client would keep its place for ever
RETRY_SECONDS = 2
# The browser may load nothing from another host. Gradio's own scripts need `inline` and `eval`.
CONTENT_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"


class Guard:
    """Wraps all of Gradio's middleware, and sends our own routes past it."""

    def __init__(self, gradio: Any, own: ASGIApp, password: Password | None, sign_in_page: str) -> None:
        self.gradio, self.behind, self.own, self.password = gradio, gradio.middleware_stack, own, password
        self.sign_in_page, self.uploads = sign_in_page, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.behind(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Gradio would let any site's page call it with the visitor's cookies.
                message["headers"] = [h for h in message["headers"] if not h[0].lower().startswith(b"access-control-")]
                headers = MutableHeaders(scope=message)
                headers.setdefault("Content-Security-Policy", CONTENT_POLICY)
                if message["status"] == 503:
                    headers["Retry-After"] = str(RETRY_SECONDS)
            await send(message)

        try:
            await self._dispatch(scope, receive, send_with_headers)
        except HTTPException as error:
            await JSONResponse({"error": error.detail}, error.status_code, error.headers)(
                scope, receive, send_with_headers
            )
        except ClientDisconnect:
            pass

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, root = Request(scope), scope.get("root_path", "")
        prefix = urlsplit(root).path.rstrip("/")  # a proxy may or may not have stripped it
        path = (
            scope["path"].removeprefix(prefix) if f"{scope['path']}/".startswith(f"{prefix}/") else scope["path"]
        ) or "/"
        if OWN_ROUTES.fullmatch(path):
            if path != "/healthz":
                await self._require_password(request, challenge=not path.startswith("/page/"))
            is_upload = request.method == "POST"
            if is_upload and self.uploads >= MAX_UPLOADS:
                raise HTTPException(503, "the server is busy; try again shortly")
            limited = _limited(request, receive, *UPLOAD_LIMIT)
            self.uploads += is_upload
            try:
                await self.own({**scope, "path": path, "root_path": "", "public_root": root}, limited, send)
            finally:
                self.uploads -= is_upload
            return
        if path == "/logout":  # Gradio's own signs out everyone of the same user name
            for token in request.cookies.values():
                self.gradio.tokens.pop(token, None)
            await RedirectResponse("./", 303)(scope, receive, send)
            return
        if path == "/" and self.password and not await self.gradio.get_current_user(request):
            # Gradio's own form cannot tell a lockout from a wrong password.
            await HTMLResponse(self.sign_in_page, headers={"Cache-Control": "no-store"})(scope, receive, send)
            return
        receive = _limited(request, receive, *OTHER_LIMIT)
        if EVENT_ROUTES.fullmatch(path):
            scope, receive = _with_body(scope, receive, await _naming_only_tickets(Request(scope, receive)))
        elif not GRADIO_ROUTES.fullmatch(path):
            raise HTTPException(404, "not found")
        elif self.password and path.startswith("/login") and request.method == "POST":
            form = await _checked_login(Request(scope, receive), self.password)
            scope, receive = _with_body(scope, receive, form, b"application/x-www-form-urlencoded")
        elif path.startswith("/gradio_api/info"):
            self.gradio.api_info = None  # it holds the address by which the first caller came
        await self.behind(scope, receive, send)

    async def _require_password(self, request: Request, challenge: bool) -> None:
        if not self.password:
            return
        from_elsewhere = request.method == "POST" and request.headers.get("sec-fetch-site") in (
            "cross-site",
            "same-site",
        )
        if from_elsewhere or not (await self.gradio.get_current_user(request) or self.password.check_basic(request)):
            asking = {"WWW-Authenticate": 'Basic realm="howsure", charset="UTF-8"'} if challenge else None
            raise HTTPException(401, "a password is needed", asking)


def _limited(request: Request, receive: Receive, limit: int, reason: str) -> Receive:
    """Refuse by the declared length at once, and count all the same, since a client need not declare one."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise HTTPException(413, reason)
    received, deadline = 0, asyncio.get_running_loop().time() + BODY_SECONDS
    unfinished = request.method == "POST"

    async def counting() -> Message:
        nonlocal received, unfinished
        try:
            async with asyncio.timeout_at(deadline if unfinished else None):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, "the upload took too long") from None
        received, unfinished = received + len(message.get("body", b"")), message.get("more_body", False)
        if received > limit:
            raise HTTPException(413, reason)
        return message

    return counting


async def _checked_login(request: Request, password: Password) -> bytes:
    """Gradio refuses a blank user name, and has no brake."""
    try:
        form = await request.form(max_files=0, max_fields=16)
    except ValueError:
        raise HTTPException(400, "the form is malformed") from None
    user, given = str(form.get("username", "")).strip() or "visitor", str(form.get("password", ""))
    if not password.check(request, user, given):
        raise HTTPException(400, "the password is wrong")
    return urlencode({"username": user, "password": given}).encode()


async def _naming_only_tickets(request: Request) -> bytes:
    """Gradio opens any path or URL that an event gives as a file, and has no switch against that."""

    def as_ticket(value: dict[str, Any]) -> dict[str, Any]:
        if "path" in value and not str(value["path"]).startswith(tickets.PREFIX):
            raise HTTPException(400, "upload the file itself; this server opens no URL and no other path")
        return {"ticket": value["path"]} if "path" in value else value

    try:
        return json.dumps(json.loads(await request.body(), object_hook=as_ticket)).encode()
    except (ValueError, RecursionError):
        raise HTTPException(400, "the request is not JSON") from None


def _with_body(scope: Scope, receive: Receive, body: bytes, kind: bytes = b"application/json") -> tuple[Scope, Receive]:
    kept = [header for header in scope["headers"] if header[0] not in (b"content-type", b"content-length")]
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replaying() -> Message:
        return unread.pop() if unread else await receive()

    return {**scope, "headers": [*kept, (b"content-type", kind), (b"content-length", b"%d" % len(body))]}, replaying
