"""What preprocessing layers learnt from ``adapt``, which they need before they can be built."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_loading.saved import Json, RevivalError, SavedLayer, distinct

LOOKUPS = keras.layers.StringLookup | keras.layers.IntegerLookup
_TOKEN_TYPES = {"StringLookup": "string", "IntegerLookup": "int64"}
_SAMPLE_TOKENS = 12


def without_vocabulary(config: Json) -> Json:
    """The saved table is the truth; a config has at best a copy, at worst a path."""
    if "vocabulary" not in config and "has_input_vocabulary" not in config:
        return config
    if "max_tokens" not in config and "max_values" not in config:
        return config  # some other layer's idea of a vocabulary
    stale = ("vocabulary", "idf_weights", "has_input_vocabulary", "vocabulary_size")
    return {key: value for key, value in config.items() if key not in stale}


def lookups_in(layer: Any) -> Iterator[Any]:
    if isinstance(layer, LOOKUPS):
        yield layer
    for inner in keras_internals.held_layers(layer):
        yield from lookups_in(inner)


def restore_adapted(layer: Any, saved: SavedLayer) -> None:
    if isinstance(layer, keras.layers.Discretization) and saved.keras2 and saved.weights:
        layer.summary = saved.weights[0].numpy()
        layer.finalize_state()
    tables = [inner for inner in saved.descendants() if inner.table is not None]
    lookups = distinct(lookups_in(layer))
    if len(lookups) == len(tables):
        for lookup, source in zip(lookups, tables, strict=True):
            _restore_vocabulary(lookup, source)
    elif lookups and tables:
        raise RevivalError(f"it has {len(lookups)} vocabularies, but {len(tables)} were saved")


def _export(table: Any, token_type: str, invert: bool) -> list[Any]:
    """The tokens and their indices."""
    order = slice(None, None, -1 if invert else 1)
    key_type, value_type = [token_type, "int64"][order]
    exported = tf.raw_ops.LookupTableExportV2(
        table_handle=table.resource_handle, Tkeys=key_type, Tvalues=value_type
    )
    return [part.numpy() for part in exported][order]


def some_tokens(root: SavedLayer) -> list[Any]:
    """The first few of each vocabulary, for sample inputs that are not all unknown."""
    found = []
    for saved in root.descendants():
        token_type = _TOKEN_TYPES.get(saved.class_name)
        if token_type and saved.table is not None and not saved.config.get("invert"):
            with contextlib.suppress(tf.errors.OpError):  # never adapted, or of another type
                tokens, indices = _export(saved.table, token_type, invert=False)
                found += tokens[np.argsort(indices)[:_SAMPLE_TOKENS]].tolist()
    return found


def _restore_vocabulary(lookup: Any, saved: SavedLayer) -> None:
    tokens, indices = _export(saved.table, lookup.vocabulary_dtype, lookup.invert)
    start = keras_internals.first_token_index(lookup)
    tokens = tokens[np.argsort(indices)][np.sort(indices) >= start]
    if len(tokens):
        is_weighted = lookup.output_mode == "tf_idf"
        set_tokens(lookup, tokens, saved.node.idf_weights.numpy() if is_weighted else None)


def set_tokens(lookup: Any, tokens: Any, idf_weights: Any) -> None:
    """``tokens`` are those after the special ones, and ``idf_weights`` those of all."""
    if lookup.vocabulary_dtype == "string":
        # NumPy's own string types drop trailing zero bytes.
        tokens = np.array([_text(token) for token in tokens], dtype=object)
    if idf_weights is None:
        lookup.set_vocabulary(tokens)
        return
    start = keras_internals.first_token_index(lookup)
    lookup.set_vocabulary(tokens, idf_weights[start : start + len(tokens)])
    lookup.load_own_variables({"idf_weights": idf_weights})  # with the weight of unknown tokens


def _text(token: bytes) -> str | bytes:
    try:
        return token.decode()
    except UnicodeDecodeError:
        return token


def move_vocabularies_into_configs(model: Any) -> None:
    """A ``.keras`` file otherwise keeps them as lines of text, which not every token survives."""
    for lookup in lookups_in(model):
        if lookup.input_vocabulary is None and lookup.lookup_table.size():
            tokens = lookup.get_vocabulary()
            lookup.input_vocabulary = np.array(tokens, dtype=object)
            if lookup.output_mode == "tf_idf":
                lookup.input_idf_weights = lookup.idf_weights.numpy()[: len(tokens)]
