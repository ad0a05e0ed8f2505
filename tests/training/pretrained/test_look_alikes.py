import torch

from tests.training.pretrained.test_head import WIDTH, spec
from training.pretrained.look_alikes import find_subjects

COUNT = 48
LABELS = torch.arange(COUNT) % 2


def subjects_in_one_scene(embeddings, shared=True):
    layouts = torch.ones(COUNT, 144)
    found = find_subjects(spec(), embeddings, LABELS, torch.arange(COUNT), layouts, torch.full((COUNT,), shared))
    return len(found.unique())


def noise(count, seed):
    return torch.randn(count, WIDTH, generator=torch.Generator().manual_seed(seed))


def test_classes_that_hardly_vary_are_one_subject_each_unless_they_share_their_scene():
    embeddings = noise(2, 0)[LABELS] + 0.3 * noise(COUNT, 1)
    assert subjects_in_one_scene(embeddings) == COUNT
    assert subjects_in_one_scene(embeddings, shared=False) == 2


def test_in_a_shared_scene_bursts_are_subjects_and_a_colour_that_both_classes_come_in_is_not():
    varied = 0.3 * noise(2, 0)[LABELS] + 0.7 * noise(COUNT, 1)
    assert subjects_in_one_scene(varied + noise(8, 2)[torch.arange(COUNT) % 8]) == 8
    strength = torch.where(LABELS == 0, 1, 0.6)[:, None]
    assert subjects_in_one_scene(varied + strength * noise(3, 2)[torch.arange(COUNT) % 3]) > 40
