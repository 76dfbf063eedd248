"""Running the corpus' own checker."""

import runpy
import subprocess
import sys

_WITHOUT_TENSORFLOW = """
import runpy, sys
sys.modules.update(tensorflow=None, keras=None, tf_keras=None)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def check_corpus(shared, check, *arguments, tensorflow=False):
    prefix = [] if tensorflow else ["-c", _WITHOUT_TENSORFLOW]
    command = [sys.executable, *prefix, shared / "tools/check_corpus.py", check, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def checker(shared):
    """The checker's functions by name."""
    return runpy.run_path(str(shared / "tools/check_corpus.py"))
