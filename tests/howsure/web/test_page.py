"""The tab for one photo, and the page as a whole, in headless Chromium."""

import base64
import html
import io
import re
import sys

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from howsure.maps import FOR_RIVAL, FOR_TOP, two_colour_map
from model.text import percent
from tests.browsing import PHONE, VERDICT, as_file, button, choose, gesture, hold, note_uploads, sign_in, wait_until
from tests.conftest import ODD_CLASSES
from tests.pictures import CAT, COFFEE, COLOURS, blot, class_folders, encoded
from tests.running import HOWSURE, ROOT, nginx, serving, train_tiny

HEIC = (ROOT / "tests" / "model" / "cat.heic").read_bytes()


def test_an_upload_shows_five_classes_none_of_these_and_the_panel_and_the_rival_can_change(visit, server, shipped):
    page, answer = visit(server.url), shipped.predict(CAT)
    page.locator("input[type=file]").first.set_input_files(CAT)
    expect(page.locator(".bars .class .name")).to_have_text([entry.label for entry in answer.top])
    expect(page.locator(".bars .class .value:visible")).to_have_text([percent(e.probability) for e in answer.top])
    expect(page.locator(".bars .none .value:visible")).to_have_text(percent(answer.none_of_these))
    expect(page.locator(VERDICT)).to_contain_text(answer.verdict.capitalize())
    low, high = re.search(
        r"got ([\d.]+) to ([\d.]+)%, \d+ of [\d,]+ were", page.locator(".meaning").inner_text()
    ).groups()
    assert float(low) <= 100 * answer.top[0].probability <= float(high) <= float(low) + 10
    page.get_by_label("Show raw softmax").check()
    expect(page.locator(".bars .class .value:visible")).to_have_count(10)

    classes, confusion, maps = shipped.metadata.classes, shipped.metadata.held_out.confusion, []
    for rival in (answer.top[1].label, "ship"):
        row, column = confusion[classes.index("cat")], classes.index(rival)
        if maps:
            page.locator("select.rival").select_option(str(column))
        expect(page.locator(".rivalry tr").nth(1)).to_have_text(f"cat called {rival}{row[column]} of {sum(row)}")
        maps.append(page.locator(".frame img:visible").get_attribute("src"))
    assert maps[0] != maps[1]
    expect(page.locator(".rivalry")).to_contain_text("pale margins")

    choose(page, as_file("again.heic", HEIC))
    expect(page.locator("#photo img")).to_have_attribute("src", re.compile("^data:"))  # the server's reading of it
    expect(page.locator(".rivalry")).not_to_contain_text("ship")


def test_a_photo_leaves_small_upright_and_without_its_metadata_unless_it_could_be_misread(visit, server):
    page, exif = visit(server.url), Image.Exif()
    exif[0x0112], exif[0x8825] = 6, {1: "N", 27: "my home"}
    turned = [Image.open(CAT).resize(size).rotate(90, expand=True) for size in ((3000, 2000), (300, 200))]
    large = Image.open(CAT).resize((1200, 800))
    clear = large.convert("RGBA")
    clear.putalpha(128)
    untouched = [
        encoded(large.convert("CMYK"), "JPEG"),
        encoded(large, "JPEG")[:20_000],
        HEIC,
        encoded(clear.quantize(4)),
    ]
    sent = note_uploads(page)
    for number, content in enumerate([*(encoded(p, "JPEG", exif=exif) for p in turned), *untouched], 1):
        choose(page, as_file("photo", content))
        wait_until(page, lambda number=number: page.evaluate("sent.length") == number)
    first, second, *rest = sent()
    assert [Image.open(io.BytesIO(content)).size for content in (first, second)] == [(1008, 672), (300, 200)]
    assert b"my home" not in first + second and rest == untouched
    assert server.files() == []


def test_a_cut_jpeg_with_an_end_marker_is_refused_and_a_whole_grey_one_is_still_shrunk(visit, server):
    page = visit(server.url)
    sent = note_uploads(page)
    large = Image.open(CAT).resize((1200, 800))
    turned = Image.Exif()
    turned[0x0112] = 6
    for number, options in enumerate([{}, {"exif": turned}, {"progressive": True}, {"restart_marker_rows": 1}]):
        whole = encoded(large, "JPEG", quality=30, **options)
        choose(page, as_file(f"{number}.jpg", whole[: len(whole) // 2] + b"\xff\xd9"))
        expect(page.locator("#answer [role=alert]")).to_contain_text(f"{number}.jpg: the image is truncated")
    for progressive in (False, True):
        page.evaluate("sent.length = 0")
        choose(page, as_file("grey", encoded(Image.new("L", large.size, 128), "JPEG", progressive=progressive)))
        wait_until(page, sent)
        assert Image.open(io.BytesIO(sent()[0])).size == (1008, 672)


@pytest.mark.parametrize("kind", ["paste", "drop"])
def test_a_photo_can_be_pasted_or_dropped_anywhere_after_the_paste_button_has_failed(visit, server, kind):
    page = visit(server.url)
    page.get_by_role("button", name="Paste").click()
    expect(page.locator("#one .notice")).to_contain_text("clipboard")
    gesture(page, kind, "cat", CAT.read_bytes())
    expect(page.locator(".bars .class .name").first).to_have_text("cat")
    expect(page.locator("#one .notice")).to_be_hidden()


def test_an_example_can_be_dragged_in_and_the_raw_switch_holds_for_the_next_photo(visit, server):
    page = visit(server.url)
    button(page, "Example: cat").drag_to(page.locator(".drop"))
    expect(page.locator(VERDICT)).to_contain_text("cat")
    page.get_by_role("switch").check()
    choose(page, COFFEE)
    expect(page.locator(VERDICT)).to_contain_text("Unfamiliar")
    expect(page.locator(".value.raw:visible")).to_have_count(5)


@pytest.mark.parametrize("kind", ["WEBP", "JPEG"])
def test_a_turned_photo_is_shown_upright(visit, server, kind):
    page, exif = visit(server.url), Image.Exif()
    exif[0x0112] = 6
    choose(
        page, as_file("turned", encoded(Image.open(CAT).resize((300, 200)).rotate(90, expand=True), kind, exif=exif))
    )
    expect(page.locator(VERDICT)).to_be_visible()
    expect(page.locator("#photo img")).to_have_js_property("naturalWidth", 300)


def test_the_browser_leaves_a_model_twice_the_side_that_it_takes(visit, server):
    page = visit(server.url)
    source = httpx.get(server.url).text.replace("MODEL_SIDE = 32;", "MODEL_SIDE = 518;")
    page.route(f"{server.url}/", lambda route: route.fulfill(body=source, content_type="text/html"))
    page.reload()
    sent = note_uploads(page)
    choose(page, as_file("large", encoded(Image.new("RGB", (3000, 2000)), "JPEG")))
    expect(page.locator(VERDICT)).to_be_visible()
    assert Image.open(io.BytesIO(sent()[0])).size == (1554, 1036)


def test_a_refused_file_is_named_and_shows_nothing_of_the_photo_before(visit, server):
    page = visit(server.url)
    choose(page, CAT)
    expect(page.locator("#photo img")).to_be_visible()
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>'
    for name, content, cause in [
        ("<i>.jpg", CAT.read_bytes()[:300], "truncated"),
        ("a.svg", svg, "SVG"),
        ("b.png", b"", "empty"),
    ]:
        choose(page, as_file(name, content))
        expect(page.locator("#answer [role=alert]")).to_contain_text(re.compile(f"{name}: .*{cause}"))
        expect(page.locator("#photo img")).to_be_hidden()
        expect(page.locator(VERDICT)).to_have_count(0)


@pytest.mark.parametrize(("status", "advice"), [(503, "busy"), (502, "status 502"), (None, "could not be reached")])
def test_a_failure_replaces_the_old_verdict_with_a_sentence_and_a_way_on(visit, server, status, advice):
    page = visit(server.url)
    choose(page, CAT)
    expect(page.locator(VERDICT)).to_contain_text("cat")
    page.route("**/page/answer", lambda r: r.fulfill(status=status, body="<html>") if status else r.abort(), times=1)
    choose(page, COFFEE)
    expect(page.locator("#answer [role=alert]")).to_contain_text(advice)
    expect(page.locator(VERDICT)).to_have_count(0)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(VERDICT)).to_contain_text("Unfamiliar")


def test_an_abandoned_photo_is_cancelled_and_each_is_sent_once(visit, server):
    page, cancelled = visit(server.url), []
    page.on("requestfailed", lambda request: cancelled.append(request.url))
    held = hold(page, "**/page/answer")
    for number, photo in enumerate((CAT, COFFEE), 1):
        choose(page, photo)
        wait_until(page, lambda number=number: len(held) == number)
    held[1].continue_()
    expect(page.locator(VERDICT)).to_contain_text("Unfamiliar")
    assert (len(held), cancelled) == (2, [f"{server.url}/page/answer"])


@pytest.mark.parametrize("framed", [False, True])
def test_on_a_phone_the_verdict_comes_into_view_and_controls_suit_a_thumb(visit, server, framed):
    page = within = visit(server.url, PHONE)
    if framed:
        page.goto(f"{server.url}/robots.txt")
        page.evaluate(
            "document.body.innerHTML = '<iframe src=/ width=355 height=2000 style=margin-top:300px></iframe>'"
        )
        within = page.frame_locator("iframe")
    within.get_by_role("button", name="Example: coffee").press("Enter")
    expect(within.locator(VERDICT)).to_be_in_viewport(ratio=0.99)
    within.locator("#answer summary").press("Enter")
    for control in within.locator("#one :is(.button, .switch, summary)").all():
        assert control.bounding_box()["height"] >= 44
    within.get_by_role("switch").focus()
    expect(within.locator(".switch")).to_have_css("outline-style", "solid")


def test_an_owners_page_keeps_odd_names_as_text_and_its_map_lies_on_the_evidence(visit, odd_model, tmp_path):
    photo = blot(1, 0).convert("L").convert("RGB").resize((128, 32))
    photo.paste(COLOURS[0], (66, 2, 94, 16))  # the part that is kept runs from 32 to 96
    with serving(
        tmp_path, [HOWSURE, "serve", "--title", "</title>" + ODD_CLASSES[0]], HOWSURE_MODEL=str(odd_model)
    ) as server:
        page = visit(server.url)
        expect(page.locator("h1")).to_have_text("</title>" + ODD_CLASSES[0])
        head = httpx.get(server.url).text.partition("<script")[0]  # all that a link's preview reads
        assert re.findall(r'(?:og|twitter):(?:title|image)"\s+content="(.*?)"', head) == re.findall(
            "<title>(.*?)</title>", head
        )
        assert html.unescape(re.search("<title>(.*?)</title>", head)[1]) == "</title>" + ODD_CLASSES[0]
        expect(page.locator(".examples")).to_have_count(0)
        choose(page, as_file("wide.png", encoded(photo)))
        expect(page.locator(".bars .class .name")).to_have_text(ODD_CLASSES)
        page.locator(".pair").evaluate("panel => panel.open = true")
        whole, overlay = (page.locator(part).bounding_box() for part in (".mapped .photo", ".frame img"))
        source = page.locator(".frame img").get_attribute("src")
        page.get_by_role("tab", name="The model").click()
        expect(page.locator(".matrix th[scope=row] span")).to_have_text(ODD_CLASSES)
    drawn = np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))))
    row, column = divmod((drawn[..., 3] * (drawn[..., :3] == FOR_TOP).all(-1)).argmax(), 32)
    across = (overlay["x"] - whole["x"] + overlay["width"] * (column + 0.5) / 32) / whole["width"]
    assert 64 <= across * 128 <= 96 and row <= 16


def test_a_hundred_long_names_fit_a_phone_in_a_table_that_sorts(visit, tiny_backbone, tmp_path):
    names = [f"Tomato___Tomato_Yellow_Leaf_Curl_Virus_{k}" for k in range(100)]
    data = class_folders(tmp_path / "data", dict.fromkeys(names, 3))
    train_tiny(data, tmp_path / "model", *tiny_backbone, recipe="pretrained")
    with serving(tmp_path, HOWSURE_MODEL=str(tmp_path / "model")) as server:
        page = visit(server.url, PHONE)
        choose(page, data / names[0] / "0.png")
        expect(page.locator("select.rival option")).to_have_count(99)
        expect(page.locator(".chip")).to_have_count(6)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE[0]
        page.get_by_role("tab", name="The model").click()
        for first in (names[0], names[99]):
            page.get_by_role("button", name="Class").click()
            expect(page.locator(".sortable td").first).to_have_text(first)
        table = page.locator(".sortable").bounding_box()
        assert table["x"] + table["width"] <= PHONE[0]


def test_behind_nginx_with_a_password_and_no_user_name_the_page_and_its_help_work(visit, tmp_path):
    with (
        serving(tmp_path, HOWSURE_PASSWORD="sésame", GRADIO_ROOT_PATH="/sub") as server,
        nginx(server, tmp_path) as url,
    ):
        page = visit(f"{url}/", password="sésame")
        choose(page, CAT)
        expect(page.locator(VERDICT)).to_contain_text("cat")
        with page.expect_popup() as opened:
            page.get_by_role("link", name="HTTP API").click()
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        opened.value.locator("section", has_text="From a shell").get_by_role("button", name="Copy").click()
        expect(button(opened.value, "Copied")).to_be_visible()
        line = f"curl -u 'me:PASSWORD' -F image=@photo.jpg {url}/v1/predict"
        assert opened.value.evaluate("navigator.clipboard.readText()") == line
        page.get_by_role("link", name="Sign out").click()
        expect(button(page, "Sign in")).to_be_visible()
        assert page.url == f"{url}/"


def test_a_lapsed_sign_in_loses_no_result_and_a_lockout_is_not_called_a_wrong_password(visit, blot_model, tmp_path):
    with serving(tmp_path, HOWSURE_MODEL=str(blot_model), HOWSURE_PASSWORD="right") as server:
        page = visit(server.url, tab="Many files", password="right")
        choose(page, CAT, "#many")
        expect(page.locator("#results h2")).to_have_text("1 answered")
        page.context.clear_cookies()  # as good as a restart, after which the server knows none
        choose(page, [COFFEE] * 4, "#many")
        sign_in(page, "wrong")
        expect(page.locator("#sign-in .notice")).to_have_text("That is not the password.")
        sign_in(page, "right")
        expect(page.locator("#results h2")).to_have_text("5 answered")

        page.context.clear_cookies()
        newcomer = page.context.new_page()
        newcomer.goto(server.url)
        for _ in range(10):
            httpx.post(f"{server.url}/login", data={"password": "wrong"})
        sign_in(newcomer, "right")
        expect(newcomer.get_by_role("alert")).to_contain_text("too many wrong passwords, so this one was not checked")


def contrast(*colours):
    """As WCAG defines it."""
    values = np.array([re.findall(r"\d+", colour)[:3] for colour in colours], float) / 255
    light = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4) @ [0.2126, 0.7152, 0.0722]
    return (light.max() + 0.05) / (light.min() + 0.05)


def test_the_model_tab_can_be_read_in_light_and_dark_on_a_phone_and_on_paper(visit, server):
    page = visit(server.url, (375, 300), tab="The model")
    page.locator(".confusion .scroll").evaluate("box => { box.scrollIntoView(); box.scrollTo(999, 999); }")
    for heading in (".matrix th[scope=col]", ".matrix th[scope=row]"):
        expect(page.locator(heading).last).to_be_in_viewport(ratio=0.9)
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body.dark")).to_have_count(int(scheme == "dark"))
        ink = page.get_by_role("tab", selected=True).evaluate("tab => getComputedStyle(tab).color")
        assert contrast(ink, page.evaluate("getComputedStyle(document.body).backgroundColor")) >= 4.5
    expect(page.locator(".key-1").first).to_be_visible()
    assert page.evaluate("parseFloat(getComputedStyle(document.querySelector('.key-1'), '::before').borderWidth)") >= 5
    page.locator(".sortable td").last.evaluate("cell => cell.innerHTML = '<a href=/last-row>here</a>'")
    for height in ("297mm", "200mm"):  # a link is in a PDF, as plain text, only if it was printed
        assert b"/last-row" in page.pdf(width="210mm", height=height, margin={"top": "1cm", "bottom": "1cm"})


LENDING = """
import sys, types, torch
from gradio.context import LocalContext
from model.classifier import Classifier
def lend(task, duration):
    return lambda pixels: (print(LocalContext.request.get().headers.get("x-ip-token"), flush=True), task(pixels))[1]
sys.modules["spaces"] = types.SimpleNamespace(GPU=lend)
from howsure.web import zero_gpu
zero_gpu.Classifier = lambda bundle, *_: Classifier(bundle, torch.device("cpu"))
from app import main
main()
"""


HUB_PAGE = """
<iframe src="https://owner-name.hf.space/" allow="camera" width=1200 height=700></iframe>
<script>
  onmessage = ({data, source, ports}) => {
    if (data === "supports-zerogpu-headers") source.postMessage(data, "*");
    if (data === "zerogpu-headers") ports[0].postMessage({"X-IP-Token": "this visitor"});
  };
</script>
"""


def test_on_zero_gpu_only_a_single_photo_spends_quota_and_it_is_the_visitors_own(browser, tmp_path):
    """Both hosts are played by this test, and the browser can resolve neither."""
    with (
        serving(tmp_path, [sys.executable, "-c", LENDING], ROOT, SPACES_ZERO_GPU="true") as server,
        browser.new_page() as page,
    ):

        def proxy(route):
            request, forwarded = (
                route.request,
                {"x-forwarded-host": "owner-name.hf.space", "x-forwarded-proto": "https"},
            )
            url = request.url.replace("https://owner-name.hf.space", server.url)
            if "multipart" not in request.headers.get("content-type", ""):
                route.fulfill(response=route.fetch(url=url, headers=request.headers | forwarded))
            else:  # an interceptor is not shown the file
                route.fulfill(json=httpx.post(url, files={"image": CAT.read_bytes()}, timeout=60).json())

        page.route("https://huggingface.co/**", lambda route: route.fulfill(body=HUB_PAGE, content_type="text/html"))
        page.route("https://owner-name.hf.space/**", proxy)
        page.goto("https://huggingface.co/spaces/owner/name")
        space = page.frame_locator("iframe")
        button(space, "Live").click()
        expect(space.locator(".live-bars li")).to_have_count(6)
        button(space, "Freeze").click()
        expect(space.locator(VERDICT)).to_contain_text("cat")
        choose(space, CAT)
        expect(space.locator(VERDICT)).to_contain_text("cat")
        space.get_by_role("tab", name="Many files").click()
        choose(space, CAT, "#many")
        space.locator(".tile:has(img)").click()
        expect(space.locator("#opened").locator(VERDICT)).to_contain_text("cat")
        page.unroute_all(behavior="ignoreErrors")
        server.process.terminate()
        assert server.process.stdout.read() == "this visitor\n"


def test_a_report_fits_a_phone_and_prints_dark_on_white_from_dark_mode(browser, howsure, blots, blot_model, tmp_path):
    howsure("evaluate", "--data", blots, "--model", blot_model, "--out", tmp_path)
    with browser.new_page(color_scheme="dark", viewport={"width": 375, "height": 553}) as page:
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        expect(page.locator("h1")).to_have_css("color", "rgb(233, 237, 243)")
        page.emulate_media(media="print")
        expect(page.locator("h1")).to_have_css("color", "rgb(27, 35, 48)")


def test_the_two_colours_share_one_scale():
    drawn = np.asarray(two_colour_map(np.float32([[4, -1, 0]])))[0]
    assert (tuple(drawn[0, :3]), tuple(drawn[1, :3])) == (FOR_TOP, FOR_RIVAL)
    assert drawn[:, 3] / drawn[0, 3] == pytest.approx([1, 0.25, 0], abs=0.01)
