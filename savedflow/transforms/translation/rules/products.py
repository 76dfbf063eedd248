"""Matrix products, einsum and determinants."""

import string

from savedflow.engine.runtime.kernels.products import einsum_labels
from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder, Size
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.arithmetic import same_as
from savedflow.transforms.translation.rules.reductions import total
from savedflow.transforms.translation.sizes import product
from savedflow.transforms.translation.values import UntranslatableError, Value

rule("MatrixDeterminant")(same_as("Det"))


def _permuted(g: Builder, x: Value, perm: list[int]) -> Value:
    """A weight is left as it is, so that an embedding that also gives the logits is stored once."""
    return x if perm == sorted(perm) else g.op("Transpose", x, perm=perm)


@rule("MatMul")
def _mat_mul(g: Builder, a: Value, b: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    a = _permuted(g, a, [1, 0]) if transpose_a else a
    b = _permuted(g, b, [1, 0]) if transpose_b else b
    return g.op("MatMul", a, b, shape=(None, None))


@rule("SparseMatMul")
def _sparse_mat_mul(
    g: Builder, a: Value, b: Value, *, transpose_a: bool, transpose_b: bool
) -> Value:
    return _mat_mul(g, g.widen(a), g.widen(b), transpose_a=transpose_a, transpose_b=transpose_b)


@rule("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _batch_mat_mul(
    g: Builder, x: Value, y: Value, *, adj_x: bool, adj_y: bool, Tout: DType | None = None
) -> Value:
    def operand(z: Value, adjoint: bool) -> Value:
        z = g.cast(z, Tout or z.dtype)
        return _permuted(g, z, [*range(z.rank - 2), z.rank - 1, z.rank - 2]) if adjoint else z

    return g.op("MatMul", operand(x, adj_x), operand(y, adj_y))


@rule("Cross")
def _cross(g: Builder, a: Value, b: Value) -> Value:
    def term(x: Value, y: Value) -> Value:
        ahead = g.op("Gather", g.widen(x), [1, 2, 0], axis=-1)
        return g.op("Mul", ahead, g.op("Gather", g.widen(y), [2, 0, 1], axis=-1))

    return g.op("Sub", term(a, b), term(b, a))


def _arranged(g: Builder, x: Value, term: str, wanted: str) -> Value:
    """``x``, whose axes have the labels ``term``, with only the ``wanted`` ones, in their order."""
    distinct = "".join(dict.fromkeys(term))
    if distinct != term:
        lower = str.maketrans(distinct, string.ascii_lowercase[: len(distinct)])
        shape = tuple(x.dims[term.index(label)] for label in distinct)
        x = g.op("Einsum", x, equation=f"{term}->{distinct}".translate(lower), shape=shape)
    if summed := [axis for axis, label in enumerate(distinct) if label not in wanted]:
        x = total(g, x, g.vector(summed), keep_dims=False)
    kept = [label for label in distinct if label in wanted]
    return _permuted(g, x, [kept.index(label) for label in wanted])


def _reshaped(g: Builder, x: Value, groups: list[str], sizes: dict[str, Size]) -> Value:
    """``x`` with its axes joined or split, into one for each group of labels."""
    return g.reshape(x, [product(g, map(sizes.__getitem__, group)) for group in groups])


@rule("Einsum")
def _einsum(g: Builder, inputs: list[Value], *, equation: bytes) -> Value:
    """As a ``MatMul``: an empty sum in ONNX's ``Einsum`` ends onnxruntime's process."""
    terms, output, _ = einsum_labels(equation, tuple(x.rank for x in inputs))
    if len(set(output)) < len(output):
        raise UntranslatableError("its output repeats a label")
    if len(inputs) == 1:
        return _arranged(g, inputs[0], terms[0], output)
    left, right = terms
    stack = "".join(c for c in output if c in left and c in right)
    rows = "".join(c for c in output if c not in right)
    columns = "".join(c for c in output if c not in left)
    summed = "".join(c for c in dict.fromkeys(left) if c in right and c not in output)
    sizes: dict[str, Size] = {}
    matrices = []
    for x, term, groups in zip(inputs, terms, ([rows, summed], [summed, columns]), strict=True):
        sizes |= {label: g.size(x, axis) for axis, label in enumerate(term)}
        stacked = _arranged(g, x, term, stack + "".join(groups))
        is_ready = all(len(group) == 1 for group in groups)
        matrices.append(stacked if is_ready else _reshaped(g, stacked, [*stack, *groups], sizes))
    result, order = g.op("MatMul", *matrices), stack + rows + columns
    if not len(rows) == len(columns) == 1:
        sizes |= {label: g.size(result, axis) for axis, label in enumerate(stack)}
        result = _reshaped(g, result, list(order), sizes)
    return _arranged(g, result, order, output)
