import json
from pathlib import Path

import pytest
import torch

from model.bundle.legacy_networks import FourierHead
from model.bundle.migration import migrated
from model.bundle.storage import METADATA_FILE, load_bundle, save_bundle
from model.classifier import Classifier
from tests.pictures import CAT

RELEASED = Path(__file__).parents[1] / "released"


@pytest.mark.parametrize("name", ["2-pretrained", "3-pretrained"])
def test_an_old_model_answers_the_same_after_it_is_saved_again(name, tmp_path):
    save_bundle(load_bundle(RELEASED / name), tmp_path)
    assert Classifier.load(tmp_path, "cpu").predict(CAT) == Classifier.load(RELEASED / name, "cpu").predict(CAT)


def test_a_head_with_random_features_keeps_them_through_migration_and_saving(tmp_path):
    fields = json.loads((RELEASED / "2-pretrained" / METADATA_FILE).read_text())
    fields["architecture"]["random_features"] = 12
    legacy = migrated(fields)["architecture"]["legacy"]
    bundle = load_bundle(RELEASED / "2-pretrained")
    bundle.metadata.architecture.legacy.update(legacy)
    width, classes = bundle.network.classify.weight.shape
    bundle.network.classify = head = FourierHead(width, 12, classes)
    for values in head.buffers():
        values.normal_()
    save_bundle(bundle, tmp_path)
    embeddings = torch.randn(2, width)
    assert torch.equal(load_bundle(tmp_path).network.classify(embeddings), head(embeddings))
