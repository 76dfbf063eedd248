"""The Prefect server that a flow reports to: the configured one, or else a temporary one."""

import contextlib
from collections.abc import Iterator

import httpx
from prefect import settings
from prefect.context import FlowRunContext, SyncClientContext

from savedflow.serializer.errors import ServerError
from savedflow.serializer.storage.secrets import redact
from savedflow.tasks.history import wait_until_recorded

_RECORDER = "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER"
_TEMPORARY = {
    "PREFECT_SERVER_EPHEMERAL_ENABLED": True,
    "PREFECT_SERVER_ANALYTICS_ENABLED": False,
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": 180,  # a busy machine exceeds the default
    f"{_RECORDER}_BATCH_SIZE": 100,
    f"{_RECORDER}_READ_BATCH_SIZE": 100,
    f"{_RECORDER}_FLUSH_INTERVAL": 1,  # Prefect rounds it down, and spins on a core at 0
}


@contextlib.contextmanager
def prefect_server() -> Iterator[None]:
    """A temporary server serves the rest of the process, and keeps its history in PREFECT_HOME."""
    if settings.PREFECT_API_URL.value() or FlowRunContext.get() or SyncClientContext.get():
        with _naming_an_absent_server():
            yield
        return
    chosen = {getattr(settings, name): value for name, value in _TEMPORARY.items()}
    with settings.temporary_settings(chosen):
        try:
            yield
        finally:
            wait_until_recorded()


def is_servers_fault(error: object) -> bool:
    """Whether Prefect's server was away or overloaded. A user's check may call other servers."""
    if type(error) is RuntimeError:
        error = error.__cause__
    if not isinstance(error, httpx.HTTPError):
        return isinstance(error, ServerError)
    if isinstance(error, httpx.HTTPStatusError) and not (
        error.response.is_server_error or error.response.status_code in (408, 429)
    ):
        return False
    return str(error.request.headers.get("User-Agent")).startswith("prefect/")


@contextlib.contextmanager
def _naming_an_absent_server() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, httpx.TransportError) as error:
        if not isinstance(
            error.__cause__ if type(error) is RuntimeError else error, httpx.HTTPError
        ):
            raise
        url = redact(str(settings.PREFECT_API_URL.value()))
        raise ServerError(
            f"The Prefect server at {url} cannot be reached. Start it, unset PREFECT_API_URL to "
            "use a temporary one, or run without Prefect (--direct)."
        ) from None
