"""The ``savedflow`` command. Each command's module is imported only when it runs."""

import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from cyclopts import App, Parameter

from savedflow.cli.terminal import fail
from savedflow.serializer.errors import SavedflowError
from savedflow.serializer.version import VERSION

_COMMANDS = {
    "export": "writing:export",
    "convert": "writing:convert",
    "publish": "publishing:publish",
    "rollback": "publishing:rollback",
    "pin": "publishing:pin",
    "unpin": "publishing:unpin",
    "sync": "publishing:sync",
    "watch": "unattended:watch",
    "serve": "unattended:serve",
    "show": "showing:show",
    "verify": "checking:verify",
    "diff": "checking:diff",
    "run": "running:run",
    "clean": "cleaning:clean",
}


def build_app(command: str | None = None) -> App:
    """With a known ``command``, only its module is imported."""
    app = App(
        name="savedflow",
        help="Save, convert, check and publish TensorFlow SavedModels, without TensorFlow.",
        version=VERSION,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_none",
        suppress_keyboard_interrupt=False,
    )
    for order, name in enumerate([command] if command in _COMMANDS else _COMMANDS):
        app.command(resolve_name(f"{__name__}.{_COMMANDS[name]}"), name=name, sort_key=order)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        build_app(arguments[0] if arguments else None)(arguments)
    except SavedflowError as error:
        fail(error, as_json="--json" in arguments)
    except KeyboardInterrupt:
        print("savedflow: interrupted. Run the command again to finish.", file=sys.stderr)
        sys.exit(130)
