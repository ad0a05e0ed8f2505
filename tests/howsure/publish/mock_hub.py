"""As much of the Hugging Face Hub as a deployment talks to, on loopback."""

import base64
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SPACE, TOKEN = "someone/demo", "hf_good"


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.settings, self.files, self.large_files = None, {}, {}
        self.create_status, self.runtime = 200, {"stage": "RUNNING", "sha": "1" * 40}
        self.stale_runtimes, self.card_errors, self.restarts = [], [], 0

    def answer(self, route, body):
        if route == "whoami-v2":
            return 200, {"name": "someone"}
        if route == "validate-yaml":
            return 400 if self.card_errors else 200, {"errors": self.card_errors}
        if route == "repos/create":
            if self.create_status != 200:
                return self.create_status, {"error": "not for you"}
            self.settings = json.loads(body)
            return 200, {"url": f"{self.url}/spaces/{SPACE}"}
        if self.settings is None:
            return 404, {"error": "no such repository"}
        return self.answer_for_space(route.removeprefix(f"spaces/{SPACE}"), body)

    def answer_for_space(self, route, body):
        if route in ("", "/revision/main"):
            return 200, {"id": SPACE, "sha": "0" * 40, "host": "https://someone-demo.hf.space"}
        if route in ("/settings", "/hardware"):
            self.settings |= json.loads(body)
            return 200, self.runtime
        if route == "/runtime":
            runtime = self.stale_runtimes.pop(0) if self.stale_runtimes else self.runtime
            return (200, runtime) if runtime else (503, {"error": "one moment"})
        if route == "/restart":
            self.restarts += 1
            return 200, {"stage": "BUILDING"}
        if route == "/tree/main":
            return 200, [{"type": "file", "path": path, "size": 1, "oid": "0"} for path in self.files]
        if route == "/preupload/main":
            modes = {
                f["path"]: "lfs" if f["path"].endswith(".safetensors") else "regular" for f in json.loads(body)["files"]
            }
            return 200, {"files": [{"path": p, "uploadMode": mode, "shouldIgnore": False} for p, mode in modes.items()]}
        if route.endswith("/lfs/objects/batch"):
            wanted = json.loads(body)["objects"]
            place = f"{self.url}/spaces/{SPACE}/large/"
            return 200, {"objects": [o | {"actions": {"upload": {"href": place + o["oid"]}}} for o in wanted]}
        if route.startswith("/large/"):
            self.large_files[route.removeprefix("/large/")] = body
            return 200, {}
        if route == "/commit/main":
            for line in map(json.loads, body.splitlines()):
                self.apply(line["key"], line["value"])
            return 200, {"commitUrl": f"{self.url}/spaces/{SPACE}/commit/1", "commitOid": "1" * 40}
        return 400, {"error": f"the mock does not know {route}"}

    def apply(self, kind, change):
        if kind == "file":
            self.files[change["path"]] = base64.b64decode(change["content"])
        elif kind == "lfsFile":
            self.files[change["path"]] = self.large_files[change["oid"]]
        elif kind == "deletedFile":
            del self.files[change["path"]]


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        route = self.path.partition("?")[0].removeprefix("/api").removeprefix("/")
        known = self.headers.get("authorization") == f"Bearer {TOKEN}" or "/large/" in route
        status, reply = self.server.answer(route, body) if known else (401, {"error": "invalid token"})
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        if status == 404:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = respond

    def log_message(self, *_):
        pass
