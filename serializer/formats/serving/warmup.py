"""TF Serving's warmup file: ``PredictionLog`` messages in an uncompressed TFRecord."""

import itertools
from collections.abc import Iterable, Mapping

from google.protobuf.message import DecodeError

from savedflow.protos.serving_pb2 import PredictionLog
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import InvalidArgumentError, SavedflowError
from savedflow.serializer.formats.savedmodel.tensor_protos import decode_tensor, encode_tensor
from savedflow.serializer.formats.serving.examples import Example
from savedflow.serializer.formats.serving.tfrecords import decode_records, encode_records
from savedflow.serializer.graph.signatures import Signature
from savedflow.serializer.graph.specs import TensorSpec

MOST_REQUESTS = 1000  # with more, the server fails to load the version
_METHODS = {f"tensorflow/serving/{name}" for name in ("predict", "classify", "regress")}


def can_warm(signature: Signature) -> bool:
    """Whether a Predict request can call it. One request that fails would fail the load."""
    values = [*signature.inputs.values(), *signature.outputs.values()]
    return signature.method in _METHODS and all(isinstance(v.spec, TensorSpec) for v in values)


def encode_warmup(requests: Iterable[tuple[str, Signature, Mapping[str, Array]]]) -> bytes:
    """Each request is a signature's key, the signature, and a value for each of its inputs."""
    records = []
    for key, signature, inputs in itertools.islice(requests, MOST_REQUESTS):
        log = PredictionLog()
        request = log.predict_log.request
        request.model_spec.signature_name = key
        for name, feed in signature.feeds.items():
            request.inputs[name].CopyFrom(encode_tensor(inputs[name], feed.spec.type))
        records.append(log.SerializeToString(deterministic=True))
    return encode_records(records)


def is_logged_request(record: bytes) -> bool:
    """Whether it is a ``PredictionLog``. A ``tf.Example`` has none of a request's fields."""
    try:
        return PredictionLog.FromString(record).WhichOneof("log_type") is not None
    except DecodeError:
        return False


def decode_warmup(data: bytes, origin: str) -> list[Example]:
    """The requests in a warmup file. A MultiInference request gives one for each of its tasks."""
    requests = []
    for number, record in enumerate(decode_records(data, origin), 1):
        where = f"Record {number} of {origin}"
        try:
            found = _requests(PredictionLog.FromString(record), where)
        except (DecodeError, SavedflowError) as error:
            raise InvalidArgumentError(
                f"{where} is no PredictionLog, or holds a malformed tensor. Write the file again."
            ) from error
        if not found:
            raise InvalidArgumentError(
                f"{where} holds no Predict, Classify, Regress or MultiInference request with "
                "inputs. Write the file again without it."
            )
        requests += found
    return requests


def _requests(log: PredictionLog, origin: str) -> list[Example]:
    kind = log.WhichOneof("log_type")
    if kind is None or kind in ("session_run_log", "predict_streamed_log"):
        return []
    request = getattr(log, kind).request
    if kind == "predict_log":
        inputs = {name: decode_tensor(tensor) for name, tensor in request.inputs.items()}
        return [Example(origin, inputs, request.model_spec.signature_name or None)]
    shared = request.input.example_list_with_context
    records = [*request.input.example_list.examples, *(shared.context + e for e in shared.examples)]
    tasks = request.tasks if kind == "multi_inference_log" else [request]
    keys = [task.model_spec.signature_name or None for task in tasks if records]
    return [Example(origin, records, key, by_rows=True, serialized=True) for key in keys]
