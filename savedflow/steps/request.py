"""What a user asks of a job. Each option is declared once, as a field of its request."""

import dataclasses
import inspect
import os
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from savedflow.serializer.arguments import alternatives, check_fields
from savedflow.serializer.options import Matching, ProgressCallback
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions

Json: TypeAlias = dict[str, Any]

# Annotated[held, given]: a field that takes the second type, and holds the first once it is
# validated. The Any makes type checkers accept what is given.
Place: TypeAlias = Annotated[Location | Any, LocationLike]
OptionalPlace: TypeAlias = Annotated[Location | Any | None, LocationLike | None]


@dataclass(frozen=True, kw_only=True, repr=False)
class Request:
    """
    Args:
        storage_options: fsspec's options for each URL, such as an endpoint or credentials.
    """

    storage_options: StorageOptions | None = None

    def __post_init__(self) -> None:
        """Validates every field, and touches no storage."""
        check_fields(self)
        for field in dataclasses.fields(self):
            if typing.get_origin(field.type) is Annotated:
                held = self._held(getattr(self, field.name), typing.get_args(field.type)[0])
                object.__setattr__(self, field.name, held)

    def _unset_if_empty(self, *names: str) -> None:
        """For callers who write ``metrics=[]``, or ``gates=is_strict and Gates(...)``."""
        for name in names:
            if isinstance(value := getattr(self, name), list | tuple | str | int) and not value:
                object.__setattr__(self, name, None)

    def _held(self, value: Any, annotation: Any) -> Any:
        kinds = [kind for kind, _ in alternatives(annotation) if kind is not Any]
        if Location in kinds and isinstance(value, str | os.PathLike | Location):
            return Location.of(value, self.storage_options)
        if Location in kinds or isinstance(value, tuple(kinds)):
            return value
        return kinds[0]() if value is None else kinds[0](value)

    def passed_to(self, taker: Callable[..., Any]) -> dict[str, Any]:
        """The fields that a step, or another request, takes by keyword."""
        return options_for(taker, vars(self))


def options_for(taker: Callable[..., Any], values: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(taker).parameters.values()
    taken = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}
    return {name: value for name, value in values.items() if name in taken}


@dataclass(frozen=True, kw_only=True, repr=False)
class Reporting(Request):
    """
    Args:
        progress: Called with the bytes done and the total.
    """

    progress: ProgressCallback | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Changing(Request):
    """
    Args:
        durable: On a disk, sync all data before the change becomes visible.
    """

    durable: bool = True


@dataclass(frozen=True, kw_only=True, repr=False)
class Opening(Request):
    """
    Args:
        template: An earlier export. The source is then a checkpoint, whose values go into it.
        matching: Adjusts how those values are found.
        drop_optimizer: Leave out the optimizer's state.
        clear_devices: Remove the devices that ops are pinned to.
        custom_objects: Classes and functions by name, for a Keras file.
    """

    template: OptionalPlace = None
    matching: Annotated[Matching | Any | None, Matching | Json | None] = None
    drop_optimizer: bool = False
    clear_devices: bool = False
    custom_objects: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.matching and self.matching.adapter is not None:
            adapter = Location.of(self.matching.adapter, self.storage_options)
            object.__setattr__(
                self, "matching", dataclasses.replace(self.matching, adapter=adapter)
            )
