"""Sending artifacts. A server that refuses one never fails the run, whose work is already done."""

import contextlib
import contextvars
import re
import threading
from collections.abc import Iterator
from uuid import UUID

import httpx
from prefect import get_client, get_run_logger
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.exceptions import PrefectException
from prefect.runtime import flow_run
from rich.filesize import decimal

from savedflow.flows.presenting import pages
from savedflow.flows.presenting.markdown import text
from savedflow.releases.contents import Contents
from savedflow.releases.history import read_history
from savedflow.serializer.errors import SavedflowError
from savedflow.serializer.options import ProgressCallback
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.files import hash_bytes
from savedflow.serializer.storage.location import Location
from savedflow.serializer.write.commits import SaveReport

PROGRESS_SECONDS = 2.0
_VERSIONS_SHOWN = 15


class Artifacts:
    """Those of the current flow run, sent through the client that it already has open."""

    def __init__(self) -> None:
        self._client, self._logger = get_client(sync_client=True), get_run_logger()
        self._run = UUID(flow_run.get_id())
        self._bar: UUID | None = None
        self._bytes = self._sent = (0, 0)

    def report(self, title: str, page: str) -> None:
        with self._trying():
            self._create("markdown", "report", text(title), page)

    def saved(self, title: str, report: SaveReport, place: Location) -> None:
        """Signatures are read back here, so that a save outside Prefect never decodes them."""
        signatures: pages.Signatures = {}
        if report.layout != "keras":
            with self._trying():
                signatures = Contents(open_source(place)).describe_signatures()
        self.report(title, pages.save(title, report, signatures))

    def versions(self, base: Location) -> None:
        """Its key is the base path's, so Prefect keeps each one's tables as one history."""
        slug = re.sub("[^a-z0-9]+", "-", base.name.lower()).strip("-")[:60]
        key = f"versions-{slug}-{hash_bytes(ascii(str(base)).encode())[:3].hex()}"
        with self._trying():
            history = read_history(base, _VERSIONS_SHOWN)
            about = f"Version {history.live} is live in {text(base)}"
            self._create("markdown", key, about, pages.versions(history))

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
                self._bar = self._create("progress", "progress", about, percent)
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
