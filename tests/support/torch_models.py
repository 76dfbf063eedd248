"""Small PyTorch modules, and their answers beside those of plain onnxruntime."""

import copy

import numpy as np
import onnxruntime
import torch
from torch import nn

IDS = torch.tensor([[1, 5, 2, 7], [3, 3, 9, 0], [8, 4, 6, 1]])


class Tagger(nn.Module):
    """Has all that an exporter loses: a tie, a batch norm, a transient buffer, an unused layer."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(10, 12)
        self.conv, self.norm = nn.Conv1d(4, 4, 1, bias=False), nn.BatchNorm1d(4)
        self.mix, self.head, self.spare = nn.Linear(12, 12), nn.Linear(12, 10), nn.Linear(12, 9)
        self.head.weight = self.embed.weight
        self.drop = nn.Dropout()
        self.register_buffer("position", torch.arange(48.0).reshape(4, 12).sin(), persistent=False)

    def forward(self, ids):
        mixed = self.norm(self.conv(self.embed(ids) + self.position))
        return self.head(self.drop(self.mix(mixed).tanh()))


def trained(model, seed=1):
    """A copy in which no two values are equal."""
    model, generator = copy.deepcopy(model).eval(), torch.Generator().manual_seed(seed)
    for value in model.state_dict().values():
        if value.is_floating_point():
            value += 0.2 * torch.rand(value.shape, generator=generator)
    return model


def served(folder, *inputs):
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    names = (each.name for each in session.get_inputs())
    return session.run(None, {name: x.numpy() for name, x in zip(names, inputs, strict=True)})[0]


def assert_serves(folder, model, x=IDS):
    with torch.no_grad():
        np.testing.assert_allclose(served(folder, x), model(x), rtol=1e-4, atol=1e-5)
