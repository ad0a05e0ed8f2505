import re
import shutil
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import gradio as gr
import httpx
import numpy as np
import pytest
import torch
from huggingface_hub import SpaceCard, constants
from PIL import Image

from howsure.publish import spaces_hub
from model.bundle.storage import load_bundle
from model.classifier import Classifier
from tests.howsure.publish.mock_hub import SPACE, TOKEN, MockHub
from tests.pictures import blot, encoded
from tests.running import ROOT, serving, train_tiny


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with MockHub() as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(constants, "ENDPOINT", mock.url)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.setattr(spaces_hub, "POLL_SECONDS", 0.01)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield mock
        mock.shutdown()


@pytest.fixture
def deploy(howsure, hub, blot_model):
    return lambda *options: howsure("deploy", SPACE, "--model", blot_model, *options)


def test_a_new_space_is_created_filled_and_named(deploy, hub, blot_model):
    status, output, errors = deploy("--private")
    assert (status, output) == (0, f"{hub.url}/spaces/{SPACE}\nhttps://someone-demo.hf.space\n")
    assert "needs your token" in errors
    assert [hub.settings[key] for key in ("sdk", "hardware", "visibility")] == ["gradio", "zero-a10g", "private"]
    assert hub.files["weights/weights.safetensors"] == (blot_model / "weights.safetensors").read_bytes()


def test_an_existing_space_is_overwritten_only_when_told(deploy, hub):
    hub.settings, hub.files = {}, {"app.py": b"theirs", "model/old.py": b"", "LICENSE": b"theirs"}
    status, _, errors = deploy()
    assert (status, hub.files["app.py"], "--yes" in errors) == (2, b"theirs", True)
    assert deploy("--yes", "--private", "--hardware", "t4-small")[0] == 0
    assert b"howsure" in hub.files["app.py"] and "model/old.py" not in hub.files and "LICENSE" in hub.files
    assert hub.settings == {"visibility": "private", "flavor": "t4-small"}


@pytest.mark.parametrize(
    ("token", "create_status", "advice"),
    [
        ("", 200, "hf auth login"),
        ("hf_bad", 200, "refused the token"),
        (TOKEN, 402, "--hardware zero-a10g"),
        (TOKEN, 403, "write access"),
    ],
)
def test_a_refusal_says_what_to_do(deploy, hub, monkeypatch, token, create_status, advice):
    monkeypatch.setenv("HF_TOKEN", token)
    hub.create_status = create_status
    status, _, errors = deploy("--hardware", "cpu-basic")
    assert (status, errors.count("\n"), hub.files) == (2, 1, {})
    assert advice in errors


def test_a_failed_build_prints_its_error_though_the_old_one_still_ran(deploy, hub):
    hub.stale_runtimes = [{"stage": "RUNNING", "sha": "old"}] * 2 + [{"stage": "BUILDING"}]
    hub.runtime = {"stage": "BUILD_ERROR", "errorMessage": "no matching distribution"}
    status, output, errors = deploy()
    assert (status, output, "no matching distribution" in errors) == (1, "", True)


@pytest.mark.parametrize("status", [402, 403])
def test_a_refusal_of_zero_gpu_gives_its_real_conditions(deploy, hub, status):
    hub.create_status = status
    assert "verified email" in (errors := deploy()[2]) and "delete" not in errors


@pytest.mark.parametrize(
    ("before", "restarts"),
    [([{"stage": "BUILD_ERROR"}] * 3, 0), ([None], 0), ([{"stage": "PAUSED"}] * 2, 1), ([{"stage": "SLEEPING"}], 1)],
    ids=["an old error with no sha", "a 503", "paused", "sleeping"],
)
def test_waiting_outlasts_what_was_there_before(deploy, hub, before, restarts):
    hub.stale_runtimes = list(before)
    assert (deploy()[0], hub.restarts, hub.stale_runtimes) == (0, restarts, [])


def test_rejected_front_matter_is_one_line(deploy, hub):
    hub.card_errors = [{"message": "title is too long"}]
    status, _, errors = deploy()
    assert (status, "title is too long" in errors.splitlines()[-1]) == (2, True)


def test_a_pretrained_space_has_its_owners_title_and_examples_and_no_other_photo(howsure, head_model, tmp_path):
    (tmp_path / "shown").mkdir()
    exif = Image.Exif()
    exif[0x010F] = "my camera"
    blot(0, 5).save(tmp_path / "shown" / "my house.jpg", exif=exif)
    stage, title = tmp_path / "stage", 'Blots: "<b>" 🌼'
    options = ["--stage", stage, "--title", title, "--examples", tmp_path / "shown"]
    assert howsure("deploy", SPACE, "--model", head_model, *options)[0] == 0
    card, (example,) = SpaceCard.load(stage / "README.md"), stage.glob("howsure/staged/examples/*")
    assert (card.data.title, "cc0" in card.text, b"my camera" in example.read_bytes()) == (title, True, False)
    assert "timm" in (stage / "requirements.txt").read_text()
    with serving(tmp_path, [sys.executable, "app.py"], stage, HF_HUB_OFFLINE="1") as server:
        config = httpx.get(f"{server.url}/config").json()
        assert (config["title"], str(config).count("Example: "), "my house" in str(config)) == (title, 1, False)
        answer = httpx.post(f"{server.url}/v1/predict", files={"image": encoded(blot(1, 900))}).json()
    assert answer["top"][0]["label"] == "green"


@pytest.mark.parametrize("name", ["1-resnet", "2-pretrained", "new"])
def test_a_space_gets_no_hash_folder_name_or_unasked_photo(howsure, blots, tiny_backbone, tmp_path, monkeypatch, name):
    model = ROOT / "tests" / "model" / "released" / name
    if name == "new":
        data, model = shutil.copytree(blots, tmp_path / "data"), tmp_path / "model"
        (data / "red").rename(data / "secret red")
        private = ['data.groups={warm=["secret red"]}', 'unrelated.leave_out=["secret"]', "data.exclude=secret.*"]
        private.append('data.no_label=["secret pile"]')
        origin = train_tiny(data, model, *tiny_backbone, *private, recipe="pretrained").metadata.origin
        assert (origin.data.groups, origin.recipe["data"]["exclude"]) == ({"warm": ("secret red",)}, ["secret.*"])
    monkeypatch.setenv("HOWSURE_EXAMPLES", str(blots))
    assert howsure("deploy", "me/space", "--model", model, "--stage", tmp_path / "space")[0] == 0
    staged, own = load_bundle(weights := tmp_path / "space" / "weights"), load_bundle(model)
    assert (len(staged.seen.trained), len(staged.seen.calibrated), staged.metadata.origin.data.sampled) == (0, 0, None)
    assert not any(b"secret" in (content := file.read_bytes()) or b"seen." in content for file in weights.iterdir())
    assert len(list((tmp_path / "space").rglob("*.jpg"))) == 3  # the project's own
    assert all(map(torch.equal, staged.network.state_dict().values(), own.network.state_dict().values()))


def test_the_staged_files_are_a_whole_space_and_no_more(howsure, odd_model, tmp_path):
    model, stage = shutil.copytree(odd_model, tmp_path / "run"), tmp_path / "stage"
    (model / "report.html").write_text("private photos")
    assert howsure("deploy", "someone/007", "--model", model, "--stage", stage)[0] == 0
    assert {f.name for f in stage.iterdir()} == {
        "README.md",
        "app.py",
        "requirements.txt",
        "howsure",
        "model",
        "weights",
    }
    assert not list(stage.rglob("report.html"))
    card = SpaceCard.load(stage / "README.md")
    assert (card.data.title, card.data.sdk_version, card.data.python_version) == ("007", gr.__version__, "3.12")
    assert len(card.data["short_description"]) <= 60 and "\\<img" in card.text
    needed = (stage / "requirements.txt").read_text().split()
    assert "torch>=2.8,<2.14" in needed
    assert {re.match(r"[\w-]+", line)[0] for line in needed} == {
        "jinja2",
        "numpy",
        "pillow",
        "pillow-heif",
        "prometheus-client",
        "pydantic",
        "safetensors",
        "torch",
    }
    assert "not an empty folder" in howsure("deploy", SPACE, "--stage", stage)[2]
    with serving(tmp_path, [sys.executable, "app.py"], stage) as server:
        assert len(httpx.post(f"{server.url}/v1/predict", files={"image": encoded(blot(0, 0))}).json()["top"]) == 2


def test_on_zero_gpu_every_failure_and_a_long_queue_fall_back_to_the_cpu(blot_model, monkeypatch, caplog):
    devices, calls, released = [], [], threading.Event()
    troubles = [None, gr.Error("quota exceeded"), RuntimeError("the scheduler answered 500"), released]

    def lend(task, duration):
        def call(pixels):
            calls.append(trouble := troubles[len(calls)])
            if isinstance(trouble, Exception):
                raise trouble
            assert not trouble or released.wait(60)
            return task(pixels)

        return call

    def on_cpu(bundle, device, *_):
        devices.append(device.type)
        return Classifier(bundle, torch.device("cpu"))

    monkeypatch.setitem(sys.modules, "spaces", SimpleNamespace(GPU=lend))
    from howsure.web import zero_gpu

    monkeypatch.setattr(zero_gpu, "Classifier", on_cpu)
    monkeypatch.setattr(zero_gpu, "PATIENCE_SECONDS", 0.5)
    with closing(zero_gpu.ZeroGpuEngine(load_bundle(blot_model))) as engine:
        engine.warm_up()
        assert (devices, calls) == (["cpu", "cuda"], [])
        for kind in (0, 1, 2, 0, 1):
            found = engine.examine_on_lent_gpu(np.asarray(blot(kind, 0)))
            assert found.prediction.top[0].label == ["red", "green", "blue"][kind]
    assert calls == troubles  # the last photo did not join the stuck one
    assert all(cause in caplog.text for cause in ("quota exceeded", "answered 500", "TimeoutError"))
    released.set()
