"""Whether a checkpoint that describes its model describes the template's."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from savedflow.serializer.collecting import map_items
from savedflow.transforms.matching.sides import Side

Difference: TypeAlias = tuple[str, str]  # the name of a setting, and how it differs

_TRAINING_ONLY = {
    *("name", "trainable", "dtype", "seed", "rate", "dropout", "recurrent_dropout", "momentum"),
    *("noise_shape", "synchronized", "implementation", "unroll", "use_cudnn", "unit_forget_bias"),
    *("batch_shape", "batch_input_shape", "build_input_shape", "input_length", "output_shape"),
    *("module", "registered_name", "shared_object_id", "build_config", "compile_config"),
    *("vocabulary", "idf_weights", "has_input_vocabulary"),  # compared with the graph instead
    *("lora_rank", "lora_alpha", "quantization_config"),  # these have their own rules
}
_TRAINING_SUFFIXES = ("_initializer", "_regularizer", "_constraint")
_MARKS = ("__tuple__", "TensorShape", "__numpy__", "__tensor__")
_ABS_MAX = ["AbsMaxQuantizer", [-127, 127]]
_WIRING = ("inbound_nodes", "input_layers", "output_layers")


def model_config(side: Side) -> dict[str, Any] | None:
    if side.weights:
        return side.weights.config
    return side.layers[0] if side.layers.get(0, {}).get("config") else None


def plain(value: Any) -> Any:
    """Without the marks that each version of Keras puts on tuples and arrays."""
    if not (isinstance(value, dict) and value.get("class_name") in _MARKS):
        return map_items(plain, value)
    config = value.get("config")
    return plain(config.get("value") if isinstance(config, dict) else value.get("items", config))


def held_layers(value: Any) -> Iterator[dict[str, Any]]:
    """The outermost layers in the config of a wrapper, a pipeline or a custom layer."""
    if isinstance(value, dict) and "class_name" in value and isinstance(value.get("config"), dict):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from held_layers(item)


def all_layers(value: Any) -> Iterator[dict[str, Any]]:
    """Every layer and model in a config, outermost first."""
    for layer in held_layers(value):
        if "name" in layer["config"] and not class_of(layer).endswith("Policy"):  # of a dtype
            yield layer
        yield from all_layers(list(layer["config"].values()))


def model_layers(model: dict[str, Any]) -> list[dict[str, Any]]:
    """Those of a Sequential or Functional model, in their order; none for another layer."""
    config = model.get("config")
    layers = config.get("layers") if isinstance(config, dict) else None
    is_graph = class_of(model) in ("Sequential", "Functional") and _is_layers(layers)
    return list(layers or ()) if is_graph else []


def quantization(config: Mapping[str, Any]) -> str | None:
    """A layer's mode, as in ``int4/128``. Empty for none, and ``None`` if it does not say."""
    policy = config.get("dtype")
    if isinstance(policy, dict) and isinstance(settings := policy.get("config"), dict):
        policy = f"{settings['mode']}_from_" if "mode" in settings else settings.get("name")
    if not isinstance(policy, str) or policy.startswith("map_"):  # a policy for each sublayer
        return None
    return policy.rpartition("_from_")[0].removesuffix("/-1")


def _input_quantizer(config: Mapping[str, Any]) -> Any:
    """Unlike the weights' quantizer, it runs in the graph. Only int8 has one unless told."""
    stated = config.get("quantization_config")
    if not (isinstance(stated, dict) and isinstance(stated.get("config"), dict)):
        return _ABS_MAX if quantization(config) == "int8" else "none"
    quantizer = stated["config"].get("activation_quantizer")
    if not isinstance(quantizer, dict):
        return "none"
    return [class_of(quantizer), dict(quantizer.get("config") or {}).get("value_range")]


def config_differences(source: Side, template: Side) -> Iterator[Difference]:
    """A setting that only one side has comes from another version of Keras, and is let pass."""
    comparison = _ConfigComparison(same_version=_major_version(source) == _major_version(template))
    yield from comparison.layer(*(plain(model_config(side)) for side in (source, template)))


def _major_version(side: Side) -> str:
    metadata = side.weights.metadata if side.weights else side.layers[0]
    return str(metadata.get("keras_version")).partition(".")[0]


class _ConfigComparison:
    def __init__(self, *, same_version: bool) -> None:
        self._same_version = same_version

    def layer(self, theirs: dict[str, Any], ours: dict[str, Any]) -> Iterator[Difference]:
        settings, own = theirs.get("config"), ours.get("config")
        name = str((own if isinstance(own, dict) else {}).get("name") or ours.get("name", "model"))
        if class_of(theirs) != class_of(ours):
            yield f"{name}.class", told(class_of(theirs), class_of(ours))
        elif isinstance(settings, dict) and isinstance(own, dict):
            yield from _quantization_differences(name, settings, own)
            for key in own:
                if key == "layers" and _is_layers(own[key]) and _is_layers(settings.get(key)):
                    yield from self._model(name, settings, own)
                elif key in settings and not self._is_ignored(key):
                    yield from self._setting(f"{name}.{key}", settings[key], own[key])

    def _is_ignored(self, key: str) -> bool:
        spelled_anew = key in ("axis", "function", "function_type") and not self._same_version
        return (
            spelled_anew or key in (*_TRAINING_ONLY, *_WIRING) or key.endswith(_TRAINING_SUFFIXES)
        )

    def _setting(self, name: str, theirs: Any, ours: Any) -> Iterator[Difference]:
        if _is_layers([theirs, ours]):
            yield from self.layer(theirs, ours)
        elif _is_layers(theirs) and _is_layers(ours) and len(theirs) == len(ours):
            for pair in zip(theirs, ours, strict=True):
                yield from self.layer(*pair)
        elif _comparable(theirs) != _comparable(ours):
            yield name, told(_comparable(theirs), _comparable(ours))

    def _model(
        self, name: str, theirs: dict[str, Any], ours: dict[str, Any]
    ) -> Iterator[Difference]:
        stored, own = (
            [x for x in m["layers"] if class_of(x) != "InputLayer"] for m in (theirs, ours)
        )
        if len(stored) != len(own):
            yield f"{name}.layers", told(f"{len(stored)} layers", len(own))
            return
        for pair in zip(stored, own, strict=True):
            yield from self.layer(*pair)
        if self._wiring(theirs) != self._wiring(ours):
            yield f"{name}.connections", "the layers are connected or called in another way"

    def _wiring(self, model: dict[str, Any]) -> list[Any]:
        """The inputs of each layer and the model's own ends, with numbers for names."""
        if "output_layers" not in model:
            return []
        numbers = {layer.get("name"): number for number, layer in enumerate(model["layers"])}
        parts = [layer.get("inbound_nodes") for layer in model["layers"]]
        parts += [model.get("input_layers"), model["output_layers"]]
        return [list(self._links(part, numbers)) for part in parts]

    def _links(self, value: Any, numbers: Mapping[Any, int]) -> Iterator[Any]:
        if isinstance(value, dict):
            for key in sorted(value.keys() - {"shape", "dtype", "name", "class_name", "training"}):
                if self._same_version or key != "mask":
                    yield from self._links(value[key], numbers)
        elif isinstance(value, list):
            if len(value) > 2 and isinstance(value[0], str) and value[0] in numbers:
                yield numbers[value[0]], value[2]
                value = value[3:]
            for item in value:
                yield from self._links(item, numbers)
        elif value is not None and self._same_version:
            yield value


def _quantization_differences(
    name: str, theirs: dict[str, Any], ours: dict[str, Any]
) -> Iterator[Difference]:
    """Those that the weights may not show."""
    stored, own = quantization(theirs), quantization(ours)
    if stored and own and "quantization_config" in theirs.keys() & ours.keys():
        if stored != own:
            yield f"{name}.quantization", told(stored, own)
        elif (inputs := _input_quantizer(theirs)) != _input_quantizer(ours):
            yield f"{name}.activation_quantizer", told(inputs, _input_quantizer(ours))


def _is_layers(value: Any) -> bool:
    """Keras 3's operations have their names beside their configs."""
    return isinstance(value, list) and all(
        isinstance(item, dict)
        and "class_name" in item
        and isinstance(item.get("config"), dict)
        and ("name" in item["config"] or "inbound_nodes" in item)
        for item in value
    )


def class_of(layer: dict[str, Any]) -> str:
    name = str(layer.get("class_name")).rpartition(">")[2]
    return "Functional" if name == "Model" else name


def _comparable(value: Any) -> Any:
    """A lambda's bytecode holds its file and line, so two cannot be compared."""
    if isinstance(value, dict):
        if value.get("class_name") == "__lambda__":
            return "a lambda"
        if value.get("class_name") == "function":
            return value.get("config")
        return {k: _comparable(item) for k, item in value.items() if k not in _TRAINING_ONLY}
    if isinstance(value, list):
        if len(value) == 3 and isinstance(value[0], str) and value[0].startswith("4w"):
            return "a lambda"
        return _comparable(value[0]) if len(value) == 1 else [_comparable(item) for item in value]
    return "silu" if value == "swish" else value


def told(theirs: Any, ours: Any) -> str:
    return f"the checkpoint has {str(theirs)[:80]}, the template {str(ours)[:80]}"
