"""Serialized ``tf.train.Example`` and ``SequenceExample`` records."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from google.protobuf.message import DecodeError, Message

from savedflow.protos import example_pb2
from savedflow.protos.tensor_pb2 import TensorProto
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.savedmodel.tensor_protos import decode_tensor, encode_tensor

_M = TypeVar("_M", bound=Message)
_KINDS = {"bytes_list": DType.string, "float_list": DType.float32, "int64_list": DType.int64}


class Feature(NamedTuple):
    """``dtype`` is ``None`` for a feature that is absent or holds no kind of list."""

    dtype: DType | None
    values: list[Any]


_ABSENT = Feature(None, [])
_LISTS = {bytes: "bytes_list", float: "float_list", int: "int64_list"}


def _parse(message: type[_M], record: bytes) -> _M:
    try:
        return message.FromString(record)
    except DecodeError as error:
        raise InvalidArgumentError(
            f"{record[:60]!r} is not a serialized {message.__name__}"
        ) from error


def _feature(message: example_pb2.Feature | None) -> Feature:
    kind = None if message is None else message.WhichOneof("kind")
    return Feature(_KINDS[kind], getattr(message, kind).value[:]) if kind else _ABSENT


class ExampleBatch:
    """A batch of examples, read one feature at a time."""

    def __init__(self, records: Sequence[bytes]) -> None:
        self._maps = [_parse(example_pb2.Example, record).features.feature for record in records]

    def feature(self, key: bytes) -> list[Feature]:
        name = key.decode()
        return [_feature(features.get(name)) for features in self._maps]


class SequenceExamples(ExampleBatch):
    """A batch of sequence examples, whose context is read as an example's features are."""

    def __init__(self, records: Sequence[bytes]) -> None:
        messages = [_parse(example_pb2.SequenceExample, record) for record in records]
        self._maps = [message.context.feature for message in messages]
        self._lists = [message.feature_lists.feature_list for message in messages]

    def feature_list(self, key: bytes) -> list[list[Feature] | None]:
        """The steps of each example, or ``None`` where it lacks the list."""
        name = key.decode()
        return [
            [_feature(step) for step in lists[name].feature] if name in lists else None
            for lists in self._lists
        ]


def write_example(features: Any, what: str) -> bytes:
    """From a JSON object. As in TF Serving, a feature's type is that of its values as written."""
    if not isinstance(features, dict):
        raise InvalidArgumentError(f'{what} must be an object, as in {{"feature": values}}.')
    example = example_pb2.Example()
    for name, given in features.items():
        try:
            _fill(example.features.feature[name], given if isinstance(given, list) else [given])
        except (KeyError, ValueError) as error:
            raise InvalidArgumentError(
                f"{what}: the feature {name!r} must be a value or a flat list of one kind: text, "
                "64-bit integers, or floats, each with a decimal point."
            ) from error
    return example.SerializeToString(deterministic=True)


def _fill(feature: example_pb2.Feature, given: list[Any]) -> None:
    values = [v.encode() if isinstance(v, str) else +v if isinstance(v, bool) else v for v in given]
    if values:
        [kind] = {_LISTS[type(value)] for value in values}
        getattr(feature, kind).value.extend(values)


def read_tensor(record: bytes) -> tuple[DType, Array]:
    """What ``tf.io.serialize_tensor`` wrote, which is how examples carry whole tensors."""
    message = _parse(TensorProto, record)
    return DType.from_number(message.dtype), decode_tensor(message)


def write_tensor(array: Array) -> bytes:
    return encode_tensor(array).SerializeToString()
