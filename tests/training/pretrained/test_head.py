"""The head and the subjects, on embeddings with a planted truth."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from model.networks.backbone import BackboneSpec
from model.networks.pretrained import Part, PretrainedSpec
from training.pretrained import look_alikes, ridge
from training.pretrained.folds import deal_folds
from training.pretrained.head import fit_head, scores_of
from training.pretrained.look_alikes import find_subjects

WIDTH = 200
BACKBONE = BackboneSpec(name="none", arguments={}, mean=(0, 0, 0), std=(1, 1, 1), licence="", credit="")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def spec(width=WIDTH):
    return PretrainedSpec(backbone=BACKBONE, parts=(Part(pooling="mean", block=-1, width=width),), last_width=width)


def subjects_among(embeddings, labels, named, layouts=None):
    layouts = torch.randint(2, (len(named), 144)) if layouts is None else layouts
    return find_subjects(spec(embeddings.shape[1]), embeddings, labels, named, layouts)


def fitted(embeddings, labels, named=None, look_alikes=True, layouts=None):
    copies = torch.arange(len(labels))
    subjects = copies if named is None else named
    if look_alikes:
        subjects = subjects_among(embeddings, labels, subjects, layouts)
    head = fit_head(spec(embeddings.shape[1]), embeddings, labels, copies, subjects)
    return SimpleNamespace(subjects=subjects, **head._asdict())


def shot(subjects, blur=0.4):
    """Frames that lie around their subject, and owe nothing to any class."""
    return torch.randn(int(subjects.max()) + 1, WIDTH)[subjects] + blur * torch.randn(len(subjects), WIDTH)


def accuracy(logits, labels):
    return (logits.argmax(1) == labels).float().mean()


def same_groups(one, other):
    return torch.equal(one[:, None] == one, other[:, None] == other)


@pytest.mark.parametrize("width", [5, 300])
def test_the_ridge_is_scikit_learns(width, monkeypatch):
    monkeypatch.setattr(ridge, "BLOCK", 64)
    x, labels, weights = torch.randn(200, width) + 1, torch.arange(200) % 3, (torch.rand(200) + 0.5).softmax(0)
    x -= weights @ x
    weight, bias = ridge.fit_ridge(x.__getitem__, width, labels, weights, 0.1)
    expected = Ridge(0.1).fit(x, np.eye(3)[labels], weights.numpy()).predict(x)
    assert (x @ weight + bias).numpy() == pytest.approx(expected, abs=1e-4)


def test_bursts_with_meaningless_labels_get_chance_for_new_subjects_and_full_marks_for_the_same(monkeypatch):
    monkeypatch.setattr(look_alikes, "BLOCK", 64)
    subjects = torch.randperm(600) % 100
    found = fitted(shot(subjects), subjects % 4)
    assert same_groups(found.subjects, subjects)
    assert accuracy(found.scores.logits, subjects % 4) < 0.4 < 0.9 < accuracy(found.same_subjects, subjects % 4)


def test_named_subjects_hold_where_nothing_looks_alike_and_look_alikes_can_be_switched_off():
    subjects, rows = torch.randperm(240) % 40, torch.arange(240)
    faint = shot(subjects, blur=1.3)
    assert accuracy(fitted(faint, subjects % 2, subjects).scores.logits, subjects % 2) < 0.65
    assert accuracy(fitted(faint, subjects % 2, look_alikes=False).scores.logits, subjects % 2) > 0.75
    assert torch.equal(fitted(shot(subjects), subjects % 2, look_alikes=False).subjects, rows)


def test_a_chain_of_frames_is_one_subject_and_independent_photos_stay_apart():
    film = torch.randn(80, WIDTH).unfold(0, 10, 1).mean(-1) * 10**0.5  # each frame is like its neighbours
    embeddings, labels = torch.cat([film, torch.randn(329, WIDTH)]), (torch.arange(400) >= 200).long()
    found = subjects_among(embeddings, labels, torch.arange(400))
    assert found.tolist() == [0] * 71 + list(range(71, 400))


def test_a_large_class_does_not_chain_by_chance():
    embeddings = torch.randn(3000, 40)  # so few dimensions that many cosines pass the floor
    found = subjects_among(embeddings, torch.arange(3000) % 2, torch.arange(3000))
    assert found.bincount().max() < 30


def test_a_class_of_one_scene_is_one_subject_and_still_trains():
    subjects = torch.arange(120).clamp(max=80)
    labels, embeddings = subjects // 40, shot(subjects, blur=0.3)
    found = fitted(embeddings, labels, layouts=torch.randint(2, (81, 144))[subjects])
    assert same_groups(found.subjects, subjects)
    assert len(fitted(embeddings, labels).subjects.unique()) == 120  # with other layouts it is only an easy class
    assert scores_of(embeddings[80:], found.head, found.ood_score).logits.argmax(1).tolist() == [2] * 40


def test_a_subject_with_several_classes_stays_whole_and_chains_no_others():
    hands, labels = torch.arange(60) // 3 % 10, torch.arange(60) % 3
    embeddings = torch.randn(60, WIDTH)
    embeddings[3] = embeddings[0]
    assert torch.equal(subjects_among(embeddings, labels, hands), hands)
    folds = deal_folds(labels, hands, 5)
    assert all(len(folds[hands == hand].unique()) == 1 for hand in range(10)) and folds.bincount().tolist() == [12] * 5


def test_a_fold_takes_from_every_class_and_nothing_from_one_of_two_subjects():
    labels = torch.tensor([0, 1, 2] * 3 + [3] * 2)
    assert deal_folds(labels, torch.arange(11), 10).tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2, -1, -1]


def test_out_of_fold_scores_are_like_those_of_new_images_and_not_of_the_training_ones():
    labels, means = torch.arange(60) % 3, 0.3 * torch.randn(3, WIDTH) + 0.5
    embeddings, new = (means[labels] + torch.randn(60, WIDTH) for _ in range(2))
    found = fitted(embeddings, labels)
    trained, out_of_sample = (scores_of(x, found.head, found.ood_score).familiarity.mean() for x in (embeddings, new))
    assert abs(found.scores.familiarity.mean() - out_of_sample) < (trained - out_of_sample) / 3


def test_a_step_in_a_new_direction_is_stranger_than_a_longer_one_that_the_classes_often_take():
    labels, means, (usual, new) = torch.arange(200) % 2, torch.randn(2, WIDTH), torch.randn(2, WIDTH)
    found = fitted(
        means[labels] + torch.randn(200, 1) * usual + 0.3 * torch.randn(200, WIDTH), labels, look_alikes=False
    )
    far_along, aside = found.ood_score.terms(steps := means[0] + torch.stack([2 * usual, new]), found.head(steps))[
        :, -1
    ]
    assert far_along > aside + 1


def test_every_class_weighs_the_same():
    labels = (torch.arange(900) < 30).long()
    found = fitted(torch.randn(900, 2) + 1.5 * labels[:, None], labels, look_alikes=False)
    assert found.head(torch.tensor([[0.3, 0.3], [1.2, 1.2]])).argmax(1).tolist() == [0, 1]


def test_values_that_tell_the_classes_apart_count_for_more():
    labels, embeddings = torch.arange(40) % 2, torch.randn(40, 2000)
    embeddings[:, :3] = labels[:, None] + 0.2 * torch.randn(40, 3)
    assert accuracy(fitted(embeddings, labels).scores.logits, labels) > 0.95


def test_loose_links_do_not_chain_a_whole_type_into_one_subject():
    types = torch.arange(600) % 4
    found = subjects_among(shot(types, blur=0.8), types % 2, torch.arange(600))
    assert 10 < found.bincount().max() <= look_alikes.MAX_LOOSE
