"""The camera, still and live, with Chromium's two test cameras."""

import io
import itertools

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browsing import PHONE, VERDICT, button, hold, note_uploads, wait_until

HEADLINE = "#webcam [role=status]"
# Each stream is handed over only once `permission` has resolved, as after a prompt.
NOTING_STREAMS = """() => {
    const real = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    window.streams = [];
    navigator.mediaDevices.getUserMedia = async (wanted) => {
        const stream = await real(wanted);
        streams.push(Object.assign(stream, {wanted, device: stream.getTracks()[0].getSettings().deviceId}));
        await window.permission;
        return stream;
    };
}"""


@pytest.fixture
def page(visit, server):
    opened = visit(server.url, PHONE)
    opened.evaluate(NOTING_STREAMS)
    return opened


def await_streams(page, *running):
    wait_until(page, lambda: page.evaluate("streams.map((stream) => stream.active)") == list(running))


def await_picture(page):
    wait_until(page, lambda: page.evaluate("document.querySelector('video').videoWidth"))


def test_the_camera_sends_only_the_photo_that_is_taken_and_a_double_click_leaves_nothing_running(page):
    sent = note_uploads(page)
    button(page, "Camera").dblclick()
    await_picture(page)
    button(page, "Take the photo").click()
    expect(page.locator(VERDICT)).to_be_visible()
    await_streams(page, False)
    assert [min(Image.open(io.BytesIO(content)).size) for content in sent()] == [672]


def test_the_second_half_of_a_double_click_misses_what_the_first_put_under_it(page):
    button(page, "Camera").click()
    await_picture(page)
    button(page, "Close").dispatch_event("click", {"detail": 2})
    expect(page.locator("#webcam")).to_be_visible()


def test_it_asks_for_the_back_camera_and_can_change_to_another(page):
    button(page, "Live").click()
    button(page, "Other camera").click()
    await_streams(page, False, True)
    assert page.evaluate("streams[0].wanted.video.facingMode") == "environment"
    assert page.evaluate("streams[0].device !== streams[1].device")


def test_it_stops_when_closed_before_it_has_started_when_hidden_and_when_unplugged(page):
    page.evaluate("void (window.permission = new Promise((resolve) => { window.allow = resolve; }))")
    button(page, "Live").click()
    await_streams(page, True)
    page.keyboard.press("Escape")
    page.evaluate("allow()")
    await_streams(page, False)
    hide = "Object.defineProperty(document, 'hidden', {value: true}).dispatchEvent(new Event('visibilitychange'))"
    unplug = "streams[1].getTracks()[0].dispatchEvent(new Event('ended'))"
    for count, event, reason in ((2, unplug, "connected"), (3, hide, "left the page")):
        button(page, "Live").click()
        expect(page.locator(".live-bars li")).to_have_count(6)
        page.evaluate(event)
        await_streams(page, *[False] * count)
        expect(page.locator("#webcam")).to_be_hidden()
        expect(page.locator("#one .notice")).to_contain_text(reason)


def test_one_frame_is_in_flight_a_failure_passes_and_freezing_gives_the_full_answer(page):
    held = hold(page, "**/page/frame")
    button(page, "Live").click()
    wait_until(page, lambda: held)
    page.wait_for_function("document.querySelector('video').getVideoPlaybackQuality().totalVideoFrames > 15")
    assert len(held) == 1
    held[0].fulfill(status=503)
    expect(page.locator(HEADLINE)).to_contain_text("No answer")
    wait_until(page, lambda: len(held) == 2)
    held[1].continue_()
    expect(page.locator(".live-bars li").last).to_be_in_viewport()
    expect(page.locator(HEADLINE)).not_to_contain_text("No answer")
    button(page, "Freeze").click()
    expect(page.locator(VERDICT)).to_be_visible()
    expect(page.locator("#answer .pair .frame img")).to_be_attached()
    await_streams(page, False)


def test_when_replies_stall_the_old_verdict_goes_and_the_late_one_is_not_shown(page):
    button(page, "Live").click()
    expect(page.locator(".live-bars li")).to_have_count(6)
    held = hold(page, "**/page/frame")
    expect(page.locator(HEADLINE)).to_contain_text("Waiting for the server", timeout=8000)
    expect(page.locator(".live-bars li")).to_have_count(0)
    page.wait_for_timeout(1000)  # the held frame is younger than the one that was on show
    held[0].fulfill(json={"heading": "Confident: long gone", "html": ""})
    wait_until(page, lambda: len(held) == 2)
    assert "long gone" not in page.locator(HEADLINE).inner_text()
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator(".live-bars li")).to_have_count(6)


def test_a_screen_reader_hears_a_lasting_change_and_no_flicker(page):
    headings = itertools.chain(["cat"] * 4, ["dog", "cat", "cat"] * 8, itertools.repeat("ship"))
    page.route("**/page/frame", lambda route: route.fulfill(json={"heading": next(headings), "html": ""}))
    page.locator(HEADLINE).evaluate(
        """(status) => {
            window.heard = [];
            const listener = new MutationObserver(() => heard.push(status.textContent.trim()));
            listener.observe(status, {childList: true, subtree: true});
        }"""
    )
    button(page, "Live").click()
    expect(page.locator(HEADLINE)).to_have_text("ship")
    assert page.evaluate("heard") == ["Starting the camera…", "cat", "ship"]
    page.unroute_all(behavior="ignoreErrors")
