import numpy as np
import pytest

from model.errors import UserError
from model.images.preprocessing import Preprocessing
from model.images.reader import read_image
from tests.pictures import blot
from training.data.decoding import identify, pixel_batches
from training.data.sources import File
from training.progress import Progress

LARGE = Preprocessing(size=518, views=1)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setenv("HOWSURE_CACHE", str(tmp_path / "cache"))
    for kind in range(2):
        blot(kind, 0, 700).save(tmp_path / f"{kind}.bmp")
    return [File(str(tmp_path / f"{kind}.bmp"), (f"{kind}.bmp",)) for kind in range(2)]


def swap(folder):
    for old, new in (("0.bmp", "aside"), ("1.bmp", "0.bmp"), ("aside", "1.bmp")):
        (folder / old).rename(folder / new)


def test_a_large_network_gets_its_pixels_from_a_large_picture(files):
    digest = identify(files, LARGE, Progress())[0].digest
    (pixels,) = pixel_batches([(files[0], digest)], LARGE, 8, Progress())
    assert read_image(files[0].name).width == 350
    assert np.array_equal(pixels[0], LARGE.pixels(blot(0, 0, 700)))


@pytest.mark.parametrize("side", [64, 224, 518])
def test_files_that_swap_names_after_they_were_hashed_give_no_pixels(files, tmp_path, side):
    digests = [found.digest for found in identify(files, LARGE, Progress())]
    swap(tmp_path)
    with pytest.raises(UserError, match=r"0\.bmp changed while it was in use"):
        next(pixel_batches(list(zip(files, digests, strict=True)), Preprocessing(size=side, views=1), 8, Progress()))


def test_a_picture_is_not_remembered_under_the_name_of_one_that_it_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("HOWSURE_CACHE", str(tmp_path / "cache"))
    for kind in range(2):
        (tmp_path / f"{kind}.bmp").mkdir()  # renaming a folder changes no date of the files in it
        blot(kind, 0).save(tmp_path / f"{kind}.bmp" / "photo.png")
    file = File(str(tmp_path / "0.bmp" / "photo.png"), ("photo.png",))

    class Swapping(Progress):
        def task(self, *arguments):
            swap(tmp_path)
            return super().task(*arguments)

    other = identify([file], LARGE, Swapping())
    swap(tmp_path)
    assert identify([file], LARGE, Progress()) != other
