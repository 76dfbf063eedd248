"""Publishing numbered versions, and looking after them."""

from dataclasses import KW_ONLY, dataclass

from savedflow.jobs.calls import call_of
from savedflow.jobs.runner import Runner, run
from savedflow.jobs.writing import write
from savedflow.releases import finishing, numbering, preparing, rechecking, withdrawing
from savedflow.releases.history import History, read_history
from savedflow.releases.mirrors import Mirror, SyncError, SyncReport
from savedflow.releases.outcomes import PublishReport, RollbackReport
from savedflow.releases.request import PublishRequest
from savedflow.releases.retention import set_pin
from savedflow.serializer.arguments import check_count, checking_options
from savedflow.serializer.options import ProgressCallback
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions
from savedflow.serializer.write.commits import abandoning_on_failure
from savedflow.steps.request import Changing, Place


@dataclass(frozen=True, repr=False)
class RollbackRequest(Changing):
    """
    Args:
        base: The server's base path.
        to: The version to make live. By default, the one before the live one.
    """

    base: Place
    _: KW_ONLY
    to: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.to is not None:
            check_count(self.to, "`to`", 0)


def publish_model(runner: Runner, request: PublishRequest) -> PublishReport:
    """Check a model, and make it the next numbered version of a base path, for TF Serving.

    If it fails a gate, ``RefusedError`` is raised and the versions stay as they were.
    """
    snapshot = runner.run(preparing.open_candidate, request)
    publication = runner.run(preparing.plan_version, snapshot, request)
    report = publication.draft
    if report.outcome != "unchanged":
        write(publication.plan, runner)
        with abandoning_on_failure(publication.plan):
            gate_run = runner.run(numbering.check_version, publication)
        report = runner.run(numbering.promote, gate_run)
    if rechecking.needs_recheck(publication, report):
        report = runner.run(rechecking.recheck, publication, report)
    if request.archive and (plan := runner.run(finishing.plan_archive, publication, report)):
        with finishing.yielding_to_rival(plan):
            write(plan, runner)
    return runner.run(finishing.retire, publication, report)


def rollback_model(runner: Runner, request: RollbackRequest) -> RollbackReport:
    """Make an earlier version live, by removing the later ones."""
    plan = runner.run(withdrawing.plan_rollback, request.base, request.to, request.durable)
    return runner.run(withdrawing.withdraw, plan)


publish = call_of(PublishRequest, publish_model, "publish")
rollback = call_of(RollbackRequest, rollback_model, "rollback")


def history(
    base: LocationLike, *, limit: int = 20, storage_options: StorageOptions | None = None
) -> History:
    """The newest ``limit`` versions, and as many older ones that are still in the base."""
    return run(read_history, Location.of(base, storage_options), limit)


@checking_options
def pin(
    base: LocationLike,
    version: int,
    *,
    pinned: bool = True,
    storage_options: StorageOptions | None = None,
) -> History:
    """Exempt a version from retention or, with ``pinned=False``, end that."""
    run(set_pin, Location.of(base, storage_options), version, pinned)
    return history(base, storage_options=storage_options)


@checking_options
def sync(
    base: LocationLike,
    folder: LocationLike,
    *,
    storage_options: StorageOptions | None = None,
    progress: ProgressCallback | None = None,
) -> SyncReport:
    """Mirror the base's versions to a local folder, once. Raises if it does not match then."""
    report = run(Mirror(Location.of(base, storage_options), Location.of(folder), progress).once)
    if report.problems:
        error = SyncError("\n".join(report.problems))
        error.report = report
        raise error
    return report
