"""Publishing numbered versions, and looking after them."""

from collections.abc import Mapping
from typing import Any

from savedflow.serializer.direct.running import run
from savedflow.serializer.direct.writing import write
from savedflow.serializer.options import Matching
from savedflow.serializer.publishing import finishing, preparing, promoting, rechecking, withdrawing
from savedflow.serializer.publishing.history import History, read_history
from savedflow.serializer.publishing.mirroring import Mirror, SyncError, SyncReport
from savedflow.serializer.publishing.options import Gates, Retention
from savedflow.serializer.publishing.outcomes import PublishReport, RollbackReport
from savedflow.serializer.publishing.retention import set_pin
from savedflow.serializer.steps.committing import abandoning_on_failure
from savedflow.serializer.steps.progress import ProgressCallback
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions


def publish(
    source: Any,
    base: LocationLike,
    *,
    template: LocationLike | None = None,
    keep: int | Retention | None = None,
    gates: Gates | None = None,
    metrics: Mapping[str, float] | None = None,
    step: int | None = None,
    written: float | None = None,
    force: bool = False,
    archive: LocationLike | None = None,
    matching: Matching | None = None,
    drop_optimizer: bool = False,
    clear_devices: bool = False,
    custom_objects: Mapping[str, Any] | None = None,
    durable: bool = True,
    storage_options: StorageOptions | None = None,
    progress: ProgressCallback | None = None,
) -> PublishReport:
    """Check a model, and make it the next numbered version under ``base``, for TF Serving.

    ``source`` is what ``convert`` takes, or a live model. If it fails a gate, ``RefusedError``
    is raised and the versions stay as they were.

    Args:
        keep: How many versions stay, or a ``Retention``. By default, all.
        gates: Examples, your own checks, and waivers.
        metrics: Recorded with the version, beside those that checks return.
        step: The checkpoint's step. A lower one never replaces a higher one.
        written: When the checkpoint was written, in Unix seconds, to order those of equal step.
        force: Publish even what is already there, withdrawn, or older. The gates still run.
        archive: A folder outside ``base`` that also gets each version, in the Zarr layout.
    """
    request = preparing.make_request(
        base,
        template=template,
        keep=keep,
        gates=gates,
        metrics=metrics,
        step=step,
        written=written,
        force=force,
        archive=archive,
        durable=durable,
        storage_options=storage_options,
    )
    snapshot = run(
        preparing.open_candidate,
        source,
        request,
        matching=matching,
        drop_optimizer=drop_optimizer,
        clear_devices=clear_devices,
        custom_objects=custom_objects,
    )
    publication = run(preparing.plan_version, snapshot, request, progress)
    report = publication.draft
    if report.outcome != "unchanged":
        write(publication.plan)
        with abandoning_on_failure(publication.plan):
            examination = run(promoting.check_version, publication)
        report = run(promoting.promote, examination)
    if rechecking.needs_recheck(publication, report):
        report = run(rechecking.recheck, publication, report)
    if request.archive and (plan := run(finishing.plan_archive, publication, report)):
        with finishing.yielding_to_rival(plan):
            write(plan)
    return run(finishing.retire, publication, report)


def rollback(
    base: LocationLike,
    *,
    to: int | None = None,
    durable: bool = True,
    storage_options: StorageOptions | None = None,
) -> RollbackReport:
    """Make version ``to`` live, by default the one before the live one. Later ones are removed."""
    plan = run(withdrawing.plan_rollback, Location.of(base, storage_options), to, durable)
    return run(withdrawing.withdraw, plan)


def history(
    base: LocationLike, *, limit: int = 20, storage_options: StorageOptions | None = None
) -> History:
    """The newest ``limit`` versions, and as many older ones that are still in the base."""
    return run(read_history, Location.of(base, storage_options), limit)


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
