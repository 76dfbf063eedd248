"""TF Serving's warmup file: ``PredictionLog`` messages in an uncompressed TFRecord."""

import itertools
from collections.abc import Iterable, Mapping

from savedflow.protos.serving_pb2 import PredictionLog
from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats.bundle.coding import stored_checksum
from savedflow.serializer.formats.saved_model import Signature
from savedflow.serializer.formats.tensor_protos import encode_tensor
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
        data = log.SerializeToString(deterministic=True)
        length = len(data).to_bytes(8, "little")
        records += [length, stored_checksum(length), data, stored_checksum(data)]
    return b"".join(records)
