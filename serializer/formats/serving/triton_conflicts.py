"""Settings that are each well formed, but with which Triton does not load the model."""

import itertools
import math
from collections.abc import Iterator

from savedflow.serializer.errors import some_quoted
from savedflow.serializer.formats.serving.text_protos import Message
from savedflow.serializer.formats.serving.triton_config import Config


def refuse_conflicts(config: Config) -> None:
    """``config`` declares the model's tensors."""
    for cause in (*_of_scheduling(config), *_of_tensors(config.top), *_of_warmup(config)):
        raise config.fault(f"{cause}, so Triton would not start", "Correct or remove that setting.")


def _numbers(message: Message, name: str) -> list[int]:
    return [int(word) for word in message.words(name) if word.removeprefix("-").isdecimal()]


def _of_scheduling(config: Config) -> Iterator[str]:
    top, largest = config.top, config.max_batch_size
    if top.named("dynamic_batching") and top.named("sequence_batching"):
        yield "it has both dynamic_batching and sequence_batching"
    if top.named("ensemble_scheduling"):
        yield "it has ensemble_scheduling, which is for a model with no graph"
    if any(len(policy.fields) > 1 for policy in top.below("version_policy")):
        yield "its version_policy has more than one rule"
    for batching in top.below("dynamic_batching"):
        if any(not 0 < size <= largest for size in _numbers(batching, "preferred_batch_size")):
            yield f"a preferred_batch_size is not between 1 and its max_batch_size, {largest}"
    for group in top.below("instance_group"):
        if group.word("kind") in ("KIND_CPU", "KIND_MODEL") and group.words("gpus"):
            yield f"an instance_group of {group.word('kind')} names gpus"


def _of_tensors(top: Message) -> Iterator[str]:
    for entry in (*top.below("input"), *top.below("output")):
        name, dims = entry.word("name"), _numbers(entry, "dims")
        if entry.is_true("optional"):
            yield f"{name!r} is optional, but the model needs it"
        if entry.is_true("is_shape_tensor"):
            yield f"{name!r} has is_shape_tensor, which is only for TensorRT"
        if entry.word("format") in ("FORMAT_NCHW", "FORMAT_NHWC") and len(dims) != 3:
            yield f"{name!r} has the dims {dims}, but its format needs three"
        for reshape in entry.below("reshape"):
            if _runs(dims) != _runs(shape := _numbers(reshape, "shape")):
                yield f"{name!r} cannot be reshaped from {dims} to {shape}"


def _runs(sizes: list[int]) -> list[int]:
    """How many elements lie before, between and after the free sizes."""
    free = [-1, *(at for at, size in enumerate(sizes) if size == -1), len(sizes)]
    return [math.prod(sizes[start + 1 : stop]) for start, stop in itertools.pairwise(free)]


def _of_warmup(config: Config) -> Iterator[str]:
    inputs = {entry.word("name"): entry for entry in config.top.below("input")}
    for sample in config.top.below("model_warmup"):
        title = f"the model_warmup {sample.word('name')!r}"
        given = {e.word("key"): value for e in sample.below("inputs") for value in e.below("value")}
        if max(_numbers(sample, "batch_size"), default=0) > max(config.max_batch_size, 1):
            yield f"{title} has a batch_size above the max_batch_size"
        if lacking := inputs.keys() - given.keys():
            yield f"{title} lacks the input {some_quoted(sorted(lacking))}"
        for name in sorted(inputs.keys() & given.keys()):
            kind, dims = inputs[name].word("data_type"), _numbers(inputs[name], "dims")
            sizes = _numbers(given[name], "dims")
            fits = len(sizes) == len(dims) and all(
                size > 0 and own in (size, -1) for size, own in zip(sizes, dims, strict=True)
            )
            if given[name].word("data_type") != kind or not fits:
                yield f"{title} does not fit the input {name!r}, which is {kind} {dims}"
