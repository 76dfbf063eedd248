"""Keeping a server's folder in step with one base, or with a folder of them."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from savedflow.releases.log import bases_in, is_base
from savedflow.releases.mirrors import Mirror, MirrorReport
from savedflow.releases.request import SyncRequest
from savedflow.releases.servers.status import ServedModel, status_url
from savedflow.serializer.errors import InvalidArgumentError, SavedflowError
from savedflow.serializer.storage.location import Location

_ASKING_SECONDS = 0.25


@dataclass(frozen=True)
class SyncReport(MirrorReport):
    """A folder of bases has a report for each in ``bases``, and all their problems here."""

    bases: tuple[MirrorReport, ...] = ()


class _Served:
    """A mirror, and the server that polls its folder."""

    def __init__(self, request: SyncRequest, name: str | None = None) -> None:
        base, folder = request.base, request.folder
        base, folder = (base / name, folder / name) if name else (base, folder)
        self.mirror = Mirror(base, folder, request.progress, request.label, request.link)
        address, timeout = request.server, request.server_timeout
        self._model = None if address is None else ServedModel(address, folder.name, timeout)

    def checked(self, report: MirrorReport) -> MirrorReport:
        """With the server's verdict, if it has one by now."""
        if not self._model or report.live is None or report.loaded is not None:
            return report
        if not (loading := self._model.loading(report.live, self.mirror.server)).final:
            return report
        problems = (*report.problems, *filter(None, [loading.trouble]))
        return replace(report, loaded=not loading.trouble, problems=problems)


class Sync:
    """In a folder of bases, one base's trouble holds up no other."""

    def __init__(self, request: SyncRequest) -> None:
        self._request, self._whole = request, _Served(request)
        self._is_one_base = False
        self._parts: dict[Location, _Served] = {}

    def once(self, waits: bool = True) -> SyncReport:
        """Unless it ``waits``, a version that the server is still loading has no verdict yet."""
        request = self._request
        self._is_one_base = self._is_one_base or is_base(request.base)
        bases = [] if self._is_one_base else bases_in(request.base)
        if not bases:
            (report,) = self._checked({self._whole: self._whole.mirror.once()}, waits)
            return SyncReport(**vars(report))
        if request.server is not None:
            status_url(request.server, "", is_one_of_many=True)  # raises if it names one model
        unfit = self._take_on(bases)
        polled = {part: part.mirror.poll() for part in self._parts.values()}
        reports = self._checked(polled, waits) + unfit
        return SyncReport(
            str(request.base),
            str(request.folder),
            None,
            problems=tuple(problem for report in reports for problem in report.problems),
            label=request.label,
            warnings=tuple(warning for report in reports for warning in report.warnings),
            bases=tuple(reports),
        )

    def _take_on(self, bases: list[Location]) -> list[MirrorReport]:
        """Gives a report for each base that cannot be mirrored to its folder."""
        request, known, self._parts, unfit = self._request, self._parts, {}, []
        for base in bases:
            try:
                self._parts[base] = known.get(base) or _Served(request, base.name)
            except SavedflowError as error:
                folder, problems = str(request.folder / base.name), (str(error),)
                unfit.append(MirrorReport(str(base), folder, None, (), (), problems, request.label))
        return unfit

    def _checked(self, reports: dict[_Served, MirrorReport], waits: bool) -> list[MirrorReport]:
        while True:
            reports = {part: part.checked(report) for part, report in reports.items()}
            pending = any(r.live is not None and r.loaded is None for r in reports.values())
            if not (waits and self._request.server and pending):
                return [*reports.values()]
            time.sleep(_ASKING_SECONDS)

    def follow(self, interval: float = 10.0) -> Iterator[SyncReport]:
        """A report for each poll, without end. An outage is a problem in one, not an error.

        It never waits for the server, since the next change may be a rollback.
        """
        if not interval > 0:
            raise InvalidArgumentError(f"The interval must be above 0 seconds, not {interval!r}.")
        return self._polls(interval)

    def _polls(self, interval: float) -> Iterator[SyncReport]:
        while True:
            try:
                yield self.once(waits=False)
            except SavedflowError as error:
                yield SyncReport(**vars(self._whole.mirror.failed(error)))
            time.sleep(interval)
