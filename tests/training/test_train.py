import os
import re
import subprocess
import sys
import time

import pytest
import torch

from model.bundle.storage import METADATA_FILE, SEEN_FILE, WEIGHTS_FILE, load_bundle
from model.classifier import Classifier
from model.errors import UserError
from tests.pictures import CAT, blot, class_folders
from tests.running import HOWSURE, TINY_OPTIONS, Interrupting, Notes, free_port, train_tiny
from training.scratch.checkpoint import CHECKPOINT_FILE


def test_a_trained_model_knows_its_classes_and_doubts_other_images(blot_model):
    classifier = Classifier.load(blot_model, "cpu")
    pixels = [classifier.metadata.preprocessing.pixels(blot(seed % 3, 1000 + seed)) for seed in range(30)]
    answers = classifier.predict_pixels(pixels)
    assert [answer.top[0].label for answer in answers] == ["red", "green", "blue"] * 10
    assert sum(answer.verdict == "confident" for answer in answers) > 20
    assert classifier.predict(CAT).verdict == "unfamiliar"


@pytest.mark.parametrize("rate", ["1e3", "1e5"])
def test_a_diverged_run_writes_no_bundle_and_does_not_block_the_corrected_one(blots, tmp_path, rate):
    with pytest.raises(UserError, match=r"diverged.*optimizer.rate"):
        train_tiny(blots, tmp_path, f"optimizer.rate={rate}")
    assert list(tmp_path.iterdir()) == []
    assert train_tiny(blots, tmp_path, "epochs=1").metadata.origin.curve[0].train_loss < 2


def test_a_damaged_checkpoint_is_refused(blots, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train_tiny(blots, tmp_path, progress=Interrupting())
    content = bytearray((tmp_path / CHECKPOINT_FILE).read_bytes())
    content[-99] ^= 1
    (tmp_path / CHECKPOINT_FILE).write_bytes(content)
    with pytest.raises(UserError, match="damaged"):
        train_tiny(blots, tmp_path)


def test_train_ends_with_an_interval_a_report_and_the_classes_that_are_too_small(howsure, tmp_path):
    data = class_folders(tmp_path / "data", {"common": 60, "rare": 6})
    status, output, errors = howsure("train", "quick", "--data", data, "--out", tmp_path / "run", *TINY_OPTIONS)
    assert (status, "Found 2 classes: 'common' (60) and 'rare' (6)" in errors) == (0, True)
    assert re.search(r"Balanced accuracy on new subjects +[\d.]+% +[\d.]+% to [\d.]+% +\d+ held-out", output)
    assert str(tmp_path / "run-audit" / "report.html") in output and "More photos of 'rare' (6 photos)" in output


def test_a_killed_run_resumes_to_the_same_weights(blots, tmp_path):
    def command(out):
        longer = [
            "--set",
            "epochs=16",
            "--set",
            "network.dropout=0.1",
            "--set",
            "network.widths=[32,32]",
            "--set",
            "batch_size=32",
        ]
        return [HOWSURE, "train", "quick", "--data", blots, "--out", out, "--device", "cpu", *TINY_OPTIONS, *longer]

    subprocess.run(command(tmp_path / "whole"), check=True)
    with subprocess.Popen(command(tmp_path / "cut")) as process:
        while process.poll() is None and not (tmp_path / "cut" / CHECKPOINT_FILE).exists():
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "cut" / METADATA_FILE).exists()
    assert (
        "Resuming after" in subprocess.run(command(tmp_path / "cut"), capture_output=True, text=True, check=True).stderr
    )
    assert (tmp_path / "cut" / WEIGHTS_FILE).read_bytes() == (tmp_path / "whole" / WEIGHTS_FILE).read_bytes()


def test_no_other_run_is_overwritten(blots, blot_model, odd_blots, tmp_path):
    with pytest.raises(UserError, match="finished run"):
        train_tiny(blots, blot_model)
    with pytest.raises(KeyboardInterrupt):
        train_tiny(blots, tmp_path, progress=Interrupting())
    with pytest.raises(UserError, match=r"another recipe.*loss.gamma"):
        train_tiny(blots, tmp_path, "loss.gamma=1")
    with pytest.raises(UserError, match="other images"):
        train_tiny(odd_blots, tmp_path)


def test_a_run_in_progress_is_not_joined_by_a_second_with_another_cache(blots, tmp_path, tmp_path_factory, monkeypatch):
    class Intruding(Notes):
        def epoch(self, row):
            monkeypatch.setenv("HOWSURE_CACHE", str(tmp_path_factory.mktemp("second")))
            train_tiny(blots, tmp_path)

    with pytest.raises(UserError, match="another run is writing"):
        train_tiny(blots, tmp_path, progress=Intruding())


@pytest.mark.parametrize(
    ("recipe", "size"), [("photos", 33), ("photos", 224), ("compact", 32), ("plain", 40), ("resnet", 32), ("best", 32)]
)
def test_built_in_recipes_train_at_any_size_with_one_image_left_over(recipe, size, tmp_path):
    data = class_folders(tmp_path / "data", {"a": 5, "b": 4})  # five are left to train on
    others = class_folders(tmp_path / "others", {"c": 2}, first_seed=50)
    epochs = 3 if recipe == "best" else 1  # enough to reach its polish
    settings = [
        f"epochs={epochs}",
        "batch_size=4",
        "data.groups={}",
        "data.test=0.001",
        "data.held_out=0.001",
        f"image_size={size}",
        "unrelated.share=0.5",
        "unrelated.start=0",
    ]
    bundle = train_tiny(data, tmp_path / "out", *settings, recipe=recipe, unrelated=others)
    classifier = Classifier(bundle, torch.device("cpu"))
    examination = classifier.examine(bundle.metadata.preprocessing.pixels(blot(0, 0)))
    assert (bundle.metadata.origin.data.train_images, examination.evidence.shape) == (5, (32, 32))
    assert sum(examination.probabilities) + examination.prediction.none_of_these == pytest.approx(1)


def test_two_processes_write_one_bundle_from_a_folder_with_its_own_model_py(blots, tmp_path):
    (tmp_path / "model.py").write_text("raise SystemExit('the wrong model')")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    meeting = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    arguments = ["-m", "training", "quick", "--data", blots, "--out", "out", "--device", "cpu", *TINY_OPTIONS]
    focused = ["--set", "epochs=6", "--set", "polish={share=0.3,focus=0.5}"]
    subprocess.run([*torchrun, *meeting, *arguments, *focused], cwd=tmp_path, check=True, timeout=300)
    metadata = load_bundle(tmp_path / "out").metadata
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == [METADATA_FILE, SEEN_FILE, WEIGHTS_FILE]
    assert "2 processes" in metadata.origin.hardware
    assert metadata.held_out.accuracy > 0.9


TWO_PROCESSES = """
import sys, torch, weakref
from pathlib import Path
from safetensors.torch import save_file
from training.data.splits import split
from training.scratch.training_data import load_pixels
from training.data.training_set import load_training_set
from training.distributed import joined
from training.progress import Progress
from training.recipe import load_recipe
from training.overrides import parse_overrides
from training.train import train
from training.scratch.checkpoint import RunState
from training.scratch.loop import fit_network
source, out, *backbone = sys.argv[1:]
recipe, quiet = load_recipe("quick", {"network.widths": [8], "epochs": 2, "batch_size": 16}), Progress()
images = load_training_set(source, None, recipe, quiet)
data = load_pixels(split(images, recipe), images.classes, recipe.preprocessing, quiet)
with joined(torch.device("cpu")) as process:
    group = weakref.ref(torch.distributed.group.WORLD)
    network, _ = fit_network(RunState(recipe=recipe, fingerprint="", curve=[]), data, Path(out, "c"), process, quiet)
    save_file({name: p.detach().contiguous() for name, p in network.named_parameters()}, f"{out}/{process.rank}")
    train(load_recipe("pretrained", parse_overrides(backbone)), source, Path(out, "head"), process, quiet)
assert group() is None, "its threads could abort the process as it exits"
"""


def test_two_processes_end_with_the_same_weights_and_share_out_embeddings(blots, head_model, tiny_backbone, tmp_path):
    (tmp_path / "script.py").write_text(TWO_PROCESSES)
    meeting = ["--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    command = [sys.executable, "-m", "torch.distributed.run", *meeting, tmp_path / "script.py", blots, tmp_path]
    subprocess.run(
        [*command, *tiny_backbone], check=True, timeout=300, env=os.environ | {"HOWSURE_CACHE": str(tmp_path)}
    )
    assert (tmp_path / "0").read_bytes() == (tmp_path / "1").read_bytes()
    shared, alone = (Classifier.load(folder, "cpu").predict(blot(0, 900)) for folder in (tmp_path / "head", head_model))
    assert shared.top[0].probability == pytest.approx(alone.top[0].probability, abs=1e-3)
