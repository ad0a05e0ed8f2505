import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import Ridge

from benchmarks.faithfulness import faithfulness, sample_pixels
from model.bundle.storage import METADATA_FILE, load_bundle
from model.classifier import Classifier
from model.errors import UserError
from tests.pictures import blot, class_folders
from tests.running import train_tiny
from training.evaluation.evaluating import evaluate
from training.pretrained import embeddings, ridge
from training.pretrained.backbone import load_backbone
from training.pretrained.cross_validation import cross_validate
from training.progress import Progress
from training.recipe import load_recipe


@pytest.mark.parametrize("width", [5, 60])
def test_out_of_fold_scores_are_those_of_refitting_without_each_group(width, monkeypatch):
    monkeypatch.setattr(ridge, "BLOCK", 8)
    torch.manual_seed(0)
    x, labels, weights, groups = (
        torch.randn(40, width),
        torch.arange(40) % 3,
        torch.rand(40) + 0.5,
        torch.randint(25, (40,)),
    )
    (fit,), targets = ridge.ridge_fits(x.__getitem__, labels, weights, groups, [2.0]), np.eye(3)[labels]
    whole = Ridge(2.0).fit(x, targets, weights.numpy())
    assert (x @ fit.weight + fit.bias).numpy() == pytest.approx(whole.predict(x), abs=1e-4)
    for out in (groups.numpy() == group for group in groups.unique().tolist()):
        without = Ridge(2.0).fit(x[~out], targets[~out], weights[~out].numpy())
        assert fit.out_of_fold[out].numpy() == pytest.approx(without.predict(x[out]), abs=1e-3)


def test_a_head_with_random_features_is_chosen_where_a_line_cannot_part_the_classes():
    torch.manual_seed(0)
    points = torch.randn(300, 2)
    labels = (points.prod(1) > 0).long()
    found = cross_validate(points, labels, torch.arange(300), 2, 0, Progress())
    assert (found.scores.logits.argmax(1) == labels).float().mean() > 0.9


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
    monkeypatch.setattr(embeddings, "embed", lambda maps: counts.append(len(maps[0])) or embed(maps))
    train_tiny(data, tmp_path / "out", *tiny_backbone, recipe="pretrained")
    assert counts == [1]


def test_a_rare_class_is_still_answered(tiny_backbone, tmp_path):
    data = class_folders(tmp_path / "data", {"red": 150, "green": 4})
    classifier = Classifier(
        train_tiny(data, tmp_path / "out", *tiny_backbone, recipe="pretrained"), torch.device("cpu")
    )
    assert {classifier.predict(blot(1, seed)).top[0].label for seed in range(900, 910)} == {"green"}


def test_a_convolutional_backbone_works_too(blots, tmp_path, monkeypatch):
    import timm

    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained=False, **options: create(name, **options))
    bundle = train_tiny(blots, tmp_path, "backbone=test_resnet", "image_size=64", recipe="pretrained")
    classifier = Classifier(bundle, torch.device("cpu"))
    found = classifier.examine(classifier.pixels(blot(1, 900)))
    assert (found.prediction.top[0].label, found.evidence.std() > 0) == ("green", True)


def test_a_failed_download_names_the_recipe_that_needs_none(monkeypatch):
    def offline(*_, **__):
        raise OSError("no route to host")

    monkeypatch.setattr("timm.create_model", offline)
    with pytest.raises(UserError, match=r"could not download.*no route.*'photos' needs no download"):
        load_backbone(load_recipe("pretrained").backbone, 224)
    with pytest.raises(UserError, match="neither a folder nor a name"):
        load_backbone("dinosaur", 224)


def test_the_real_backbone_on_real_flowers(real_data, tmp_path):
    try:
        load_backbone(load_recipe("pretrained").backbone, 224)
    except UserError as error:
        pytest.skip(f"no Hub: {error}")
    flowers = real_data / "few" / "flowers"
    for folder in (flowers / "test").iterdir():
        shutil.copytree(folder, tmp_path / "new" / folder.name, ignore=lambda _, names: sorted(names)[20:])
    others = shutil.copytree(real_data / "photos" / "unrelated", tmp_path / "others")
    for file in sorted(file for file in others.rglob("*") if file.is_file())[40:]:
        file.unlink()
    train_tiny(flowers / "train", tmp_path / "out", recipe="pretrained")
    bundle = load_bundle(tmp_path / "out")
    summary = evaluate(bundle, "", str(tmp_path / "new"), str(others), torch.device("cpu"), Progress()).summary
    assert summary.top1.value >= 0.93 and summary.verdicts["confident"].top1 >= 0.97
    assert summary.unrelated.verdicts["unfamiliar"] >= 0.9 and summary.verdicts["unfamiliar"].share <= 0.06
    found = faithfulness(bundle, sample_pixels(tmp_path / "new", bundle, 20))
    assert found.marked_cut >= 2 * found.random_cut > 0
