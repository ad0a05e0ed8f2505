import os
import sys
from pathlib import Path

import huggingface_hub
import pytest
import torch
from huggingface_hub.errors import LocalEntryNotFoundError
from hypothesis import settings

from howsure.cli import main
from model.classifier import Classifier
from tests.pictures import class_folders
from tests.running import serving, train_tiny
from training.recipe import load_recipe

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Legal folder names that a page, a template or a spreadsheet could take for code.
ODD_CLASSES = ["<img src=x onerror=alert(1)>", "=1+1 ${7*7} {{7*7}} é"]


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("HOWSURE_", "GRADIO_", "HF_"))]:
            if name != "HOWSURE_TEST_DATA" and not name.startswith("HF_HUB_"):
                patch.delenv(name)
        patch.setenv("HOWSURE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("HOWSURE_TEST_DATA")
    if not folder:
        pytest.skip("no real images: HOWSURE_TEST_DATA is not set (see docs/development.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def real_backbone():
    try:
        huggingface_hub.hf_hub_download(f"timm/{load_recipe('pretrained').backbone}", "model.safetensors")
    except LocalEntryNotFoundError as error:
        pytest.skip(f"the Hub cannot be reached: {error}")


@pytest.fixture(scope="session")
def shipped():
    return Classifier.load(device="cpu")


@pytest.fixture(scope="session")
def blots(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("blots"), {"red": 60, "green": 60, "blue": 40})


@pytest.fixture(scope="session")
def blot_model(blots, tmp_path_factory):
    out = tmp_path_factory.mktemp("blot-model")
    train_tiny(blots, out)
    return out


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """The settings for a very small vision transformer with random weights, in a local folder."""
    import timm

    torch.manual_seed(0)
    folder, model = tmp_path_factory.mktemp("private-backbone"), timm.create_model("test_vit", num_classes=7)
    model.pretrained_cfg["license"] = "cc0-1.0"
    timm.models.save_for_hf(model, folder, model_args={"num_classes": 7}, safe_serialization=True)
    return [f"backbone={folder}", "image_size=64"]


@pytest.fixture(scope="session")
def head_model(blots, tiny_backbone, tmp_path_factory):
    out = tmp_path_factory.mktemp("head-model")
    train_tiny(blots, out, *tiny_backbone, recipe="pretrained")
    return out


@pytest.fixture(scope="session")
def odd_blots(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("odd"), dict.fromkeys(ODD_CLASSES, 30))


@pytest.fixture(scope="session")
def odd_model(odd_blots, tmp_path_factory):
    out = tmp_path_factory.mktemp("odd-model")
    train_tiny(odd_blots, out, "epochs=16")
    return out


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def howsure(monkeypatch, capsys):
    """Run the command line in this process: (status, standard output, standard error)."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["howsure", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    return run
