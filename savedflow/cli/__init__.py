"""The ``savedflow`` command. Each command's module is imported only when it runs."""

import atexit
import contextlib
import ctypes
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from savedflow.cli.terminal import PlainFormatter, fail
from savedflow.serializer.errors import InvalidArgumentError, SavedflowError
from savedflow.serializer.storage.secrets import redact
from savedflow.serializer.version import VERSION

_OBJECTS_PER_COLLECTION = 200_000
_M_ARENA_MAX = -8  # from malloc.h
_COMMANDS = {
    "export": "writing:export",
    "convert": "writing:convert",
    "publish": "publishing:publish",
    "promote": "versions:promote",
    "rollback": "versions:rollback",
    "pin": "versions:pin",
    "unpin": "versions:unpin",
    "sync": "syncing:sync",
    "watch": "unattended:watch",
    "serve": "unattended:serve",
    "show": "showing:show",
    "status": "status:status",
    "verify": "checking:verify",
    "diff": "checking:diff",
    "run": "running:run",
    "clean": "cleaning:clean",
}


def build_app(command: str | None = None) -> App:
    """With a known ``command``, only its module is imported."""
    app = App(
        name="savedflow",
        help="Save, convert, check and publish SavedModels and ONNX models, from checkpoints.",
        version=VERSION,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_none",
        suppress_keyboard_interrupt=False,
        print_error=False,
        exit_on_error=False,
    )
    for order, name in enumerate([command] if command in _COMMANDS else _COMMANDS):
        app.command(resolve_name(f"{__name__}.{_COMMANDS[name]}"), name=name, sort_key=order)
    return app


def _misuse(error: CycloptsError) -> InvalidArgumentError:
    """Stray words are not repeated: they are often the rest of unquoted storage options."""
    error.verbose = False
    stray = isinstance(error, UnusedCliTokensError)
    cause = "There are too many arguments. Quote any that hold a space." if stray else str(error)
    return InvalidArgumentError(f"{redact(cause)} See --help.")


def _tune_memory() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)  # a command mostly makes objects that last
    atexit.register(gc.freeze)
    with contextlib.suppress(AttributeError, TypeError):  # only glibc has it, or needs it
        # Otherwise each thread's arena keeps the buffers that it has freed.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        arguments = sys.argv[1:]
        _tune_memory()
        if logging.lastResort:  # it prints the library's warnings
            logging.lastResort.setFormatter(PlainFormatter())
        if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has few characters
            sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app(arguments[0] if arguments else None)(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes on exit
        sys.exit(141)
    except CycloptsError as error:
        fail(_misuse(error), as_json="--json" in arguments)
    except SavedflowError as error:
        fail(error, as_json="--json" in arguments)
    except KeyboardInterrupt:
        print("savedflow: interrupted. Run the command again to finish.", file=sys.stderr)
        sys.exit(130)
