from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

from model.drift import Observation, drift_reference, layout_of, measure_drift
from model.images.perceptual_hash import BIT_BYTES, shrunk
from tests.pictures import blot
from training.data.copies.hashes import perceptual_hashes

CLASSES = ["easy", "hard"]
MEANS = {"easy": -8, "hard": -4}


@pytest.fixture
def generator():
    return np.random.default_rng(0)


def batch(generator, count, shift=0, classes=CLASSES, scene=None, flips=0.5):
    """Photos whose layouts differ from a scene's in this share of their bits."""
    scene = np.zeros(8 * BIT_BYTES, bool) if scene is None else scene
    return [
        Observation(
            answer=name,
            none_of_these=special.expit(generator.normal(MEANS[name] + shift)),
            layout=np.packbits(scene ^ (generator.random(len(scene)) < flips)).tobytes().hex(),
        )
        for name in generator.choice(classes, count).tolist()
    ]


def model_of(held_out):
    return SimpleNamespace(classes=CLASSES, drift=drift_reference(held_out, range(len(held_out)), CLASSES))


@pytest.mark.parametrize("flips", [0.5, 0.05], ids=["by hand", "fixed camera"])
def test_a_shift_is_detected_with_its_auroc_and_usual_batches_seldom_are(generator, flips):
    model = model_of(batch(generator, 400, flips=flips))
    found = measure_drift(batch(generator, 3000, shift=1.5, flips=flips), model)
    assert found.detected and found.auroc == pytest.approx(special.ndtr(1.5 / 2**0.5), abs=0.03)
    assert sum(measure_drift(batch(generator, 20, flips=flips), model).detected for _ in range(200)) <= 4


def test_a_batch_of_the_least_familiar_class_is_not_drift(generator):
    found = measure_drift(batch(generator, 200, classes=["hard"]), model_of(batch(generator, 200)))
    assert not found.detected and found.auroc == pytest.approx(0.5, abs=0.1)


def test_a_burst_of_one_odd_thing_counts_once(generator):
    model, burst = model_of(batch(generator, 200)), batch(generator, 100, shift=5, flips=0.1)
    assert measure_drift(burst, model) is None
    assert not measure_drift(burst + batch(generator, 30), model).detected


def test_too_few_photos_on_either_side_give_no_result(generator):
    assert measure_drift(batch(generator, 9, shift=5), model_of(batch(generator, 200))) is None
    assert measure_drift(batch(generator, 200, shift=5), model_of(batch(generator, 9))) is None


def test_serving_and_training_hash_a_layout_alike():
    assert layout_of(np.asarray(blot(0, 1, 64))) == perceptual_hashes(shrunk(blot(0, 1, 64)))[0][:BIT_BYTES].hex()
