"""What the graph of a template without a config shows of its architecture."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from savedflow.serializer.graph.ir import Node
from savedflow.transforms.matching.architecture import (
    Difference,
    all_layers,
    class_of,
    model_layers,
    plain,
    told,
)
from savedflow.transforms.matching.needs import float_constants
from savedflow.transforms.matching.sides import Side

_WINDOW_OPS = {"Conv2D": "Conv2D", "MaxPooling2D": "MaxPool", "AveragePooling2D": "AvgPool"}
_ACTIVATION_OPS = {
    **{op.lower(): op for op in ("Relu", "Relu6", "Tanh", "Sigmoid", "Softmax", "Elu", "Selu")},
    "softplus": "Softplus",
    "softsign": "Softsign",
    "log_softmax": "LogSoftmax",
    "leaky_relu": "LeakyRelu",
    "silu": "Sigmoid",
    "swish": "Sigmoid",
    "gelu": "Erfc",
    "linear": "",
}
# Layers of these families use no activation op but the one that their config names.
_PLAIN = (
    *("Activation", "Add", "Average", "BatchNormalization", "Concatenate", "Conv1D", "Conv2D"),
    *("Conv3D", "Cropping", "Dense", "Depthwise", "Dropout", "Embedding", "Flatten", "Functional"),
    *("Global", "InputLayer", "LayerNormalization", "MaxPooling", "Multiply", "Normalization"),
    *("Rescaling", "Reshape", "Separable", "Sequential", "UpSampling", "ZeroPadding"),
)


def graph_differences(config: dict[str, Any], template: Side) -> Iterator[Difference]:
    layers = list(all_layers(plain(config)))
    if template.serving.signatures:
        yield from _activation_differences(layers, template, bool(model_layers(config)))
        yield from _window_differences(layers, template)


def _window_differences(layers: list[dict[str, Any]], template: Side) -> Iterator[Difference]:
    """A kernel's shape tells nothing of strides and padding, and pooling has no weights."""
    windows = [
        (
            node.op,
            _spatial(node.attrs.get("ksize")),
            _spatial(node.attrs.get("strides")),
            node.attrs.get("padding"),
        )
        for node in template.serving.nodes(template.serving.signatures)
        if node.op in _WINDOW_OPS.values()
    ]
    for layer in layers:
        op, config = _WINDOW_OPS.get(class_of(layer)), layer["config"]
        if op and not _spatial(config.get("dilation_rate")) and config.get("groups", 1) == 1:
            sizes = (_spatial(config.get(name)) for name in ("pool_size", "strides"))
            if (op, *sizes, str(config.get("padding")).upper().encode()) not in windows:
                yield (
                    f"{config['name']}.window",
                    f"the template has no {op} of its strides and padding",
                )


def _spatial(sizes: Any) -> list[Any]:
    """Without ones, the same in every data format."""
    return [size for size in sizes if size != 1] if isinstance(sizes, list | tuple) else []


def _activation_differences(
    layers: list[dict[str, Any]], template: Side, all_listed: bool
) -> Iterator[Difference]:
    """A subclassed model's config does not list the layers that its code makes."""
    names = [str(x["config"]["activation"]) for x in layers if "activation" in x["config"]]
    expected = [op for name in names if (op := _ACTIVATION_OPS.get(name))]
    used = activation_ops(template, template.serving.signatures[:1])
    is_plain = all(name in _ACTIVATION_OPS for name in names) and all(
        class_of(layer).startswith(_PLAIN)
        and str(layer.get("module")).startswith("keras")
        and len(layer.get("inbound_nodes") or ()) < 2
        for layer in layers
    )
    if not (all_listed and is_plain and template.is_flat):
        fits = set(expected) <= set(activation_ops(template, template.serving.signatures))
    elif any(
        class_of(layer) in ("Add", "Average", "Concatenate", "Multiply") for layer in layers
    ) or any(json.dumps(layer["config"].get("output_layers")).count('"') > 2 for layer in layers):
        fits = sorted(expected) == sorted(used)  # branches may run in any order
    else:
        fits = expected == used
    if not fits:
        yield "model.activations", told(expected, used)


def activation_ops(side: Side, signatures: list[str]) -> list[str]:
    return _activations(side.serving.nodes(signatures))


def layer_differences(layer: dict[str, Any], nodes: Iterable[Node]) -> Iterator[Difference]:
    """``nodes`` are those in the layer's own name scope."""
    config, nodes = layer["config"], list(nodes)
    if isinstance(epsilon := config.get("epsilon"), float) and any(n.op == "Rsqrt" for n in nodes):
        known = (number for number in float_constants(nodes) if number.size == 1)
        if not any(number == np.array(epsilon).astype(number.dtype) for number in known):
            yield f"{config['name']}.epsilon", told(epsilon, "another")
    op = _ACTIVATION_OPS.get(str(config.get("activation")))
    if op is not None and class_of(layer).startswith(_PLAIN):
        expected, used = [op] if op else [], _activations(nodes)
        if expected != used:
            yield f"{config['name']}.activation", told(expected or "none", used or "none")


def _activations(nodes: Iterable[Node]) -> list[str]:
    known = set(_ACTIVATION_OPS.values())
    ops = ("Erfc" if node.op == "Erf" else node.op for node in nodes)  # as gelu was first written
    return [op for op in ops if op in known]
