"""Running the ``savedflow`` command in this process."""

import contextlib
import io
import json
from dataclasses import dataclass

from savedflow.cli import main


@dataclass(frozen=True)
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def savedflow(*arguments, status=0):
    """Fails the test unless the command ends with ``status``."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit:
            code = exit.code or 0
    assert code == status, out.getvalue() + err.getvalue()
    return Finished(code, out.getvalue(), err.getvalue())
