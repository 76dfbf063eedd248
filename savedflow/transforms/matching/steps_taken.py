"""How far training had come when a checkpoint was written."""

import re

from savedflow.transforms.matching.sides import Values, short_key

# The training loop's own count comes before the optimizer's.
_STEPS = (
    re.compile(r"(^|/)_?(global_|train_)?step$"),
    re.compile(r"(^|/)_?(iterations?|iter)(:0)?$|^optimizer/vars/0$"),
)


def training_step(source: Values) -> int | None:
    """``None`` also if the checkpoint has several counts that disagree."""
    if source.weights and source.weights.step is not None:
        return source.weights.step
    counts = [k for k, t in source.tensors.items() if not t.shape and t.dtype.numpy.kind in "iu"]
    for pattern in _STEPS:
        named = (k for k in counts if any(map(pattern.search, (short_key(k), source.names[k]))))
        if steps := {int(source.read(key)) for key in named}:
            return steps.pop() if len(steps) == 1 else None
    return None
