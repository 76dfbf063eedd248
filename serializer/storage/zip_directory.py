"""Opening a zip file within limits."""

import contextlib
import struct
import zipfile

from savedflow.serializer import limits
from savedflow.serializer.storage.streams import Fill, SeekError, open_stream

_UTF8_NAMES = 0x800
_END, _COUNT_AT = b"PK\5\6", 10  # the last record, and where in it the members are counted
_END_BYTES = 22 + 2**16  # with the longest comment
_MANY = 0xFFFF


def open_zip(size: int, fill: Fill, where: str, read_ahead: int) -> zipfile.ZipFile:
    """Every kind of damage raises ``zipfile.BadZipFile``."""
    listing = True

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
    # One wrong length hides the next member, and zipfile does not count them.
    tail = bytearray(min(size, _END_BYTES))
    fill(size - len(tail), memoryview(tail))
    count = int.from_bytes(tail[tail.rfind(_END) + _COUNT_AT :][:2], "little")
    if count not in (len(archive.infolist()) & _MANY, _MANY):
        raise zipfile.BadZipFile(f"its directory does not list all of its {count} members")
    return archive


def member_name(info: zipfile.ZipInfo) -> str:
    """Many tools write UTF-8 without saying so."""
    if not info.flag_bits & _UTF8_NAMES:
        with contextlib.suppress(UnicodeDecodeError):
            return info.orig_filename.encode("cp437").decode()
    return info.orig_filename
