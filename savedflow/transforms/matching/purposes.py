"""What a stored value is for, as far as its name and its place in a checkpoint tell.

This only decides whether a value may go unused. Whatever serving reads is always needed.
"""

import re
from collections.abc import Iterator, Sequence

from savedflow.serializer.formats.savedmodel.checkpoint_graph import CheckpointNode
from savedflow.serializer.formats.savedmodel.object_graph import first_paths
from savedflow.serializer.match_report import Purpose
from savedflow.serializer.snapshot import Tensor

AVERAGE = "ExponentialMovingAverage"
TRAINED = "_trainable_variables"  # a Keras 3 optimizer's list of the model's own weights

_OPTIMIZER_PARTS = {"_iterations", "iter", "beta1_power", "_loss_scale", "inner_optimizer"}
_METRIC_PARTS = ({"total", "count"}, {"true_positives"}, {"total_cm"}, {"accumulator"})
_METRIC_NAMES = {"keras_api", "metric_variables", "_compile_metrics", "_loss_tracker", "_metrics"}
_SEED_NAMES = {"_state_var", "seeds", "seed_generator", "_random_generator"}
_ADAPTING = {"token_counts", "token_document_counts", "num_documents"}
_NO_WEIGHT = re.compile(r"/\.ATTRIBUTES/.*(OBJECT_CONFIG_JSON|ITERATOR|py_state)")

_ALGORITHMS = (
    "Adadelta|Adafactor|Adagrad|AdagradDA|Adam|Adamax|AdamW|AdamWeightDecay|Ftrl|LAMB|Lion|"
    f"Momentum|Nadam|ProximalAdagrad|RMSProp|RMSprop|SGD|{AVERAGE}"
)
_NAMED: tuple[tuple[Purpose, re.Pattern[str]], ...] = (
    ("seed", re.compile(r"(^|/)(seed_generator_state|seed|rng|rng_state)$")),
    (
        "optimizer",
        re.compile(
            rf"(^|/)({_ALGORITHMS}|adam_[mv])(_\d+)?(/|$)|(^|/)beta[12]_power(_\d+)?$"
            r"|^(\w+_)?optimizer(_\w+)?[/.]|^(adam|opt|opt_state|OptimizeLoss)[/.]"
            r"|^(learning_rate|lr|current_loss_scale|good_steps)$"
        ),
    ),
    ("metric", re.compile(r"(^|/)(_?metrics|_compile_metrics|_loss_tracker)/")),
)
_COUNTER = re.compile(r"(^|[/._])(steps?|epochs?|count|counter|iter|iterations?)(_\d+)?$")


def named_purpose(name: str, tensor: Tensor) -> Purpose:
    found = next((purpose for purpose, pattern in _NAMED if pattern.search(name)), None)
    return found or ("counter" if is_counter(name, tensor) else "weight")


def is_counter(name: str, tensor: Tensor) -> bool:
    return not tensor.shape and bool(_COUNTER.search(name))


def is_optimizer(name: str, node: CheckpointNode) -> bool:
    return bool(node.slots or _OPTIMIZER_PARTS & node.children.keys() or name == "optimizer")


def weight_paths(nodes: Sequence[CheckpointNode], root: int = 0) -> dict[int, tuple[str, ...]]:
    """The first path from ``root`` to each node that is part of a model proper."""
    return first_paths(nodes, root, lambda name, at: _edge_purpose(name, nodes[at]) == "weight")


def node_purposes(nodes: Sequence[CheckpointNode]) -> dict[int, Purpose]:
    purposes: dict[int, Purpose] = dict.fromkeys(weight_paths(nodes), "weight")
    queue = list(purposes)
    for parent in queue:
        for child, purpose in _below(nodes, nodes[parent], purposes[parent]):
            if child not in purposes:
                purposes[child] = purpose
                queue.append(child)
    return purposes


def _below(
    nodes: Sequence[CheckpointNode], node: CheckpointNode, purpose: Purpose
) -> Iterator[tuple[int, Purpose]]:
    for name, child in node.children.items():
        if name == TRAINED:
            yield child, "weight"
        else:
            yield child, _edge_purpose(name, nodes[child]) if purpose == "weight" else purpose
    for slot in node.slots:
        yield slot.slot, "optimizer"


def _edge_purpose(name: str, node: CheckpointNode) -> Purpose:
    if is_optimizer(name, node):
        return "optimizer"
    if name in _METRIC_NAMES or any(parts <= node.children.keys() for parts in _METRIC_PARTS):
        return "metric"
    if name in _SEED_NAMES:
        return "seed"
    return "counter" if name in _ADAPTING or name == "save_counter" else "weight"


def value_purpose(key: str, full_name: str, tensor: Tensor, owner: Purpose) -> Purpose:
    """``owner`` is the purpose of the node that holds the value."""
    if _NO_WEIGHT.search(key):
        return "state"
    if owner == "seed" or full_name.endswith("seed_generator_state"):
        return "seed" if tensor.dtype.numpy.kind in "iu" else "weight"
    return "optimizer" if full_name.endswith(f"/{AVERAGE}") else owner
