"""Publishes the cases that ``make_torch_cases.py`` wrote, where PyTorch cannot be imported.

Usage: python torch_cases.py CASES OUT. Prints what became of each checkpoint in each export.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime


def outcomes(case, out):
    import savedflow as sf

    x = np.load(case / "inputs.npz")["x"]
    for original in sorted((case / "checkpoints").iterdir()):
        if original.name == "orbax":
            continue
        y = np.load(case / f"expected{'_bf16' * (original.name == 'bf16.pt')}.npz")["y"]
        # The transformer's answers in bfloat16 also round a buffer that no checkpoint holds.
        share = 1e-3 if (case.name, original.name) == ("transformer", "bf16.pt") else 1e-5
        out.mkdir()
        checkpoint = out / original.name
        (shutil.copytree if original.is_dir() else shutil.copy)(original, checkpoint)
        for answers in ("unanswered", "answered"):
            if answers == "answered":  # the last row is left out, but compared
                sf.record_answers(checkpoint, x[:2], y[:2])
            for export in ("template", "folded"):
                base = out / answers / export
                try:
                    sf.publish(checkpoint, base, template=case / export, durable=False)
                except sf.SavedflowError as error:
                    outcome = f"refused: {type(error).__name__}"
                else:
                    found = onnxruntime.InferenceSession(base / "1/model.onnx").run(None, {"x": x})
                    is_right = np.abs(found[0] - y).max() < share * np.abs(y).max()
                    outcome = "right" if is_right else "wrong"
                yield case.name, original.name, export, answers, outcome
        shutil.rmtree(out)


if __name__ == "__main__":
    sys.modules["torch"] = None
    cases, out = map(Path, sys.argv[1:])
    print(json.dumps([row for case in sorted(cases.iterdir()) for row in outcomes(case, out)]))
