"""Whether each Keras layer is quantized alike in the checkpoint and in the template.

A ``.weights.h5`` file names neither modes nor variables, so types and shapes must tell.
"""

import itertools
from collections.abc import Iterator, Mapping, Set

from savedflow.serializer.dtypes import DType
from savedflow.transforms.matching.architecture import Difference, quantization, told
from savedflow.transforms.matching.keras_layers import KERNELS, KerasLayer, layers_of
from savedflow.transforms.matching.sides import Side

_PLAIN, _CODES = "no quantization", "int8 or int4"
_SUPPORTED = (_PLAIN, _CODES, "int8", "int4", "int4 in blocks", "float8")
_FLOAT8_STATE = [0, 0, 0, 1, 1, 1]  # the ranks of three scales and their histories
_NIBBLE, _LARGEST = 15, 127


def mode_differences(
    source: Side, template: Side, pairs: Mapping[str, str], kept: Set[str]
) -> Iterator[Difference]:
    """A layer whose variables are all ``kept`` takes nothing from the checkpoint."""
    stored, own = layers_of(source), layers_of(template)
    met: dict[KerasLayer, KerasLayer | None] = {
        layer: None for key, layer in own.items() if key not in kept and layer.keys.keys() & KERNELS
    }
    for key, theirs in pairs.items():
        if key in own and own[key] in met and met[own[key]] is None:
            met[own[key]] = stored.get(theirs)
    for layer, other in met.items():
        ours = _mode(template, layer)
        if other and ours == _PLAIN and _specs(template, layer) == _specs(source, other):
            continue  # a custom layer's weights may look like quantized ones
        theirs = _mode(source, other) if other else ours
        if other and layer.kernel and other.kernel:
            ours, theirs = (
                _settled(ours, template, layer.kernel, theirs, source, other.kernel),
                _settled(theirs, source, other.kernel, ours, template, layer.kernel),
            )
        name = f"{'/'.join(layer.chain[-2:])}.quantization"
        if theirs != ours and {theirs, ours} not in ({_CODES, "int8"}, {_CODES, "int4"}):
            yield name, told(theirs, ours)
        elif ours not in _SUPPORTED:
            yield name, f"no template takes {ours} weights, so publish the whole saved model"


def _specs(side: Side, layer: KerasLayer) -> list[str]:
    return sorted(map(side.spec, layer.keys.values()))


def _mode(side: Side, layer: KerasLayer) -> str:
    if (stated := quantization(layer.config)) is not None:
        kind, _, block = stated.partition("/")
        return "int4 in blocks" if kind == "int4" and block else kind or _PLAIN
    if not (layer.is_changed or "0" in layer.keys):
        return _PLAIN
    tensors = [side.tensors[key] for name, key in layer.keys.items() if "lora_" not in name]
    kinds = [tensor.dtype for tensor in tensors]
    if DType.uint8 in kinds and kinds[1:]:
        if kinds.count(DType.uint8) == 1:
            return "ternary"
        has_input_scales = "0" in layer.keys and DType.uint8 not in kinds[-2:]
        return "awq" if has_input_scales or "awq_scales" in layer.keys else "gptq"
    if kinds[1:] and kinds[0] == DType.int8:
        neighbours = itertools.pairwise(tensors[1:])  # a zero point follows a scale of its shape
        has_zero_point = any(x.shape == y.shape and y.dtype == DType.int8 for x, y in neighbours)
        is_grouped = has_zero_point if "0" in layer.keys else "g_idx" in layer.keys
        return "int4 in blocks" if is_grouped else _CODES
    ranks = sorted(len(tensor.shape) for tensor in tensors)
    return "float8" if ranks[:6] == _FLOAT8_STATE and ranks[6:] else _PLAIN


def _settled(mode: str, side: Side, key: str, other_mode: str, other: Side, other_key: str) -> str:
    """int4 has two columns in each byte, so the other side's kernel shows which it is."""
    if mode != _CODES:
        return mode
    shape, wanted = side.tensors[key].shape, other.tensors[other_key].shape
    if shape[1:] == wanted[1:] == (1,) and (shown := _of_one_column(side, key)):
        return shown
    if _packs(shape, wanted):
        return "int4"
    if _packs(wanted, shape) or (shape == wanted and other_mode in (_PLAIN, "float8")):
        return "int8"
    return "int4" if shape == wanted and other_mode.startswith("int4") else mode


def _of_one_column(side: Side, key: str) -> str | None:
    """For one unit, int4 leaves half of each byte empty, where int8 reaches 127 in each channel."""
    codes = side.read(key)
    if not (codes & ~_NIBBLE).any():
        return "int4" if codes.any() else None
    has_one_scale = any(side.tensors[k].shape == (1,) for k in layers_of(side)[key].keys.values())
    return "int8" if has_one_scale or (abs(codes[codes != 0]) == _LARGEST).all() else None


def _packs(packed: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    """int4 also makes a matrix of a kernel with more axes."""
    halved = (*whole[:1], *((size + 1) // 2 for size in whole[1:]))
    return len(packed) == 2 and (len(whole) > 2 or packed == halved != whole)
