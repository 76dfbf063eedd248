"""Large transfers, in parts that travel side by side. The parts in flight bound the memory."""

import contextlib
import io
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from savedflow.serializer.storage import system
from savedflow.serializer.storage.backend import Buffer, Sink, T

PART_SIZE = 8 << 20
_UPLOAD_SIZE = 5 << 20  # the smallest part that S3 takes; its client holds each part twice
WHOLE_SIZE = 4 * _UPLOAD_SIZE  # the largest upload in one request; above an archive's chunks
PARALLEL = 8
_PARTS_PER_SIZE = 1000  # S3 takes 10,000 parts, so their size doubles after each of these
_in_flight = threading.BoundedSemaphore(PARALLEL)  # shared by every transfer of the process

Item = TypeVar("Item")


def in_parallel(function: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    with ThreadPoolExecutor(PARALLEL) as pool:
        return list(pool.map(function, items))


def read_in_parts(read: Callable[[int, memoryview], int], offset: int, buffer: memoryview) -> int:
    """Like ``read``: fills ``buffer`` from ``offset``, and counts the bytes that there were."""
    if len(buffer) <= PART_SIZE:
        return read(offset, buffer) if buffer else 0

    def part(start: int) -> int:
        with _in_flight:
            return read(offset + start, buffer[start : start + PART_SIZE])

    return sum(in_parallel(part, range(0, len(buffer), PART_SIZE)))


def write_in_parts(
    fill: Callable[[Sink], T],
    whole: Callable[[bytes], object],
    upload: Callable[[], contextlib.AbstractContextManager[Callable[[bytes], object]]],
) -> T:
    """Hand what ``fill`` writes to ``whole`` if it is small, and else to an ``upload``."""
    held: list[bytes] = []
    with contextlib.ExitStack() as stack:
        part, send, count = io.BytesIO(), None, 0

        def sink(data: Buffer) -> None:
            nonlocal part, send, count
            view = memoryview(data).cast("B")
            while view:
                if room := (_UPLOAD_SIZE << count // _PARTS_PER_SIZE) - part.tell():
                    view = view[part.write(view[:room]) :]
                    continue
                held.append(part.getvalue())
                part, count = io.BytesIO(), count + 1
                while held and count * _UPLOAD_SIZE >= WHOLE_SIZE:
                    send = send or stack.enter_context(upload())
                    send(held.pop(0))
                    system.release_heap()

        result = fill(sink)
        rest = b"".join([*held, part.getvalue()])
        held.clear()
        part.close()
        (send or whole)(rest)
    return result


def s3_checksum(fs: Any) -> str:
    """The field for each part's checksum, if the storage options ask for one."""
    algorithm = getattr(fs, "s3_additional_kwargs", {}).get("ChecksumAlgorithm")
    return f"Checksum{algorithm.upper()}" if algorithm else ""


@contextlib.contextmanager
def s3_upload(fs: Any, path: str) -> Iterator[Callable[[bytes], None]]:
    """s3fs sends a stream's parts one at a time, and commits them even if the writer fails."""
    bucket, key, _ = fs.split_path(path)
    target = {"Bucket": bucket, "Key": key}
    target["UploadId"] = fs.call_s3("create_multipart_upload", **target)["UploadId"]
    sent: list[Future[dict[str, Any]]] = []

    def upload(number: int, data: bytes) -> dict[str, Any]:
        reply = fs.call_s3("upload_part", PartNumber=number, Body=data, **target)
        proofs = {name: reply[name] for name in ("ETag", s3_checksum(fs)) if name in reply}
        return {"PartNumber": number, **proofs}

    def send(data: bytes) -> None:
        for part in sent[-2 * PARALLEL :]:
            if part.done():
                part.result()  # stop at the first failure
        _in_flight.acquire()
        try:
            sent.append(pool.submit(upload, len(sent) + 1, data))
        except BaseException:
            _in_flight.release()
            raise
        sent[-1].add_done_callback(lambda _: _in_flight.release())

    try:
        with ThreadPoolExecutor(PARALLEL) as pool:
            yield send
        parts = {"Parts": [part.result() for part in sent]}
        fs.call_s3("complete_multipart_upload", MultipartUpload=parts, **target)
    except BaseException:
        with contextlib.suppress(Exception):  # the first failure is the one to report
            fs.call_s3("abort_multipart_upload", **target)
        raise


@contextlib.contextmanager
def stream_upload(fs: Any, path: str) -> Iterator[Callable[[bytes], object]]:
    """Closing a stream commits it, as does collecting it, so a failed one is marked as closed."""
    stream = fs.open(path, "wb", block_size=_UPLOAD_SIZE)
    try:
        yield stream.write
    except BaseException:
        with contextlib.suppress(Exception):  # the first failure is the one to report
            stream.discard()
        with contextlib.suppress(AttributeError):  # only fsspec's own streams allow it
            stream.closed = True
        raise
    stream.close()
