"""The fused LSTM and GRU cells of TF1's ``contrib.rnn``."""

from collections.abc import Sequence

import numpy as np

from savedflow.engine.runtime.kernels.activations import sigmoid
from savedflow.engine.runtime.kernels.operands import count, require_rank, require_shape
from savedflow.engine.runtime.kernels.precision import widened
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_LSTM_OUTPUTS = 7


def _gates(x: Array, h: Array, w: Array, b: Array, number: int) -> list[Array]:
    require_rank(x, 2, "x")
    require_rank(h, 2, "h_prev")
    require_shape(b, (number * h.shape[1],), "the bias")
    require_shape(w, (x.shape[1] + h.shape[1], len(b)), "the weights")
    return np.hsplit(np.hstack([x, h]) @ w + b, number)


def _lstm_step(
    gates: Sequence[Array], cs_prev: Array, peepholes: Sequence[Array], bias: float, clip: float
) -> tuple[Array, ...]:
    """The gates come as input, candidate, forget and output."""
    i, ci, f, o = gates
    require_shape(cs_prev, i.shape, "cs_prev")
    if peepholes:
        i, f = i + cs_prev * peepholes[0], f + cs_prev * peepholes[1]
    i, ci, f = sigmoid(i), np.tanh(ci), sigmoid(f + bias)
    cs = ci * i + cs_prev * f
    if clip > 0:
        cs = cs.clip(-clip, clip)
    o, co = sigmoid(o + cs * peepholes[2] if peepholes else o), np.tanh(cs)
    return i, cs, f, o, ci, co, co * o


@kernel("LSTMBlockCell")
@widened
def _lstm_cell(
    x: Array,
    cs_prev: Array,
    h_prev: Array,
    *weights: Array,
    forget_bias: float,
    cell_clip: float,
    use_peephole: bool,
) -> tuple[Array, ...]:
    w, *peepholes, b = weights
    gates = _gates(x, h_prev, w, b, 4)
    return _lstm_step(gates, cs_prev, peepholes if use_peephole else (), forget_bias, cell_clip)


def _register_sequence(op: str, gate_order: tuple[int, ...]) -> None:
    @kernel(op)
    def run(
        seq_len_max: Array,
        x: Array,
        cs: Array,
        h: Array,
        *weights: Array,
        cell_clip: float,
        use_peephole: bool,
        forget_bias: float = 0.0,
    ) -> tuple[Array, ...]:
        require_rank(x, 3, "x")
        w, *peepholes, b = weights
        results = np.zeros((_LSTM_OUTPUTS, len(x), *h.shape), x.dtype)
        for time in range(count(seq_len_max, "seq_len_max")):
            gates = _gates(x[time], h, w, b, 4)
            results[:, time] = _lstm_step(
                [gates[position] for position in gate_order],
                cs,
                peepholes if use_peephole else (),
                forget_bias,
                cell_clip,
            )
            cs, h = results[1, time], results[-1, time]
        return tuple(results)


_register_sequence("BlockLSTM", (0, 1, 2, 3))
_register_sequence("BlockLSTMV2", (0, 2, 1, 3))


@kernel("GRUBlockCell")
def _gru_cell(
    x: Array, h_prev: Array, w_ru: Array, w_c: Array, b_ru: Array, b_c: Array
) -> tuple[Array, ...]:
    reset, update = map(sigmoid, _gates(x, h_prev, w_ru, b_ru, 2))
    candidate = np.tanh(_gates(x, h_prev * reset, w_c, b_c, 1)[0])
    return reset, update, candidate, update * (h_prev - candidate) + candidate
