"""Parsing an ONNX file without its weights, which stay where they are."""

import functools
import io
from collections.abc import Callable, Iterator

from google.protobuf.message import DecodeError

from savedflow.serializer import limits
from savedflow.serializer.formats.coding import read_varint, varint
from savedflow.serializer.formats.onnx.messages import ModelProto
from savedflow.serializer.formats.tensors.ranges import FileRange
from savedflow.serializer.storage.files import File
from savedflow.serializer.storage.streams import open_stream

_GRAPH, _INITIALIZER, _RAW_DATA = (field << 3 | 2 for field in (7, 5, 9))  # tags, with a length
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type
_LONGEST_HEAD = 20  # a tag and a length
_BUFFER_BYTES = 1 << 16


def parse(data: bytes, file: File) -> ModelProto:
    try:
        model = ModelProto.FromString(data)
    except DecodeError as error:
        raise _malformed(file, error) from error
    if not (model.HasField("graph") and model.ir_version and model.opset_import):
        raise _malformed(file, "it lacks its graph or its versions")
    return model


def parse_lazily(file: File) -> tuple[ModelProto, list[File | None]]:
    """The model, and for each of its top-level initializers the ``raw_data`` that was left out."""
    file.refuse_lfs_pointer()
    skimmer = _Skimmer(file)
    try:
        data = skimmer.model()
    except ValueError as error:
        raise _malformed(file, error) from error
    model = parse(data, file)
    if len(skimmer.raw) != len(model.graph.initializer):
        raise _malformed(file, "its fields are not as protobuf writes them")
    return model, skimmer.raw


def _malformed(file: File, cause: object) -> Exception:
    return file.damaged(f"it is cut short, or no ONNX model ({str(cause)[:200]})")


class _Skimmer:
    """Copies the fields on the way to each ``raw_data``, and notes where that lies."""

    def __init__(self, file: File) -> None:
        self.raw: list[File | None] = []
        self._file, self._copied = file, 0
        self._stream = open_stream(file.size, file.read_into, _BUFFER_BYTES)

    def model(self) -> bytes:
        graph = functools.partial(self._copy, _INITIALIZER, self._initializer)
        return self._copy(_GRAPH, graph, 0, self._file.size) or b""

    def _initializer(self, start: int, stop: int) -> bytes:
        limits.check_limit(len(self.raw), limits.MAX_TENSORS, self._file.name, "tensors")
        self.raw.append(None)
        return self._copy(_RAW_DATA, self._note, start, stop)

    def _note(self, start: int, stop: int) -> bytes:
        self.raw[-1] = FileRange(self._file, self._file.name, start, stop - start)
        return b""

    def _copy(
        self, wanted: int, inner: Callable[[int, int], bytes], start: int, stop: int
    ) -> bytes:
        """A message, with ``inner`` of each field that has the ``wanted`` tag in its place."""
        out = io.BytesIO()
        for tag, first, body, end in self._fields(start, stop):
            if tag == wanted:
                data = inner(body, end)
                out.write(varint(tag) + varint(len(data)) + data)
            else:
                self._copied += end - first
                limits.check_limit(self._copied, limits.MAX_GRAPH_BYTES, self._file.name, "bytes")
                out.write(self._read(first, end - first))
        return out.getvalue()

    def _fields(self, position: int, stop: int) -> Iterator[tuple[int, int, int, int]]:
        """Each one's tag, and where it begins, where its value begins, and where it ends."""
        while position < stop:
            head = self._read(position, _LONGEST_HEAD)
            tag, body = read_varint(head, 0)
            if tag < 8 or tag & 7 not in (0, 2, *_FIXED_SIZES):
                raise ValueError(f"there is no field at byte {position}")
            size = _FIXED_SIZES.get(tag & 7)
            if size is None:
                value, body = read_varint(head, body)
                size = value if tag & 7 else 0
            end = position + body + size
            if end > stop:
                raise ValueError(f"the field at byte {position} does not end")
            yield tag, position, position + body, end
            position = end

    def _read(self, offset: int, size: int) -> bytes:
        self._stream.seek(offset)
        return self._stream.read(size)
