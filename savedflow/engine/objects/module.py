"""``Module``, and the rules for what is reachable from one."""

import contextlib
import dataclasses
import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any

from savedflow.engine.objects.asset import Asset
from savedflow.engine.objects.functions import LoadedFunction
from savedflow.engine.objects.protocol import saver_for
from savedflow.engine.objects.saveables import Saveable
from savedflow.engine.objects.signatures import LoadedSignature, Signatures
from savedflow.engine.objects.variable import Variable
from savedflow.engine.tracing import attributes
from savedflow.engine.tracing.blame import refusal
from savedflow.engine.tracing.builder import is_tracing
from savedflow.engine.tracing.functions import TracedFunction
from savedflow.serializer.collecting import reachable
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.savedmodel.object_graph import GENERIC, UserObject

FUNCTIONS = (TracedFunction, LoadedFunction, LoadedSignature)
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})


class _Variables:
    """Unlike a property, this gives way to an attribute of its name, as Keras models have."""

    def __init__(self, *, trainable: bool) -> None:
        self._trainable = trainable

    def __get__(self, module: object, owner: type | None = None) -> list[Variable]:
        found = dict.fromkeys(obj for _, _, obj in links(module) if isinstance(obj, Variable))
        return [variable for variable in found if variable.trainable or not self._trainable]


class Module:
    """The base class of models. Saving keeps what its attributes lead to.

    That is variables, assets, tables, traced functions and other modules, directly or through
    lists, tuples, dicts and dataclasses. Subclasses need not call ``__init__``.
    """

    variables = _Variables(trainable=False)
    trainable_variables = _Variables(trainable=True)

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if is_tracing():
            attributes.note_read(self, name, value)
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        held = vars(self).get(name)
        if isinstance(held, Variable) and value is not held and is_tracing():
            raise refusal(
                f"Replacing the variable {name!r} would not be part of the saved function. "
                f"Write self.{name}.assign(...) instead."
            )
        if is_tracing():
            attributes.note_write(self, name, value)
        super().__setattr__(name, value)


@dataclasses.dataclass
class Revived:
    """What a loaded object keeps besides its attributes, so that it can be saved again.

    Attributes:
        slots: An optimizer's variables, each with the variable it is for and its name.
        saveables: State that is not in variables, such as a mutable table's entries.
        stored: On a model's root, the ``StoredModel`` that it came from.
    """

    kind: UserObject = dataclasses.field(default_factory=lambda: UserObject(GENERIC))
    is_optimizer: bool = False
    slots: list[tuple[Variable, str, Variable]] = dataclasses.field(default_factory=list)
    saveables: list[Saveable] = dataclasses.field(default_factory=list)
    stored: Any = None


class LoadedObject(Module):
    """An object as it loads without a reviver. Its children are its attributes."""

    __slots__ = ("revived",)  # outside ``vars``, where a child may have any name

    def __init__(self, revived: Revived | None = None) -> None:
        self.revived = revived or Revived()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.saved_identifier!r}>"

    @property
    def saved_identifier(self) -> str:
        return self.revived.kind.identifier

    @property
    def saved_metadata(self) -> Any:
        """What the object's saver recorded, parsed if it is JSON."""
        text = self.revived.kind.metadata
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text)
        return text or None

    def get_slot_names(self) -> list[str]:
        return sorted({name for _, name, _ in self.revived.slots})

    def get_slot(self, variable: Variable, name: str) -> Variable:
        """The variable that this optimizer keeps for ``variable``, such as Adam's ``m``."""
        for owner, slot_name, slot in self.revived.slots:
            if owner is variable and slot_name == name:
                return slot
        raise InvalidArgumentError(
            f"This object has no slot {name!r} for {variable!r}. "
            f"Its slots are named: {', '.join(self.get_slot_names()) or 'nothing'}."
        )


class CallableObject(LoadedObject):
    """Python looks ``__call__`` up on the class, where a saved function cannot be."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


def is_object(value: object) -> bool:
    """Whether ``value`` is saved for its own sake, and not only for what it holds."""
    return (
        isinstance(value, (Module, Variable, Asset, Signatures, *FUNCTIONS))
        or saver_for(type(value)) is not None
    )


def _is_container(value: object) -> bool:
    return isinstance(value, list | tuple | Mapping) or (
        dataclasses.is_dataclass(value) and not isinstance(value, type)
    )


def is_tracked(value: object) -> bool:
    """Whether ``value`` is an object, an empty container, or one that leads to an object."""
    if isinstance(value, list | dict) and not value:
        return True
    return any(map(is_object, reachable([value], _contents, id)))


def _contents(value: object) -> list[Any]:
    items = _items(value).values() if _is_container(value) else ()
    return [item for item in items if type(item) not in _PLAIN]


def _items(obj: Any) -> Mapping[Any, Any]:
    if isinstance(obj, Mapping) and not isinstance(obj, Module):
        return obj
    if isinstance(obj, list | tuple) and not isinstance(obj, Module):
        named = zip(getattr(obj, "_fields", ()), obj, strict=False)
        return {str(place): item for place, item in enumerate(obj)} | dict(named)
    if isinstance(obj, (Variable, Asset, *FUNCTIONS)):
        return {}
    attributes = dict(getattr(obj, "__dict__", {}))
    for cls in type(obj).__mro__[:-1]:
        for name, member in vars(cls).items():
            in_slot = inspect.ismemberdescriptor(member) and cls is not LoadedObject
            is_method = isinstance(getattr(member, "__func__", member), TracedFunction)
            if (in_slot or is_method or is_object(member)) and hasattr(obj, name):
                attributes.setdefault(name, getattr(obj, name))
    return attributes


def children(obj: object) -> dict[Any, Any]:
    """What ``obj`` holds directly that is tracked, by name. Traced methods count."""
    items = _items(obj).items()
    return {name: item for name, item in items if type(item) not in _PLAIN and is_tracked(item)}


def links(root: object) -> Iterator[tuple[Any, Any, Any]]:
    """Each parent, name and child below ``root``, breadth first."""
    queue, seen = [root], {id(root)}
    for parent in queue:
        for name, child in children(parent).items():
            yield parent, name, child
            if id(child) not in seen:
                seen.add(id(child))
                queue.append(child)
