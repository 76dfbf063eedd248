"""Recent refusals, as small files beside the log. They decide nothing, so any may be lost."""

import contextlib
import json
import logging
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import asdict

from savedflow.releases.causes import abridged
from savedflow.releases.events import Event, event_time
from savedflow.releases.log import look
from savedflow.releases.outcomes import RefusedError
from savedflow.serializer.arguments import checked
from savedflow.serializer.errors import (
    CorruptModelError,
    DestinationExistsError,
    MismatchError,
    NotFoundError,
)
from savedflow.serializer.formats.names import REFUSALS
from savedflow.serializer.storage.location import Location

_KEPT = 20
_MOST_BYTES = 2**20
_NAME = re.compile(r"[0-9]{13}-[0-9a-f]{8}\.json")
_logger = logging.getLogger("savedflow")


@contextlib.contextmanager
def noting_refusals(
    base: Location, actor: str, source: str | None, label: str | None, version: int | None = None
) -> Iterator[None]:
    """Stores a refusal on its way up. Nothing that goes wrong here takes its place."""
    try:
        yield
    except (RefusedError, MismatchError, CorruptModelError) as error:
        reason = str(error)
        if isinstance(error, RefusedError):
            failed = (gate for gate in error.report.gates if gate.status == "failed")
            reason = " ".join(f"{gate.name}: {gate.detail}" for gate in failed)
            source, version = error.report.source, error.report.version
        now, who, why = round(time.time() * 1000), abridged(actor), abridged(reason)
        what = source and abridged(source)
        try:
            event = Event("refuse", event_time(now), who, why, version, label, source=what)
            # A source that cannot even be read starts no base.
            if not isinstance(error, CorruptModelError) or base.list():
                _store(base, now, event)
        except Exception as trouble:
            _logger.warning("The refusal is not in the history of %s. %s", base, trouble)
        raise


def _store(base: Location, unix_ms: int, event: Event) -> None:
    if not _may_be_base(base):
        return
    name = f"{unix_ms:013}-{secrets.token_hex(4)}.json"
    (base / REFUSALS / name).write(json.dumps(asdict(event)).encode())
    for old in _newest_first(base)[_KEPT:]:
        with contextlib.suppress(NotFoundError):  # a rival has removed it
            old.remove()


def _may_be_base(place: Location) -> bool:
    """A source can be refused before anything has seen that the destination is a model."""
    try:
        look(place)
    except DestinationExistsError:
        return False
    return True


def _newest_first(base: Location) -> list[Location]:
    listing = (base / REFUSALS).list()
    ours = (n for n, stat in listing.items() if _NAME.fullmatch(n) and stat.size <= _MOST_BYTES)
    return [base / REFUSALS / name for name in sorted(ours, reverse=True)]


def read_refusals(base: Location) -> Iterator[Event]:
    """Newest first, each read when it is asked for. One that a stop has torn is left out."""
    for place in _newest_first(base)[:_KEPT]:
        try:
            event = checked("refusal", json.loads(place.read()), Event)
        except (NotFoundError, ValueError):
            continue
        if event:
            yield event
