"""A gated recurrent unit over sequences of any length, written with ``sf.scan``.

python examples/recurrent.py DESTINATION
"""

import sys

import numpy as np

import savedflow as sf

FEATURES, UNITS = 3, 8


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


class Recurrent(sf.Module):
    def __init__(self, random: np.random.Generator) -> None:
        def weights(*shape: int) -> sf.Variable:
            return sf.Variable(random.normal(0, shape[0] ** -0.5, shape), "float32")

        self.gates = weights(FEATURES + UNITS, 2 * UNITS)
        self.candidate = weights(FEATURES + UNITS, UNITS)
        self.readout = weights(UNITS)

    def step(self, state, x):
        keep, reset = np.split(sigmoid(np.hstack([x, state]) @ self.gates), 2, axis=1)
        fresh = np.tanh(np.hstack([x, reset * state]) @ self.candidate)
        state = keep * state + (1 - keep) * fresh
        return state, state @ self.readout

    @sf.function(input_signature=[sf.TensorSpec([None, None, FEATURES], "float32")])
    def __call__(self, series):
        start = np.zeros_like(series, shape=(series.shape[0], UNITS))
        state, forecasts = sf.scan(self.step, start, series.swapaxes(0, 1))
        return {"forecasts": forecasts.T, "state": state}


def build() -> Recurrent:
    return Recurrent(np.random.default_rng(0))


if __name__ == "__main__":
    sf.save(build(), sys.argv[1], layout="savedmodel")
    print(sf.load(sys.argv[1])(np.ones((2, 5, FEATURES)))["forecasts"])
