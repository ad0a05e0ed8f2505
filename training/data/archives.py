"""The members of a zip, read in place."""

import bz2
import copy
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from model.errors import OversizedImage, UnreadableImage, UserError
from model.images.reader import MAX_BYTES

UTF8_NAME = 0x800  # the flag which says that a member's name is in UTF-8
UNICODE_PATH = b"\x75\x70"  # the id, 0x7075, of the extra field in which WinRAR and 7-Zip add the name in UTF-8
LZMA_STEP = 4096  # zipfile unpacks all the LZMA that it reads at once, so it is given little at a time


class ZipMember(NamedTuple):
    archive: zipfile.ZipFile
    info: zipfile.ZipInfo

    def read(self, limit: int = MAX_BYTES) -> bytes:
        """Unpack the member, but never much more than it declares, whatever it holds."""
        if self.info.file_size > limit:
            raise OversizedImage(f"the file is over the limit of {limit // 10**6} MB")
        try:
            if self.info.compress_type == zipfile.ZIP_BZIP2:
                return self._bzip2()
            step = LZMA_STEP if self.info.compress_type == zipfile.ZIP_LZMA else self.info.file_size + 1
            with self.archive.open(self.info) as member:
                return b"".join(iter(lambda: member.read(step), b""))
        except Exception as error:  # each compressor raises a type of its own
            raise UnreadableImage("the zip is damaged, encrypted or of an unsupported kind") from error

    def _bzip2(self) -> bytes:
        """Unpack bzip2 here, because zipfile sets no bound on what a few kilobytes of it become."""
        packed = copy.copy(self.info)
        packed.compress_type = zipfile.ZIP_STORED
        packed.file_size = packed.compress_size
        del packed.CRC  # zipfile would check the packed bytes against it
        with self.archive.open(packed) as member, bz2.open(member) as unpacked:
            content = unpacked.read(self.info.file_size)
        if zlib.crc32(content) != self.info.CRC:
            raise zipfile.BadZipFile
        return content


def zip_members(path: str) -> Iterator[tuple[tuple[str, ...], ZipMember]]:
    """Yield each file with its folders and its name, in order."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise UserError(f"{path} is a damaged or incomplete zip") from error
    for name, info in sorted(((_name(info), info) for info in archive.infolist()), key=lambda pair: pair[0]):
        # Backslashes separate folders too, except in an old code page, where one may be half of a character.
        has_undecoded_bytes = not name.isprintable()
        parts = re.split("/" if has_undecoded_bytes and "/" in name else r"[/\\]", name)
        if parts[-1] not in ("", "."):
            yield tuple(part for part in parts if part not in ("", ".")), ZipMember(archive, info)


def _name(info: zipfile.ZipInfo) -> str:
    """Decode a member's name. macOS writes UTF-8 without saying so, and bytes of another code page are kept."""
    if info.flag_bits & UTF8_NAME:
        return info.orig_filename
    raw = info.orig_filename.encode("cp437")
    if UNICODE_PATH in info.extra:
        # After its id, the field has its size, the version 1, a checksum of the plain name, and the name in UTF-8.
        checksum = zlib.crc32(raw).to_bytes(4, "little")
        if field := re.search(UNICODE_PATH + b"(..)\x01" + re.escape(checksum), info.extra, re.DOTALL):
            raw = info.extra[field.end() : field.end(1) + int.from_bytes(field[1], "little")]
    return raw.decode(errors="surrogateescape")
