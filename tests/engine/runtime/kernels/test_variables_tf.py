import numpy as np
import pytest
import tensorflow as tf

from support.sessions import covering, unknown, v1

raw = tf.raw_ops
COMPARED = set()
covers = covering(COMPARED)

START = np.arange(1, 13).reshape(4, 3) * [1, -1, 1]


def pair(twins, value):
    """A reference variable and a resource variable, both holding ``value``."""
    value = tf.constant(value)
    ref = raw.VariableV2(shape=value.shape, dtype=value.dtype)
    resource = raw.VarHandleOp(shape=value.shape, dtype=value.dtype, shared_name=ref.op.name + "r")
    twins.same(
        [raw.Assign(ref=ref, value=value), raw.AssignVariableOp(resource=resource, value=value)]
    )
    return ref, resource, [ref, raw.ReadVariableOp(resource=resource, dtype=value.dtype)]


@covers(
    "Variable VariableV2 VarHandleOp Assign AssignVariableOp ReadVariableOp VariableShape "
    "IsVariableInitialized VarIsInitializedOp DisableCopyOnRead"
)
def test_assigning_and_reading(twins):
    old = raw.Variable(shape=[2], dtype=tf.string)
    empty = raw.VarHandleOp(shape=None, dtype=tf.float32, shared_name="empty")
    ready = [raw.IsVariableInitialized(ref=old), raw.VarIsInitializedOp(resource=empty)]
    twins.same(ready)
    twins.both_fail(old, match="no value")
    twins.both_fail(raw.ReadVariableOp(resource=empty, dtype=tf.float32), match="'empty'")
    twins.same(
        [raw.Assign(ref=old, value=["a", "b"]), raw.AssignVariableOp(resource=empty, value=1.0)]
    )
    twins.same([ready, raw.DisableCopyOnRead(resource=empty)])
    ref, resource, read = pair(twins, [1.0, 2.0])
    longer = unknown([1, 2, 3], tf.float32)
    twins.both_fail(raw.Assign(ref=ref, value=longer))
    twins.both_fail(raw.AssignVariableOp(resource=resource, value=longer, validate_shape=True))
    twins.same(raw.Assign(ref=ref, value=longer, validate_shape=False))
    twins.same(raw.AssignVariableOp(resource=resource, value=longer))
    twins.same([read, raw.VariableShape(input=resource, out_type=tf.int64)])


def test_nodes_share_a_variable_by_name_and_container(twins):
    handles = [
        raw.VarHandleOp(shape=[], dtype=tf.int32, shared_name="v", container=container)
        for container in ("", "", "other")
    ]
    twins.same([raw.AssignVariableOp(resource=handles[i], value=i) for i in (1, 2)])
    twins.same([raw.ReadVariableOp(resource=each, dtype=tf.int32) for each in handles])


def test_a_reference_is_read_after_its_control_dependencies(dataflow, twins):
    v = v1.Variable([1.0, 2.0], use_resource=False)
    copy = v1.Variable(v * 2, use_resource=False)
    with tf.control_dependencies([v.assign_add([10.0, 10.0])]):
        after = v + copy
    twins.same(v1.global_variables_initializer())
    twins.same(after)
    twins.same(after)


@covers("AssignAdd AssignSub AssignAddVariableOp AssignSubVariableOp")
@pytest.mark.parametrize("value", [np.float32(2), np.float16([1, 2]), np.int64([[3], [4]])])
def test_accumulating(twins, value):
    ref, resource, read = pair(twins, value)
    for name, delta in [("AssignAdd", value + value), ("AssignSub", value)]:
        twins.same(getattr(raw, name)(ref=ref, value=delta))
        twins.same(getattr(raw, name + "VariableOp")(resource=resource, value=delta))
        twins.same(read)
    twins.both_fail(raw.AssignAddVariableOp(resource=resource, value=unknown(value[None])))


ROWS_OPS = [f"Scatter{name}" for name in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")]
ND_OPS = [f"ScatterNd{name}" for name in ("Update", "Add", "Sub", "Min", "Max")]


@covers(" ".join(f"{op} Resource{op}" for op in ROWS_OPS))
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_scattering_rows(twins, dtype):
    ref, resource, read = pair(twins, (START * 9).astype(dtype))
    for op in ROWS_OPS:
        rows = [[3], [0]] if op == "ScatterUpdate" else [[3], [3]]
        for indices, updates in [(rows, [[[2, -3, 4]], [[-2, 5, 1]]]), ([1], 7), (2, [2, 3, -4])]:
            given = {"indices": indices, "updates": np.array(updates, dtype)}
            twins.same(getattr(raw, op)(ref=ref, **given))
            twins.same(getattr(raw, "Resource" + op)(resource=resource, **given))
            twins.same(read)
    for index in (-1, 4):
        twins.both_fail(raw.ScatterAdd(ref=ref, indices=[index], updates=dtype(1)))


@covers(" ".join(f"{op} Resource{op}" for op in ND_OPS))
def test_scattering_elements(twins):
    ref, resource, read = pair(twins, START.astype(np.float32))
    for op in ND_OPS:
        for indices, updates in [([[0, 1], [3, 2]], [5.0, -6.0]), ([[2]], [[1.0, 20.0, -3.0]])]:
            twins.same(getattr(raw, op)(ref=ref, indices=indices, updates=updates))
            twins.same(
                getattr(raw, "Resource" + op)(ref=resource, indices=indices, updates=updates)
            )
            twins.same(read)
    twins.both_fail(raw.ResourceScatterNdAdd(ref=resource, indices=[[4, 0]], updates=[1.0]))


@covers("ResourceGather ResourceGatherNd StridedSliceAssign ResourceStridedSliceAssign")
def test_slices(twins):
    ref, resource, read = pair(twins, START)
    where = {"begin": [3, 1], "end": [0, 0], "strides": [-2, 1], "shrink_axis_mask": 2}
    twins.same(raw.StridedSliceAssign(ref=ref, value=np.int64([50, 60]), **where))
    twins.same(raw.ResourceStridedSliceAssign(ref=resource, value=np.int64([7, 8]), **where))
    of = {"resource": resource, "dtype": tf.int64}
    twins.same(
        [
            read,
            raw.ResourceGather(indices=[[3, 0]], **of),
            raw.ResourceGather(indices=1, **of),
            raw.ResourceGather(indices=[[0], [2], [1], [1]], batch_dims=1, **of),
            raw.ResourceGatherNd(indices=[[1, 2]], **of),
        ]
    )
    twins.both_fail(raw.ResourceGather(indices=[-1], **of))


@covers("CountUpTo ResourceCountUpTo TemporaryVariable DestroyTemporaryVariable")
def test_counters_and_temporaries(twins):
    ref, resource, read = pair(twins, 1)
    counts = [
        raw.CountUpTo(ref=ref, limit=3),
        raw.ResourceCountUpTo(resource=resource, limit=3, T=tf.int32),
    ]
    twins.same(counts)
    twins.same(counts)
    twins.both_fail(counts[0], match="limit of 3")
    twins.same(read)
    scratch = raw.TemporaryVariable(shape=[2], dtype=tf.float32, var_name="t")
    total = raw.AssignAdd(ref=raw.Assign(ref=scratch, value=[1.0, 2.0]), value=[3.0, 3.0])
    twins.same(raw.DestroyTemporaryVariable(ref=total, var_name="t"))


@covers("RngReadAndSkip")
def test_generator_state(twins):
    _, resource, read = pair(twins, np.int64([-300, 4, 99]))
    for delta in (1, 7):
        twins.same(raw.RngReadAndSkip(resource=resource, alg=1, delta=delta))
        twins.same(read)


@pytest.mark.parametrize("update", [raw.Assign, raw.AssignAdd])
def test_the_identity_of_a_reference_shows_a_later_update(twins, update):
    ref, _, _ = pair(twins, [1.0, 2.0])
    seen = tf.identity(ref)
    with tf.control_dependencies([seen]):
        changed = update(ref=ref, value=tf.constant([3.0, 4.0]) * unknown(np.float32(2)))
    with tf.control_dependencies([changed]):
        twins.same(seen + 0)


MOMENTUM = {"lr": 0.1, "momentum": 0.9}
ADAM = {"beta1_power": 0.5, "lr": 0.1, "beta1": 0.8, "beta2": 0.9, "epsilon": 0.01}
NESTEROV = [{}, {"use_nesterov": True}]
FROZEN_SLOTS = [{}, {"update_slots": False}]
OPTIMIZERS = {
    "ApplyGradientDescent": ("var", {"alpha": 0.1}, [{}]),
    "ApplyMomentum": ("var accum", MOMENTUM, NESTEROV),
    "ApplyKerasMomentum": ("var accum", MOMENTUM, NESTEROV),
    "ApplyAdagrad": ("var accum", {"lr": 0.1}, FROZEN_SLOTS),
    "ApplyAdagradV2": ("var accum", {"lr": 0.1, "epsilon": 0.01}, FROZEN_SLOTS),
    "ApplyAdam": ("var m v", ADAM | {"beta2_power": 0.7}, NESTEROV),
    "ApplyRMSProp": ("var ms mom", MOMENTUM | {"rho": 0.8, "epsilon": 0.01}, [{}]),
}
APPLY_OPS = [op for name in OPTIMIZERS for op in (name, "Resource" + name) if hasattr(raw, op)]


@covers(" ".join(APPLY_OPS))
def test_optimizers(twins):
    random = np.random.default_rng(0)
    state = [pair(twins, random.random((2, 3))) for _ in range(3)]
    for op in APPLY_OPS:
        slots, numbers, variants = OPTIMIZERS[op.removeprefix("Resource")]
        targets = [each[op.startswith("Resource")] for each in state]
        given = dict(zip(slots.split(), targets, strict=False))
        given |= {name: np.float64(value) for name, value in numbers.items()}
        gradient = "delta" if "Descent" in op else "grad"
        for variant in variants:
            twins.same(getattr(raw, op)(**given, **variant, **{gradient: random.random((2, 3))}))
            twins.same([read for _, _, read in state])
        twins.both_fail(getattr(raw, op)(**given, **{gradient: unknown(np.ones(3))}))
        state = [pair(twins, random.random((2, 3))) for _ in range(3)]
