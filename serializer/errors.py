"""Every error that savedflow raises, and the wording that their messages share.

Each takes one message, so all of them survive pickling.
"""

from collections.abc import Iterable


class SavedflowError(Exception):
    """Root of every error that savedflow raises."""


class InvalidArgumentError(SavedflowError, ValueError):
    """The caller asked for something that cannot be done as asked."""


class MissingExtraError(SavedflowError, ImportError):
    """An optional dependency is not installed."""


class CorruptModelError(SavedflowError):
    """A file is damaged, missing from its model, or claims something impossible."""


class UnsupportedError(SavedflowError):
    """The input is valid, but needs a format version, op or feature that savedflow lacks."""


class NotAModelError(SavedflowError):
    """The location holds something other than what the call needs."""


class UnfinishedModelError(NotAModelError):
    """A save to this location has started and has not been committed."""


class DestinationExistsError(SavedflowError):
    """The destination holds something that this call may not replace."""


class ConflictError(SavedflowError):
    """Someone else changed the source or the destination while it was in use."""


class MismatchError(SavedflowError):
    """A checkpoint does not give a template exactly the values that it needs."""


class TracingError(SavedflowError):
    """A live model or function cannot be turned into a graph."""


class NotANumberError(TracingError, TypeError):
    """A traced value was asked for its number. NumPy probes for sizes by catching TypeError."""


class ExecutionError(SavedflowError):
    """An op failed while a model was running."""


class StorageError(SavedflowError):
    """The storage refused or failed an operation."""


class NotFoundError(StorageError):
    """Nothing exists at the location."""


class AccessDeniedError(StorageError):
    """The storage refused the credentials, or the permissions forbid the operation."""


class TransientStorageError(StorageError):
    """The storage failed in a way that another attempt may not."""


class ServerError(SavedflowError):
    """The Prefect server or the Dask cluster cannot be reached."""


def corrupt_graph(fault: str) -> CorruptModelError:
    return CorruptModelError(f"{fault}. Export the model again.")


def some(names: Iterable[str], most: int = 5) -> str:
    """For a message: the first few, and how many are left out."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if listed[most:] else "")


def some_quoted(names: Iterable[str], most: int = 5) -> str:
    return some(map(repr, names), most)
