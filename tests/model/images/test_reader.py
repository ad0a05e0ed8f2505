import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from model.errors import OversizedImage, UnreadableImage
from model.images import reader
from model.images.preprocessing import Preprocessing
from model.images.reader import MAX_BYTES, read_image
from tests.pictures import CAT, encoded

PHOTO = Image.open(CAT).resize((90, 60))
GREY = PHOTO.convert("L")
KINDS = ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "HEIC", "PPM", "JPEG2000"]


def sample(kind):
    return (CAT.parents[2] / "tests" / "model" / "cat.heic").read_bytes() if kind == "HEIC" else encoded(PHOTO, kind)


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
        (b"\xff\x0a" + bytes(99), "JPEG XL is unsupported"),
        (encoded(PHOTO, "TIFF").replace(b"\x08\0" * 3, b"\x20\0" * 3, 1), "TIFF.*unsupported"),
        (sample("HEIC")[:-40], "truncated"),
        (encoded(PHOTO, "JPEG", progressive=True)[:-300], "truncated"),
        *[(sample(kind)[: len(sample(kind)) // 2], "truncated") for kind in KINDS],
    ],
    ids=["empty", "text", "svg", "jxl", "deep tiff", "cut heic", "cut progressive", *KINDS],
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


def with_chunk(kind, body, crc=None):
    png, crc = encoded(PHOTO), zlib.crc32(kind + body) if crc is None else crc
    return png[:33] + struct.pack(">I", len(body)) + kind + body + struct.pack(">I", crc) + png[33:]


JPEG = encoded(PHOTO, "JPEG", quality=95)
FLAWED = {
    "no end marker": JPEG[:-2],
    "last bytes lost": JPEG[:-12],
    "progressive, no end marker": encoded(PHOTO, "JPEG", quality=95, progressive=True)[:-2],
    "a trailer for an end marker": JPEG[:-2] + b"\xff\xcf\0\x04abSEFT",
    "JPEG with malformed EXIF": encoded(PHOTO, "JPEG", quality=95, exif=b"Exif\0\0II*\0\xff\xff\xff\xff"),
    "PNG with malformed EXIF": with_chunk(b"eXIf", b"not TIFF at all"),
    "bad checksum": with_chunk(b"iCCP", b"x\0\0" + zlib.compress(b"profile"), crc=1),
    "large text": with_chunk(b"zTXt", b"x\0\0" + zlib.compress(bytes(PngImagePlugin.MAX_TEXT_CHUNK + 1))),
}


@pytest.mark.parametrize("flaw", FLAWED)
def test_a_flaw_beside_the_pixels_does_not_lose_the_picture(flaw):
    assert distance(FLAWED[flaw], PHOTO) < 4


RAMP = np.arange(256).repeat(4).reshape(32, 32)


@pytest.mark.parametrize(
    ("values", "kind", "shown"),
    [
        ((RAMP * 16).astype(np.uint16), "PNG", RAMP),
        ((RAMP * 8 - 1024).astype(np.int32), "TIFF", RAMP),
        (np.where(RAMP == 255, 1.02, RAMP / 255).astype(np.float32), "TIFF", RAMP),
        ((RAMP * 257).astype(np.uint16), "PPM", RAMP),
    ],
    ids=["12 bits in 16", "signed", "a float over 1", "deep PGM"],
)
def test_instrument_images_keep_their_contrast(values, kind, shown):
    assert distance(encoded(Image.fromarray(values), kind), Image.fromarray(shown.astype(np.uint8))) < 1


@pytest.mark.parametrize(
    ("stray", "kind"), [(np.uint16(5000), "PNG"), (np.uint16(65535), "PNG"), (np.int32(-9), "TIFF")]
)
def test_a_hot_or_dead_pixel_does_not_choose_the_range(stray, kind):
    values = (RAMP * 16).astype(stray.dtype)
    values[9, 9] = stray
    assert distance(encoded(Image.fromarray(values), kind), Image.fromarray(RAMP.astype(np.uint8))) < 1


def test_a_dark_frame_stays_dark_where_its_file_declares_twelve_bits():
    dark, chunks = (RAMP * 2 // 3).astype(np.uint16), PngImagePlugin.PngInfo()
    chunks.add(b"sBIT", bytes([12]))
    for content in (
        encoded(Image.fromarray(dark), "TIFF", tiffinfo={281: 4095}),
        encoded(Image.fromarray(dark * 16), pnginfo=chunks),
        encoded(Image.fromarray(dark), pnginfo=chunks),
        b"P5 32 32 4095 " + dark.astype(">u2").tobytes(),
    ):
        assert distance(content, Image.fromarray((dark // 16).astype(np.uint8))) < 1


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_cut_jpeg_is_refused_though_it_has_an_end_marker_and_a_grey_corner_is_not(mode, options):
    photo = Image.open(CAT).convert(mode)
    photo.paste((128,) * len(mode), (0, photo.height // 2, *photo.size))
    jpeg = encoded(photo, "JPEG", **options)
    assert read_image(jpeg) == read_image(jpeg + b"a trailer \xff\xd9")
    with pytest.raises(UnreadableImage, match="truncated"):
        read_image(jpeg[: len(jpeg) // 3] + b"\xff\xd9")


def test_white_is_zero_is_turned_round():
    tiff, tag = encoded(Image.fromarray((RAMP * 257).astype(np.uint16)), "TIFF"), struct.pack("<HHI", 262, 3, 1)
    assert distance(tiff.replace(tag + b"\1", tag + b"\0"), Image.fromarray((255 - RAMP).astype(np.uint8))) == 0


def test_a_white_drawing_on_a_clear_ground_is_laid_on_black():
    drawing = Image.new("RGBA", GREY.size, "white")
    drawing.putalpha(GREY)
    assert distance(encoded(drawing), GREY) == 0


def test_a_large_decode_takes_its_turn_by_its_declared_size(monkeypatch):
    held = []
    monkeypatch.setattr(reader, "LARGE_PIXELS", 10**6)
    monkeypatch.setattr(
        reader, "as_shown", lambda image, _: held.append((image.width, reader._large_decode.locked())) or image
    )
    read_image(encoded(PHOTO.resize((1400, 1400)), "JPEG", progressive=True))
    assert held == [(350, True)]


def test_a_picture_says_how_its_file_was_saved():
    frame, next_frame, recompressed = (
        read_image(encoded(picture, "JPEG", quality=quality)).info["encoding"]
        for picture, quality in [(PHOTO, 90), (ImageOps.flip(PHOTO), 90), (PHOTO, 60)]
    )
    assert frame == next_frame != recompressed


def test_awkward_files_from_real_tools_are_read_or_refused_for_their_true_cause(real_data):
    files = [file for file in (real_data / "awkward" / "read").iterdir() if "expected" not in file.name]
    assert len(files) > 10
    for file in files:
        assert distance(file.read_bytes(), Image.open(file.with_suffix(".expected.png"))) < 4, file.name
    for file in (real_data / "awkward" / "refuse-or-read").iterdir():
        with pytest.raises(UnreadableImage, match="unsupported"):
            read_image(file)


@pytest.mark.parametrize("kind", ["JPEG", "BMP"])
def test_a_picture_stays_as_large_as_is_asked(kind):
    content = encoded(PHOTO.resize((1800, 1400)), kind)
    assert [read_image(content, side).height for side in (32, 336, 518)] == [350, 350, 700]
