import shutil

import pytest
import torch
from PIL import Image, ImageDraw

from benchmarks.faithfulness import faithfulness, sample_pixels
from model.bundle.storage import METADATA_FILE, load_bundle
from model.classifier import Classifier
from model.errors import UserError
from tests.pictures import blot, class_folders
from tests.running import Notes, train_tiny
from training.evaluation.evaluate import evaluate
from training.pretrained import embeddings
from training.pretrained.backbones import load_backbone
from training.progress import Progress
from training.recipe import load_recipe


@pytest.fixture
def untrained(monkeypatch):
    """Any of timm's networks, with no download."""
    import timm

    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained=False, **options: create(name, **options))
    torch.manual_seed(0)


def test_near_copies_do_not_flatter_the_cross_validated_figure(tiny_backbone, tmp_path):
    for number in range(120):  # the labels are arbitrary, so only a leak can beat chance
        (folder := tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        for quality in (70, 80, 90):
            blot(0, number, 64).save(folder / f"{number}-{quality}.jpg", quality=quality)
    metadata = train_tiny(tmp_path / "data", tmp_path / "out", *tiny_backbone, recipe="pretrained").metadata
    assert (metadata.origin.data.train_images, metadata.held_out.count) == (360, 120)
    assert metadata.held_out.accuracy < 0.68


def test_the_bundle_is_whole_has_its_licence_and_no_path(head_model):
    text, classifier = (head_model / METADATA_FILE).read_text(), Classifier.load(head_model)
    assert "cc0-1.0" in text and "private-backbone" not in text
    answers = classifier.predict_many([*(blot(kind, 900) for kind in range(3)), Image.new("RGB", (9, 9), "magenta")])
    assert [a.top[0].label for a in answers[:3]] == ["red", "green", "blue"]
    assert [a.verdict for a in answers] == ["confident"] * 3 + ["unfamiliar"]


def test_after_relabelling_and_adding_only_the_new_photo_is_embedded(
    blots, head_model, tiny_backbone, tmp_path, monkeypatch
):
    data, counts, embed = shutil.copytree(blots, tmp_path / "data"), [], embeddings.embed
    (data / "red" / "0.png").rename(data / "blue" / "moved.png")
    blot(0, 4321).save(data / "red" / "new.png")
    monkeypatch.setattr(embeddings, "embed", lambda runner, pixels: counts.append(len(pixels)) or embed(runner, pixels))
    train_tiny(data, tmp_path / "out", *tiny_backbone, recipe="pretrained")
    assert counts == [1]


def test_a_rare_class_is_still_answered(tiny_backbone, tmp_path):
    data = class_folders(tmp_path / "data", {"red": 150, "green": 4})
    classifier = Classifier(
        train_tiny(data, tmp_path / "out", *tiny_backbone, recipe="pretrained"), torch.device("cpu")
    )
    assert {classifier.predict(blot(1, seed)).top[0].label for seed in range(900, 910)} == {"green"}


@pytest.mark.parametrize(
    ("backbone", "asked", "size"),
    [("test_resnet", 64, 64), ("hf_hub:timm/test_vit2.r160_in1k", 70, 64), ("vit_small_patch32_224", 32, 64)],
)
def test_other_backbones_work_at_a_size_that_suits_them(untrained, tmp_path, backbone, asked, size):
    data, notes = class_folders(tmp_path / "data", {"red": 8, "green": 8}), Notes()
    settings = f"backbone={backbone}", f"image_size={asked}"
    classifier = Classifier(
        train_tiny(data, tmp_path / "out", *settings, recipe="pretrained", progress=notes), torch.device("cpu")
    )
    found = classifier.examine(pixels := classifier.pixels(blot(1, 900)))
    assert (found.prediction.top[0].label, found.evidence.std() > 0, len(pixels)) == ("green", True, size)
    assert (f"so it is {size}" in notes.text) == (asked != size)


def test_a_backbone_that_cannot_serve_is_refused_without_blaming_the_size(untrained):
    with pytest.raises(UserError, match=r"does not give its blocks' features \(.*\); choose another$"):
        load_backbone("hiera_tiny_224", 96)


def test_heads_share_one_served_backbone_whose_answers_are_the_plain_networks(head_model):
    bundle, cpu, pixels = load_bundle(head_model), torch.device("cpu"), torch.randint(256, (5, 64, 64, 3)).byte()
    first, second = (Classifier(bundle, cpu, torch.float32).scorer for _ in range(2))
    assert first.network.backbone is second.network.backbone is not bundle.network.backbone
    plain = bundle.network(pixels.permute(0, 3, 1, 2) / 255)
    assert torch.allclose(first.score(pixels).logits, plain, atol=0.01)


def test_in_bf16_an_answer_does_not_depend_on_its_batch(head_model):
    classifier = Classifier(load_bundle(head_model), torch.device("cpu"), torch.bfloat16)
    answers = classifier.predict_many([blot(kind % 3, 900 + kind) for kind in range(6)])
    assert answers[4].top[0].probability == pytest.approx(classifier.predict(blot(1, 904)).top[0].probability, abs=1e-6)
    assert [answer.top[0].label for answer in answers] == ["red", "green", "blue"] * 2


def test_the_attention_is_that_of_the_backbones_own_last_block(tiny_backbone):
    backbone, images, seen = (
        load_backbone(tiny_backbone[0].partition("=")[2], 64)[0].backbone,
        torch.rand(2, 3, 64, 64),
        [],
    )
    (attention := backbone.model.blocks[-1].attn).fused_attn = False
    attention.qkv.weight.data *= 10  # or it is nearly even
    attention.attn_drop.register_forward_hook(lambda _, __, weights: seen.append(weights[:, :, 0, 1:]))
    found = backbone(images, [-1])[0].flatten(1)
    assert torch.allclose(found, (seen[0] / seen[0].sum(-1, keepdim=True)).mean(1), atol=1e-5) and found.std() > 0.01


def test_a_small_mark_at_the_end_of_a_long_grey_picture_is_seen_and_the_map_points_at_it(tiny_backbone, tmp_path):
    def picture(seed, marked):
        clouds = blot(seed % 3, seed, 64).convert("L").resize((256, 64)).point(lambda level: 100 + level // 4)
        ImageDraw.Draw(clouds).rectangle((226, 20, 252, 30), fill=0 if marked else None, width=0)
        return clouds

    for seed in range(40):
        (folder := tmp_path / "data" / ("sound", "chipped")[seed % 2]).mkdir(parents=True, exist_ok=True)
        picture(seed, seed % 2).save(folder / f"{seed}.png")
    classifier = Classifier(
        train_tiny(tmp_path / "data", tmp_path / "out", *tiny_backbone, recipe="pretrained"), torch.device("cpu")
    )
    found = [classifier.examine(classifier.pixels(picture(seed, seed % 2))) for seed in range(100, 112)]
    assert [answer.prediction.top[0].label for answer in found] == ["sound", "chipped"] * 6
    down, across = divmod(int(sum(answer.evidence for answer in found[1::2]).argmax()), 32)
    assert 8 <= down < 16 and across >= 24


def test_unrelated_images_move_the_curve_and_count_as_seen(blots, head_model, tiny_backbone, tmp_path):
    others = class_folders(tmp_path / "others", {"a": 0, "b": 0, "c": 0, "yellow": 30})
    bundle = train_tiny(blots, tmp_path / "out", *tiny_backbone, recipe="pretrained", unrelated=others)
    curve, usual = (found.metadata.calibration.none_of_these for found in (bundle, load_bundle(head_model)))
    assert (curve.outlier_count, len(bundle.seen.calibrated)) == (30, 30) and curve.even_at != usual.even_at


def test_a_failed_download_names_the_recipe_that_needs_none(monkeypatch):
    def offline(*_, **__):
        raise OSError("no route to host")

    monkeypatch.setattr("timm.create_model", offline)
    with pytest.raises(UserError, match=r"could not download.*no route.*'photos' needs no download"):
        load_backbone(load_recipe("pretrained").backbone, 224)
    with pytest.raises(UserError, match="neither a folder nor a name"):
        load_backbone("dinosaur", 224)
    with pytest.raises(UserError, match=r"no weights for 'resnet18.a1_in1'; it has .*resnet18.a1_in1k"):
        load_backbone("resnet18.a1_in1", 224)


def test_the_real_backbone_on_real_flowers(real_data, real_backbone, tmp_path):
    flowers = real_data / "few" / "flowers"
    for folder in (flowers / "test").iterdir():
        shutil.copytree(folder, tmp_path / "new" / folder.name, ignore=lambda _, names: sorted(names)[20:])
    others = shutil.copytree(real_data / "photos" / "unrelated", tmp_path / "others")
    for file in sorted(file for file in others.rglob("*") if file.is_file())[40:]:
        file.unlink()
    train_tiny(flowers / "train", tmp_path / "out", recipe="pretrained")
    bundle = load_bundle(tmp_path / "out")
    summary = evaluate(
        bundle, "", str(tmp_path / "new"), torch.device("cpu"), Progress(), unrelated=str(others)
    ).summary
    assert summary.top1.value >= 0.93 and summary.verdicts["confident"].top1 >= 0.97
    assert summary.unrelated.verdicts["unfamiliar"] >= 0.9 and summary.verdicts["unfamiliar"].share <= 0.06
    found = faithfulness(bundle, sample_pixels(tmp_path / "new", bundle, 20))
    assert found.marked_cut >= 2.5 * found.random_cut > 0
