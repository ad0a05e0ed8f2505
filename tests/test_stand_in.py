"""Every job keeps its tensors on one device, which takes no GPU to check."""

import pytest
import torch

import howsure
from tests.pictures import EXAMPLES, blot, class_folders
from tests.running import TINY
from tests.stand_in import stand_in
from training.overrides import parse_overrides

pytestmark = pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
EVERYTHING = [f"augmentation.{name}=0.2" for name in ("zoom", "colour", "blur", "erase", "cutmix", "grey")]
EVERYTHING += ["augmentation.tilt=10", "epochs=3", "polish={share=0.3,focus=0.5,unrelated=0.2}", "unrelated.start=0"]


@pytest.fixture
def device(monkeypatch):
    with stand_in() as found:
        for module in "model.device", "model.classifier":
            monkeypatch.setattr(f"{module}.pick_device", lambda _: found)
        yield found


def test_the_stand_in_refuses_what_a_gpu_would(device):
    there = torch.ones(3).to(device)
    assert (there + torch.arange(3, device=device)).cpu().tolist() == [1, 2, 3]
    for fault in lambda: there + torch.ones(3), there.double, there.numpy:
        with pytest.raises((AssertionError, RuntimeError, TypeError)):
            fault()


@pytest.mark.parametrize("recipe", ["quick", "pretrained"])
def test_training_answering_calibrating_and_evaluating(tiny_backbone, device, tmp_path, recipe):
    settings = parse_overrides([*TINY, *EVERYTHING] if recipe == "quick" else tiny_backbone)
    for first, split in enumerate(("train", "test")):
        class_folders(tmp_path / "data" / split, {"red": 12, "green": 12}, 100 * first)
    trained = howsure.train(tmp_path / "data", tmp_path / "run", recipe=recipe, settings=settings, unrelated=EXAMPLES)
    assert {parameter.device for parameter in trained.scorer.parameters()} == {device}
    found = trained.examine(trained.pixels(blot(1, 900)))
    assert found.evidence.std() > 0 and found.prediction.top[0].label == trained.predict(blot(1, 900)).top[0].label
    tuned = howsure.calibrate(tmp_path / "data" / "test", tmp_path / "tuned", model=tmp_path / "run")
    assert howsure.evaluate(tmp_path / "data", tmp_path / "report", model=tmp_path / "run").images == 24
    assert tuned.metadata.held_out.count == 24


def test_auditing_and_a_map_whose_grids_do_not_divide(blots, tiny_backbone, device, tmp_path, monkeypatch):
    import timm

    assert howsure.audit(blots, tmp_path / "audit", settings=parse_overrides(tiny_backbone)).audit.scored == 160
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained=False, **options: create(name, **options))
    data = class_folders(tmp_path / "data", {"red": 4, "green": 4})
    trained = howsure.train(data, tmp_path / "run", settings={"backbone": "test_resnet", "image_size": 76})
    assert trained.examine(trained.pixels(blot(1, 900))).evidence.std() > 0
