"""Whether a source is a model, with everything that its graph needs."""

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.model_formats import SAVED_MODEL, ServedGraph, format_of
from savedflow.serializer.formats.savedmodel import layout
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources.locating import open_source
from savedflow.serializer.storage.location import Location


def require_model(snapshot: Snapshot) -> tuple[ServedGraph, ...]:
    """The model's graphs. Refuses it if it lacks its graph, its variables or an asset."""
    return format_of(snapshot.graph_name).code.served_graphs(snapshot)


def require_saved_model(snapshot: Snapshot, purpose: str = "This") -> tuple[MetaGraph, ...]:
    """As ``require_model``, for what only a TensorFlow graph allows."""
    if (found := format_of(snapshot.graph_name)) is not SAVED_MODEL:
        raise InvalidArgumentError(
            f"{purpose} needs a SavedModel, but {snapshot.origin} is {found.title}."
        )
    return layout.served_graphs(snapshot)


def open_model(place: Location) -> Snapshot:
    snapshot = open_source(place)
    require_model(snapshot)
    return snapshot
