"""The names under which checkpoints hold each initializer."""

import copy
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from savedflow.serializer.collecting import grouped
from savedflow.serializer.errors import TracingError, some
from savedflow.serializer.formats.onnx.templates import TemplateRecord, value_digest


def describe(model: Any, paths: Mapping[str, str]) -> tuple[TemplateRecord, tuple[str, ...]]:
    """The record and its warnings. ``paths`` has each initializer's path in the module."""
    state = state_of(model)
    names = grouped((id(tensor), name) for name, tensor in state.items())
    parameters = dict(model.named_parameters(remove_duplicate=False))
    buffers = dict(model.named_buffers(remove_duplicate=False))
    held = {key: (parameters | buffers).get(path) for key, path in paths.items()}
    weights = {key: names[id(tensor)] for key, tensor in held.items() if id(tensor) in names}
    if lost := [path for key, path in paths.items() if path in parameters and key not in weights]:
        raise TracingError(
            f"The module's state_dict() leaves out or changes {some(lost)}, so no checkpoint could "
            "fill them. Export the module without what alters its state_dict."
        )
    read = {id(tensor) for tensor in held.values()}
    fixed = {
        name: value_digest(tensor.numpy())
        for name, tensor in buffers.items()
        if id(tensor) in read and id(tensor) not in names
    }
    parts = dict(_pretrained_parts(model, ""))
    stored = [_stored_state(state, parts, as_loaded) for as_loaded in (True, False)]
    renamings = [_renaming(state, each) for each in stored]
    record = TemplateRecord(
        weights=weights,
        fixed=fixed,
        unread=[name for name, tensor in (state | buffers).items() if id(tensor) not in read],
        obsolete=sorted(
            pattern
            for part in parts.values()
            for pattern in getattr(part, "_keys_to_ignore_on_load_unexpected", None) or ()
        ),
        renamings=[each for n, each in enumerate(renamings) if each and each not in renamings[:n]],
        rearranged=sorted(
            {name for each in stored for name in state if each.get(name, name) != name}
        ),
    )
    return record, tuple(_warnings(model, renamings[0]))


def _warnings(model: Any, renaming: Mapping[str, str]) -> Iterator[str]:
    if extra := [name for name, value in model.state_dict().items() if not torch.is_tensor(value)]:
        yield (
            f"No checkpoint replaces {some(extra)}, since it is no tensor. If the outputs depend "
            "on it, keep it in a buffer instead, or they will be wrong once it changes."
        )
    if split := [name for name, other in renaming.items() if not other]:
        yield (
            f"save_pretrained stores {some(split)} in another form, which cannot fill this "
            "template. Save with save_original_format=False, or with torch.save."
        )


def state_of(model: Any) -> dict[str, Any]:
    state = model.state_dict(keep_vars=True)
    return {name: value for name, value in state.items() if isinstance(value, torch.Tensor)}


def _pretrained_parts(module: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """The outermost Hugging Face models, with the prefixes of their names."""
    library = sys.modules.get("transformers.modeling_utils")
    if library and isinstance(module, library.PreTrainedModel):
        yield prefix, module
    else:
        for name, child in module.named_children():
            yield from _pretrained_parts(child, f"{prefix}{name}.")


def _stored_state(
    state: Mapping[str, Any], parts: Mapping[str, Any], as_loaded: bool
) -> dict[str, str]:
    """For each name that ``save_pretrained`` writes, the value's own; empty if it is computed.

    A model is written under the names that it was loaded from, or else under its class's.
    """
    stored = {name: name for name in state if not name.startswith(tuple(parts))}
    for prefix, part in parts.items():
        revert = getattr(
            sys.modules["transformers.modeling_utils"], "revert_weight_conversion", None
        )
        own = {
            name.removeprefix(prefix): torch.empty_like(value, device="meta")
            for name, value in state.items()
            if name.startswith(prefix)
        }
        names = {id(value): prefix + name for name, value in own.items()}
        writer = copy.copy(part)
        if not as_loaded:
            vars(writer)["_weight_conversions"] = None
        written = revert(writer, dict(own)) if revert else own  # transformers 4 renames nothing
        stored |= {prefix + name: names.get(id(value), "") for name, value in written.items()}
    return stored


def _renaming(state: Mapping[str, Any], stored: Mapping[str, str]) -> dict[str, str]:
    written = {own: name for name, own in stored.items()}
    return {name: written.get(name, "") for name in state if written.get(name) != name}
