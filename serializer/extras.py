"""Optional dependencies."""

import importlib
from types import ModuleType

from savedflow.serializer.errors import MissingExtraError


def missing_extra(extra: str, purpose: str) -> MissingExtraError:
    return MissingExtraError(
        f"{purpose} needs savedflow's {extra!r} extra. In a clone of savedflow, "
        f'run: pip install ".[{extra}]"'
    )


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import ``module``, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(extra, purpose) from error
