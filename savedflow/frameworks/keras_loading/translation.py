"""Keras 2 layer configs and calls in the terms of Keras 3.

An option is dropped only where that changes nothing. Any other stays, so that Keras 3 refuses the
config and the layer uses its trace.
"""

import re
from typing import Any

import keras

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_internals import mask_of
from savedflow.frameworks.keras_loading.names import Names, is_object
from savedflow.frameworks.keras_loading.saved import Json, RevivalError, legal_name
from savedflow.frameworks.keras_loading.vocabularies import LOOKUPS

MASK_DROPPERS = keras.layers.RNN | keras.layers.Bidirectional | keras.layers.TimeDistributed

_ANY = object()
_UNUSED_KERNEL = dict.fromkeys(
    ("kernel_initializer", "kernel_regularizer", "kernel_constraint"), _ANY
)
_LOOKUPS = "StringLookup|IntegerLookup|TextVectorization"

# By a pattern for class names: the options that are gone, and the value at which each is idle.
_DROPPED: dict[str, Json] = {
    ".*": {"dynamic": False, "force_generator": _ANY, "rng_type": _ANY},
    ".*(RNN|LSTM|GRU).*": {"time_major": False, "enable_caching_device": _ANY},
    "ConvLSTM.D|SimpleRNN": {"implementation": _ANY},
    "Conv.DTranspose": {"groups": 1},
    "DepthwiseConv.D": {"groups": 1, "filters": None, **_UNUSED_KERNEL},
    "SeparableConv.D": {"groups": 1, **_UNUSED_KERNEL},
    "Embedding": {"input_length": _ANY, "sparse": False},
    "BatchNormalization": {"fused": _ANY, "virtual_batch_size": None, "adjustment": None},
    "SpatialDropout.D": {"trainable": _ANY, "noise_shape": _ANY},
    "Softmax": {"robust_masking": _ANY},
    "MultiHeadAttention": dict.fromkeys(
        ("query_shape", "key_shape", "value_shape", "softmax_robust_masking"), _ANY
    ),
    "Attention|AdditiveAttention": {"causal": _ANY},  # now an argument of the call
    "AdditiveAttention": {"score_mode": _ANY},
    "Lambda": dict.fromkeys(("module", "output_shape_module", "mask_module", "mask_type"), _ANY),
    _LOOKUPS: {"dtype": _ANY},
    "Discretization|Hashing|HashedCrossing|CategoryEncoding": {"trainable": _ANY},
    "Discretization": {"dtype": _ANY},
}
_RENAMED_OPTIONS = {
    "LeakyReLU": {"alpha": "negative_slope"},
    "ThresholdedReLU": {"theta": "threshold"},
    "IntegerLookup": {
        "max_values": "max_tokens",
        "mask_value": "mask_token",
        "oov_value": "oov_token",
    },
    "CategoryEncoding": {"max_tokens": "num_tokens"},
    "Discretization": {"bins": "bin_boundaries"},
}
_RENAMED_CLASSES = {
    "BatchNormalizationV1": "BatchNormalization",
    "BatchNormalizationV2": "BatchNormalization",
    "SyncBatchNormalization": "BatchNormalization",
    "ThresholdedReLU": "ReLU",
}
_RENAMED_VALUES = {
    "softmax_v2": "softmax",
    "log_softmax_v2": "log_softmax",
    "swish": "silu",
    "binary": "multi_hot",
    "tf-idf": "tf_idf",
    # Keras 3 gave this name to a function of another slope.
    "hard_sigmoid": {
        "class_name": "function",
        "module": "keras._legacy.backend",
        "config": "hard_sigmoid",
    },
}
_FUNCTION_OPTIONS = ("activation", "standardize", "split", "output_mode", "fn")


def translate(value: Any, names: Names, key: str = "") -> Any:
    """``value`` is any part of a config, found under ``key``."""
    if isinstance(value, list | tuple):
        return type(value)(translate(item, names, key) for item in value)
    if isinstance(value, str) and key.endswith(_FUNCTION_OPTIONS):
        return function_entry(value) if names.custom(value) else _RENAMED_VALUES.get(value, value)
    if not isinstance(value, dict):
        return value
    if not is_object(value):
        return {name: translate(item, names, name) for name, item in value.items()}
    if value["class_name"] == "function":
        name = value["config"]
        is_renamed = name in _RENAMED_VALUES and not names.custom(name)
        return _RENAMED_VALUES[name] if is_renamed else function_entry(name)
    if key == "dtype":
        return value["config"]["name"]
    class_name, config = str(value["class_name"]), translate(value["config"], names)
    config.pop("batch_input_shape", None)
    if isinstance(config.get("name"), str):
        config["name"] = legal_name(config["name"])
    if key.endswith("initializer"):
        config.pop("dtype", None)
    if names.custom(class_name) is None:
        class_name = _translate_builtin(class_name, config)
    return {
        "class_name": class_name,
        "config": config,
        "registered_name": value.get("registered_name"),
        **({"shared_object_id": value["shared_object_id"]} if class_name == "Layer" else {}),
    }


def function_entry(name: str) -> Json:
    return {"class_name": "function", "config": name}


def _translate_builtin(class_name: str, config: Json) -> str:
    for old, new in _RENAMED_OPTIONS.get(class_name, {}).items():
        if old in config:
            config[new] = config.pop(old)
    class_name = _RENAMED_CLASSES.get(class_name, class_name)
    for pattern, options in _DROPPED.items():
        for option, idle in options.items() if re.fullmatch(pattern, class_name) else ():
            if option in config and (idle is _ANY or config[option] == idle):
                del config[option]
    if class_name == "BatchNormalization" and isinstance(config.get("axis"), list | tuple):
        if len(config["axis"]) != 1:
            raise RevivalError("Keras 3 normalizes batches over one axis only")
        config["axis"] = config["axis"][0]
    elif class_name in ("GRU", "GRUCell"):
        config.setdefault("reset_after", False)
    elif class_name == "Lambda":
        _translate_lambda(config)
    elif re.fullmatch(_LOOKUPS, class_name) and config.get("max_tokens") is None:
        config["pad_to_max_tokens"] = False
    return class_name


def _translate_lambda(config: Json) -> None:
    for option, type_key in (("function", "function_type"), ("output_shape", "output_shape_type")):
        match config.pop(type_key, "raw"):
            case "function":
                config[option] = function_entry(config[option]) | {"module": "the caller's"}
            case "lambda":
                config[option] = {"class_name": "__lambda__", "config": {}}


def following_layers(layer: Any) -> list[Any]:
    """Casts to the type that Keras 2 gave. ``Rescaling`` is the built-in layer that can."""
    is_text = isinstance(layer, keras.layers.TextVectorization)
    lookup = keras_internals.inner_lookup(layer) if is_text else layer
    if isinstance(lookup, LOOKUPS) and lookup.output_mode in ("one_hot", "multi_hot", "count"):
        dtype = "float32"
    elif isinstance(layer, keras.layers.Discretization) and layer.output_mode == "int":
        dtype = "int64"
    else:
        return []
    return [keras.layers.Rescaling(1, 0, dtype=dtype, name=f"{layer.name}_{dtype}")]


def translate_masking(layer: Any) -> None:
    """Make a layer pass masks on if it did so in Keras 2."""
    if isinstance(layer, MASK_DROPPERS):
        for part in keras_internals.flatten_layers(layer):
            part.supports_masking |= isinstance(part, MASK_DROPPERS)
    elif type(layer) in (keras.layers.Normalization, keras.layers.Rescaling):
        layer.supports_masking = False


def translate_call(
    layer: Any, config: Json, inputs: Any, kwargs: Json
) -> tuple[tuple[Any, ...], Json]:
    """How to call ``layer``, which Keras 2 called with these arguments and this config."""
    kwargs = {name: value for name, value in kwargs.items() if value is not None}
    is_recurrent = "return_state" in config or "merge_mode" in config
    if is_recurrent and isinstance(inputs, list) and "initial_state" not in kwargs:
        inputs, *states = inputs
        kwargs["initial_state"] = states
    is_crop = isinstance(layer, keras.layers.RandomCrop)
    if is_crop and tuple(inputs.shape[-3:-1]) != (layer.height, layer.width):
        raise RevivalError("in inference Keras 2 resized the image, and Keras 3 does not")
    if isinstance(layer, keras.layers.Attention) and config.get("causal"):
        kwargs["use_causal_mask"] = True
    has_more_tensors = any(isinstance(x, keras.KerasTensor) for x in keras.tree.flatten(kwargs))
    if has_more_tensors and keras_internals.takes_mask(layer) and mask_of(inputs) is not None:
        kwargs.setdefault("mask", mask_of(inputs))  # which Keras 3 then does not fill in
    return (inputs,), kwargs
