"""What the log alone says of a publication: whether it is known, withdrawn, or out of order."""

import contextlib
import re
import time
from dataclasses import replace

from savedflow.releases.log import View, read_entry
from savedflow.releases.outcomes import PublishReport, gate_result, raise_if_failed, storable
from savedflow.releases.request import PublishRequest
from savedflow.releases.servers.configuring import server_files
from savedflow.releases.servers.files import stored_files
from savedflow.releases.servers.table import SERVERS, TF_SERVING, Server, ServerName, server_of
from savedflow.releases.watching.naming import labelled_step
from savedflow.serializer.errors import CorruptModelError, InvalidArgumentError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.model_formats import SAVED_MODEL, ModelFormat, format_of
from savedflow.serializer.formats.records.bases import RemovedVersion, StoredVersion
from savedflow.serializer.snapshot import Snapshot

_NUMBERED_PREFIX = re.compile(r"-([0-9]{1,18})(?:\.index)?$")


def ordering_step(request: PublishRequest, snapshot: Snapshot) -> int | None:
    """A counter inside the checkpoint is only shown, since a restart may reset it."""
    return _step_in_name(snapshot) if request.step is None else int(request.step)


def _step_in_name(snapshot: Snapshot) -> int | None:
    """The 10 of ``ckpt-10`` or ``epoch_10.weights.h5``, but never the 50 of ``resnet50.h5``."""
    name = snapshot.origin.rpartition("/")[2]
    prefix = _NUMBERED_PREFIX.search(name) if snapshot.match else None
    return int(prefix[1]) if prefix else labelled_step(name)


def chosen_server(view: View, name: ServerName | None) -> Server:
    """The base's or, if it has none yet, the one that was asked for."""
    known, asked = server_of(view.state, view.listing), SERVERS.get(name or "")
    if known and asked and known is not asked:
        is_unnamed = view.state.layout not in ("", known.format.layout)
        role = (
            "was first published without a server" if is_unnamed else f"is a base for {known.title}"
        )
        raise InvalidArgumentError(
            f"{view.base} {role}, and a base keeps one server and one format. "
            f"Publish for {asked.title} to another base."
        )
    return known or asked or TF_SERVING


def is_reconfigured(view: View, number: int, snapshot: Snapshot) -> bool:
    """Whether the model has other settings for its server than that version, which is live."""
    if number != view.live or not view.server.is_configured:
        return False
    with contextlib.suppress(CorruptModelError):
        return server_files(snapshot) != stored_files(view.versions[number])
    return True


def check_format(view: View, origin: str, format_: ModelFormat) -> None:
    """A server that is set up for one format cannot load a version in another."""
    if view.state.layout or view.state.kept:
        layout = view.state.layout or SAVED_MODEL.layout
    elif view.live is not None and (graph := names.graph_among(view.versions[view.live].list())):
        layout = format_of(graph).layout  # someone else wrote its versions
    else:
        return
    if layout != format_.layout:
        raise InvalidArgumentError(
            f"{origin} would be {format_.title}, but the versions of "
            f"{view.base} have the layout {layout!r}, and a base keeps one format. "
            "Publish it to another base."
        )


def admit(
    view: View, request: PublishRequest, draft: PublishReport, snapshot: Snapshot, traced: str = ""
) -> PublishReport:
    """``draft``, perhaps as unchanged. Digests are used if they are known yet. A refusal raises."""
    step = ordering_step(request, snapshot)

    def is_same(version: StoredVersion | RemovedVersion) -> bool:
        return version.digest == draft.digest or bool(traced and version.traced_digest == traced)

    report = replace(draft, previous=view.baseline(request.label))
    findings: dict[str, str] = {}
    newest = _newest_checkpoint(view, request)
    if newest and (why := _is_stale(request, newest)) and not request.force:
        if own := _version_of(view, request, draft.source):
            return unchanged(report, own, f"That checkpoint is already version {own}.")
        return unchanged(report, None, why)
    known = filter(is_same, reversed(view.state.kept))
    kept = None if request.force else next(filter(view.holds, known), None)
    if kept and is_reconfigured(view, kept.number, snapshot):
        return report  # its content is live, even if a version with other settings was withdrawn
    served = (view.live, report.previous)
    if kept and (kept.number in served or not _is_later(view, kept, step, request)):
        return same_as(report, kept.number)
    stepped = [k for k in view.state.kept if k.step is not None and k.number in view.versions]
    if stepped and _is_lower(request, last := stepped[-1]):
        findings["order"] = (
            f"It is step {request.step}, and version {last.number} is step {last.step}. "
            "If training has restarted, publish this one with force=True (--force)."
        )
    for gone in filter(is_same, view.state.withdrawn):
        findings["withdrawn"] = f"It is version {gone.number}, which a rollback withdrew."
    waived = [*findings] if request.force else request.gates.waive
    gates = tuple(gate_result(name, [found], waived) for name, found in findings.items())
    report = replace(report, gates=gates)
    raise_if_failed(report)
    return report


def same_as(report: PublishReport, version: int) -> PublishReport:
    why = f"It is the same as version {version}, which is live."
    if report.label:
        why = f"It is the same as version {version}."
    elif version != report.previous:
        why = (
            f"It is the same as version {version}, but version {report.previous} is live. "
            f"To serve it again, roll back to {version} or publish with force=True (--force)."
        )
    return unchanged(report, version, why)


def unchanged(report: PublishReport, version: int | None, why: str) -> PublishReport:
    reason = f"Nothing changed in {report.base}: {report.source} is not published. {why}"
    return replace(report, outcome="unchanged", version=version, reason=reason)


def _newest_checkpoint(view: View, request: PublishRequest) -> StoredVersion | None:
    """The last version whose checkpoint can be compared with the request's."""
    for kept in reversed(view.state.kept):
        by_step = request.step is not None and kept.step is not None
        by_time = request.written is not None and kept.written is not None
        if (by_step or by_time) and kept.number in view.versions:
            return kept
    return None


def _version_of(view: View, request: PublishRequest, source: str) -> int | None:
    """The version that was made from this very checkpoint."""
    for kept in reversed(view.state.kept):
        if (kept.step, kept.written) == (request.step, request.written) and view.holds(kept):
            made = read_entry(view.base, kept.record).provenance
            if made and made.source == storable(source):
                return kept.number
    return None


def _is_later(view: View, same: StoredVersion, step: int | None, request: PublishRequest) -> bool:
    """Training may return to earlier weights, as early stopping does. They then count as new."""
    if step == same.step and request.written in (None, same.written):
        return False
    steps = [kept.step for kept in view.state.kept if kept.step is not None]
    if step is not None and steps and step != steps[-1]:
        return step > steps[-1]
    times = [written_of(kept) for kept in view.state.kept if kept.written is not None]
    return bool(times) and request.written is not None and request.written > times[-1]


def written_of(kept: StoredVersion) -> float:
    """No checkpoint was written after its version, whatever a fast clock has stamped on it."""
    written = kept.written or 0
    if kept.unix_ms:
        return min(written, kept.unix_ms / 1000)
    return written if written <= time.time() else 0


def _is_lower(request: PublishRequest, newest: StoredVersion) -> bool:
    return request.step is not None and newest.step is not None and request.step < newest.step


def _is_stale(request: PublishRequest, newest: StoredVersion) -> str | None:
    """Why a slower watcher's checkpoint is of no more use, if so."""
    if request.written is None or newest.written is None:
        return None
    by_step = request.step is not None and newest.step is not None
    if by_step and (request.step, request.written) == (newest.step, newest.written):
        return f"That checkpoint is already version {newest.number}."
    if request.written > written_of(newest):
        return None
    tied = not by_step or request.step == newest.step
    if _is_lower(request, newest) or (tied and request.written < newest.written):
        return f"Version {newest.number} comes from a newer checkpoint."
    return None
