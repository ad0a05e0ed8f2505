"""A page that stays open while the server's model changes never mixes two models."""

import itertools

from playwright.sync_api import expect

from tests.browsing import VERDICT, button, choose
from tests.howsure.web.test_gallery import downloaded
from tests.pictures import CAT, COFFEE, ROCKET
from tests.running import serving

BLOT_CLASSES = {"red", "green", "blue"}


def test_after_a_restart_an_answer_a_csv_and_the_model_tab_are_each_of_one_model(visit, blot_model, tmp_path):
    with serving(tmp_path) as before:
        page = visit(before.url)
        choose(page, CAT)
        expect(page.locator(VERDICT)).to_contain_text("cat")
        page.get_by_role("tab", name="Many files").click()
        choose(page, [CAT, COFFEE], "#many")
        expect(page.locator("#results h2")).to_have_text("2 answered")
    with serving(tmp_path, HOWSURE_MODEL=str(blot_model), GRADIO_SERVER_PORT=str(before.port)):
        page.get_by_role("tab", name="One photo").click()
        page.locator("select.rival").select_option("1")
        expect(page.locator("#one .notice")).to_contain_text("The model has changed")
        expect(page.locator("select.rival option")).to_have_count(2)
        assert set(page.locator(".bars .class .name").all_inner_texts()) == BLOT_CLASSES

        page.get_by_role("tab", name="Many files").click()
        expect(button(page, "Answer them again")).to_be_visible()
        cat, _ = downloaded(page)
        assert (cat["label_1"], bool(cat["label_5"])) == ("cat", True)
        choose(page, [ROCKET], "#many")
        expect(page.locator("#results h2")).to_have_text("3 answered")
        assert [{row[f"label_{rank}"] for rank in (1, 2, 3)} for row in downloaded(page)] == [BLOT_CLASSES] * 3
        expect(button(page, "Answer them again")).to_be_hidden()

        page.get_by_role("tab", name="The model").click()
        expect(page.locator(".matrix th[scope=row] span")).to_have_text(sorted(BLOT_CLASSES))


def test_a_batch_ends_though_the_model_keeps_changing(visit, server, shipped):
    page = visit(server.url, tab="Many files")
    answer = {"html": "", "prediction": shipped.predict(CAT).model_dump(mode="json")}
    models = itertools.count()
    page.route("**/page/tile", lambda route: route.fulfill(json=answer | {"model": str(next(models))}))
    choose(page, [CAT] * 5, "#many")
    expect(page.locator("#results h2")).to_have_text("1 answered, 4 not sent")
    assert sum(bool(row["verdict"]) for row in downloaded(page)) == 1
    page.unroute("**/page/tile")
    button(page, "Send the rest").click()
    expect(page.locator("#results h2")).to_have_text("5 answered")
