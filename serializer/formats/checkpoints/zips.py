"""The members of a zip file, readable at any offset and checked against their CRC-32.

``zipfile`` lists them. It would read one only from its start, and stops checking after a seek.
"""

import functools
import stat
import struct
import zipfile
import zlib
from typing import Any

from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.tensors.ranges import CheckedRange, FileRange, Guard
from savedflow.serializer.storage.backend import is_safe_path
from savedflow.serializer.storage.files import BLOCK_SIZE, File
from savedflow.serializer.storage.zip_directory import member_name, open_zip

_HEADER = struct.Struct("<4s22xHH")  # the signature, and the lengths of the name and the extras
_SIGNATURE = b"PK\3\4"
_ENCRYPTED = 1
_BEST_RATIO = 1032  # that deflate can reach
_INPUT_BYTES = 1 << 14
_MOST_MARKS = 512  # each holds about 50 kB of a decompressor's state
_CHECKED_AT_ONCE = 64 << 20


def read_members(file: File) -> dict[str, "Member"]:
    """Every file in the archive, by path."""
    try:
        with open_zip(file.size, file.read_into, file.name, _INPUT_BYTES) as archive:
            infos = archive.infolist()
    except zipfile.BadZipFile as error:
        raise file.damaged(f"it is truncated or is no zip file ({error})") from error
    members = {}
    for info in infos:
        name = member_name(info)
        if not is_safe_path(name.removesuffix("/")) or stat.S_ISLNK(info.external_attr >> 16):
            raise file.damaged(f"its member {name!r} is a link, or leads outside the archive")
        if name in members:
            raise file.damaged(f"it holds {name!r} twice")
        if not name.endswith("/"):
            members[name] = Member(file, info)
    return members


class Member(File):
    """The first read checks the whole member, before it returns."""

    verified = True

    def __init__(self, archive: File, info: zipfile.ZipInfo) -> None:
        what = repr(info.orig_filename)
        self.name, self.size = f"{what} in {archive.name}", info.file_size
        deflated = info.compress_type == zipfile.ZIP_DEFLATED
        if info.flag_bits & _ENCRYPTED or not (
            deflated or info.compress_type == zipfile.ZIP_STORED
        ):
            raise UnsupportedError(
                f"{self.name} is encrypted, or compressed by a method other than deflate. "
                "Zip it again with the default settings."
            )
        signature, name_bytes, extra_bytes = _HEADER.unpack(
            archive.read(info.header_offset, _HEADER.size)
        )
        # Nothing else protects a name in the directory, and names are keys.
        name = archive.read(info.header_offset + _HEADER.size, name_bytes)
        names = (name.decode(code, "replace") for code in ("utf-8", "cp437"))
        start = info.header_offset + _HEADER.size + name_bytes + extra_bytes
        if (
            signature != _SIGNATURE
            or info.orig_filename not in names
            or start + info.compress_size > archive.size
            or self.size > info.compress_size * _BEST_RATIO
            or not (deflated or self.size == info.compress_size)
        ):
            raise archive.damaged(f"its member {what} is not as its directory says")
        stored = FileRange(archive, self.name, start, info.compress_size)
        self.unchecked = _Inflated(stored, self.size) if deflated else stored
        self.checksum = info.CRC
        self._checked = CheckedRange(self.unchecked, "it", 0, self.size, info.CRC, zlib.crc32)

    @property
    def outline(self) -> File:
        """For headers. A large member is not checked until a value is read from it."""
        return self if self.size <= _CHECKED_AT_ONCE else self.unchecked

    def _fill(self, offset: int, buffer: memoryview) -> None:
        self._checked.read_into(offset, buffer)


class _Inflated(File):
    """A deflate stream. The decompressor is saved at even steps, so that a read starts nearby."""

    def __init__(self, stored: File, size: int) -> None:
        self.name, self.size, self._stored = stored.name, size, stored
        self._step = max(BLOCK_SIZE, size // _MOST_MARKS)
        self._marks: list[tuple[Any, int]] = []
        self._guard = Guard()

    def __reduce__(self) -> tuple[type["_Inflated"], tuple[File, int]]:
        return _Inflated, (self._stored, self.size)

    def _fill(self, offset: int, buffer: memoryview) -> None:
        while buffer:
            number, skip = divmod(offset, self._step)
            part = memoryview(_piece(self, number))[skip : skip + len(buffer)]
            buffer[: len(part)] = part
            offset, buffer = offset + len(part), buffer[len(part) :]

    def inflate(self, number: int) -> bytes:
        with self._guard.lock:
            self._marks = self._marks or [(zlib.decompressobj(-zlib.MAX_WBITS), 0)]
            while len(self._marks) <= number:
                self._marks.append(self._from_mark(len(self._marks) - 1)[1])
        data, mark = self._from_mark(number)
        with self._guard.lock:
            if len(self._marks) == number + 1 and (number + 1) * self._step < self.size:
                self._marks.append(mark)
        return data

    def _from_mark(self, number: int) -> tuple[bytes, tuple[Any, int]]:
        saved, position = self._marks[number]
        inflater, parts = saved.copy(), []
        wanted = min(self._step, self.size - number * self._step)
        while wanted:
            data = self._stored.read(position, min(_INPUT_BYTES, self._stored.size - position))
            try:
                parts.append(inflater.decompress(data, wanted))
            except zlib.error as error:
                raise self._stored.damaged(f"it cannot be decompressed ({error})") from error
            position += len(data) - len(inflater.unconsumed_tail)
            wanted -= len(parts[-1])
            if wanted and (inflater.eof or not (data or parts[-1])):
                raise self._stored.damaged("it is shorter than it claims")
        return b"".join(parts), (inflater, position)


@functools.lru_cache(maxsize=4)
def _piece(file: _Inflated, number: int) -> bytes:
    return file.inflate(number)
