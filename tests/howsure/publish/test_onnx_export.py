import json
import re

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image, ImageCms

from benchmarks.faithfulness import sample_pixels
from howsure.publish.onnx_export import export_onnx
from model.bundle.storage import load_bundle
from model.classifier import Classifier
from model.prediction import judge
from tests.pictures import CAT, ROCKET, blot
from tests.running import ROOT


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    export_onnx(load_bundle(), path)
    return path


def largest_gap(path, bundle, pixels):
    session = onnxruntime.InferenceSession(path)
    images = pixels.permute(0, 3, 1, 2).numpy().astype(np.float32) / 255
    batches = [session.run(None, {"images": batch}) for batch in np.split(images, range(1, len(images), 50))]
    probabilities, familiarity, none, in_set, verdict = map(np.concatenate, zip(*batches, strict=True))
    scores = Classifier(bundle, torch.device("cpu"), torch.float32).scorer.score(pixels)
    assert familiarity == pytest.approx(scores.familiarity.numpy(), abs=0.01)
    served = judge(scores, bundle.metadata.calibration)
    assert (in_set == served.in_set.numpy()).all(1).mean() > 0.995 < (verdict == served.verdict.numpy()).mean()
    return max(abs(probabilities - served.probabilities.numpy()).max(), abs(none - served.none_of_these.numpy()).max())


def test_the_export_is_one_file_that_describes_itself_and_takes_any_batch(exported, shipped):
    facts = onnxruntime.InferenceSession(exported).get_modelmeta().custom_metadata_map
    assert json.loads(facts["classes"]) == shipped.metadata.classes
    assert json.loads(facts["preprocessing"])["size"] == 32
    assert [entry.version for entry in onnx.load(exported).opset_import] == [18]
    assert list(exported.parent.iterdir()) == [exported]
    assert str(ROOT).encode() not in exported.read_bytes()
    assert largest_gap(exported, load_bundle(), torch.randint(256, (8, 32, 32, 3), dtype=torch.uint8)) < 0.001


def test_a_stack_exports_too(tmp_path):
    bundle = load_bundle(ROOT / "tests" / "model" / "released" / "1-stack")
    export_onnx(bundle, tmp_path / "stack.onnx")
    assert largest_gap(tmp_path / "stack.onnx", bundle, torch.randint(256, (8, 32, 32, 3), dtype=torch.uint8)) < 0.001


@pytest.fixture(scope="module")
def exported_backbone(head_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    export_onnx(load_bundle(head_model), path)
    return path


@pytest.fixture(params=["exported", "exported_backbone"])
def either_file(request):
    return request.getfixturevalue(request.param)


def test_a_pretrained_model_exports_with_its_licence(exported_backbone, head_model, blots):
    bundle = load_bundle(head_model)
    assert largest_gap(exported_backbone, bundle, sample_pixels(blots, bundle, 8)) < 0.001
    assert "cc0" in onnxruntime.InferenceSession(exported_backbone).get_modelmeta().custom_metadata_map["backbone"]


def input_for(session, *pictures):
    side = session.get_inputs()[0].shape[-1]
    return np.stack([picture.resize((side, side)) for picture in pictures]).transpose(0, 3, 1, 2) / np.float32(255)


def test_pixels_on_another_scale_are_unfamiliar_and_spoil_no_other_answer(exported):
    session = onnxruntime.InferenceSession(exported)
    (cat,) = input_for(session, Image.open(CAT))
    with_nan = cat.copy()
    with_nan[0, 3, 3] = np.nan
    overshot = np.where(cat == cat.max(), 1.05, cat)
    batch = np.stack([cat, overshot, 2 * cat - 1, (cat - 0.45) / 0.22, 255 * cat, with_nan, cat + np.inf])
    probabilities, familiarity, none, _, verdict = session.run(None, {"images": batch})
    assert verdict.tolist() == [0, 0, 2, 2, 2, 2, 2]
    assert probabilities.sum(1) + none == pytest.approx(1, abs=1e-5) and np.isfinite(familiarity).all()


def test_the_graph_has_no_rank_6_for_core_ml_and_no_boolean_scatter_for_tensorrt(either_file):
    graph = onnx.shape_inference.infer_shapes(onnx.load(either_file)).graph
    types = {value.name: value.type.tensor_type for value in [*graph.value_info, *graph.output]}
    assert max(len(kind.shape.dim) for kind in types.values()) <= 5
    scattered = [types[node.output[0]].elem_type for node in graph.node if node.op_type.startswith("Scatter")]
    assert scattered == [onnx.TensorProto.FLOAT]


@pytest.mark.parametrize("runtime", ["openvino", "cv2"])
def test_other_runtimes_agree_where_they_are_installed(either_file, runtime):
    library, session = pytest.importorskip(runtime), onnxruntime.InferenceSession(either_file)
    images = input_for(session, Image.open(CAT), Image.open(ROCKET), blot(0, 0))
    images = np.ascontiguousarray([*images, 2 * images[0] - 1])
    if runtime == "openvino":
        found = library.Core().compile_model(either_file, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(images).values()
    else:
        network = library.dnn.readNetFromONNX(str(either_file))
        network.setInput(images)
        found = network.forward([output.name for output in session.get_outputs()])
    for theirs, expected in zip(found, session.run(None, {"images": images}), strict=True):
        assert theirs.astype(float) == pytest.approx(expected.astype(float), abs=1e-3, rel=1e-4)


def linear_profile():
    """sRGB's primaries with a gamma of 1, which no reader can mistake for sRGB."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    start = profile.index(b"para")
    return profile[: start + 8] + bytes([0, 0, 0, 0, 0, 1, 0, 0]) + profile[start + 16 :]


@pytest.mark.parametrize("size", [(300, 200), (2400, 1500)])
def test_the_manuals_example_gives_predicts_answer_for_a_turned_photo_with_a_profile(exported, shipped, tmp_path, size):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "onnx.md").read_text(), re.DOTALL)
    exif, photo = Image.Exif(), tmp_path / "photo.jpg"
    exif[0x0112] = 6
    Image.open(ROCKET).resize(size).rotate(90, expand=True).save(photo, exif=exif, icc_profile=linear_profile())
    exec(code.replace('"model.onnx"', repr(str(exported))).replace('"photo.jpg"', repr(str(photo))), found := {})
    expected = shipped.predict(photo)
    assert abs(expected.top[0].probability - shipped.predict(ROCKET).top[0].probability) > 0.005
    assert found["probabilities"].max() == pytest.approx(expected.top[0].probability, abs=0.001)
    assert (found["verdict"], set(found["prediction_set"])) == (expected.verdict, set(expected.prediction_set))
    assert found["none_of_these"].item() == pytest.approx(expected.none_of_these, abs=0.001)


def test_the_export_is_within_a_thousandth_on_real_images(real_data, exported):
    bundle = load_bundle()
    assert largest_gap(exported, bundle, sample_pixels(real_data / "cifar10" / "test", bundle, 1000)) < 0.001
