"""The servers that a base can be for. Both serve its highest numbered folder."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from savedflow.serializer.formats import names
from savedflow.serializer.formats.model_formats import ONNX, SAVED_MODEL, ModelFormat
from savedflow.serializer.formats.records.bases import State

ServerName: TypeAlias = Literal["tf-serving", "triton"]


@dataclass(frozen=True)
class Server:
    """
    Attributes:
        stored_name: In a base's log. Empty for the one that the first release wrote for.
        format: What it loads from a version's folder.
        is_configured: It reads ``config.pbtxt`` beside the versions, of which each stores its own.
        status_path: Where its REST API describes a model, before the model's name.
        states: From that description, the status of each version in TF Serving's form.
    """

    name: ServerName
    stored_name: str
    title: str
    format: ModelFormat
    is_configured: bool
    status_path: str
    states: Callable[[Any], dict[int, Any]]


def _tf_serving_states(answer: Any) -> dict[int, Any]:
    return {int(each["version"]): each for each in answer["model_version_status"]}


def _triton_states(answer: Any) -> dict[int, Any]:
    """It lists only those that are ready."""
    return {int(number): {"state": "AVAILABLE"} for number in answer["versions"]}


TF_SERVING = Server(
    "tf-serving", "", "TF Serving", SAVED_MODEL, False, "/v1/models/", _tf_serving_states
)
TRITON = Server("triton", "triton", "Triton", ONNX, True, "/v2/models/", _triton_states)
SERVERS: Mapping[str, Server] = {row.name: row for row in (TF_SERVING, TRITON)}


def server_of(state: State, listing: Container[str]) -> Server | None:
    """That of a base's first publish or, before it, the one whose configuration lies there."""
    if state.highest:
        return SERVERS.get(state.server, TF_SERVING)
    return TRITON if names.TRITON_CONFIG in listing else None
