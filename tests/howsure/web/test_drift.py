"""The drift of a batch, in the gallery and in the metrics."""

import httpx
import pytest
from playwright.sync_api import expect
from prometheus_client import generate_latest

from howsure.engine import Photo
from howsure.web.metrics import RECENT_UPLOADS, Metrics
from tests.browsing import as_file, button, choose
from tests.howsure.web.test_metrics import samples
from tests.pictures import blot, encoded
from tests.running import serving

USUAL = [encoded(blot(seed % 3, seed)) for seed in range(1000, 1060)]
COLOURLESS = [encoded(blot(seed % 3, seed).convert("L")) for seed in range(2000, 2020)]


@pytest.fixture
def watched(blot_model, tmp_path):
    with serving(tmp_path, HOWSURE_MODEL=str(blot_model), HOWSURE_METRICS="1") as running:
        yield running


def test_the_metrics_show_the_drift_of_uploads_and_not_of_frames_or_of_one_photo_sent_often(watched):
    with httpx.Client(base_url=watched.url, timeout=60) as client:

        def gauges_after(route, photos):
            for photo in photos:
                client.post(route, files={"image": photo}).raise_for_status()
            text = client.get("/metrics").text
            return [samples(text, f"howsure_drift_{name}").get(()) for name in ("photos", "detected", "auroc")]

        assert gauges_after("/page/frame", COLOURLESS) == [0, None, None]
        assert gauges_after("/v1/predict", USUAL[:1] * 12) == [1, None, None]
        assert gauges_after("/v1/predict", USUAL[:12]) == [12, 0, pytest.approx(0.5, abs=0.2)]
        assert gauges_after("/v1/predict", COLOURLESS) == [32, 1, pytest.approx(0.8, abs=0.1)]


def test_only_the_latest_uploads_of_the_latest_model_are_kept(shipped):
    metrics = Metrics(enabled=True)
    prediction = shipped.predict(blot(0, 0))
    for metadata, count in [(shipped.metadata, RECENT_UPLOADS + 20), (shipped.metadata.model_copy(), 3)]:
        for picture in (blot(0, seed) for seed in range(count)):
            metrics.record_answer(Photo(picture, shipped.pixels(picture)), prediction, metadata)
        assert samples(generate_latest(metrics).decode(), "howsure_drift_photos") == {(): min(count, RECENT_UPLOADS)}


def test_the_gallery_warns_of_a_drifted_batch_even_after_a_larger_usual_one(visit, watched):
    page = visit(watched.url, tab="Many files")
    warning = page.locator("#drift")

    def add(photos):
        choose(page, [as_file(f"{number}.png", photo) for number, photo in enumerate(photos)], "#many")

    add(COLOURLESS)
    expect(warning).to_contain_text("drifted")
    expect(warning).not_to_contain_text("added last")
    page.once("dialog", lambda asked: asked.accept())
    button(page, "Clear").click()
    with page.expect_response("**/page/drift*") as tested:
        add(USUAL)
    assert tested.value.json() == ""
    expect(warning).to_be_hidden()
    add(COLOURLESS)
    expect(warning).to_contain_text("the 20 photos that you added last")
    assert httpx.post(f"{watched.url}/page/drift?model=another", json=[]).status_code == 409
