import subprocess
import sys
import time

import pytest
import torch

from model.bundle.storage import METADATA_FILE, WEIGHTS_FILE, load_bundle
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


def test_few_held_out_images_lower_the_promised_coverage(blot_model):
    assert load_bundle(blot_model).metadata.calibration.coverage == pytest.approx(16 / 17)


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


def test_a_run_in_progress_is_not_joined_by_a_second(blots, tmp_path):
    class Intruding(Notes):
        def epoch(self, row):
            train_tiny(blots, tmp_path)

    with pytest.raises(UserError, match="another training run is writing"):
        train_tiny(blots, tmp_path, progress=Intruding())


@pytest.mark.parametrize(
    ("recipe", "size"), [("photos", 33), ("photos", 224), ("compact", 32), ("plain", 40), ("resnet", 32), ("best", 32)]
)
def test_built_in_recipes_train_at_any_size_with_one_image_left_over(recipe, size, tmp_path):
    data = class_folders(tmp_path / "data", {"a": 6, "b": 5})  # five are left to train on
    others = class_folders(tmp_path / "others", {"c": 2}, first_seed=50)
    epochs = 3 if recipe == "best" else 1  # enough to reach its polish
    settings = [f"epochs={epochs}", "batch_size=4", f"image_size={size}", "unrelated.share=0.5", "unrelated.start=0"]
    bundle = train_tiny(data, tmp_path / "out", *settings, recipe=recipe, unrelated=others)
    classifier = Classifier(bundle, torch.device("cpu"))
    examination = classifier.examine(bundle.metadata.preprocessing.pixels(blot(0, 0)))
    assert (bundle.metadata.origin.data.train_images, examination.evidence.shape) == (5, (2, 32, 32))
    assert sum(examination.probabilities) == pytest.approx(1)


def test_two_processes_write_one_bundle_from_a_folder_with_its_own_model_py(blots, tmp_path):
    (tmp_path / "model.py").write_text("raise SystemExit('the wrong model')")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    meeting = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    arguments = ["-m", "training", "quick", "--data", blots, "--out", "out", "--device", "cpu", *TINY_OPTIONS]
    focused = ["--set", "epochs=6", "--set", "polish={share=0.3,focus=0.5}"]
    subprocess.run([*torchrun, *meeting, *arguments, *focused], cwd=tmp_path, check=True, timeout=300)
    metadata = load_bundle(tmp_path / "out").metadata
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == [METADATA_FILE, WEIGHTS_FILE]
    assert "2 processes" in metadata.origin.hardware
    assert metadata.held_out.accuracy > 0.9
