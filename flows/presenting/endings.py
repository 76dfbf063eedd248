"""How a run ends: a named state, a report, and an event that notifications can wait for."""

from collections.abc import Callable
from typing import Any

from prefect import get_run_logger
from prefect.client.schemas.objects import State
from prefect.states import Completed, Failed

from savedflow.flows.presenting import pages
from savedflow.flows.presenting.announcing import PUBLISHED, REFUSED, announce
from savedflow.flows.presenting.artifacts import Artifacts
from savedflow.releases.outcomes import (
    ANSWERS_IN_WORDS,
    PublishReport,
    RefusedError,
    RollbackReport,
)
from savedflow.releases.watching.outcomes import WatchReport
from savedflow.serializer.errors import CorruptModelError, MismatchError
from savedflow.serializer.options import ProgressCallback
from savedflow.serializer.storage.location import Location
from savedflow.serializer.write.commits import SaveReport
from savedflow.tasks.defining import short_name

_WARNINGS_IN_STATE = 5


def presented(
    work: Callable[[ProgressCallback], Any],
    base: Location | None,
    progress: ProgressCallback | None = None,
    destination: Location | None = None,
) -> Any:
    """What the current flow returns to Prefect. Its caller still gets the result or the error.

    ``base`` is the base path whose versions ``work`` changes, and ``destination`` is where it
    writes a model, if it does either.
    """
    artifacts = Artifacts()
    try:
        with artifacts.progress(progress) as callback:
            result = work(callback)
    except (RefusedError, MismatchError, CorruptModelError) as error:
        if base is None:
            raise
        return _refused(error, base, artifacts)
    if isinstance(result, PublishReport | SaveReport):
        for warning in result.warnings:
            get_run_logger().warning("%s", warning)
    if isinstance(result, PublishReport) and base:
        return _published(result, base, artifacts)
    if isinstance(result, RollbackReport) and base:
        message = f"Version {result.live} is live again in {base}."
        artifacts.versions(base)
        announce(
            "savedflow.version.rolled-back",
            base,
            message,
            version=result.live,
            withdrawn=result.withdrawn,
        )
        return Completed(name="RolledBack", message=message, data=result)
    if isinstance(result, SaveReport) and destination:
        artifacts.saved(f"Wrote {short_name(result.destination)}", result, destination)
    if isinstance(result, WatchReport):
        return swept(result)
    return result


def swept(report: WatchReport, *, refusals_fail: bool = False) -> State[Any]:
    """Each checkpoint has had a run of its own; this sums them up."""
    if report.handled or report.waiting or report.warnings:
        Artifacts().report(str(report), pages.sweep(report))
    if report.refused and refusals_fail:
        message = "\n".join([str(report), *(result.reason for result in report.refused)])
        return Failed(name="Refused", message=message)
    names = {
        "Published": report.published,
        "Converted": report.converted,
        "Watched": report.refused,
        "Waiting" if report.found else "FolderMissing": report.warnings,
    }
    name = next((name for name, results in names.items() if results), "Unchanged")
    message = "\n".join([str(report), *report.warnings[:_WARNINGS_IN_STATE]])
    return Completed(name=name, message=message, data=report)


def _published(report: PublishReport, base: Location, artifacts: Artifacts) -> State[Any]:
    is_new = report.outcome == "published"
    title = f"Published version {report.version}" if is_new else "Unchanged: nothing was published"
    artifacts.report(title, pages.publication(title, report))
    if is_new:
        artifacts.versions(base)
        facts = {"version": report.version, "previous": report.previous, "step": report.step}
        get_run_logger().info("%s", ANSWERS_IN_WORDS[report.answers])
        announce(PUBLISHED, base, report.reason, **_checked(report), **facts)
    return Completed(name=report.outcome.title(), message=report.reason, data=report)


def _refused(error: Exception, base: Location, artifacts: Artifacts) -> State[Any]:
    title = "Refused: nothing was published"
    get_run_logger().error("%s", error)
    if isinstance(error, RefusedError):
        report = error.report
        if report.version is not None:
            title = f"Refused: version {report.version} fails a gate"
        artifacts.report(title, pages.publication(title, report))
        failed = [gate.name for gate in report.gates if gate.status == "failed"]
        facts = {**_checked(report), "version": report.version}
        announce(REFUSED, base, str(error), gates=failed, **facts)
    else:
        artifacts.report(title, pages.failure(title, error))
        announce(REFUSED, base, str(error), gates=[])
    return Failed(name="Refused", message=str(error), data=error)


def _checked(report: PublishReport) -> dict[str, object]:
    return {"source": report.source, "answers": report.answers, "warnings": [*report.warnings]}
