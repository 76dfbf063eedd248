"""The vocabularies of a live Keras 3 or tf-keras model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from savedflow.frameworks import keras_internals
from savedflow.serializer.formats.checkpoints.vocabularies import Vocabulary


def vocabularies(model: Any) -> list[Vocabulary]:
    """Without those of layers that have not been adapted yet."""
    found = (read_vocabulary(layer, chain) for chain, layer in layers_with_vocabularies(model))
    return [vocabulary for vocabulary in found if len(vocabulary.tokens)]


def layers_with_vocabularies(model: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each with the names of the layers around it. For a TextVectorization, the lookup in it."""
    pending: list[tuple[tuple[str, ...], Any]] = [((), model)]
    seen = set()
    for chain, layer in pending:
        if id(layer) not in seen:
            seen.add(id(layer))
            kinds = {cls.__name__ for cls in type(layer).__mro__ if "keras" in cls.__module__}
            if "TextVectorization" in kinds:
                yield chain, keras_internals.inner_lookup(layer)
            elif kinds & {"IndexLookup", "Discretization"}:
                yield chain, layer
            else:
                inner = keras_internals.flatten_layers(layer, False, False)  # only its own
                pending += [((*chain, each.name), each) for each in inner]


def read_vocabulary(layer: Any, chain: tuple[str, ...]) -> Vocabulary:
    """From the table itself: ``get_vocabulary`` alters or refuses what is not UTF-8."""
    if not hasattr(layer, "lookup_table"):
        boundaries = () if layer.bin_boundaries is None else list(layer.bin_boundaries)
        return Vocabulary.of_bins(chain, np.array(boundaries, float))
    columns = [column.numpy() for column in layer.lookup_table.export()]
    tokens, ids = columns[::-1] if layer.invert else columns
    order = np.argsort(ids)
    idf_weights = getattr(layer, "idf_weights_const", None)
    return Vocabulary(
        chain,
        tokens[order],
        ids[order],
        invert=bool(layer.invert),
        idf_weights=None if idf_weights is None else np.asarray(idf_weights),
        max_tokens=layer.max_tokens and int(layer.max_tokens),
        padded=bool(layer.pad_to_max_tokens),
    )
