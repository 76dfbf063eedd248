import numpy as np
import pytest

from savedflow.engine.runtime import registry
from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Node
from savedflow.serializer.graph.ops import stock_signature
from support.oracle import (
    assert_same,
    check_all,
    parametrize_by_op,
    row,
    run_ours,
    run_theirs,
)
from support.tensors import INF, NAN, i32, i64, of, sample

KEYED = {
    "key": of([2**63 + 5], "uint64"),
    "counter": of([2**64 - 2, 7], "uint64"),
    "alg": np.int32(1),
}
FLOATS = (DType.float16, DType.bfloat16, DType.float32, DType.float64)


def _rows():
    # Eager TensorFlow keeps a seeded kernel and its stream, so each row has a seed of its own.
    seeds = ({"seed": 87654321, "seed2": number} for number in range(1000))
    for shape in (i32(), i64(0, 2), i32(3, 37)):
        for dtype in FLOATS:
            for op in (
                "StatelessRandomUniform",
                "StatelessRandomNormal",
                "StatelessTruncatedNormal",
            ):
                yield row(op, shape=shape, seed=i32(-3, 4), dtype=dtype)
                yield row(f"{op}V2", shape=shape, **KEYED, dtype=dtype)
            for op in ("RandomUniform", "RandomStandardNormal", "TruncatedNormal"):
                yield row(op, shape=shape, dtype=dtype, **next(seeds))
        for dtype in ("int32", "int64"):
            for low, high in ((-3, 10), (np.iinfo(dtype).min, np.iinfo(dtype).max)):
                span = {"shape": shape, "minval": of(low, dtype), "maxval": of(high, dtype)}
                yield row("StatelessRandomUniformInt", seed=i64(1, 2), **span)
                yield row("StatelessRandomUniformIntV2", **KEYED, **span)
                yield row("RandomUniformInt", **span, **next(seeds))
        for dtype in (DType.int32, DType.uint32, DType.int64, DType.uint64):
            yield row("StatelessRandomUniformFullInt", shape=shape, seed=i64(1, 2), dtype=dtype)
            yield row("StatelessRandomUniformFullIntV2", shape=shape, **KEYED, dtype=dtype)
    for seed in (i32(-1, 2), i64(2**40, -5)):
        yield row("StatelessRandomGetKeyCounter", seed=seed)
        yield row("StatelessRandomGetKeyCounterAlg", seed=seed)
    for op in ("StatelessRandomUniform", "StatelessRandomNormal", "StatelessTruncatedNormal"):
        yield row(
            op, shape=i32(50_001), seed=i32(1, 2), dtype=DType.float32
        )  # TensorFlow splits this among threads
    yield row("StatelessRandomGetAlg")
    yield row("StatelessRandomUniform", shape=i32(2), seed=i32(1)).failing()
    yield row("StatelessRandomUniform", shape=i32(-2), seed=i32(1, 2)).failing()
    yield row("RandomUniformInt", shape=i32(2), minval=1, maxval=1).failing()
    for dtype in ("float16", "float32", "float64"):
        parameters = of([[0.05, 0.5, 1], [2.5, 10, 300]], dtype)
        yield row("RandomGamma", shape=i32(4, 9), alpha=parameters, **next(seeds))
        yield row("StatelessRandomGammaV2", shape=i32(40, 2, 3), seed=i32(1, 2), alpha=parameters)
        yield row("StatelessRandomGammaV3", shape=i32(40, 2, 3), **KEYED, alpha=parameters)
        for output in (DType.int64, DType.float32):
            yield row(
                "RandomPoissonV2", shape=i32(40), rate=parameters, dtype=output, **next(seeds)
            )
            yield row(
                "StatelessRandomPoisson",
                shape=i32(40, 2, 3),
                seed=i32(1, 2),
                lam=parameters,
                dtype=output,
            )
    for shape in (i32(), i32(0)):
        yield row("RandomGamma", shape=shape, alpha=of(2), **next(seeds))
        yield row("RandomPoissonV2", shape=shape, rate=of(0), **next(seeds))
    yield row("StatelessRandomGammaV2", shape=i32(3), seed=i32(1, 2), alpha=of([1, 2])).failing()
    for value in (sample(), sample(1), sample(9, 2), sample(30, dtype="string")):
        yield row("StatelessShuffle", value=value, **KEYED)
        yield row("RandomShuffle", value=value, **next(seeds))
    for logits in (
        sample(3, 5),
        sample(2, 5, dtype="float64"),
        sample(0, 2),
        of([[0, -INF, 1, NAN]]),
    ):
        case = {"logits": logits, "num_samples": np.int32(7)}
        yield row("StatelessMultinomial", **case, seed=i32(1, 2), output_dtype=DType.int32)
        yield row("Multinomial", **case, **next(seeds))


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("RandomUniform", {"shape": i32(5)}, {"dtype": DType.float32}),
        ("TruncatedNormal", {"shape": i32(5)}, {"dtype": DType.float64}),
        ("RandomUniformInt", {"shape": i32(5), "minval": np.array(0), "maxval": np.array(99)}, {}),
        ("RandomGamma", {"shape": i32(5), "alpha": of([0.5, 3])}, {}),
        ("RandomPoissonV2", {"shape": i32(5), "rate": of([3, 30])}, {}),
        ("RandomShuffle", {"value": sample(9)}, {}),
        ("Multinomial", {"logits": sample(2, 9), "num_samples": of(5, "int32")}, {}),
    ],
)
def test_a_seeded_node_continues_its_stream_as_tensorflow_does(op, inputs, attrs):
    attrs = {**attrs, "seed": 11, "seed2": 12}
    run = registry.bind(registry.kernels()[op], Node("node", op, attrs=attrs), stock_signature(op))
    for _ in range(3):
        assert_same(*run(*inputs.values()), *run_theirs(row(op, **inputs, **attrs)))


def test_unseeded_nodes_draw_different_numbers():
    case = row("RandomUniform", shape=i32(8), dtype=DType.float32)
    assert not np.array_equal(run_ours(case), run_ours(case))


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
