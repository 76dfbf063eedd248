"""Rewrite the table of which script each character has, from the installed TensorFlow."""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

TABLE = (
    Path(__file__).parents[1] / "savedflow/engine" / "runtime" / "kernels" / "unicode_scripts.json"
)

if __name__ == "__main__":
    scripts = tf.strings.unicode_script(np.arange(sys.maxunicode + 1, dtype=np.int32)).numpy()
    starts = np.flatnonzero(np.diff(scripts, prepend=-1))
    TABLE.write_text(json.dumps([starts.tolist(), scripts[starts].tolist()]) + "\n")
