"""The steps after a version is live. They also follow an unchanged one, so a rerun completes."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace

from savedflow.releases.cleaning import discard_idle
from savedflow.releases.contents import Contents
from savedflow.releases.log import look
from savedflow.releases.outcomes import PublishReport
from savedflow.releases.publication.preparing import Publication
from savedflow.releases.retention import apply_retention
from savedflow.serializer.errors import ConflictError, DestinationExistsError
from savedflow.serializer.sources import open_source, version_folders
from savedflow.serializer.write import plans
from savedflow.serializer.write.targets.survey import survey


def plan_archive(publication: Publication, report: PublishReport) -> plans.WritePlan | None:
    """Plan the version's copy in the Zarr layout, if one is wanted and not there yet."""
    request, number = publication.request, report.version
    if request.archive is None or number is None:
        return None
    folder = look(request.base, publication.run.since).versions.get(number)
    if folder is None:
        raise ConflictError(
            f"Version {number} of {request.base} was published, and removed by another run "
            "before it could be archived. Keep more versions."
        )
    place, snapshot = request.archive / str(number), open_source(folder)
    if survey(place).holds_model:
        if Contents(open_source(place)).digest == Contents(snapshot).digest:
            return None
        raise DestinationExistsError(
            f"{folder} is published, but {place} holds another model. Give each base path an "
            "archive of its own."
        )
    earlier = [name for name in version_folders(request.archive.list()) if int(name) < number]
    reuse = [request.archive / name for name in earlier[-1:]]
    return plans.plan(snapshot, place, durable=request.durable, reuse=reuse)


@contextlib.contextmanager
def yielding_to_rival(plan: plans.WritePlan) -> Iterator[None]:
    """Two watchers may both archive one version, and either's copy will do."""
    try:
        yield
    except (ConflictError, DestinationExistsError):
        if not survey(plan.target.destination).holds_model:
            raise


def retire(publication: Publication, report: PublishReport) -> PublishReport:
    """Apply the retention, and remove what runs that stopped long ago have left."""
    request, run = publication.request, publication.run
    retired = apply_retention(run.successor(), request.keep) if request.keep else ()
    discard_idle(run.successor())
    archive = request.archive if report.version is not None else None
    return replace(
        report,
        retired=retired,
        archive=str(archive / str(report.version)) if archive else None,
        seconds=round(time.time() - publication.started, 3),
    )
