"""What the verdict says, against the figures of thousands of answers."""

import re
from collections import Counter

import pytest
import torch

from howsure.reports.markup import counted
from howsure.web.answer_card import Ranked, live_frame, verdict_values
from howsure.web.rendering import render
from model.bundle.schema import ErrorLimit
from model.prediction import judge, predictions
from model.scorer import Scores
from model.text import percent
from tests.pictures import CAT

NONE = "“none of these”"


@pytest.fixture(scope="module", params=[1, 2], ids=["any set", "sets of two or more"])
def answers(request, shipped):
    """Each with its heading, the text under that, and every probability by name."""
    calibration = shipped.metadata.calibration.model_copy(update={"min_set_size": request.param})
    metadata, random = (
        shipped.metadata.model_copy(update={"calibration": calibration}),
        torch.Generator().manual_seed(0),
    )
    logits = torch.randn(2000, 10, generator=random) * torch.linspace(0.2, 6, 2000)[:, None]
    curve = calibration.none_of_these
    judgement = judge(
        Scores(logits, curve.even_at + (2 + 2 * torch.randn(2000, generator=random)) / curve.slope), calibration
    )
    found = []
    for answer, row in zip(predictions(judgement, metadata), judgement.probabilities.tolist(), strict=True):
        ranked = sorted(map(Ranked, range(10), metadata.classes, row), key=lambda entry: -entry.probability)
        html = render("verdict.html", prediction=answer, metadata=metadata, **verdict_values(answer, ranked))
        heading, text = (" ".join(re.search(f"<{tag}>(.*)</{tag}>", html, re.DOTALL)[1].split()) for tag in ("h2", "p"))
        found.append(
            (answer, heading, text, dict(zip(metadata.classes, row, strict=True)) | {NONE: answer.none_of_these})
        )
    assert min(Counter(answer.verdict for answer, *_ in found).values()) > 100
    return found


def names_and_others(listing):
    names = re.split(", | or | and ", listing)
    others = re.fullmatch(r"(\d+) other classes", names[-1])
    return (names[:-1], int(others[1])) if others else (names, 0)


def test_an_uncertain_heading_names_the_likeliest_in_order_and_counts_the_rest_as_the_text_does(answers):
    for answer, heading, text, chances in answers:
        if answer.verdict != "uncertain":
            continue
        names, others = names_and_others(heading.removeprefix("Uncertain: "))
        classes, shown = [name for name in names if name != NONE], [chances[name] for name in names]
        assert shown == sorted(shown, reverse=True) and 1 < len(names) <= 5
        assert classes == answer.prediction_set[: len(classes)] and others != 1
        assert len(classes) + others == len(answer.prediction_set)
        if NONE in names:
            assert f"one of these” has {percent(answer.none_of_these)}." in text
        else:
            assert answer.none_of_these <= min(0.1, max(0.01, shown[-1]))
        if kept := re.search(r"must also keep (.*?)\.", text):
            assert names_and_others(kept[1]) == (classes[1:], others)
        else:
            assert len(answer.prediction_set) <= 2


def test_probably_means_more_likely_than_not(answers, shipped):
    for answer, heading, text, chances in answers:
        assert ("probably" in heading) == (answer.none_of_these > 0.5)
        assert heading.split(":")[0].lower() == answer.verdict == live_frame(answer, shipped.metadata)["verdict"]
        assert re.search(r">?[\d.]+%", text.replace("&gt;", ">"))[0] == percent(max(chances.values()))


def test_sentences_are_spaced_and_counts_agree_with_their_nouns(answers):
    assert [text for _, _, text, _ in answers if re.search(r"\.[A-Z“]| [.,]", text) or text[-1] != "."] == []
    assert [counted(count, "image") for count in (0, 1, 1200)] == ["0 images", "1 image", "1,200 images"]


@pytest.mark.parametrize("supported", [True, False])
def test_a_confident_answer_names_the_error_limit_only_if_it_could_be_promised(shipped, supported):
    limit = ErrorLimit(wanted=0.01, supported=supported)
    calibration = shipped.metadata.calibration.model_copy(update={"max_error": limit})
    metadata = shipped.metadata.model_copy(update={"calibration": calibration})
    answer = shipped.predict(CAT)
    ranked = [Ranked(metadata.classes.index(entry.label), entry.label, entry.probability) for entry in answer.top]
    html = render("verdict.html", prediction=answer, metadata=metadata, **verdict_values(answer, ranked))
    assert "Confident: cat" in html and ("at most 1.0%" in html) == supported
