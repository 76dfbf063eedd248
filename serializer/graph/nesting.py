"""Nested lists, tuples and dicts, taken apart and put together in ``tf.nest``'s order."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.graph.specs import CompositeSpec
from savedflow.serializer.graph.tensors import RaggedTensor, SparseTensor

Path = tuple[Any, ...]


def _children(node: Any, expand: bool) -> list[tuple[Any, Any]] | None:
    """The keys and children of ``node`` in order, or ``None`` for a leaf."""
    if isinstance(node, Mapping):
        try:
            return [(key, node[key]) for key in sorted(node)]
        except TypeError:
            raise InvalidArgumentError(
                f"The keys {list(node)} cannot be sorted. Use strings as keys."
            ) from None
    if isinstance(node, list | tuple):
        return list(zip(getattr(node, "_fields", range(len(node))), node, strict=True))
    if expand and isinstance(node, SparseTensor):
        return list(vars(node).items())
    if expand and isinstance(node, RaggedTensor):
        splits = []
        while isinstance(node, RaggedTensor):
            splits.append(node.row_splits)
            node = node.values
        return list(enumerate([node, *splits]))
    if expand and isinstance(node, CompositeSpec):
        return list(enumerate(node.components))
    return None


def _rebuild(node: Any, items: dict[Any, Any]) -> Any:
    values = list(items.values())
    if isinstance(node, Mapping):
        return {key: items[key] for key in node}
    if isinstance(node, CompositeSpec):
        return node.assemble(values)
    if isinstance(node, RaggedTensor):
        return RaggedTensor.from_components(values)
    if isinstance(node, SparseTensor) or hasattr(node, "_fields"):
        return type(node)(*values)
    return tuple(values) if isinstance(node, tuple) else values


def leaves(structure: Any, *, expand: bool = True, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each leaf with the keys that lead to it. ``None`` is a leaf.

    With ``expand``, sparse and ragged tensors and their specs give their dense components.
    """
    children = _children(structure, expand)
    if children is None:
        yield path, structure
    for key, child in children or ():
        yield from leaves(child, expand=expand, path=(*path, key))


def flatten(structure: Any, *, expand: bool = True) -> list[Any]:
    return [leaf for _, leaf in leaves(structure, expand=expand)]


def map_leaves(change: Callable[[Any], Any], structure: Any, *, expand: bool = True) -> Any:
    """``structure`` with each leaf changed, in order. An expanded spec becomes a value."""
    children = _children(structure, expand)
    if children is None:
        return change(structure)
    return _rebuild(
        structure, {key: map_leaves(change, child, expand=expand) for key, child in children}
    )


def pack(structure: Any, flat: Iterable[Any], *, expand: bool = True) -> Any:
    """The inverse of ``flatten``: ``structure`` with the items of ``flat`` as its leaves."""
    items, count = list(flat), len(flatten(structure, expand=expand))
    if len(items) != count:
        raise InvalidArgumentError(f"Expected {count} values to pack, but got {len(items)}.")
    remaining = iter(items)
    return map_leaves(lambda _: next(remaining), structure, expand=expand)
