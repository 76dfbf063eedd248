"""The adapted vocabularies of a ``.keras`` file, which are tokens joined by line feeds.

Keras reads them back as text, so it splits a token at a carriage return, a form feed or a Unicode
line separator, and drops an empty last one. Every later id then shifts. So Keras is given such
tokens in hexadecimal, and the layers get the real ones afterwards.
"""

import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

from savedflow.frameworks.keras_loading.names import is_object
from savedflow.frameworks.keras_loading.vocabularies import lookups_in, set_tokens
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.checkpoints.contents import (
    VOCABULARY_FILE,
    WeightFile,
    vocabulary_lines,
)
from savedflow.serializer.storage.files import File

_ESCAPE = "savedflow-hexadecimal:"


def check_token_counts(contents: WeightFile, file: File) -> None:
    """A line feed in a token cannot be told from the end of one, but it makes a line too many."""
    layers = list(_adapted_sizes(contents.config))
    sizes = Counter(size for _, size in layers)  # a shared layer may be listed twice
    lines = Counter(
        len(vocabulary_lines(asset.read()))
        for name, asset in contents.assets.items()
        if _is_vocabulary(name) and not _is_repeated(name, contents)
    )
    unexplained = lines - sizes
    for layer, size in layers:
        if lines[size] < sizes[size] and any(count > size for count in unexplained):
            raise UnsupportedError(
                f"The layer {layer!r} of {file.name} has {size} tokens, but its vocabulary has "
                "more lines. So a token holds a line break, which this format cannot keep. Save "
                "the live model with savedflow.save, and use that, or give it as `template`."
            )
    if unexplained:
        warnings.warn(
            f"{file.name} does not say how many tokens some of its vocabularies have. If a token "
            "holds a line break, the ids after it are wrong.",
            stacklevel=1,
        )


def _is_repeated(name: str, contents: WeightFile) -> bool:
    """``TextVectorization`` writes its vocabulary, and so does the lookup layer inside it."""
    outer = name.replace("/_lookup_layer/", "/")
    return outer != name and outer in contents.assets


def _adapted_sizes(value: Any) -> Iterator[tuple[str, int]]:
    if is_object(value) and isinstance(config := value["config"], dict):
        size = config.get("vocabulary_size")
        if "max_tokens" in config and isinstance(size, int) and config.get("vocabulary") is None:
            yield str(config.get("name")), max(size, 1)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _adapted_sizes(item)


def _is_vocabulary(name: str) -> bool:
    return name.rpartition("/")[2] == VOCABULARY_FILE


def escaped_asset(name: str, asset: File) -> bytes:
    """The asset's bytes, as they are unless it is a vocabulary with a token that Keras misreads."""
    data = asset.read()
    if not _is_vocabulary(name):
        return data
    tokens = vocabulary_lines(data)
    return b"\n".join(
        _escaped(token) if _is_misread(token, is_last=0 < at == len(tokens) - 1) else token
        for at, token in enumerate(tokens)
    )


def _is_misread(token: bytes, *, is_last: bool) -> bool:
    text = token.decode(errors="replace")
    return text.splitlines() != [text] if text else is_last


def _escaped(token: bytes) -> bytes:
    return (_ESCAPE + token.hex()).encode()


def unescape_tokens(model: Any) -> None:
    for lookup in lookups_in(model):
        if lookup.vocabulary_dtype != "string" or lookup.input_vocabulary is not None:
            continue
        tokens = list(map(str, lookup.get_vocabulary(include_special_tokens=False)))
        if any(token.startswith(_ESCAPE) for token in tokens):
            weights = lookup.idf_weights.numpy() if lookup.output_mode == "tf_idf" else None
            set_tokens(lookup, list(map(_unescaped, tokens)), weights)


def _unescaped(token: str) -> bytes:
    is_escaped = token.startswith(_ESCAPE)
    return bytes.fromhex(token.removeprefix(_ESCAPE)) if is_escaped else token.encode()
