"""`pretrained` beside fastai and a frozen ResNet-18: `python -m benchmarks.small_folders FOLDER...`.

Each folder has `train/` and `test/`. It needs the extra `peers`. Times are for training alone, from cold caches.
"""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from fastai.vision.all import ImageDataLoaders, Resize, aug_transforms, parent_label, set_seed, vision_learner
from sklearn.linear_model import LogisticRegressionCV
from sklearn.preprocessing import normalize

import howsure
from model.images.finding import find_images
from model.images.reader import read_image
from training.evaluation.intervals import calibration_error

RESNET = "resnet18.a1_in1k"
Predictor = Callable[[list[Path]], np.ndarray]  # probabilities, with the classes in sorted order


def _files(folder: Path) -> list[Path]:
    return [Path(found.path) for found in find_images(folder)]


def with_howsure(train: Path, temp: Path) -> Predictor:
    os.environ["HOWSURE_CACHE"] = str(temp / "cache")
    classifier = howsure.train(train, temp / "run")

    def predict(files: list[Path]) -> np.ndarray:
        pixels = torch.from_numpy(np.stack([classifier.pixels(file) for file in files]))
        return (classifier.scorer.score(pixels).logits / classifier.metadata.calibration.temperature).softmax(1).numpy()

    return predict


def with_fastai(train: Path, temp: Path) -> Predictor:
    """Its tutorial's recipe, but with every photo training and batches small enough for so few."""
    set_seed(0)
    options = {"item_tfms": Resize(192), "batch_tfms": aug_transforms(), "valid_pct": 0, "bs": 16, "num_workers": 0}
    loaders = ImageDataLoaders.from_path_func(train, _files(train), parent_label, **options)
    learner = vision_learner(loaders, RESNET, path=temp)
    learner.fine_tune(5)
    return lambda files: learner.get_preds(dl=loaders.test_dl(files))[0].numpy()


def with_frozen_resnet(train: Path, _temp: Path) -> Predictor:
    model, files = timm.create_model(RESNET, True, num_classes=0).eval(), _files(train)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    @torch.inference_mode()
    def features(some: list[Path]) -> np.ndarray:
        return normalize(torch.cat([model(prepare(read_image(file))[None]) for file in some]).numpy())

    head = LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
    head.fit(features(files), [file.parent.name for file in files])
    return lambda some: head.predict_proba(features(some))


def main(folders: list[Path]) -> None:
    print("| Folder | Method | Top-1 | ECE | Training |\n|---|---|--:|--:|--:|")
    for folder in folders:
        files = _files(folder / "test")
        labels = np.unique([file.parent.name for file in files], return_inverse=True)[1]
        for name, method in (("howsure", with_howsure), ("fastai", with_fastai), ("ResNet-18", with_frozen_resnet)):
            with tempfile.TemporaryDirectory() as temp, contextlib.redirect_stdout(sys.stderr):
                started = time.perf_counter()
                predict = method(folder / "train", Path(temp))
                seconds, probabilities = time.perf_counter() - started, predict(files)
            right = probabilities.argmax(1) == labels
            ece = calibration_error(probabilities.max(1), right, np.arange(len(right))).value
            print(f"| {folder.name} | {name} | {right.mean():.1%} | {ece:.3f} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main([Path(word) for word in sys.argv[1:]])
