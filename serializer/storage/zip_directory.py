"""Opening a zip file within limits."""

import contextlib
import struct
import zipfile

from savedflow.serializer import limits
from savedflow.serializer.storage.streams import Fill, SeekError, open_stream

_UTF8_NAMES = 0x800
_END, _LARGE_END = b"PK\5\6", b"PK\6\6"  # the last record, and the one that zip64 adds
_LARGE_END_BYTES = 76
_TAIL_BYTES = _LARGE_END_BYTES + 22 + 2**16  # with the longest comment


def open_zip(size: int, fill: Fill, where: str, read_ahead: int) -> zipfile.ZipFile:
    """Every kind of damage raises ``zipfile.BadZipFile``."""
    count, listing = _claimed_members(size, fill), True
    limits.check_limit(count, limits.MAX_MEMBERS, where, "members")

    def limited(offset: int, buffer: memoryview) -> None:
        if listing:  # zipfile asks for the whole directory in one read
            limits.check_limit(len(buffer), limits.MAX_ZIP_DIRECTORY_BYTES, where, "listing bytes")
        fill(offset, buffer)

    try:
        archive = zipfile.ZipFile(open_stream(size, limited, read_ahead))
    except (NotImplementedError, ValueError, OverflowError, struct.error, SeekError) as error:
        raise zipfile.BadZipFile(error) from error
    listing = False
    if sum(info.compress_size for info in archive.infolist()) > size:
        raise zipfile.BadZipFile("its members overlap")
    if not all(0 <= info.header_offset < size for info in archive.infolist()):
        raise zipfile.BadZipFile("a member lies outside it")
    if len(archive.infolist()) != count:  # one wrong length hides the next member from zipfile
        raise zipfile.BadZipFile(f"its directory does not list all of its {count} members")
    return archive


def _claimed_members(size: int, fill: Fill) -> int:
    tail = bytearray(min(size, _TAIL_BYTES))
    fill(size - len(tail), memoryview(tail))
    if (end := tail.rfind(_END)) < 0:
        raise zipfile.BadZipFile("it does not end as a zip file does")
    large = tail[max(0, end - _LARGE_END_BYTES) : end]
    count = large[32:40] if large.startswith(_LARGE_END) else tail[end + 10 : end + 12]
    return int.from_bytes(count, "little")


def member_name(info: zipfile.ZipInfo) -> str:
    """Many tools write UTF-8 without saying so."""
    if not info.flag_bits & _UTF8_NAMES:
        with contextlib.suppress(UnicodeDecodeError):
            return info.orig_filename.encode("cp437").decode()
    return info.orig_filename
