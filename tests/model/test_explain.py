import numpy as np
import pytest
from PIL import Image

from tests.pictures import CAT


def test_the_map_of_a_wide_photo_is_empty_where_the_photo_was_cropped(shipped):
    wide = Image.open(CAT).resize((800, 200))  # the network sees the middle half
    prediction, values = shipped.explain(wide)
    assert prediction.top[0].probability == pytest.approx(shipped.predict(wide).top[0].probability, abs=1e-3)
    assert not values[:, :8].any() and not values[:, 24:].any()
    seen = shipped.examine(shipped.pixels(wide)).evidence
    assert values[:, 8:24] == pytest.approx(seen.reshape(32, 16, 2).mean(2), abs=1e-4)


def test_maps_are_written_upright_and_overwrite_nothing(howsure, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(CAT).resize((120, 80)).save(tmp_path / "cat.jpg", exif=exif)
    (tmp_path / "broken.jpg").write_bytes(b"no picture")
    original = (tmp_path / "cat.jpg").read_bytes()
    status, out, _ = howsure("predict", tmp_path, "--maps", tmp_path, "--format", "csv", "--top", "2")
    assert status == 1 and out.count("\n") == 3 and (tmp_path / "cat.jpg").read_bytes() == original
    drawn = np.array(Image.open(tmp_path / "cat (2).jpg"), int)
    assert drawn.shape == (120, 80, 3) and (drawn[..., 2] - drawn[..., 0]).max() > 100  # blue speaks for the answer
    assert out == howsure("predict", tmp_path / "broken.jpg", tmp_path / "cat.jpg", "--format", "csv", "--top", "2")[1]
