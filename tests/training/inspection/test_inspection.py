import json

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional

import howsure as api
from howsure.engine import Photo
from howsure.web.answer_card import answer_card, live_frame, tile
from model.bundle.storage import load_bundle
from model.errors import UserError
from model.networks.inspection import InspectionNetwork, WorstPlaces
from model.prediction import judge
from model.scorer import Scores
from tests.parts import part, part_folders
from tests.running import train_tiny
from tests.stand_in import stand_in
from training.calibration.out_of_sample import OutOfSample
from training.inspection import train_memory
from training.inspection.fitting import fit_and_cross_validate
from training.inspection.memory import spherical_k_means
from training.inspection.threshold import pass_mark
from training.overrides import parse_overrides

BY_NAME = "data.subject=(part[0-9]+)_"
NEW = range(9000, 9020)


def answers(model, flaw):
    return api.load(model, device="cpu").predict_many([part(seed, flaw) for seed in NEW])


def passed(predictions):
    return sum(answer.verdict == "confident" and answer.top[0].label == "good" for answer in predictions)


@pytest.mark.parametrize("model", ["good_model", "fault_model"])
def test_good_parts_pass_and_flaws_that_were_never_taught_do_not(model, request):
    folder = request.getfixturevalue(model)
    assert passed(answers(folder, None)) >= 17
    for flaw in "mould", "missing", "misplaced":
        found = answers(folder, flaw)
        assert "confident" not in {answer.verdict for answer in found}
        assert all(a.none_of_these + sum(e.probability for e in a.top) == pytest.approx(1) for a in found)
    assert {answer.verdict for answer in answers(folder, "missing")} == {"unfamiliar"}


@pytest.mark.parametrize("flaw", ["blue", "rust"])
def test_a_taught_fault_is_named(fault_model, flaw):
    assert {(answer.verdict, answer.top[0].label) for answer in answers(fault_model, flaw)} == {("confident", flaw)}


@pytest.mark.parametrize("count", [19, 30, 39])
def test_the_threshold_keeps_its_promise_on_average(count):
    failing = []
    for scores in torch.randn(2000, count, generator=torch.Generator().manual_seed(0)):
        labels = torch.zeros(count, dtype=torch.long)
        sample = OutOfSample(Scores(torch.zeros(count, 1), scores), labels, torch.arange(count))
        failing.append(torch.special.ndtr(torch.tensor(pass_mark(sample, count, 0, 0.05).threshold)))
    assert 0.045 < torch.stack(failing).mean() < 0.052


def test_the_verdict_turns_at_the_threshold_and_gross_flaws_can_still_be_ranked(good_model):
    calibration = load_bundle(good_model).metadata.calibration
    past = torch.tensor([-1000, -1e-3, 1e-3, 1, 100, 1000, 10_000], dtype=torch.float64)
    judgement = judge(Scores(torch.zeros(7, 1), calibration.inspection.threshold - past), calibration)
    assert judgement.verdicts == ["confident"] * 2 + ["uncertain"] + ["unfamiliar"] * 4
    assert (judgement.none_of_these.diff() > 0).all()


def test_a_score_that_is_no_number_is_unfamiliar(fault_model):
    calibration = load_bundle(fault_model).metadata.calibration
    assert judge(Scores(torch.zeros(1, 3), torch.tensor([torch.nan])), calibration).verdicts == ["unfamiliar"]


@pytest.mark.parametrize(("count", "promised", "lacking"), [(19, 0.05, 0), (9, 0.1, 10)])
def test_few_subjects_are_told_what_can_be_promised(tiny_backbone, tmp_path, count, promised, lacking):
    data = part_folders(tmp_path / "data", {"good": count})
    mark = train_tiny(data, tmp_path / "run", *tiny_backbone, recipe="inspection").metadata.calibration.inspection
    assert (mark.promised, mark.subjects_lacking) == (pytest.approx(promised), lacking)
    assert ("10 more" in mark.promise) == bool(lacking)


def bursts_of_parts(root, parts, frames):
    generator = np.random.default_rng(0)
    (root / "good").mkdir(parents=True)
    for seed in range(parts):
        for frame in range(frames):
            noisy = np.array(part(seed)) + generator.integers(-4, 5, (64, 64, 3))
            Image.fromarray(noisy.astype(np.uint8)).save(root / "good" / f"part{seed}_{frame}.png")
    return root


@pytest.mark.parametrize("subject", [[BY_NAME], []], ids=["named", "found"])
def test_photos_of_one_part_never_score_one_another(tiny_backbone, tmp_path, subject):
    data = bursts_of_parts(tmp_path / "data", 20, 3)
    settings = [*tiny_backbone, "data.near_copies=false", *subject]
    bundle = train_tiny(data, tmp_path / "run", *settings, recipe="inspection")
    assert bundle.metadata.calibration.inspection.subjects == 20
    assert passed(answers(tmp_path / "run", None)) >= 16


@pytest.mark.parametrize("classes", [1, 2])
def test_cross_validated_scores_are_like_those_of_new_parts(good_model, classes):
    """The patches are noise, and each subject has three equal photos, so any leak makes it look more familiar."""
    extractor = load_bundle(good_model).network
    network = InspectionNetwork(extractor.spec, classes, extractor.backbone)
    noise = torch.randn(160, 16, extractor.spec.width, generator=torch.Generator().manual_seed(0))
    trained, new = functional.normalize(noise, dim=2).split([60, 100])
    subjects = torch.arange(180) % 60
    labels = (subjects >= 50).long() * (classes - 1)
    photos = list(trained[subjects])
    held_out = fit_and_cross_validate(network, labels, subjects, photos[:160], photos[160:], 0).familiarity
    fresh = WorstPlaces()(network.maps_of(new), torch.zeros(100, classes))
    for some in held_out[:50], held_out[50:60], held_out[160:]:  # kept, of the second class if any, and streamed
        assert abs(some.mean() - fresh.mean()) < 0.8


def test_one_burst_gives_a_model_and_no_promise(tiny_backbone, tmp_path):
    data = bursts_of_parts(tmp_path / "data", 1, 6)
    bundle = train_tiny(data, tmp_path / "run", *tiny_backbone, BY_NAME, recipe="inspection")
    assert "Nothing can be promised" in bundle.metadata.calibration.inspection.promise
    assert passed(answers(tmp_path / "run", "rust")) == 0


def test_more_photos_than_are_kept_give_a_model_of_the_same_size(good_model, tiny_backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(train_memory, "MAX_KEPT", 20)
    seen = []
    patches_of = train_memory.patches_of
    monkeypatch.setattr(train_memory, "patches_of", lambda run, some: seen.append(len(some)) or patches_of(run, some))
    data = part_folders(tmp_path / "data", {"good": 70})
    bundle = train_tiny(data, tmp_path / "run", *tiny_backbone, recipe="inspection")
    assert sum(seen) == bundle.metadata.calibration.inspection.subjects == 70
    assert len({(folder / "weights.safetensors").stat().st_size for folder in (tmp_path / "run", good_model)}) == 1
    assert len(bundle.network.backbone.model.blocks) == 4  # of 6
    assert passed(answers(tmp_path / "run", None)) >= 17


def test_no_centre_is_a_patch_of_a_photo():
    generator = torch.Generator().manual_seed(0)
    patches = functional.normalize(torch.randn(1000, 64, generator=generator))
    assert (patches @ spherical_k_means(patches, generator).T).max() < 0.9


def test_loose_photos_are_the_good_parts(good_parts, tiny_backbone, tmp_path):
    assert train_tiny(good_parts / "good", tmp_path, *tiny_backbone, recipe="inspection").metadata.classes == ["good"]


@pytest.mark.parametrize(
    ("counts", "settings", "message"),
    [
        ({"good": 5, "rust": 5}, [], "data.normal=CLASS; it may be 'good' or 'rust'"),
        ({"good": 5}, ["data.normal=fine"], "'fine', which is no class"),
        ({"good": 2}, [], "needs 3 photos of good parts"),
        ({"": 5, "rust": 5}, [], "some photos are in the class 'rust' and some in none"),
        ({"good": 5}, ["answers.coverage=0.9"], "coverage does not apply"),
    ],
)
def test_mistakes_are_refused_with_their_cause(tiny_backbone, tmp_path, counts, settings, message):
    with pytest.raises(UserError, match=message):
        train_tiny(
            part_folders(tmp_path / "data", counts), tmp_path / "run", *tiny_backbone, *settings, recipe="inspection"
        )


def test_the_default_recipe_offers_inspection_for_one_class(howsure, good_parts, tmp_path):
    status, _, error = howsure("train", "--data", good_parts, "--out", tmp_path)
    assert status == 2 and "howsure train inspection" in error


@pytest.mark.parametrize("model", ["good_model", "fault_model"])
def test_calibrating_on_good_parts_moves_the_threshold(model, request, tmp_path):
    folder = request.getfixturevalue(model)
    data = part_folders(tmp_path / "data", {"good": 39}, 5000)
    tuned = api.calibrate(data, tmp_path / "run", model=folder, settings={"answers.false_alarms": 0.25})
    assert passed(tuned.predict_many(sorted((data / "good").iterdir()))) == 30  # the tenth lowest of 39 just passes
    assert "25.0% of good parts" in repr(tuned)


def test_no_place_of_a_part_that_passes_is_marked(good_model):
    classifier = api.load(good_model)
    explanations = [classifier.explain(part(seed)) for seed in range(9000, 9040)]
    peaks = [values.max() for prediction, values in explanations if prediction.verdict == "confident"]
    assert len(peaks) >= 30 and max(peaks) <= 0


def test_the_terminal_says_pass_or_fail(howsure, good_model, tmp_path):
    photos = part_folders(tmp_path, {"good": 1, "blue": 1}, 9001)
    _, faulty, good = howsure("predict", photos, "--model", good_model)[1].splitlines()
    assert faulty.split()[:2] == ["unfamiliar", "Fail:"] and good.split()[:2] == ["confident", "Pass:"]


def test_the_map_peaks_on_the_flaw_and_a_good_part_is_drawn_clean(howsure, good_model, tmp_path):
    classifier = api.load(good_model)
    prediction, values = classifier.explain(part(9001, "rust"))
    row, column = divmod(values.argmax(), len(values))
    assert (row // 8, column // 8) == (1, 2) and values.max() > 0
    assert prediction.none_of_these == pytest.approx(classifier.predict(part(9001, "rust")).none_of_these)
    photos = part_folders(tmp_path / "photos", {"good": 1, "blue": 1}, 9001)
    for _ in range(2):  # the maps that lie among the photos are not answered in turn
        status, out, _ = howsure(
            "predict", photos, "--model", good_model, "--maps", photos / "maps", "--format", "jsonl"
        )
        assert status == 0 and [json.loads(line)["verdict"] for line in out.splitlines()] == ["unfamiliar", "confident"]
    for name, drawn in ("good/9001", False), ("blue/10001", True):
        photo, mapped = (
            np.array(Image.open(file), int) for file in (photos / f"{name}.png", photos / f"maps/{name}.jpg")
        )
        assert (np.abs(photo - mapped)[22:26, 38:42].mean() > 20) == drawn


@pytest.mark.parametrize(
    ("model", "flaw", "heading"),
    [
        ("good_model", None, "Pass: good"),
        ("good_model", "rust", "Fail: looks flawed"),
        ("fault_model", "rust", "Fail: rust"),
        ("fault_model", "missing", "Fail: unknown flaw"),
    ],
)
def test_the_page_says_pass_or_fail_and_shows_no_probability(model, request, flaw, heading):
    classifier = api.load(request.getfixturevalue(model))
    picture = part(9001, flaw)
    photo = Photo(picture, classifier.pixels(picture))
    examination = classifier.examine(photo.pixels)
    card = answer_card(photo, examination, classifier.metadata)
    assert f"<h2>{heading}</h2>" in card and "probabilit" not in card
    assert live_frame(examination.prediction, classifier.metadata)["heading"] == heading
    assert f">{heading[:4]}</b>" in tile(photo, examination.prediction, classifier.metadata)


@pytest.mark.parametrize("model", ["good_model", "fault_model"])
def test_the_onnx_file_gives_the_same_answers(howsure, model, request, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    folder = request.getfixturevalue(model)
    assert howsure("export", tmp_path / "parts.onnx", "--model", folder)[0] == 0
    pictures = [part(9001, flaw) for flaw in (None, "rust", "missing")]
    images = np.stack(pictures).transpose(0, 3, 1, 2).astype(np.float32) / 255
    session = runtime.InferenceSession(tmp_path / "parts.onnx")
    none, verdicts = session.run(["none_of_these", "verdict"], {"images": images})
    ours = api.load(folder, device="cpu").predict_many(pictures)
    assert none == pytest.approx([answer.none_of_these for answer in ours], abs=0.01)
    assert [("confident", "uncertain", "unfamiliar")[k] for k in verdicts] == [answer.verdict for answer in ours]


def test_a_space_card_claims_no_calibration(howsure, good_model, tmp_path):
    assert howsure("deploy", "owner/parts", "--model", good_model, "--stage", tmp_path / "space")[0] == 0
    card = (tmp_path / "space" / "README.md").read_text()
    assert "inspects parts" in card and "calibrated" not in card


@pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
def test_tensors_stay_on_one_device(tiny_backbone, tmp_path, monkeypatch):
    data = part_folders(tmp_path / "data", {"good": 10, "rust": 4})
    settings = parse_overrides([*tiny_backbone, "data.normal=good"])
    with stand_in() as device:
        monkeypatch.setattr("model.device.pick_device", lambda _: device)
        trained = api.train(data, tmp_path / "run", recipe="inspection", settings=settings)
        assert {values.device for values in trained.scorer.buffers()} == {device}
        prediction, values = trained.explain(part(9001, "rust"))
    assert prediction.top[0].label == "rust" and values.max() > 0
