import pytest

from tests.parts import part_folders
from tests.running import train_tiny


@pytest.fixture(scope="session")
def good_parts(tmp_path_factory):
    return part_folders(tmp_path_factory.mktemp("good-parts"), {"good": 39})


@pytest.fixture(scope="session")
def good_model(good_parts, tiny_backbone, tmp_path_factory):
    """A model of good parts alone."""
    out = tmp_path_factory.mktemp("good-model")
    train_tiny(good_parts, out, *tiny_backbone, recipe="inspection")
    return out


@pytest.fixture(scope="session")
def fault_model(tiny_backbone, tmp_path_factory):
    """A model that also knows two faults, one on each side of the normal class in the alphabet."""
    data = part_folders(tmp_path_factory.mktemp("faults"), {"good": 39, "blue": 8, "rust": 8})
    out = tmp_path_factory.mktemp("fault-model")
    train_tiny(data, out, *tiny_backbone, "data.normal=Good", recipe="inspection")
    return out
