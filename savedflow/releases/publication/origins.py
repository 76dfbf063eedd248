"""What another base's log says of a version that is published again."""

from dataclasses import replace

from savedflow.releases.log import read_entry, read_state
from savedflow.releases.outcomes import PublishReport
from savedflow.serializer.errors import (
    AccessDeniedError,
    CorruptModelError,
    DestinationExistsError,
    UnsupportedError,
)
from savedflow.serializer.formats import names
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.storage.location import Location
from savedflow.serializer.write.targets.survey import saved_model_manifest


def inheriting(draft: PublishReport, snapshot: Snapshot) -> PublishReport:
    """With the metrics, origin and step of the source, if that is a version in a base.

    What the caller gave comes first. The step is only shown: the other base has its own order.
    """
    folder = _version_folder(snapshot)
    if folder is None or not (manifest := saved_model_manifest(folder)):
        return draft
    try:
        kept = read_state(folder.parent).find(int(folder.name))
        is_that = kept is not None and kept.id == manifest.lineage.id
        made = read_entry(folder.parent, kept.record).provenance if kept and is_that else None
    except (
        AccessDeniedError,
        CorruptModelError,
        DestinationExistsError,
        UnsupportedError,
    ) as error:
        warning = f"The metrics and step of {folder} are left out. {error}"
        return replace(draft, warnings=(*draft.warnings, warning))
    if not (kept and made):
        return draft
    return replace(
        draft,
        origin=made.origin or made.source,
        step=made.step if draft.step is None else draft.step,
        metrics={**kept.metrics, **draft.metrics},
    )


def _version_folder(snapshot: Snapshot) -> Location | None:
    """A template may be a version too, but its metrics are those of other weights."""
    graphs = (file.location for file in snapshot.sources if file.location.name in names.GRAPH_NAMES)
    graph = None if snapshot.template else next(graphs, None)
    is_numbered = graph and names.version_number(graph.parent.name) is not None
    return graph.parent if graph and is_numbered else None
