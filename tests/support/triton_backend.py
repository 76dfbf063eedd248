"""Stands in for Triton's ONNX backend, which its wheel lacks. It runs in the Python backend.

Like the real one, it refuses to load a version whose tensors are not as the configuration says.
"""

import json
from pathlib import Path

import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments):
        config = json.loads(arguments["model_config"])
        folder = Path(arguments["model_repository"])
        self.session = onnxruntime.InferenceSession(
            folder / arguments["model_version"] / "model.onnx"
        )
        own = {"input": self.session.get_inputs(), "output": self.session.get_outputs()}
        for side, tensors in own.items():
            found = {t.name: [n if isinstance(n, int) else -1 for n in t.shape] for t in tensors}
            declared = {
                entry["name"]: [-1] * bool(config["max_batch_size"])
                + (entry["reshape"]["shape"] if "reshape" in entry else entry["dims"])
                for entry in config[side]
            }
            if found != declared:
                raise ValueError(f"The model has {found}, and its configuration {declared}.")

    def execute(self, requests):
        return [self._answer(request) for request in requests]

    def _answer(self, request):
        feeds = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        names = [output.name for output in self.session.get_outputs()]
        return triton.InferenceResponse([*map(triton.Tensor, names, self.session.run(None, feeds))])
