"""Publishing numbered versions, and looking after them."""

import logging
from dataclasses import replace
from typing import TypeVar

from savedflow.jobs.calls import call_of
from savedflow.jobs.runner import Runner, run
from savedflow.jobs.writing import write
from savedflow.releases import withdrawing
from savedflow.releases.history import History, read_history
from savedflow.releases.mirrors import SyncError
from savedflow.releases.outcomes import PromotionReport, PublishReport, RollbackReport
from savedflow.releases.publication import finishing, numbering, preparing, rechecking
from savedflow.releases.refusals import noting_refusals
from savedflow.releases.request import (
    PinRequest,
    PromoteRequest,
    PublishRequest,
    Recorded,
    RollbackRequest,
    SyncRequest,
)
from savedflow.releases.retention import set_pin
from savedflow.releases.rollouts import promoting, returning
from savedflow.releases.syncing import Sync, SyncReport
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions
from savedflow.serializer.write.commits import abandoning_on_failure, commit

_R = TypeVar("_R", bound=Recorded)


def _signed(runner: Runner, request: _R) -> _R:
    return request if request.actor else replace(request, actor=runner.actor())


def publish_model(runner: Runner, request: PublishRequest) -> PublishReport:
    """Check a model, and make it the next numbered version of a base, for TF Serving or Triton.

    If it fails a gate, ``RefusedError`` is raised and the versions stay as they were.
    """
    request, source = _signed(runner, request), request.source
    origin = source.origin if isinstance(source, Snapshot) else None
    named = str(source) if isinstance(source, Location) else origin
    with noting_refusals(request.base, request.cause.actor, named, request.label):
        return _publish(runner, request)


def _publish(runner: Runner, request: PublishRequest) -> PublishReport:
    snapshot = runner.run(preparing.open_candidate, request)
    publication = runner.run(preparing.plan_version, snapshot, request)
    report = publication.draft
    if report.outcome != "unchanged":
        with abandoning_on_failure(publication.plan):
            receipts = runner.write(publication.plan)
            runner.run(commit, publication.plan, receipts)
            gate_run = runner.run(numbering.check_version, publication, receipts)
        report = runner.run(numbering.promote, gate_run)
    if rechecking.needs_recheck(publication, report):
        report = runner.run(rechecking.recheck, publication, report)
    if request.label and request.move_label:
        report = runner.run(promoting.label_version, publication, report)
    if request.archive and (plan := runner.run(finishing.plan_archive, publication, report)):
        with finishing.yielding_to_rival(plan):
            write(plan, runner)
    return runner.run(finishing.retire, publication, report)


def promote_model(runner: Runner, request: PromoteRequest) -> PromotionReport:
    """Move a label to a version. Nothing is copied or deleted.

    The version is verified, and compared with the one that the label leaves. If it fails a gate,
    ``RefusedError`` is raised and the label stays.
    """
    request = _signed(runner, request)
    plan = runner.run(promoting.plan_promotion, request)
    with noting_refusals(request.base, request.cause.actor, None, request.label, plan.version):
        return runner.run(promoting.move_label, plan)


def rollback_model(runner: Runner, request: RollbackRequest) -> RollbackReport:
    """Move a label back, or make an earlier version live by removing the later ones."""
    request = _signed(runner, request)
    if request.label:
        back = runner.run(returning.plan_return, request, request.label)
        return runner.run(returning.return_label, back)
    plan = runner.run(withdrawing.plan_rollback, request)
    return runner.run(withdrawing.withdraw, plan)


def pin_model(runner: Runner, request: PinRequest) -> History:
    """Exempt a version from retention or, with ``pinned=False``, end that."""
    runner.run(set_pin, _signed(runner, request))
    return history(request.base)


def sync_models(runner: Runner, request: SyncRequest) -> SyncReport:
    """Mirror a base's versions to a local folder, once. Raises if it does not match then."""
    report = runner.run(Sync(request).once)
    for warning in report.warnings:
        logging.getLogger("savedflow").warning("%s", warning)
    if report.problems:
        error = SyncError("\n".join(report.problems))
        error.report = report
        raise error
    return report


publish = call_of(PublishRequest, publish_model, "publish")
promote = call_of(PromoteRequest, promote_model, "promote")
pin = call_of(PinRequest, pin_model, "pin")
rollback = call_of(RollbackRequest, rollback_model, "rollback")
sync = call_of(SyncRequest, sync_models, "sync")


def history(
    base: LocationLike, *, limit: int = 20, storage_options: StorageOptions | None = None
) -> History:
    """The newest ``limit`` versions, and as many older ones that are still in the base."""
    return run(read_history, Location.of(base, storage_options), limit)
