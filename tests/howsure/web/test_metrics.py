"""HOWSURE_METRICS, read back by the Prometheus client's own parser."""

from collections import Counter

import httpx
from prometheus_client.parser import text_string_to_metric_families

from model.images.reader import MAX_BYTES
from tests.pictures import blot, encoded
from tests.running import serving


def samples(text, name):
    """The values of one metric, by the values of their labels in the order of the labels' names."""
    return {
        tuple(value for _, value in sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == name
    }


def test_answers_refusals_and_latency_are_counted_and_live_frames_are_only_timed(odd_model, tmp_path):
    with (
        serving(tmp_path, HOWSURE_MODEL=str(odd_model), HOWSURE_METRICS="1") as server,
        httpx.Client(base_url=server.url, timeout=60) as client,
    ):

        def post(route, content, field="image"):
            return client.post(route, files={field: ("my secret.png", content)})

        photos = [encoded(blot(kind, 500)) for kind in (0, 1)]
        answers = [post("/v1/predict", photo).json() for photo in photos]
        for route in ("/page/tile", "/page/answer", "/page/answer?rival=1", "/page/frame"):
            post(route, photos[0])
        post("/gradio_api/upload", photos[0], "files")
        post("/gradio_api/upload", b"no image", "files")
        post("/v1/predict", b"no image")
        post("/v1/predict", bytes(MAX_BYTES + 1))
        post("/v1/predict", photos[0], "wrong field")
        post("/v1/secret", photos[0])
        text = client.get("/metrics").text
    expected = Counter((answer["top"][0]["label"], answer["verdict"]) for answer in [*answers, *answers[:1] * 3])
    assert len(expected) == 2 and samples(text, "howsure_answers_total") == expected
    assert samples(text, "howsure_refusals_total") == {("400",): 1, ("413",): 1, ("422",): 2}
    timed = samples(text, "howsure_answer_seconds_count")
    assert (timed["/v1/predict",], timed["/page/answer",], timed["/page/frame",]) == (2, 2, 1)
    assert "secret" not in text


def test_there_are_no_metrics_unless_they_are_asked_for(server):
    assert httpx.get(f"{server.url}/metrics").status_code == 404


def test_a_malformed_switch_stops_the_server_with_one_line(howsure, monkeypatch):
    monkeypatch.setenv("HOWSURE_METRICS", "9100")
    assert howsure("serve") == (2, "", "howsure: HOWSURE_METRICS must be 1 or 0, not '9100'\n")
