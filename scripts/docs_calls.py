"""A Griffe extension for what is built at run time: calls, flows, tasks and lazy ``__all__``.

In the source they are only assignments, so signatures and docstrings come from importing them.
"""

import inspect
import logging
import os
import re
from pkgutil import resolve_name

import griffe

BUILDERS = {"call_of", "flow_of", "step_task"}


class BuiltCalls(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for lazy in (pkg, pkg["deployments"], pkg["flows"]):
            lazy.exports = [name for name in imported(lazy.path).__all__ if name != "strings"]

    def on_attribute_instance(self, *, attr, agent, **_):
        if not (isinstance(attr.value, griffe.ExprCall) and str(attr.value.function) in BUILDERS):
            return
        built = imported(attr.path)
        function = getattr(built, "fn", built)  # a flow or a task wraps one
        signature = inspect.signature(function)
        described = griffe.Function(
            attr.name,
            parent=attr.parent,
            parameters=griffe.Parameters(*map(parameter, signature.parameters.values())),
            returns=type_name(signature.return_annotation),
            docstring=griffe.Docstring(
                inspect.getdoc(function) or "",
                parser=agent.docstring_parser,
                parser_options=agent.docstring_options,
            ),
        )
        attr.parent.set_member(attr.name, described)


def imported(path):
    """Prefect parses flows' docstrings with Griffe too, and its warnings would fail the build."""
    os.environ["DO_NOT_TRACK"] = "1"
    logging.disable(logging.WARNING)
    try:
        return resolve_name(path)
    finally:
        logging.disable(logging.NOTSET)


def parameter(given):
    return griffe.Parameter(
        given.name,
        annotation=type_name(given.annotation),
        kind=griffe.ParameterKind(given.kind.description),
        default=None if given.default is given.empty else repr(given.default),
    )


def type_name(annotation):
    """As the source would spell it, without its modules' names."""
    return re.sub(r"\b(\w+\.)+(?=\w)", "", inspect.formatannotation(annotation))
