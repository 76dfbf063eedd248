"""Which failures deserve another attempt, and how long to wait for it.

A step is attempted again after each of ``STEP_DELAYS``. Single operations are also retried,
briefly, so that a step of thousands of requests finishes on a storage that drops a few.
"""

import contextlib
import errno
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

from savedflow.serializer.errors import (
    AccessDeniedError,
    NotFoundError,
    StorageError,
    TransientStorageError,
)
from savedflow.serializer.storage import system
from savedflow.serializer.storage.backend import T

STEP_DELAYS = (0.5, 2.0, 8.0)
OPERATION_DELAYS = (0.02, 0.05, 0.2, 0.5)
JITTER = 0.5

_TRANSIENT_ERRNOS = frozenset(
    getattr(errno, name, None)
    for name in (
        *("EAGAIN", "EBUSY", "EHOSTUNREACH", "EINTR", "EIO", "ENETDOWN"),
        *("ENETUNREACH", "EREMOTEIO", "ESTALE", "ETIMEDOUT"),
    )
)  # includes None: drivers raise a bare OSError for failures that they cannot place
# By name, since the cloud clients are optional. Several of these are not OSErrors.
_TRANSIENT_TYPES = frozenset(
    {
        *("ConnectionError", "TimeoutError", "HTTPClientError", "IncompleteReadError"),
        *("ClientConnectionError", "ClientPayloadError", "TransportError"),
        *("ServiceRequestError", "ServiceResponseError"),
        *("Timeout", "ChunkedEncodingError", "ProtocolError", "IncompleteRead"),
    }
)
_DENIED_TYPES = frozenset(
    {
        *("PermissionError", "NoCredentialsError", "PartialCredentialsError"),
        *("ClientAuthenticationError", "DefaultCredentialsError", "RefreshError"),
    }
)
_operations_retry = ContextVar("operations_retry", default=True)


def status_of(error: BaseException) -> int:
    """The HTTP status behind a driver's error, or 0."""
    reply = getattr(error.__cause__ or error, "response", None)  # botocore's
    if isinstance(reply, dict):
        return int(reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
    codes = [getattr(error, name, None) for name in ("status", "status_code", "code")]
    return next((code for code in codes if isinstance(code, int)), 0)


def classify(error: BaseException) -> type[StorageError]:
    types = {cls.__name__ for cls in type(error).__mro__}
    status = status_of(error)
    if "SSLError" in types and "CERTIFICATE_VERIFY_FAILED" in str(error):
        return StorageError
    if status == 507:  # full, which s3fs reports as EIO
        return StorageError
    if isinstance(error, FileNotFoundError) and error.__cause__ is not None:
        # Some drivers report every failed look-up as a missing file.
        cause = classify(error.__cause__)
        return NotFoundError if cause is StorageError else cause
    if system.is_missing(error) or status == 404:
        return NotFoundError
    if system.is_in_use(error):
        return TransientStorageError
    if types & _DENIED_TYPES or status in (401, 403) or str(error).startswith("Forbidden"):
        return AccessDeniedError
    if types & _TRANSIENT_TYPES or status in (408, 429) or status in (500, 502, 503, 504):
        return TransientStorageError
    if type(error) in (OSError, BlockingIOError, InterruptedError):
        transient = getattr(error, "errno", None) in _TRANSIENT_ERRNOS
        return TransientStorageError if transient else StorageError
    return StorageError


def _retry(attempt: Callable[[], T], delays: Sequence[float]) -> T:
    for delay in delays:
        with contextlib.suppress(TransientStorageError):
            return attempt()
        time.sleep(delay * random.uniform(1 - JITTER, 1 + JITTER))
    return attempt()


def retry_step(attempt: Callable[[], T]) -> T:
    return _retry(attempt, STEP_DELAYS)


def retry_operation(attempt: Callable[[], T]) -> T:
    return _retry(attempt, OPERATION_DELAYS if _operations_retry.get() else ())


@contextlib.contextmanager
def operation_retries(enabled: bool) -> Iterator[None]:
    """A task's first attempt turns them off, so that a flaky storage shows in the run's history."""
    token = _operations_retry.set(enabled)
    try:
        yield
    finally:
        _operations_retry.reset(token)
