"""The steps between a staged version and a numbered one."""

import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import replace

from savedflow.releases import folders
from savedflow.releases.gates.running import Live
from savedflow.releases.log import View, look
from savedflow.releases.outcomes import (
    Changes,
    PublishReport,
    RefusedError,
    raise_if_failed,
    storable,
)
from savedflow.releases.publication.admission import (
    admit,
    check_format,
    chosen_server,
    is_reconfigured,
    ordering_step,
    same_as,
)
from savedflow.releases.publication.preparing import Publication
from savedflow.releases.publication.retracing import traced_digest
from savedflow.serializer.errors import (
    ConflictError,
    InvalidArgumentError,
    SavedflowError,
    TransientStorageError,
)
from savedflow.serializer.formats.records.bases import Provenance, State, StoredVersion
from savedflow.serializer.write.neighbours import record_revisions
from savedflow.serializer.write.writing import Receipt


class GateRun:
    """A staged version and all that is known of it. ``report`` is the latest judgement."""

    def __init__(self, publication: Publication, receipts: Sequence[Receipt] = ()) -> None:
        self.publication = publication
        self._gates = publication.gate_runner(publication.plan.target.staging.root, receipts)
        self._step = ordering_step(publication.request, publication.plan.snapshot)
        self._live: Live | None = None
        self.staged = staged = self._gates.contents
        self._traced = traced_digest(staged) if publication.plan.snapshot.kind == "live" else ""
        self.report = self._draft = replace(
            publication.draft,
            digest=staged.digest,
            bytes=sum(entry.size for entry in staged.manifest.files),
            signatures=staged.describe_signatures(),
        )

    def __repr__(self) -> str:
        return repr(self.publication)

    def judge(self, view: View) -> None:
        """Raises if the version may not follow those in ``view``."""
        request, source = self.publication.request, self.publication.plan.snapshot
        chosen_server(view, self.publication.server.name)
        check_format(view, self.staged.snapshot.origin, self.staged.format)
        self.report = report = admit(view, request, self._draft, source, self._traced)
        if report.outcome == "unchanged":
            return
        live = self._follow_live(view, report.previous)
        changes = self._changes_since(live) if live else None
        report = replace(report, changes=changes)
        # The log does not know what someone else's version holds.
        same = report.previous if changes and changes.none and not request.force else None
        if same is not None and not is_reconfigured(view, same, source):
            self.report = same_as(report, same)
            return
        gates = (*report.gates, *self._gates.results(live))
        self.report = self._gates.reported(replace(report, gates=gates))
        raise_if_failed(self.report)
        self._require_metric()

    def _changes_since(self, live: Live) -> Changes | None:
        try:
            return self._gates.contents.changes_since(live.contents)
        except TransientStorageError:
            raise
        except SavedflowError:  # the compatibility gate says what is wrong with the live version
            return None

    def _follow_live(self, view: View, number: int | None) -> Live | None:
        if number is None:
            self._live = None
        elif self._live is None or self._live.folder != view.versions[number]:
            self._live = Live.of(view, number, self.publication.request.gates)
        return self._live

    def _require_metric(self) -> None:
        """Retention would otherwise take a version that was never measured for a bad one."""
        retention, metrics = self.publication.request.keep, self.report.metrics
        waived = any(gate.status == "waived" and gate.detail for gate in self.report.gates)
        if retention and retention.metric and retention.metric not in metrics and not waived:
            raise InvalidArgumentError(
                f"Retention keeps the best by {retention.metric!r}, but this version has the "
                f"metrics: {', '.join(metrics) or 'none'}. Return it from a check, or pass it "
                "in `metrics` (--metric)."
            )

    def decide(self, view: View) -> State | None:
        """The state with this version in it, unless it is unchanged."""
        self.judge(view)
        publication, report = self.publication, self.report
        if report.outcome == "unchanged":
            return None
        request, number = publication.request, view.next_number
        new = StoredVersion(
            number,
            publication.run.id,
            self._gates.contents.digest,
            record=view.state.number + 1,
            step=self._step,
            written=request.written,
            metrics={storable(name): value for name, value in report.metrics.items()},
            traced_digest=self._traced,
            unix_ms=math.ceil(time.time() * 1000),
        )
        source, template = storable(report.source), storable(report.template or "")
        files = self._gates.contents.manifest.files
        marks = tuple(folders.file_mark(file.path, file.hashes) for file in files)
        warnings = tuple(storable(text[:1000]) for text in report.warnings)
        provenance = Provenance(
            source,
            template,
            report.bytes,
            report.gates,
            report.step,
            marks,
            report.answers,
            warnings,
            storable(report.origin or ""),
        )
        kept = (*view.state.kept, new)
        state = replace(view.state, highest=number, kept=kept, provenance=provenance)
        return replace(
            state, layout=self.staged.format.layout, server=publication.server.stored_name
        )


def check_version(publication: Publication, receipts: Sequence[Receipt] = ()) -> GateRun:
    """Run the gates on the staged version. ``receipts`` spare them from reading its weights."""
    gate_run, folder = GateRun(publication, receipts), publication.plan.target.staging.root
    publication.run.amend("check", gate_run.judge)
    now = {folder / path: stat for path, stat in folder.walk().items()}
    written = {folder / e.path: e.revision for receipt in receipts for e in receipt.files}
    for file in gate_run.staged.snapshot.sources:
        file.check_unchanged(now.get(file.location))  # a check of the user's may have written there
        if written.get(file.location) not in (None, file.stat.revision):
            for _ in file.blocks():  # it is whole if only a repeated step has written it again
                pass
    return gate_run


def promote(gate_run: GateRun) -> PublishReport:
    """Give the version its number. If the live one has changed, it is compared again first."""
    publication = gate_run.publication
    run, target = publication.run, publication.plan.target
    try:
        record = run.amend("publish", gate_run.decide)
    except RefusedError:
        with contextlib.suppress(SavedflowError):
            target.abandon(resumable=False)
        raise
    if record is None or record.published is None:
        target.abandon(resumable=False)
        return gate_run.report
    new, view = record.published, look(run.base, record)
    if view.holds(new):
        record_revisions(view.versions[new.number], gate_run.staged.manifest, view.versions)
    elif view.state.find(new.number) and view.is_current():
        folder = run.base / str(new.number)
        cause = "its staging was removed" if folders.is_ours(folder, new.gone) else "it was taken"
        raise ConflictError(f"{folder} could not be written, as {cause} meanwhile. Publish again.")
    reason = f"Published {gate_run.report.source} as version {new.number} of {run.base}."
    return replace(gate_run.report, version=new.number, reason=reason)
