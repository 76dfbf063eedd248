"""A job's public call. Its parameters, and their documentation, are its request's fields."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any, ParamSpec, TypeVar

from savedflow.jobs.runner import THREADS, Runner
from savedflow.steps.request import Request

_P = ParamSpec("_P")
_R = TypeVar("_R", bound=Request)
_T = TypeVar("_T")


def call_of(kind: Callable[_P, _R], job: Callable[[Runner, _R], _T], name: str) -> Callable[_P, _T]:
    """The function ``name`` of the job's module, which runs the job on threads."""

    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        return job(THREADS, kind(*args, **kwargs))

    present_as(call, kind, job, f"{job.__module__}.{name}")
    return call


def present_as(
    function: Any, kind: Any, job: Callable[..., Any], path: str, *more: inspect.Parameter
) -> None:
    """Make ``function`` look, to ``help`` and to Prefect, as if it were written out at ``path``."""
    fields = [*inspect.signature(kind).parameters.values(), *more]
    parameters = [field.replace(annotation=_given(field.annotation)) for field in fields]
    returns = job.__annotations__["return"]
    function.__signature__ = inspect.Signature(parameters, return_annotation=returns)
    function.__annotations__ = {p.name: p.annotation for p in parameters} | {"return": returns}
    function.__module__, _, function.__name__ = path.rpartition(".")
    function.__qualname__ = function.__name__
    sections = (inspect.cleandoc(base.__doc__).partition("Args:")[2] for base in kind.__mro__[:-1])
    function.__doc__ = f"{inspect.getdoc(job)}\n\nArgs:{''.join(sections)}"


def _given(annotation: Any) -> Any:
    return (
        typing.get_args(annotation)[1] if typing.get_origin(annotation) is Annotated else annotation
    )
