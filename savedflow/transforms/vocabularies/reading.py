"""The vocabularies that a checkpoint offers, wherever its kind keeps them."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import MismatchError
from savedflow.serializer.formats.checkpoints.contents import (
    VOCABULARY_FILE,
    WeightFile,
    vocabulary_lines,
)
from savedflow.serializer.formats.checkpoints.vocabularies import Vocabulary, read_vocabularies
from savedflow.serializer.formats.savedmodel.checkpoint_graph import TABLE_PARTS
from savedflow.transforms.matching.architecture import class_of, held_layers, model_layers, plain
from savedflow.transforms.matching.keras_files import below
from savedflow.transforms.matching.preprocessing import LOOKUPS
from savedflow.transforms.matching.sides import Side
from savedflow.transforms.vocabularies.flow import Flow
from savedflow.transforms.vocabularies.sites import Site, find_sites

Chain = tuple[str, ...]


def offered_by(source: Side, sites: list[Site]) -> tuple[list[Vocabulary], set[str]]:
    """Also the keys of the tensors that hold them, which are no weights."""
    file = source.weights
    if source.snapshot.graph:
        flow = Flow(source)
        own = find_sites(flow)
        inputs = (value for site in own if site.fill for value in site.fill.inputs)
        origins = {origin for value in inputs for origin in flow.origins(value)}
        return [site.vocabulary for site in own], {flow.keys[x] for x in origins & flow.keys.keys()}
    if file and file.vocabularies:
        return read_vocabularies(file.vocabularies), set()
    if file and file.config:
        return list(_of_keras_file(source, file)), set()
    named = [found for site in sites if (found := _of_arrays(source, site.vocabulary.path))]
    return [vocabulary for vocabulary, _ in named], {key for _, keys in named for key in keys}


def _of_arrays(source: Side, path: str) -> tuple[Vocabulary, list[str]] | None:
    """Under the table's own name: its tokens in order, or else its keys and its values."""
    for name in (path, path.replace("/", ".")):
        for keys in ([name], [name + part for part in TABLE_PARTS]):
            if all(key in source.tensors for key in keys):
                tokens, *values = map(source.read, keys)
                ids = values[0] if values else np.arange(tokens.size)
                return Vocabulary(tuple(path.split("/")), tokens, ids, path=path), keys
    return None


def _of_keras_file(source: Side, file: WeightFile) -> Iterator[Vocabulary]:
    """An adapted layer's tokens are an asset. Those that a layer was given are in its config."""
    assets = {
        name.removesuffix(f"/{VOCABULARY_FILE}"): asset
        for name, asset in file.assets.items()
        if name.endswith(f"/{VOCABULARY_FILE}") and "/_lookup_layer/" not in name
    }
    named = {_name(file, group.removesuffix("/vars")): group for group in file.attributes}

    def weights(group: str, name: str) -> Array | None:
        key = below(group, "vars", name)
        return source.read(key) if key in source.tensors else None

    for chain, group, layer in _layers(file.config or {}, (), ""):
        kind, config = class_of(layer), layer["config"]
        group = group or named.get(chain[-1], "").removesuffix("/vars")
        if kind == "Discretization":
            boundaries = plain(config.get("bin_boundaries"))
            if boundaries is None and (summary := weights(group, "0")) is not None:
                boundaries = _quantiles(summary, config["num_bins"])
            if boundaries is not None:
                yield Vocabulary.of_bins(chain, np.array(boundaries, float))
        elif kind in LOOKUPS:
            asset, given = assets.pop(group, None), config.get("vocabulary")
            tokens = vocabulary_lines(asset.read()) if asset else plain(given)
            if isinstance(tokens, list):
                yield _of_config(chain, kind, config, tokens, weights(group, "idf_weights"))
    for group, asset in assets.items():  # of a subclassed model, whose config shows no layers
        lines = np.array(vocabulary_lines(asset.read()), object)
        yield Vocabulary(
            (_name(file, group) or group.rpartition("/")[2],),
            lines,
            np.arange(len(lines)),
            path=group,
            idf_weights=weights(group, "idf_weights"),
            is_listing=True,
        )


def _name(file: WeightFile, group: str) -> str:
    return str(file.attributes.get(below(group, "vars"), {}).get("name", ""))


def _layers(
    model: dict[str, Any], chain: Chain, group: str | None
) -> Iterator[tuple[Chain, str | None, dict[str, Any]]]:
    """Each layer, with its group in the file if the config shows that."""
    seen: Counter[str] = Counter()
    listed = model_layers(model)
    for layer in listed or held_layers(model.get("config")):
        if "name" not in layer["config"]:
            continue
        kind = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", class_of(layer)).lower()
        own = f"layers/{kind}_{seen[kind]}".removesuffix("_0")
        seen[kind] += 1
        inner = (*chain, str(layer["config"]["name"]))
        place = below(group, own) if listed and group is not None else None
        yield inner, place, layer
        yield from _layers(layer, inner, place)


def _of_config(
    chain: Chain, kind: str, config: dict[str, Any], listed: list[Any], idf: Array | None
) -> Vocabulary:
    """``listed`` may begin with the mask and the tokens that stand for unknown ones."""
    is_text = kind == "TextVectorization"
    mask = "" if is_text else config.get("mask_token")
    special = [mask] * (mask is not None and config.get("output_mode") == "int")
    special += [config.get("oov_token", "[UNK]")] * config.get("num_oov_indices", 1)
    tokens = [token if isinstance(token, bytes) else str(token).encode() for token in listed]
    if tokens[: len(special)] == [str(token).encode() for token in special]:
        del tokens[: len(special)]
    size = len(special) + len(tokens)
    if config.get("vocabulary_size") not in (None, size):
        raise MismatchError(
            f"The layer {'/'.join(chain)!r} has {config['vocabulary_size']} tokens, but the file "
            f"lists {size}. A Keras file cannot keep a token with a line break.\nWrite the "
            "checkpoint with savedflow's callback, UploadCheckpoint."
        )
    return Vocabulary(
        chain,
        as_tokens(np.array(tokens, object), np.dtype(np.int64 if "Integer" in kind else object)),
        np.arange(len(special), size),
        invert=bool(config.get("invert")),
        idf_weights=_given_idf_weights(config, size) if idf is None else idf,
        max_tokens=config.get("max_tokens"),
        padded=bool(config.get("pad_to_max_tokens")),
    )


def _given_idf_weights(config: dict[str, Any], size: int) -> Array | None:
    """Keras gives unknown tokens the mean of the others, and the padding zeros."""
    if not (given := plain(config.get("idf_weights"))):
        return None
    width = config.get("pad_to_max_tokens") and config.get("max_tokens")
    unknown, padding = [np.mean(given)] * (size - len(given)), [0] * ((width or size) - size)
    return np.array([*unknown, *given, *padding], np.float32)


def as_tokens(lines: Array, dtype: np.dtype[Any]) -> Array:
    """Lines that are no numbers stay text, which then does not fit a table of numbers."""
    try:
        return lines.astype(dtype)
    except (ValueError, OverflowError):
        return lines


def _quantiles(summary: Array, bins: int) -> Array:
    """tf-keras stores a histogram of what it was adapted on, and works out the boundaries."""
    (values, weights), share = summary, 1.0 / bins
    if len(values) * share >= 1:
        totals = weights.cumsum()
        values = np.interp(share + np.arange(0.0, 1.0, share), totals / totals[-1], values)
    return np.asarray(values[:-1], np.float32)
