import struct
import tracemalloc
import zipfile
import zlib

import pytest

from model.errors import UnreadableImage, UserError
from training.data.archives import zip_members

METHODS = [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]


def zipped(folder, content, method=zipfile.ZIP_STORED, member="a/1.png"):
    with zipfile.ZipFile(folder / "photos.zip", "w", method) as archive:
        archive.writestr(member, content)
    return folder / "photos.zip"


def patch_directory(path, offset, value):
    content = bytearray(path.read_bytes())
    start = content.rindex(b"PK\1\2") + offset
    content[start : start + len(value)] = value
    path.write_bytes(content)


@pytest.mark.parametrize("method", METHODS)
def test_a_member_is_read_however_it_was_packed(tmp_path, method):
    ((parts, member),) = zip_members(str(zipped(tmp_path, content := bytes(range(256)) * 99, method)))
    assert (parts, member.read()) == (("a", "1.png"), content)


@pytest.mark.parametrize("method", METHODS[:2])
def test_a_member_that_lies_about_its_size_is_not_unpacked(tmp_path, method):
    patch_directory(path := zipped(tmp_path, bytes(20_000_000), method), 24, struct.pack("<I", 1000))
    ((_, member),) = zip_members(str(path))
    tracemalloc.start()
    with pytest.raises(UnreadableImage, match="damaged"):
        member.read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000


def test_a_bad_version_byte_is_a_damaged_zip(tmp_path):
    patch_directory(path := zipped(tmp_path, b"x"), 6, b"\xff")
    with pytest.raises(UserError, match="damaged or incomplete zip"):
        list(zip_members(str(path)))


def test_the_name_in_utf8_beside_an_old_one_is_taken(tmp_path):
    info, name = zipfile.ZipInfo("ros_/1.png"), "rosé/1.png".encode()
    info.extra = struct.pack("<HHBI", 0x7075, 5 + len(name), 1, zlib.crc32(b"ros_/1.png")) + name
    assert next(zip_members(str(zipped(tmp_path, b"x", member=info))))[0] == ("rosé", "1.png")
