"""What stands between the internet and Gradio, whose own defaults suit a demo among friends."""

import json
import re
from collections.abc import Iterator
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from howsure.web.uploads import CAPACITY_BYTES, Uploads
from model.images.reader import MAX_BYTES, TOO_MANY_BYTES

# Only what the page and gradio_client use. Among the rest are a proxy, deep links, run history and monitoring.
OPEN_ROUTES = re.compile(
    r"/(|healthz|v1/.*|config/?|login/?|logout|theme\.css|favicon\.ico|robots\.txt|manifest\.json|(assets|static|svelte)/.+)"
    r"|/gradio_api/(info/?|startup-events|app_id/?|upload|upload_progress|queue/(join|data)|heartbeat/[^/]+|cancel|reset/?)"
)
FILE_ROUTE, UPLOAD_ROUTE, JOIN_ROUTE = "/gradio_api/file=", "/gradio_api/upload", "/gradio_api/queue/join"
BATCH_BYTES, OTHER_BYTES = 10**9, 2 * 10**6
BODY_LIMITS = {
    "/v1/predict": (MAX_BYTES + 2**16, TOO_MANY_BYTES),  # with room for the form around the file
    UPLOAD_ROUTE: (BATCH_BYTES, f"one upload may hold {BATCH_BYTES // 10**9} GB in all"),
}
RETRY_SECONDS = 2
BUSY = "the server is busy; try again shortly"
# The browser may load nothing from another host. Gradio's own scripts need `inline` and `eval`.
CONTENT_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"


class Guard:
    def __init__(self, app: ASGIApp, uploads: Uploads) -> None:
        self.app, self.uploads = app, uploads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("Content-Security-Policy", CONTENT_POLICY)
                if message["status"] == 503:
                    headers["Retry-After"] = str(RETRY_SECONDS)
            await send(message)

        try:
            await self.app(scope, await self._admit(scope, receive), send_with_headers)
        except HTTPException as refusal:
            await JSONResponse({"error": refusal.detail}, refusal.status_code)(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass

    async def _admit(self, scope: Scope, receive: Receive) -> Receive:
        path = scope["path"].removeprefix(scope.get("root_path", "").rstrip("/"))
        is_upload = path.startswith(FILE_ROUTE) and self.uploads.holds(path.removeprefix(FILE_ROUTE))
        if not is_upload and not OPEN_ROUTES.fullmatch(path):
            raise HTTPException(404, "not found")
        receive = self._limited(Request(scope), path, receive)
        return await self._naming_only_uploads(scope, receive) if path == JOIN_ROUTE else receive

    def _limited(self, request: Request, path: str, receive: Receive) -> Receive:
        """Refuse by the declared length at once, and count all the same, since a client need not declare one."""
        limit, reason = BODY_LIMITS.get(path, (OTHER_BYTES, "the request is too large"))
        if int(request.headers.get("content-length", 0)) > limit:
            raise HTTPException(413, reason)
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            size = len(message.get("body", b""))
            received += size
            if received > limit:
                raise HTTPException(413, reason)
            if path == UPLOAD_ROUTE:
                if self.uploads.stored_bytes + size > CAPACITY_BYTES:
                    raise HTTPException(503, BUSY)
                self.uploads.stored_bytes += size
            return message

        return counting

    async def _naming_only_uploads(self, scope: Scope, receive: Receive) -> Receive:
        """Gradio downloads any URL that an event gives as a file's path, and has no switch against that."""
        body = await Request(scope, receive).body()
        try:
            allowed = all(map(self.uploads.holds, _paths(json.loads(body))))
        except (ValueError, RecursionError):
            raise HTTPException(400, "the request is not JSON") from None
        if not allowed:
            raise HTTPException(400, "upload the file itself; this server opens no URL and no other path")
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replaying() -> Message:
            return unread.pop() if unread else await receive()

        return replaying


def _paths(value: Any) -> Iterator[object]:
    if isinstance(value, dict):
        if "path" in value:
            yield value["path"]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _paths(item)
