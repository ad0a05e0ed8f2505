import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import howsure as package
from model.errors import UnreadableImage
from tests.pictures import CAT, blot, class_folders


def test_every_kind_of_input_gives_the_same_answer(shipped):
    with CAT.open("rb") as file, Image.open(CAT) as picture:
        inputs = [str(CAT), CAT.read_bytes(), file, picture, np.asarray(Image.open(CAT))]
        assert [shipped.predict(image) for image in inputs] == [shipped.predict(CAT)] * 5
        assert picture.format == "JPEG" and picture.getpixel((0, 0))  # still the caller's to use
    assert [answer.top[0].label for answer in shipped.predict_many(iter([CAT, CAT.read_bytes()]))] == ["cat"] * 2


@pytest.mark.parametrize(
    ("method", "argument", "error", "cause"),
    [
        ("predict", [CAT], TypeError, "predict_many"),
        ("predict", np.zeros((3, 32, 32), np.float32), UnreadableImage, "uint8 of height x width x 3"),
        ("predict_many", str(CAT), TypeError, "give one image to predict"),
        ("predict_many", [CAT, b"words"], UnreadableImage, "image 1: not an image"),
        ("predict_pixels", [np.zeros((64, 64, 3), np.uint8)], ValueError, "32 x 32 x 3"),
    ],
)
def test_a_wrong_input_is_named(shipped, method, argument, error, cause):
    with pytest.raises(error, match=cause):
        getattr(shipped, method)(argument)


def test_train_load_and_evaluate(blots, tiny_backbone, tmp_path):
    settings = {"backbone": tiny_backbone[0].partition("=")[2], "image_size": 64, "answers": {"coverage": 0.9}}
    classifier = package.train(blots, tmp_path / "run", settings=settings)
    assert classifier.metadata.calibration.coverage == 0.9
    assert classifier.predict(blot(2, 900)) == package.load(tmp_path / "run").predict(blot(2, 900))
    new = class_folders(tmp_path / "new", {"red": 5, "green": 4}, first_seed=900)
    summary = package.evaluate(new, tmp_path / "report", model=tmp_path / "run")
    assert summary.images == json.loads((tmp_path / "report" / "summary.json").read_text())["images"] == 9


def test_a_users_own_model_py_is_named_and_a_folder_of_that_name_is_no_trouble(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "script.py").write_text("import howsure\nprint(howsure.load().metadata.classes[0])")
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True) == "airplane\n"
    (tmp_path / "model.py").touch()
    errors = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, text=True, capture_output=True).stderr
    assert "model.py hides howsure's own package" in errors


def test_a_generator_may_reuse_its_array(shipped):
    def frames(buffer):
        for kind in range(3):
            buffer[:] = blot(kind, 0)
            yield buffer

    assert shipped.predict_many(frames(np.zeros((32, 32, 3), np.uint8))) == shipped.predict_many(
        [blot(k, 0) for k in range(3)]
    )
