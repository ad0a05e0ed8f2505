import copy
import csv
import html
import io
import re
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import psutil
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from howsure import engine
from howsure.web.guard import MAX_UPLOADS
from model.classifier import Classifier
from model.images.preprocessing import Preprocessing
from model.images.reader import MAX_BYTES
from tests.pictures import CAT, blot, encoded
from tests.running import ROOT, nginx, serving

FORM = {"content-type": "multipart/form-data; boundary=b"}
FORM_START = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a.jpg"\r\n\r\n'


def post(server, content, **options):
    return httpx.post(f"{server.url}/v1/predict", files={"image": content}, timeout=120, **options)


def join(server, path):
    file = {"path": path, "meta": {"_type": "gradio.FileData"}}
    return httpx.post(f"{server.url}/gradio_api/queue/join", json={"data": [file], "fn_index": 0, "session_hash": "s"})


def chances(answer):
    return {entry["label"]: entry["probability"] for entry in answer["top"]}


def test_the_api_gradio_client_and_the_library_give_one_answer(server, shipped):
    expected = shipped.predict(CAT).model_dump(mode="json")
    with closing(Client(server.url, verbose=False, analytics_enabled=False)) as client:
        for answer in (post(server, CAT.read_bytes()).json(), client.predict(handle_file(CAT), api_name="/predict")):
            assert (answer.keys(), answer["verdict"]) == (expected.keys(), expected["verdict"])
            assert chances(answer) == pytest.approx(chances(expected), abs=1e-4)
        with pytest.raises(AppError, match="not an image"):
            client.predict(handle_file(__file__), api_name="/predict")


def test_health_names_the_device_and_the_docs_describe_the_upload(server):
    assert httpx.get(f"{server.url}/healthz").json()["device"] in ("cpu", "cuda", "mps")
    operation = httpx.get(f"{server.url}/v1/openapi.json").json()["paths"]["/predict"]["post"]
    assert operation["requestBody"]["content"]["multipart/form-data"]["schema"]["required"] == ["image"]
    assert "prediction_set" in httpx.get(f"{server.url}/v1/docs").text


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        ({"files": {"image": b""}}, 422, "empty"),
        ({"files": {"image": CAT.read_bytes()[:3000]}}, 422, "truncated"),
        ({"files": {"photo": b"x"}}, 400, "'image'"),
        ({"data": {"image": "cat.jpg"}}, 400, "'image'"),
        ({"json": {}}, 400, "'image'"),
        ({"content": b"nonsense", "headers": FORM}, 400, "multipart"),
    ],
)
def test_a_bad_request_gets_a_4xx_and_its_cause(server, sent, status, cause):
    reply = httpx.post(f"{server.url}/v1/predict", **sent)
    assert reply.status_code == status
    assert cause in reply.json()["error"]


def start_upload(server, length, route="/v1/predict"):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    headers = FORM | {"host": "localhost", "content-length": length}
    head = "\r\n".join([f"POST {route} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""])
    connection.sendall(head.encode() + FORM_START)
    return connection


def test_a_declared_oversize_is_refused_before_it_is_sent(server):
    with start_upload(server, 2 * MAX_BYTES) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize("route", ["/v1/predict", "/gradio_api/upload", "/gradio_api/queue/join"])
def test_the_size_limit_holds_when_no_length_is_declared(server, route):
    chunks = iter([FORM_START, *[bytes(10**6)] * 52])
    assert httpx.post(server.url + route, content=chunks, headers=FORM, timeout=60).status_code == 413


@pytest.mark.parametrize("route", ["/v1/predict", "/gradio_api/upload", "/page/tile"])
def test_stalled_uploads_are_bounded_and_leave_the_server_healthy(server, route):
    def wait_for(status):
        for _ in range(200):
            if (reply := post(server, b"x")).status_code == status:
                return reply
            time.sleep(0.05)
        pytest.fail(f"never got {status}")

    with ExitStack() as stalled:
        for _ in range(MAX_UPLOADS + 2):
            stalled.enter_context(start_upload(server, 10_000, route))
        assert int(wait_for(503).headers["retry-after"]) > 0
        assert httpx.get(f"{server.url}/healthz").status_code == 200
    assert "not an image" in wait_for(422).text


def test_clients_at_once_each_get_their_own_answer(server, shipped):
    pictures = [blot(seed % 4, seed) for seed in range(96)]
    expected = shipped.predict_pixels([shipped.metadata.preprocessing.pixels(picture) for picture in pictures])
    with ThreadPoolExecutor(32) as pool, httpx.Client(timeout=120) as client:
        replies = list(
            pool.map(lambda p: client.post(f"{server.url}/v1/predict", files={"image": encoded(p)}), pictures)
        )
    for reply, answer in zip(replies, expected, strict=True):
        assert list(chances(reply.json()).values()) == pytest.approx([e.probability for e in answer.top], abs=1e-4)
    assert len({round(answer.top[0].probability, 1) for answer in expected}) > 2


def test_it_listens_on_loopback_only(server):
    listening = [c.laddr.ip for c in psutil.Process(server.process.pid).net_connections() if c.status == "LISTEN"]
    assert listening == ["127.0.0.1"]


def test_it_fetches_no_url_and_opens_no_path_that_a_client_names(server, tmp_path):
    (tmp_path / "secret.jpg").write_bytes(CAT.read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as mock:
        url = f"http://127.0.0.1:{mock.getsockname()[1]}/cat.jpg"
        for named in (url, str(tmp_path / "secret.jpg")):
            assert "upload the file itself" in join(server, named).json()["error"]
            assert httpx.get(f"{server.url}/gradio_api/file={named}").status_code == 404
        assert httpx.get(f"{server.url}/gradio_api/proxy={url}").status_code == 404
        mock.setblocking(False)
        with pytest.raises(BlockingIOError):
            mock.accept()


@pytest.mark.parametrize(
    "route",
    [
        "/monitoring",
        "/monitoring/summary",
        "/gradio_api/deep_link?session_hash=s",
        "/gradio_api/runs",
    ],
)
def test_there_is_no_history_deep_link_or_monitoring(server, route):
    assert httpx.get(server.url + route).status_code == 404


NOTING_LOOKUPS = """
import sys
def note(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        print(host, file=open(sys.argv[1], "a"))
        assert host == "127.0.0.1"
sys.addaudithook(note)
from app import main
main()
"""


def test_app_py_with_a_password_reaches_no_other_host_and_leaves_nothing_behind(blot_model, tmp_path, tmp_path_factory):
    hosts = tmp_path_factory.mktemp("audit") / "hosts"
    command = [sys.executable, "-c", NOTING_LOOKUPS, hosts]
    variables = {"HOWSURE_MODEL": str(blot_model), "HOWSURE_PASSWORD": "sésame", "GRADIO_ANALYTICS_ENABLED": "True"}
    with serving(tmp_path, command, ROOT, **variables) as server:
        photo = encoded(blot(1, 0))
        assert [post(server, photo, auth=auth).status_code for auth in (None, ("me", "wrong"))] == [401, 401]
        assert post(server, photo, auth=("me", "sésame")).json()["top"][0]["label"] == "green"
        assert httpx.post(f"{server.url}/gradio_api/upload", files={"files": photo}).status_code == 401
        assert httpx.get(f"{server.url}/config").status_code == 401
        assert httpx.get(f"{server.url}/healthz").status_code == 200
        with closing(Client(server.url, auth=("me", "sésame"), verbose=False, analytics_enabled=False)) as client:
            assert len(client.predict(handle_file(CAT), api_name="/predict")["top"]) == 3
            assert server.files() == []
            server.process.terminate()
            assert server.process.wait(60) == 0
    assert [path for path in tmp_path.rglob("*") if path.is_file() or "howsure" in path.name] == []
    assert set(hosts.read_text().split()) == {"127.0.0.1"}


def test_a_port_in_use_is_named(server, howsure):
    status, _, errors = howsure("serve", "--port", server.port)
    assert (status, f"127.0.0.1:{server.port}" in errors) == (2, True)


IMPATIENT = """
import tempfile
from howsure.web import guard
def full(*_, **__): raise OSError(28, "No space left on device")
guard.BODY_SECONDS, tempfile.SpooledTemporaryFile.rollover = 1, full
from app import main
main()
"""


def test_a_stalled_upload_times_out_and_a_full_temp_folder_is_named(blot_model, tmp_path):
    with serving(tmp_path, [sys.executable, "-c", IMPATIENT], ROOT, HOWSURE_MODEL=str(blot_model)) as server:
        with start_upload(server, 10_000, "/gradio_api/upload") as connection:
            assert connection.recv(12) == b"HTTP/1.1 408"
        reply = post(server, bytes(2 * 10**6))
        assert (reply.status_code, "no room" in reply.json()["error"]) == (503, True)


def test_what_gradios_info_advertises_answers(server, tmp_path):
    httpx.get(f"{server.url}/gradio_api/info", headers={"host": "another.example"})
    endpoints = httpx.get(f"{server.url}/gradio_api/info").json()["named_endpoints"]
    assert list(endpoints) == ["/predict"]
    assert f"{server.url}/gradio_api/call/v2/predict" in endpoints["/predict"]["code_snippets"]["bash"]
    with httpx.Client(base_url=f"{server.url}/gradio_api") as client:
        (path,) = client.post("/upload", files={"files": CAT.read_bytes()}).json()
        event = client.post("/call/v2/predict", json={"image": {"path": path, "meta": {"_type": "gradio.FileData"}}})
        assert '"label": "cat"' in client.get(f"/call/predict/{event.json()['event_id']}").text


def test_other_sites_get_no_access(server):
    headers = {"origin": "https://other.example", "host": "mine.example", "access-control-request-method": "POST"}
    for method, route in (("GET", "/config"), ("OPTIONS", "/v1/predict"), ("OPTIONS", "/gradio_api/queue/join")):
        assert not [
            h for h in httpx.request(method, server.url + route, headers=headers).headers if "access-control" in h
        ]


def test_guessing_is_braked_without_locking_out_those_who_are_signed_in(blot_model, tmp_path):
    photo = {"image": encoded(blot(0, 0))}
    with (
        serving(tmp_path, HOWSURE_MODEL=str(blot_model), HOWSURE_PASSWORD="right") as server,
        httpx.Client(base_url=server.url) as signed_in,
    ):
        assert signed_in.post("/login", data={"username": "", "password": "right"}).status_code == 200
        assert post(server, photo["image"], auth=("script", "right")).status_code == 200
        guesses = [post(server, b"", auth=("x", str(n))).status_code for n in range(6)]
        guesses += [
            httpx.post(f"{server.url}/login", data={"username": "x", "password": n}).status_code for n in range(6)
        ]
        assert guesses == [401] * 6 + [400] * 4 + [429] * 2
        assert post(server, b"", auth=("x", "right")).status_code == 429  # or guessing could go on
        assert post(server, photo["image"], auth=("script", "right")).status_code == 200
        assert signed_in.get("/v1/docs").status_code == signed_in.post("/page/tile", files=photo).status_code == 200
        assert signed_in.post("/page/tile", files=photo, headers={"sec-fetch-site": "cross-site"}).status_code == 401
        kept = dict(signed_in.cookies)
        signed_in.get("/logout")
        assert httpx.get(f"{server.url}/config", cookies=kept).status_code == 401


def test_the_csv_takes_the_answers_of_an_earlier_model_but_not_of_two(server, shipped):
    answer = shipped.predict(CAT).model_dump(mode="json")
    rows = [["before", answer | {"top": answer["top"][:2]}, ""], ["bad", None, "empty"]]
    table = csv.DictReader(httpx.post(f"{server.url}/page/csv", json=rows).content.decode("utf-8-sig").splitlines())
    none = repr(answer["none_of_these"])
    found = [(row["label_1"], row["error"], row["none_of_these"]) for row in table]
    assert found == [("cat", "", none), ("", "empty", "")]
    assert httpx.post(f"{server.url}/page/csv", json=[*rows, ["now", answer, ""]]).status_code == 400


def test_an_examination_comes_with_the_metadata_of_the_model_that_made_it(shipped, blot_model):
    pixels = shipped.pixels(CAT)
    with closing(engine.Engine(shipped)) as shared:
        before = shared.examine(pixels)
        shared.classifier = Classifier.load(blot_model, "cpu")
        found = [before.result(), shared.examine(pixels).result()]
        assert [(len(made.ranking), len(metadata.classes)) for made, metadata in found] == [(10, 10), (3, 3)]
        assert shared.predict(pixels).result()[0].top[0].label in shared.metadata.classes


def test_an_upload_is_read_as_large_as_the_model_needs(shipped):
    wide = copy.copy(shipped)
    wide.metadata = shipped.metadata.model_copy(update={"preprocessing": Preprocessing(size=518, views=1)})
    content = encoded(blot(0, 0, 1036))
    with closing(engine.Engine(wide)) as shared:
        photo = shared.read(io.BytesIO(content)).result()
    assert photo.picture.size == (518, 518) and (photo.pixels == wide.pixels(content)).all()


def test_the_helps_lines_work_as_pasted_with_a_password_under_a_sub_path_behind_nginx(tmp_path):
    shutil.copy(CAT, tmp_path / "photo.jpg")
    with (
        serving(tmp_path, HOWSURE_PASSWORD="PASSWORD", GRADIO_ROOT_PATH="/sub") as server,
        nginx(server, tmp_path) as url,
    ):
        page = httpx.get(f"{url}/v1/docs", auth=("me", "PASSWORD")).text
        lines = {
            name: html.unescape(code) for name, code in re.findall(r'<pre id="(\w+)">(.*?)</pre>', page, re.DOTALL)
        }
        for command in (["sh", "-c", lines["curl"]], *([sys.executable, "-c", lines[k]] for k in ("python", "client"))):
            assert "none_of_these" in subprocess.check_output(command, cwd=tmp_path, text=True)
        assert httpx.get(f"{server.url}/sub/healthz").status_code == httpx.get(f"{url}/healthz").status_code == 200
        secure = httpx.get(f"{server.url}/v1/docs", auth=("", "PASSWORD"), headers={"x-forwarded-proto": "https"})
        assert f"https://127.0.0.1:{server.port}/sub/v1/predict" in secure.text


def test_only_a_few_decodes_run_at_once(shipped, monkeypatch):
    running, counts = [], []

    def slow_read(*_):
        running.append(None)
        counts.append(len(running))
        time.sleep(0.02)
        running.pop()
        return blot(0, 0)

    monkeypatch.setattr(engine, "read_image", slow_read)
    with closing(engine.Engine(shipped)) as shared, ThreadPoolExecutor(32) as callers:
        list(callers.map(lambda file: shared.read(file).result(), [CAT] * 32))
    assert len(counts) == 32 and max(counts) <= engine.DECODERS
