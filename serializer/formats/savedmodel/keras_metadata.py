"""``keras_metadata.pb``: which nodes of the object graph are Keras layers, and their configs."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError

from savedflow.protos import keras_metadata_pb2
from savedflow.serializer.formats.savedmodel.object_graph import ObjectGraph, UserObject
from savedflow.serializer.storage.files import File

METADATA_FILE = "keras_metadata.pb"
KERAS_3_VERSION = 3  # Keras 2 writes 1 or 2


@dataclass(frozen=True)
class KerasNode:
    """One layer, model or metric.

    Attributes:
        node_id: Its place in the object graph.
        path: Child names from the root, such as ``root.layer-1``.
        identifier: Its kind, such as ``_tf_keras_layer``.
        metadata: The parsed JSON, with Keras' markers for tuples and shapes left in.
        version: That of the layout which wrote it.
        min_consumer: The oldest layout whose readers understand it.
    """

    node_id: int
    path: str
    identifier: str
    metadata: dict[str, Any]
    version: int = KERAS_3_VERSION
    min_consumer: int = KERAS_3_VERSION


def read_keras_metadata(file: File) -> list[KerasNode]:
    try:
        message = keras_metadata_pb2.SavedMetadata.FromString(file.read())
    except DecodeError as error:
        raise file.damaged("it is not a Keras metadata message") from error
    return [
        KerasNode(
            node.node_id,
            node.node_path,
            node.identifier,
            _parse(file, node.node_path, node.metadata),
            node.version.producer,
            node.version.min_consumer,
        )
        for node in message.nodes
    ]


def embedded_keras_metadata(objects: ObjectGraph, graph: File) -> list[KerasNode]:
    """Before TensorFlow 2.5 the metadata stood in the object graph, stored in ``graph``."""
    paths = {number: ".".join(("root", *path)) for number, path in objects.paths.items()}
    return [
        KerasNode(number, path, kind.identifier, _parse(graph, path, kind.metadata), 1, 1)
        for number, path in paths.items()
        if isinstance(kind := objects.nodes[number].kind, UserObject)
        and kind.identifier.startswith("_tf_keras")
        and kind.metadata
    ]


def write_keras_metadata(nodes: Iterable[KerasNode]) -> bytes:
    message = keras_metadata_pb2.SavedMetadata()
    for node in nodes:
        message.nodes.add(
            node_id=node.node_id,
            node_path=node.path,
            identifier=node.identifier,
            metadata=json.dumps(node.metadata),
            version={"producer": node.version, "min_consumer": node.min_consumer},
        )
    return message.SerializeToString(deterministic=True)


def _parse(file: File, path: str, text: str) -> dict[str, Any]:
    try:
        metadata = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise file.damaged(f"the metadata of {path!r} is not JSON") from error
    if not isinstance(metadata, dict):
        raise file.damaged(f"the metadata of {path!r} is not a JSON object")
    return metadata
