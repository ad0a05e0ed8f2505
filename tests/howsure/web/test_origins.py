"""HOWSURE_ALLOW_ORIGINS: the owner's site may call /v1/predict, and nothing else is opened."""

import base64
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from howsure.web.settings import read_settings
from model.errors import UserError
from tests.pictures import CAT
from tests.running import HOWSURE, as_options, serving

CALL = """async ([url, options]) => {
    const body = new FormData();
    body.append("image", await (await fetch("cat.jpg")).blob());
    try {
        const reply = await fetch(url, {method: "POST", body, ...options});
        return [reply.status, await reply.json()];
    } catch {
        return "blocked";
    }
}"""
WITH_PASSWORD = {"Authorization": "Basic " + base64.b64encode(b"me:right").decode()}


@pytest.fixture(scope="module")
def site():
    """The owner's own site, which has a photo."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=CAT.parent)) as files:
        threading.Thread(target=files.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{files.server_port}"
        files.shutdown()


@pytest.fixture(scope="module")
def opened(site, tmp_path_factory):
    variables = {"HOWSURE_ALLOW_ORIGINS": f"https://shop.example, {site}/", "HOWSURE_PASSWORD": "right"}
    with serving(tmp_path_factory.mktemp("opened"), HOWSURE_METRICS="1", **variables) as running:
        yield running


def preflight(url, origin):
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    return httpx.options(url, headers={"origin": origin} | asking)


def cors_headers(reply):
    return {name: value for name, value in reply.headers.items() if name.startswith("access-control")}


def test_the_owners_page_calls_the_api_in_a_browser_and_cannot_without_the_variable(browser, site, opened, server):
    with browser.new_page() as page:
        page.goto(site)
        status, answer = page.evaluate(CALL, [f"{opened.url}/v1/predict", {"headers": WITH_PASSWORD}])
        assert (status, answer["top"][0]["label"]) == (200, "cat")
        assert page.evaluate(CALL, [f"{opened.url}/v1/predict", {}]) == [401, {"error": "a password is needed"}]
        assert page.evaluate(CALL, [f"{opened.url}/page/tile", {"headers": WITH_PASSWORD}]) == "blocked"
        assert page.evaluate(CALL, [f"{server.url}/v1/predict", {}]) == "blocked"


def test_a_refusal_can_be_read_and_a_cookie_never_counts(opened, site):
    with httpx.Client(base_url=opened.url, timeout=60) as signed_in:
        signed_in.post("/login", data={"password": "right"})
        assert signed_in.post("/v1/predict", files={"image": b"x"}).status_code == 422
        for headers, status in (({}, 401), (WITH_PASSWORD, 422)):
            reply = signed_in.post("/v1/predict", files={"image": b"x"}, headers={"origin": site} | headers)
            assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (status, site)
            assert "access-control-allow-credentials" not in reply.headers


def test_no_other_route_and_no_other_origin_is_opened(opened, site):
    assert preflight(f"{opened.url}/v1/predict", "https://shop.example").is_success
    for origin in ("https://shop.example.org", "http://shop.example", "null"):
        assert cors_headers(preflight(f"{opened.url}/v1/predict", origin)) == {}
    for route in ("/", "/config", "/healthz", "/metrics", "/v1/openapi.json", "/page/tile", "/gradio_api/upload"):
        assert cors_headers(preflight(opened.url + route, site)) == {}
        assert cors_headers(httpx.get(opened.url + route, headers={"origin": site} | WITH_PASSWORD)) == {}


def test_metrics_ask_for_the_password(opened):
    assert httpx.get(f"{opened.url}/metrics").status_code == 401
    assert "howsure_answers" in httpx.get(f"{opened.url}/metrics", headers=WITH_PASSWORD).text


def test_teach_is_never_opened(site, tiny_backbone, tmp_path):
    command = [HOWSURE, "teach", tmp_path / "photos", "--out", tmp_path / "out", *as_options(tiny_backbone)]
    with serving(tmp_path, command, HOWSURE_ALLOW_ORIGINS=site) as teach:
        assert preflight(f"{teach.url}/v1/predict", site).status_code == 403
        for kind in ("same-site", "same-origin"):  # the second passes Teach's gate, and reaches the guard
            reply = httpx.post(f"{teach.url}/v1/predict", headers={"origin": site, "sec-fetch-site": kind})
            assert cors_headers(reply) == {}


def test_origins_are_spelt_as_a_browser_sends_them(monkeypatch):
    monkeypatch.setenv("HOWSURE_ALLOW_ORIGINS", "HTTPS://Shop.Example:443/, http://[::1]:3000,https://bücher.example,")
    expected = ("https://shop.example", "http://[::1]:3000", "https://xn--bcher-kva.example")
    assert read_settings().allowed_origins == expected


@pytest.mark.parametrize(
    "text",
    [
        "*",
        "null",
        "shop.example",
        "localhost:3000",
        "https://*.shop.example",
        "https://shop.example/app",
        "https://me@shop.example",
        "https://shop.example:port",
        "https://a.example https://b.example",
    ],
)
def test_a_malformed_origin_is_named(monkeypatch, text):
    monkeypatch.setenv("HOWSURE_ALLOW_ORIGINS", f"https://good.example,{text}")
    with pytest.raises(UserError) as refusal:
        read_settings()
    assert f"HOWSURE_ALLOW_ORIGINS has '{text}'" in str(refusal.value)
