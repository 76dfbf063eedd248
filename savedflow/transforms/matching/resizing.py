"""Which variables a match gives another size."""

from collections.abc import Iterator, Mapping

from savedflow.serializer.match_report import Resized
from savedflow.serializer.snapshot import Tensor


def resized(
    before: Mapping[str, Tensor], after: Mapping[str, Tensor], names: Mapping[str, str]
) -> tuple[Resized, ...]:
    """``names`` has the keys to compare."""
    shared = (key for key in names if key in before and key in after)
    found = (Resized(names[key], before[key].shape, after[key].shape) for key in shared)
    return tuple(item for item in found if item.before != item.after)


def losses(variables: tuple[Resized, ...], since: str) -> Iterator[str]:
    """A warning for each that has lost more than half of its rows."""
    for item in variables:
        if item.before and item.after and 2 * (rows := item.after[0]) < item.before[0]:
            share = 100 * (1 - rows / item.before[0])
            yield (
                f"{item.variable!r} has {rows:,} rows, and {item.before[0]:,} in {since}: it has "
                f"lost {share:.4g}% of them. Check that training saw all of its data."
            )
