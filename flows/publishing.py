"""The flows that publish and roll back."""

from collections.abc import Mapping
from typing import Any, TypeVar, cast

from prefect.utilities.annotations import quote

from savedflow.flows.defining import discreet_flow
from savedflow.flows.writing import write
from savedflow.serializer.options import Matching
from savedflow.serializer.publishing import finishing, preparing, rechecking
from savedflow.serializer.publishing.options import Gates, Retention
from savedflow.serializer.publishing.outcomes import PublishReport, RollbackReport
from savedflow.serializer.steps.committing import abandoning_on_failure
from savedflow.serializer.steps.progress import ProgressCallback
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions
from savedflow.tasks import publishing

_T = TypeVar("_T")


@discreet_flow("source", "base")
def publish_model(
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
    dask: str | None = None,
) -> PublishReport:
    """Check a model and make it the next numbered version, as ``savedflow.publish`` does."""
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
    snapshot = publishing.open_candidate(
        _whole(source),
        _whole(request),
        matching=matching,
        drop_optimizer=drop_optimizer,
        clear_devices=clear_devices,
        custom_objects=custom_objects,
    )
    publication = publishing.plan_version(_whole(snapshot), _whole(request), progress)
    report = publication.draft
    if report.outcome != "unchanged":
        write(publication.plan, dask)
        with abandoning_on_failure(publication.plan):
            examination = publishing.check_version(_whole(publication))
        report = publishing.promote(examination)
    if rechecking.needs_recheck(publication, report):
        report = publishing.recheck(_whole(publication), report)
    if request.archive and (plan := publishing.plan_archive(_whole(publication), report)):
        with finishing.yielding_to_rival(plan):
            write(plan, dask)
    return publishing.retire(_whole(publication), report)


@discreet_flow("base")
def rollback_model(
    base: LocationLike,
    *,
    to: int | None = None,
    durable: bool = True,
    storage_options: StorageOptions | None = None,
) -> RollbackReport:
    """Make an earlier version live, as ``savedflow.rollback`` does."""
    plan = publishing.plan_rollback(Location.of(base, storage_options), to, durable)
    return publishing.withdraw(plan)


def _whole(value: _T) -> _T:
    """Spares Prefect a walk through every tensor and example in search of futures."""
    return cast(_T, quote(value))
