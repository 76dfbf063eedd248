"""Text functions that work alike on arrays and inside ``sf.function``.

They take ``str`` or ``bytes``, alone or in lists and arrays, and give object arrays of ``bytes``.
"""

from savedflow.engine.tracing.text import (
    hash_bucket,
    join,
    length,
    lower,
    matches,
    read_file,
    replace,
    split,
    strip,
    to_number,
    upper,
)

__all__ = [
    "hash_bucket",
    "join",
    "length",
    "lower",
    "matches",
    "read_file",
    "replace",
    "split",
    "strip",
    "to_number",
    "upper",
]
