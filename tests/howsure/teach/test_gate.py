"""Who can reach a teaching server, and what it gives them."""

import io
import re
import subprocess
import sys
import zipfile

import httpx
import pytest

import howsure
from tests.howsure.teach.test_store import PNG, files_in
from tests.pictures import blot, class_folders

REMOVE = "/page/teach/remove?action=1", {"photos": ["red/0.png"]}
PHOTO = "/page/teach/photo?path=red/0.png"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("gate") / "data", {"red": 4, "green": 4})


@pytest.fixture(scope="module")
def client(teaching, root):
    with teaching(root) as server, httpx.Client(base_url=server.url, timeout=60) as opened:
        yield opened


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},  # another port of this computer
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.example", "X-Forwarded-Host": "localhost"},
        {"Host": "localhost", "X-Forwarded-For": "192.0.2.7"},
        {"Host": "localhost", "Forwarded": "for=192.0.2.7"},
    ],
)
def test_no_other_sites_page_and_no_proxy_can_read_or_change_anything(client, root, headers):
    before = files_in(root)
    replies = [client.post(REMOVE[0], json=REMOVE[1], headers=headers)]
    replies += [client.get(path, headers=headers) for path in (PHOTO, "/config", "/page/teach/saved/1.zip")]
    assert ([reply.status_code for reply in replies], files_in(root)) == ([403] * 4, before)


def test_a_link_opens_the_page_but_no_frame_or_image_of_another_site_shows_it(client):
    page, photo = client.get("/", headers={"Sec-Fetch-Site": "cross-site"}), client.get(PHOTO)
    assert (page.status_code, page.headers["X-Frame-Options"]) == (200, "DENY")
    assert (photo.status_code, photo.headers["Cross-Origin-Resource-Policy"]) == (200, "same-origin")
    assert client.get("/healthz").json()["status"] == "ok"


def test_only_the_folders_photos_are_shown(client, root):
    (root.parent / "beside.png").write_bytes(PNG)
    (root / ".hidden.png").write_bytes(PNG)
    for path in ("../beside.png", "%2e%2e/beside.png", str(root.parent / "beside.png"), ".hidden.png", "red", "\0"):
        assert client.get("/page/teach/photo", params={"path": f".howsure/removed/../../{path}"}).status_code == 409
        assert client.get("/page/teach/photo", params={"path": path}).status_code == 409


def test_a_file_that_is_no_image_gets_a_sentence_and_is_not_kept(client, root):
    before = files_in(root)
    reply = client.post("/page/teach/add?action=1&name=a.jpg&typed=new", files={"image": b"<script>"})
    assert (reply.status_code, files_in(root), (root / "new").exists()) == (422, before, False)
    assert "not an image" in reply.json()["error"]


def test_an_action_does_not_land_on_another_file_of_the_same_name(client, root):
    html = client.post("/page/teach/view", json={"tags": {"work": ""}, "view": "class", "opened": "green"}).text
    version = re.search(r'data-path=."green/0.png." data-version=."(\w+)', html)[1]
    blot(1, 60).save(root / "green" / "0.png")
    change = {"photos": ["green/0.png"], "versions": {"green/0.png": version}}
    assert "Left alone" in client.post("/page/teach/remove?action=1", json=change).json()["note"]
    assert (root / "green" / "0.png").exists()


def test_a_save_has_the_latest_change_and_its_zip_opens_and_holds_no_hashes(client, root, tmp_path):
    class_folders(root, {"red": 0, "green": 0, "blue": 4})
    number = client.post("/page/teach/save").json()
    (file := tmp_path / "model.zip").write_bytes(client.get(f"/page/teach/saved/{number}.zip").content)
    assert sorted(zipfile.ZipFile(io.BytesIO(file.read_bytes())).namelist()) == ["bundle.json", "weights.safetensors"]
    answer = howsure.load(file).predict(blot(2, 50))
    assert answer.top[0].label == "blue"
    assert answer == howsure.load(root.with_name("saved") / str(number)).predict(blot(2, 50))


def test_with_a_password_any_name_will_do_but_nothing_goes_without_it(teaching, tmp_path):
    root = class_folders(tmp_path / "data", {"red": 2})
    with teaching(root, HOWSURE_PASSWORD="secret") as server:
        client = httpx.Client(base_url=server.url, headers={"Host": "lab.example"}, timeout=60)
        assert [client.get(PHOTO).status_code, client.post(REMOVE[0], json=REMOVE[1]).status_code] == [401, 401]
        client.auth = ("me", "secret")
        for origin, status in (("http://other.example", 403), ("http://lab.example", 200)):
            assert (root / "red" / "0.png").exists()
            assert client.post(REMOVE[0], json=REMOVE[1], headers={"Origin": origin}).status_code == status
        assert "no model yet" in client.post("/page/teach/save").json()["error"]
        server.process.terminate()
        assert server.process.wait() == 0


def test_serving_has_none_of_it(server):
    assert httpx.post(f"{server.url}/page/teach/view", json={"tags": {}}).status_code == 404
    code = "import sys, app, howsure.cli, howsure.web.server; print([m for m in sys.modules if 'teach' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
