"""Learned values that a template holds in its graph or assets, where no variable replaces them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats.checkpoints.contents import (
    VOCABULARY_FILE,
    WeightFile,
    vocabulary_lines,
)
from savedflow.serializer.formats.savedmodel.keras_keys import KeyTable, baked_digest
from savedflow.transforms.matching.architecture import Difference, all_layers, plain
from savedflow.transforms.matching.graph_evidence import activation_ops
from savedflow.transforms.matching.naming import split_number
from savedflow.transforms.matching.needs import float_constants, is_floating
from savedflow.transforms.matching.preprocessing import (
    moved_settings,
    tables_in_place,
    unproved_settings,
)
from savedflow.transforms.matching.sides import Side, short_key

STALE = "the template's graph holds another, which a checkpoint cannot replace"

_UNPROVED = "the template's graph holds another, or does not show which layer holds this one"

_ADAPTED = {"summary", "idf_weights"}
_STATISTICS = {"mean", "variance", "adapt_mean", "adapt_variance", *_ADAPTED}
_EPSILONS = {f"{kind}Normalization": ("epsilon",) for kind in ("Batch", "Group", "Layer")}
_SPECIAL_TOKENS = {"", "[UNK]", "-1"}
_SPECIAL_FIELDS = ("mask_token", "oov_token")


def baked_keys(template: Side) -> set[str]:
    """The variables that serving does not read, because the graph holds a copy of them."""
    if template.key_table:
        return {entry.key for entry in template.key_table.variables if entry.baked}
    frozen = (key for key, item in template.variables.items() if item.role == "non-trainable")
    return {
        key
        for key in frozen
        if key in template.tensors
        and key not in template.served
        and (is_statistic(template, key) or is_in_graph(template, key, template))
    }


def is_statistic(side: Side, key: str) -> bool:
    return not _STATISTICS.isdisjoint(_own_names(side, key))


def is_adapted(side: Side, key: str) -> bool:
    """Whether it belongs to a vocabulary."""
    return not _ADAPTED.isdisjoint(_own_names(side, key))


def _own_names(side: Side, key: str) -> list[str]:
    names = (short_key(key), side.full_names.get(key, ""))
    return [split_number(name.rpartition("/")[2])[0] for name in names]


def is_in_graph(side: Side, key: str, template: Side) -> bool:
    """One number alone would be there by chance."""
    value = side.read(key)
    return value.size > 1 and is_floating(value) and template.serving.has_constant(value)


def has_uncompared_vocabulary(source: Side, template: Side) -> bool:
    """Whether the template holds tokens, bins or statistics of which the source shows nothing."""
    file, serving = source.weights, template.serving
    if source.snapshot.graph:
        shown = _vocabularies(source)
    elif file and file.members:
        shown = list(_file_vocabularies(file).values())
    else:
        return bool(
            serving.table_contents
            or any(meta.assets for meta in serving.meta_graphs)
            or (template.key_table and template.key_table.baked)
            or any(node.op == "Bucketize" for node in serving.nodes(serving.signatures))
        )
    special = _special_tokens(file)
    known = {tuple(_comparable(special, tokens)) for tokens in shown}
    return any(tuple(_comparable(special, own)) not in known for own in _vocabularies(template))


def file_differences(file: WeightFile, template: Side) -> Iterator[Difference]:
    """What a ``.keras`` file, or a legacy one with a config, holds beside its weights."""
    layers = list(all_layers(file.config))
    if template.key_table and file.members:
        yield from _recorded_differences(file, layers, template.key_table)
        return
    special, vocabularies = _special_tokens(file), _file_vocabularies(file)
    for layer in layers:
        config = plain(layer["config"])
        is_fused = str(file.metadata.get("keras_version")).startswith("2.")  # into an op
        for field in () if is_fused else _EPSILONS.get(str(layer["class_name"]), ()):
            if not template.layers and not _holds_numbers(template, config.get(field)):
                yield f"{config['name']}.{field}", STALE
    if file.config and not template.layers:
        yield from ((name, _UNPROVED) for name in unproved_settings(file.config, template.serving))
    tables = (
        [_comparable(special, tokens) for tokens in _vocabularies(template)] if vocabularies else []
    )
    places = tables_in_place(file.config, template.serving) if file.config and tables else {}
    for name, tokens in vocabularies.items():
        wanted = _comparable(special, tokens)
        group = file.attributes.get(f"{name.removesuffix('/_lookup_layer')}/vars", {})
        in_place = (
            [_comparable(special, own) for own in _tokens(template.serving.table_contents[at])]
            for at in places.get(str(group.get("name", name)), ())
        )
        alike = [table for table in tables if sorted(table) == sorted(wanted)]
        if wanted not in alike:
            yield f"{name}.vocabulary", STALE
        elif any(table != wanted for table in alike):
            yield f"{name}.vocabulary", "the template has these tokens in several orders"
        elif any(wanted not in own for own in in_place):
            yield f"{name}.vocabulary", _UNPROVED


def _special_tokens(file: WeightFile | None) -> set[str]:
    configs = [layer["config"] for layer in all_layers(file and file.config)]
    return _SPECIAL_TOKENS | {str(c.get(name)) for c in configs for name in _SPECIAL_FIELDS}


def _file_vocabularies(file: WeightFile) -> dict[str, list[str]]:
    """By the group of an adapted layer, and by the name of one that was given its tokens."""
    found = {
        name.removesuffix(f"/{VOCABULARY_FILE}"): list(map(_text, vocabulary_lines(asset.read())))
        for name, asset in file.assets.items()
        if name.endswith(VOCABULARY_FILE)
    }
    for layer in all_layers(file.config):
        config = plain(layer["config"])
        if isinstance(config.get("vocabulary"), list):
            found[config["name"]] = list(map(str, config["vocabulary"]))
    return found


def _holds_numbers(template: Side, value: Any) -> bool:
    if value is None:
        return True
    try:
        numbers = np.array(value, np.float32)
    except (TypeError, ValueError):
        return False
    repeated = (np.resize(numbers, x.size) for x in template.serving.numbers if numbers.size == 1)
    return any(map(template.serving.has_constant, [numbers, *repeated]))


def _recorded_differences(
    file: WeightFile, layers: list[dict[str, Any]], table: KeyTable
) -> Iterator[Difference]:
    """Layers are numbered anew in each process, so a layer's name is looked up by its group."""
    configs = {layer["config"]["name"]: layer["config"] for layer in layers}
    for value in table.baked:
        if value.member:
            member = file.members.get(value.member)
            if not member or baked_digest(member.read()) != value.digest:
                yield f"{value.layer}.{value.member.rpartition('/')[2].partition('.')[0]}", STALE
        elif value.field:
            stored = file.attributes.get(f"{value.group}/vars".lstrip("/"), {})
            config = configs.get(stored.get("name", value.layer))
            if config and baked_digest(config.get(value.field)) != value.digest:
                yield f"{value.layer}.{value.field}", STALE


def model_differences(source: Side, template: Side, *, alike: bool) -> Iterator[Difference]:
    """What a source that is a model holds in its own graph. ``alike``: written in the same way."""
    ours = _vocabularies(template)
    if alike and source.key_table and template.key_table:
        theirs = {(v.group, v.member, v.field, v.digest) for v in source.key_table.baked}
        for value in template.key_table.baked:
            if (value.group, value.member, value.field, value.digest) not in theirs:
                yield f"{value.layer}.{value.field or 'vocabulary'}", STALE
    elif alike:
        remaining = iter(map(_listed, template.serving.table_contents))
        if not all(_listed(table) in remaining for table in source.serving.table_contents):
            yield "graph.vocabularies", STALE
    elif not all(tokens in ours for tokens in _vocabularies(source)):
        yield "graph.vocabularies", STALE
    own = list(map(_lines, _assets(template).values()))
    yield from ((name, STALE) for name, data in _assets(source).items() if _lines(data) not in own)
    shared = [key for key in source.serving.signatures if key in template.serving.signatures]
    if alike and not (source.layers and template.layers):
        small = float_constants(source.serving.nodes(shared))
        large = [
            {side.read(k).tobytes() for k in side.captured_arrays} for side in (source, template)
        ]
        if not all(map(template.serving.has_constant, small)) or large[0] - large[1]:
            yield "graph.constants", STALE
        elif moved_settings(source.serving, template.serving):
            yield "graph.constants", _UNPROVED
        if sorted(activation_ops(source, shared)) != sorted(activation_ops(template, shared)):
            yield "graph.activations", "the checkpoint's graph has other activations"


def _listed(arrays: list[Array]) -> list[Any]:
    return [array.tolist() for array in arrays]


def _assets(side: Side) -> dict[str, bytes]:
    return {n: file.read() for n, file in side.snapshot.files.items() if n.startswith("assets/")}


def _vocabularies(side: Side) -> list[list[str]]:
    """The tokens of each table and asset."""
    found = [_lines(data) for data in _assets(side).values()]
    return found + [tokens for arrays in side.serving.table_contents for tokens in _tokens(arrays)]


def _tokens(arrays: list[Array]) -> Iterator[list[str]]:
    """A table's other column only counts its rows."""
    for array in [a for a in arrays if not _is_count(a)] or arrays:
        yield [_text(t) if isinstance(t, bytes) else str(t) for t in array.ravel().tolist()]


def _is_count(array: Array) -> bool:
    return array.dtype.kind == "i" and bool((np.diff(array.ravel()) == 1).all())


def _lines(data: bytes) -> list[str]:
    """As TensorFlow reads a vocabulary file."""
    return _text(data).replace("\r\n", "\n").removesuffix("\n").split("\n")


def _comparable(special: set[str], tokens: list[str]) -> list[str]:
    """The lines after the special tokens. A Keras file cannot show a line break in a token."""
    lines = "\n".join(tokens).split("\n")
    start = next((at for at, line in enumerate(lines) if line not in special), len(lines))
    return lines[start:]


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
