"""How a run ends: a named state, a report, and an event that notifications can wait for."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from prefect import get_run_logger
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.states import Completed, Failed

from savedflow.flows.presenting import announcing, pages
from savedflow.flows.presenting.announcing import announce
from savedflow.flows.presenting.artifacts import Artifacts
from savedflow.flows.presenting.tracebacks import is_expected
from savedflow.flows.server import is_servers_fault
from savedflow.releases.outcomes import (
    ANSWERS_IN_WORDS,
    PromotionReport,
    PublishReport,
    RefusedError,
    RollbackReport,
)
from savedflow.releases.watching.outcomes import Handled, WatchReport, count_outcomes
from savedflow.serializer.errors import CorruptModelError, MismatchError
from savedflow.serializer.options import ProgressCallback
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.secrets import redact
from savedflow.serializer.write.commits import SaveReport
from savedflow.tasks.defining import short_name

_WARNINGS_IN_STATE = 5

# Set in the outermost of our runs: the refusals that it and its subflows have announced.
_announced: ContextVar[list[str] | None] = ContextVar("announced", default=None)


def reporting_failure(work: Callable[[], Any], subject: Location | str) -> Any:
    """Only the outermost run sends the event, as a subflow's error fails its parent too."""
    if _announced.get() is not None:
        return work()
    token = _announced.set([])
    try:
        return work()
    except Exception as error:
        if is_servers_fault(error):  # `serve` tries again, and sends the event if it gives up
            raise
        if not is_expected(error):
            announce(announcing.FAILED, subject, redact(f"{type(error).__name__}: {error}"))
            raise
        get_run_logger().error("%s", error)
        announce(announcing.FAILED, subject, str(error))
        return Failed(message=str(error), data=error)
    finally:
        _announced.reset(token)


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
    artifacts = Artifacts(base or destination)
    try:
        with artifacts.progress(progress) as callback:
            result = work(callback)
    except (RefusedError, MismatchError, CorruptModelError) as error:
        if base is None:
            raise
        return _refused(error, base, artifacts)
    if isinstance(result, PublishReport | SaveReport | PromotionReport):
        for warning in result.warnings:
            get_run_logger().warning("%s", warning)
    if isinstance(result, SaveReport) and destination:
        artifacts.saved(f"Wrote {short_name(result.destination)}", result, destination)
    if isinstance(result, WatchReport) and destination:
        return swept(result, destination, has_versions=not _parameter("convert"))
    return _changed(result, base, artifacts) if base else result


def _changed(result: Any, base: Location, artifacts: Artifacts) -> Any:
    artifacts.versions(base)
    if isinstance(result, PublishReport):
        return _published(result, base, artifacts)
    if isinstance(result, RollbackReport):
        facts = {"version": result.live, "withdrawn": result.withdrawn, "label": result.label}
        announce(announcing.ROLLED_BACK, base, str(result), **facts)
        return Completed(name="RolledBack", message=str(result), data=result)
    if isinstance(result, PromotionReport):
        if result.outcome == "promoted":
            facts = {"version": result.version, "previous": result.previous, "label": result.label}
            announce(announcing.PROMOTED, base, result.reason, **facts)
        return Completed(name=result.outcome.title(), message=result.reason, data=result)
    return result


def swept(
    report: WatchReport, destination: Location, *, has_versions: bool, refusals_fail: bool = False
) -> State[Any]:
    """Each checkpoint has had a run of its own; this sums them up, beginning with what is live."""
    artifacts = Artifacts(destination)
    live = artifacts.versions(destination) if has_versions else ""
    if report.handled or report.waiting or report.warnings:
        artifacts.report(count_outcomes(report) or str(report), pages.sweep(report, live))
    _announce_the_rest(report, destination)
    lines = [f"{live} {report}".strip(), *(result.reason for result in report.refused)]
    message = "\n".join([*lines, *report.warnings[:_WARNINGS_IN_STATE]])
    made = report.published or report.converted
    if report.refused and refusals_fail and (not made or any(r.version for r in report.refused)):
        return Failed(name="Refused", message=message)
    names = {
        "PartlyRefused": made and report.refused,
        "Published": report.published,
        "Converted": report.converted,
        "Watched": report.refused,
        "Waiting" if report.found else "FolderMissing": report.warnings,
    }
    name = next((name for name, results in names.items() if results), "Unchanged")
    return Completed(name=name, message=message, data=report)


def _announce_the_rest(report: WatchReport, destination: Location) -> None:
    """What no run that publishes has announced, such as a checkpoint without a step."""

    def tell(event: str, result: Handled, **facts: object) -> None:
        source = f"{report.source}/{result.checkpoint}"
        announce(event, destination, result.reason, source=source, step=result.step, **facts)

    for result in report.converted:
        tell(announcing.CONVERTED, result)
    for result in report.refused:
        if not result.reason.startswith(tuple(_announced.get() or ())):
            tell(announcing.REFUSED, result, gates=[])


def _published(report: PublishReport, base: Location, artifacts: Artifacts) -> State[Any]:
    is_new = report.outcome == "published"
    title = f"Published version {report.version}" if is_new else "Unchanged: nothing was published"
    artifacts.publication(title, report)
    if is_new:
        facts = {"version": report.version, "previous": report.previous, "step": report.step}
        get_run_logger().info("%s", ANSWERS_IN_WORDS[report.answers])
        announce(announcing.PUBLISHED, base, report.reason, **_checked(report), **facts)
    return Completed(name=report.outcome.title(), message=report.reason, data=report)


def _refused(error: Exception, base: Location, artifacts: Artifacts) -> State[Any]:
    title = "Refused: nothing was published"
    facts: dict[str, object] = {"source": _parameter("source"), "gates": []}
    get_run_logger().error("%s", error)
    if isinstance(error, RefusedError):
        report = error.report
        if report.version is not None:
            title = f"Refused: version {report.version} fails a gate"
        artifacts.publication(title, report)
        failed = [gate.name for gate in report.gates if gate.status == "failed"]
        facts = {**_checked(report), "version": report.version, "gates": failed}
    else:
        artifacts.report(title, pages.failure(title, error))
    live = artifacts.versions(base)
    announce(announcing.REFUSED, base, str(error), live=live, **facts)
    if (announced := _announced.get()) is not None:
        announced.append(str(error))
    return Failed(name="Refused", message=f"{live} {error}".strip(), data=error)


def _parameter(name: str) -> object:
    """As the UI shows it, which is without credentials."""
    context = FlowRunContext.get()
    return context and context.flow_run and context.flow_run.parameters.get(name)


def _checked(report: PublishReport) -> dict[str, object]:
    return {"source": report.source, "answers": report.answers, "warnings": [*report.warnings]}
