"""Opening a zip file within limits."""

import contextlib
import struct
import zipfile

from savedflow.serializer import limits
from savedflow.serializer.storage.streams import Fill, SeekError, open_stream

_UTF8_NAMES = 0x800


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
    return archive


def member_name(info: zipfile.ZipInfo) -> str:
    """Many tools write UTF-8 without saying so."""
    if not info.flag_bits & _UTF8_NAMES:
        with contextlib.suppress(UnicodeDecodeError):
            return info.orig_filename.encode("cp437").decode()
    return info.orig_filename
