import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from model.errors import OversizedImage, UnreadableImage
from model.images.preprocessing import Preprocessing
from model.images.reader import MAX_BYTES, read_image
from tests.pictures import CAT, encoded

PHOTO = Image.open(CAT).resize((90, 60))
GREY = PHOTO.convert("L")
KINDS = ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "HEIC"]


def sample(kind):
    if kind == "HEIC":  # the reader's library cannot write it; this is PHOTO
        return (CAT.parents[2] / "tests" / "model" / "cat.heic").read_bytes()
    return encoded(PHOTO, kind)


def distance(content, expected):
    picture = read_image(io.BytesIO(content))
    assert (picture.mode, picture.size) == ("RGB", expected.size)
    return np.abs(np.asarray(picture, float) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_is_read_by_its_content(kind):
    assert distance(sample(kind), PHOTO) <= (0 if kind in ("PNG", "BMP", "TIFF") else 6)


# How a camera stores the upright picture under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, 1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, 3),
}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_exif_orientation_comes_out_upright(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert distance(encoded(Image.fromarray(STORED[orientation](np.asarray(PHOTO))), kind, exif=exif), PHOTO) < 6


@pytest.mark.parametrize(
    ("stored", "kind", "shown"),
    [
        (GREY, "PNG", GREY),
        (PHOTO.quantize(), "PNG", PHOTO.quantize()),
        (PHOTO.convert("1"), "PNG", PHOTO.convert("1")),
        (PHOTO.convert("CMYK"), "TIFF", PHOTO),
        (Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "PNG", GREY),
        (Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "TIFF", GREY),
        (Image.fromarray(np.asarray(GREY).astype(np.float32) / 255), "TIFF", GREY),
    ],
)
def test_every_colour_mode_gives_the_picture_that_a_viewer_shows(stored, kind, shown):
    assert distance(encoded(stored, kind), shown) == 0


@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "GIF"), ("RGBA", "TIFF")])
def test_transparency_is_laid_on_white(mode, kind):
    stored = ImageOps.expand(Image.new("RGBA", (4, 4), "black"), 3, (0, 0, 0, 0)).convert(mode)
    assert distance(encoded(stored, kind), ImageOps.expand(Image.new("RGB", (4, 4)), 3, "white")) == 0


def test_an_animation_gives_its_first_frame():
    first, second = Image.new("RGB", (8, 8), "red"), Image.new("RGB", (8, 8), "blue")
    assert distance(encoded(first, "GIF", save_all=True, append_images=[second]), first) == 0


@pytest.mark.parametrize("size", [(1, 1), (30000, 1), (1, 30000), (9000, 700)])
def test_any_shape_becomes_the_networks_square(size):
    picture = read_image(io.BytesIO(encoded(Image.new("RGB", size, (10, 20, 30)))))
    assert np.array_equal(Preprocessing(size=32, views=1).pixels(picture), np.full((32, 32, 3), (10, 20, 30)))


def test_fine_detail_is_averaged_and_not_aliased():
    stripes = Image.fromarray(np.tile(np.uint8([0, 255, 0]), (300, 100)))
    assert np.abs(Preprocessing(size=32, views=1).pixels(stripes.convert("RGB")) - 85.0).max() < 8


def test_a_large_jpeg_decoded_small_is_the_same_picture_as_its_png():
    jpeg = encoded(PHOTO.resize((3000, 2000)), "JPEG", quality=95)
    small = [
        Preprocessing(size=32, views=1).pixels(read_image(io.BytesIO(content))).astype(float)
        for content in (jpeg, encoded(Image.open(io.BytesIO(jpeg)), compress_level=1))
    ]
    assert np.abs(small[0] - small[1]).mean() < 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"Dear diary", "not an image"),
        (b'<?xml version="1.0"?><svg xmlns="http://www.w3.org/2000/svg"/>', "SVG"),
        *[(sample(kind)[: len(sample(kind)) // 2], "truncated") for kind in KINDS],
    ],
    ids=["empty", "text", "svg", *KINDS],
)
def test_a_bad_file_gets_its_cause(content, cause):
    with pytest.raises(UnreadableImage, match=cause):
        read_image(io.BytesIO(content))


def test_the_limits_are_checked_before_any_decoding():
    with pytest.raises(OversizedImage, match="50 MB"):
        read_image(io.BytesIO(bytes(MAX_BYTES + 1)))
    png = bytearray(encoded(PHOTO))  # its pixel data no longer fits its header, so decoding would say "damaged"
    png[16:24] = struct.pack(">II", 16000, 16000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(OversizedImage, match="250 megapixels"):
        read_image(io.BytesIO(png))


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_a_mutated_image_is_read_or_refused_cleanly(kind, data):
    content = bytearray(sample(kind))
    place = st.integers(0, 200) | st.integers(0, len(content) - 1)
    for start, length, patch in data.draw(
        st.lists(st.tuples(place, st.integers(0, 4), st.binary(max_size=4)), max_size=4)
    ):
        content[start : start + length] = patch
    try:
        picture = read_image(io.BytesIO(content[: data.draw(st.none() | place)]))
    except UnreadableImage as refusal:
        assert str(refusal).isprintable()
    else:
        assert Preprocessing(size=32, views=1).pixels(picture).shape == (32, 32, 3)
