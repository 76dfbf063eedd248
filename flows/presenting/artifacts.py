"""Sending artifacts. A server that refuses one never fails the run, whose work is already done."""

import contextlib
import contextvars
import re
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from uuid import UUID

import httpx
from prefect import get_client, get_run_logger
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.exceptions import PrefectException
from prefect.runtime import flow_run
from rich.filesize import decimal

from savedflow.flows.presenting import pages
from savedflow.flows.presenting.announcing import ui_address
from savedflow.flows.presenting.markdown import text
from savedflow.releases.contents import Contents
from savedflow.releases.history import History, read_history
from savedflow.releases.outcomes import PublishReport, describe_served
from savedflow.serializer.errors import NotAModelError, NotFoundError, SavedflowError
from savedflow.serializer.options import ProgressCallback
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.files import hash_bytes
from savedflow.serializer.storage.location import Location
from savedflow.serializer.write.commits import SaveReport

PROGRESS_SECONDS = 2.0
_VERSIONS_SHOWN = 15


def artifact_key(kind: str, subject: Location | None) -> str:
    """Prefect keeps the artifacts with one key as one history, and has a page for its latest."""
    if subject is None:
        return kind
    slug = re.sub("[^a-z0-9]+", "-", subject.name.lower()).strip("-")[:60]
    return f"{kind}-{slug}-{hash_bytes(ascii(str(subject)).encode())[:3].hex()}"


def link_to_latest(words: str, kind: str, subject: Location) -> str:
    return f"[{words}]({ui_address(f'artifacts/key/{artifact_key(kind, subject)}')})"


class Artifacts:
    """Those of the current flow run, about ``subject``, sent through its own client."""

    def __init__(self, subject: Location | None = None) -> None:
        self._client, self._logger = get_client(sync_client=True), get_run_logger()
        self._run, self._subject = UUID(flow_run.get_id()), subject
        self._bar: UUID | None = None
        self._bytes = self._sent = (0, 0)

    def report(self, title: str, page: str, kind: str = "report") -> None:
        with self._trying():
            self._create("markdown", artifact_key(kind, self._subject), text(title), page)

    def publication(self, title: str, report: PublishReport) -> None:
        self._complete_progress(report.bytes)
        self.report(title, pages.publication(title, report))

    def saved(self, title: str, report: SaveReport, place: Location) -> None:
        """Signatures are read back here, so that a save outside Prefect never decodes them."""
        signatures: pages.Signatures = {}
        if report.layout != "keras":
            with self._trying():
                signatures = Contents(open_source(place)).describe_signatures()
        self._complete_progress(report.bytes)
        self.report(title, pages.save(title, report, signatures))

    def versions(self, base: Location) -> str:
        """Gives what is live, in a sentence. All of it is dated, since old runs are read too."""
        live, now = "", pages.short_time(datetime.now(UTC).isoformat())
        with self._trying():
            history = History(str(base), None, (), False)
            with contextlib.suppress(NotFoundError, NotAModelError):  # it has no version yet
                history = read_history(base, _VERSIONS_SHOWN)
            served = describe_served(history.live, history.labels)
            live, about = f"Live after this run: {served}.", f"Live on {now} UTC: {text(served)}"
            latest = link_to_latest("See the current table", "versions", base)
            page = pages.versions(history, f"{about}. {latest}.")
            self._create("markdown", artifact_key("versions", base), about, page)
        return live

    @contextlib.contextmanager
    def progress(self, also: ProgressCallback | None) -> Iterator[ProgressCallback]:
        """The bar is drawn from a thread of its own, so that no write waits for the server."""
        ended = threading.Event()

        def note(done: int, total: int) -> None:
            self._bytes = done, total
            if also:
                also(done, total)

        def draw() -> None:
            while not ended.wait(PROGRESS_SECONDS):
                self._send_progress()
            self._send_progress()

        thread = threading.Thread(target=contextvars.copy_context().run, args=[draw], daemon=True)
        thread.start()
        try:
            yield note
        finally:
            ended.set()
            thread.join()

    def _complete_progress(self, size: int) -> None:
        """Until now it has counted the weights, and a model's size includes its other files."""
        if self._bar and size:
            self._bytes = size, size
            self._send_progress()

    def _send_progress(self) -> None:
        done, total = now = self._bytes
        if now == self._sent or not total:
            return
        percent, about = min(100, 100 * done / total), f"{decimal(done)} of {decimal(total)}"
        with self._trying():
            if self._bar:
                self._client.update_artifact(
                    self._bar, ArtifactUpdate(data=percent, description=about)
                )
            else:
                self._bar = self._create(
                    "progress", artifact_key("progress", self._subject), about, percent
                )
            self._sent = now

    def _create(self, kind: str, key: str, description: str, data: str | float) -> UUID:
        artifact = ArtifactCreate(
            type=kind, key=key, description=description, data=data, flow_run_id=self._run
        )
        return self._client.create_artifact(artifact).id

    @contextlib.contextmanager
    def _trying(self) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, PrefectException, SavedflowError) as error:
            self._logger.warning("An artifact of this run is missing: %s", error)
