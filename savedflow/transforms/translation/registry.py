"""The table of rules.

A rule takes a ``Builder``, then its op's inputs by position and its attributes by keyword, as a
kernel does. It returns what the kernel would, as values; the engine casts them to the op's types.
What it cannot translate exactly, it refuses with ``UntranslatableError``.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from savedflow.engine.runtime.registry import import_families, keywords_of

_F = TypeVar("_F", bound=Callable[..., Any])
_FAMILIES = "savedflow.transforms.translation.rules"


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    keywords: tuple[str, ...]
    differs: str
    picky: bool = False


_rules: dict[str, Rule] = {}


def rule(*ops: str, differs: str = "", picky: bool = False) -> Callable[[_F], _F]:
    """Register the rule of ``ops``. ``differs`` tells the manual where TensorFlow's answer does.

    A ``picky`` rule refuses nodes for their attributes alone. It is tried even on the result of a
    refused node, so that both are listed at once.
    """

    def register(function: _F) -> _F:
        _rules.update(dict.fromkeys(ops, Rule(function, keywords_of(function), differs, picky)))
        return function

    return register


@functools.cache
def rules() -> Mapping[str, Rule]:
    import_families(_FAMILIES)
    return _rules
