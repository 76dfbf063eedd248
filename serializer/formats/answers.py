"""The answers file: a few inputs, and what the trainer's model gave for them, as a ``.npz``."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import CorruptModelError, UnsupportedError
from savedflow.serializer.formats.checkpoints.npz import read_npz, write_npz
from savedflow.serializer.formats.checkpoints.readers import checkpoint_name
from savedflow.serializer.formats.tensors.reading import read_tensor
from savedflow.serializer.storage.files import File
from savedflow.serializer.storage.location import Location

SUFFIX = ".answers"
MISNAMED_SUFFIX = f"{SUFFIX}.npz"  # given a path, np.savez adds its own suffix
MAX_BYTES = 2**30  # stored or expanded; they are held in memory

PRECISIONS = ("bfloat16", "float16", "float32")  # from the coarsest

_LENGTHS = "lengths/"
_SIDES = ("inputs", "outputs", "averaged", "aliases")
_TEXTS = ("signature", "precision")
_KEYS = "inputs/NAME, outputs/NAME and optionally signature"


def coarsest(dtypes: Container[object]) -> str:
    """The precision of a model that computes in the types of these names."""
    return next((name for name in PRECISIONS if name in dtypes), PRECISIONS[-1])


@dataclass(frozen=True, repr=False)
class Answers:
    """Text is an object array of ``bytes``.

    Attributes:
        signature: ``None`` for the default one.
        precision: The coarsest float that the trainer computed in, if it says.
        averaged: The outputs with the moving averages in place of the weights, or nothing.
        aliases: By ``inputs/NAME`` or ``outputs/NAME``, its name in each way of exporting.
    """

    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]
    signature: str | None = None
    precision: str | None = None
    averaged: Mapping[str, Array] = field(default_factory=dict)
    aliases: Mapping[str, Array] = field(default_factory=dict)


def answers_place(checkpoint: Location) -> Location:
    """Beside the checkpoint, under its whole name: a file's, a folder's or a TensorFlow prefix."""
    return checkpoint.parent / (checkpoint_name(checkpoint.name) + SUFFIX)


def encode_answers(answers: Answers) -> bytes:
    """Equal answers give equal bytes."""
    arrays = {key: np.array(text) for key in _TEXTS if (text := getattr(answers, key))}
    for side in _SIDES:
        for name, array in getattr(answers, side).items():
            key = f"{side}/{name}"
            arrays[key] = array.astype(bytes) if array.dtype == object else array
            if array.dtype == object and any(item.endswith(b"\0") for item in array.flat):
                arrays[_LENGTHS + key] = np.reshape([*map(len, array.flat)], array.shape)
    return write_npz(arrays.items())


def read_answers(file: File) -> Answers:
    """No message quotes a value, since inputs may be private."""
    if not file.size:
        raise _unusable(file, "it is empty")
    try:
        tensors = read_npz(file)
        if sum(tensor.nbytes for tensor in tensors.values()) > MAX_BYTES:
            raise UnsupportedError(f"it holds more than {MAX_BYTES:,} bytes")
        arrays = {key: read_tensor(key, tensor) for key, tensor in tensors.items()}
    except (CorruptModelError, UnsupportedError) as error:
        cause = str(error).removeprefix(f"{file.name} is damaged: ").rpartition(". ")
        raise _unusable(file, cause[0] or cause[2]) from error
    for key in [key for key in arrays if key.startswith(_LENGTHS)]:
        name = key.removeprefix(_LENGTHS)
        arrays[name] = _padded(file, key, arrays.get(name), arrays.pop(key))
    signature, precision = (_name(file, key, arrays.pop(key, None)) for key in _TEXTS)
    if precision not in (None, *PRECISIONS):
        raise _unusable(file, f"its precision is not one of {', '.join(PRECISIONS)}")
    sides: dict[str, dict[str, Array]] = {side: {} for side in _SIDES}
    for key, array in arrays.items():
        side, _, name = key.partition("/")
        if side not in sides or not name:
            raise _unusable(file, f"it has the key {key!r}, and the keys must be {_KEYS}")
        sides[side][name] = array
    if not any(array.size for array in sides["outputs"].values()):
        raise _unusable(file, "it holds no outputs")
    if sides["averaged"] and sides["averaged"].keys() != sides["outputs"].keys():
        raise _unusable(file, "its averaged outputs are not named as its outputs are")
    if any(array.dtype != object or array.ndim != 1 for array in sides["aliases"].values()):
        raise _unusable(file, "its aliases are not lists of names")
    return Answers(signature=signature, precision=precision, **sides)


def _name(file: File, key: str, text: Array | None) -> str | None:
    if text is None:
        return None
    if text.dtype != object or text.size != 1:
        raise _unusable(file, f"its {key} is not one name")
    return text.item().decode(errors="replace") or None


def _padded(file: File, key: str, texts: Array | None, lengths: Array) -> Array:
    """The zero bytes that a string array drops from the end of each item."""
    if texts is None or texts.dtype != object:
        raise _unusable(file, f"{key!r} belongs to no text")
    if lengths.dtype.kind not in "iu" or lengths.size != texts.size:
        raise _unusable(file, f"{key!r} is not one whole number for each text")
    pairs = list(zip(texts.flat, lengths.ravel().tolist(), strict=True))
    if any(size < len(text) for text, size in pairs) or sum(s for _, s in pairs) > MAX_BYTES:
        raise _unusable(file, f"{key!r} does not fit its texts")
    return np.array([text.ljust(size, b"\0") for text, size in pairs], object).reshape(texts.shape)


def _unusable(file: File, cause: str) -> CorruptModelError:
    return CorruptModelError(
        f"The answers in {file.name} cannot be used: {cause}. Write them again with "
        "savedflow.record_answers, or with numpy.savez and only arrays of numbers or strings."
    )
