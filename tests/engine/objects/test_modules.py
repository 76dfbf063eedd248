"""Models written in NumPy, saved and loaded without TensorFlow."""

import collections
import copy
import dataclasses
import gc
import pickle
from pathlib import Path

import fsspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import savedflow as sf
from savedflow.engine.objects import protocol
from savedflow.engine.objects.saving import snapshot
from savedflow.serializer.errors import (
    CorruptModelError,
    ExecutionError,
    InvalidArgumentError,
    NotFoundError,
    TracingError,
)
from savedflow.serializer.options import TraceOptions
from support import training

ROWS = sf.TensorSpec([None, 3], "float32")
TEXT = sf.TensorSpec([None], "string")
X = np.arange(6, dtype="float32").reshape(2, 3)
Pair = collections.namedtuple("Pair", "left right")


class Scorer(sf.Module):
    def __init__(self):
        self.w = sf.Variable(np.ones((3, 1), "float32"), name="w")

    @sf.function(input_signature=[ROWS])
    def __call__(self, x):
        return {"score": np.tanh(x @ self.w / 10)}


@dataclasses.dataclass(slots=True)
class Block:
    weight: object
    size: int = 3


def module(**attributes):
    made = sf.Module()
    vars(made).update(attributes)
    return made


def traced(function, *specs):
    return sf.function(function, input_signature=specs)


@pytest.fixture(autouse=True)
def _own_registries(monkeypatch):
    monkeypatch.setattr(protocol, "_savers", dict(protocol._savers))
    monkeypatch.setattr(protocol, "_revivers", {})


@pytest.mark.parametrize("layout", ["zarr", "savedmodel"])
def test_call_is_the_default_signature(reloaded, layout):
    model = Scorer()
    loaded = reloaded(model, layout=layout)
    signature, want = loaded.signatures["serving_default"], model(X)["score"]
    for got in (signature(x=X), signature(X), signature(X.tolist()), loaded(X.astype("float64"))):
        assert got["score"].dtype == np.float32
        np.testing.assert_allclose(got["score"], want, rtol=1e-6)
    assert isinstance(loaded, sf.Module)
    assert loaded.variables == loaded.trainable_variables == [loaded.w]


def test_containers_sharing_and_cycles_come_back(reloaded):
    shared = sf.Variable([1, 2], trainable=False)
    model = module(
        items=[shared, 5, (shared, [shared])],
        named={"a/b.c": shared, "é": module()},
        pair=Pair(shared, sf.Variable("text")),
        block=Block(shared),
        numbers=[1, 2],
        empty=[],
    )
    model.named["é"].parent = model
    model.items.append(model.items)
    loaded = reloaded(model)
    same = [loaded.items[2][0], loaded.items[2][1][0], loaded.named["a/b.c"], loaded.pair.left]
    assert all(item is loaded.items[0] for item in [*same, loaded.block.weight])
    assert loaded.items[3] is loaded.items
    assert loaded.named["é"].parent is loaded
    assert (loaded.items[1], type(loaded.items[2]), loaded.empty) == (None, tuple, [])
    assert loaded.pair.right.numpy() == b"text"
    assert not loaded.items[0].trainable
    assert not hasattr(loaded, "numbers")


def test_a_long_chain_of_modules_needs_no_recursion(reloaded):
    model = module(value=sf.Variable(7))
    for _ in range(1200):
        model = module(n=model)
    assert [variable.numpy() for variable in reloaded(model).variables] == [7]


def test_a_variable_behaves_like_an_array():
    source = np.array([1.0, 2.0], "float32")
    variable = sf.Variable(source)
    source[0] = variable.numpy()[1] = 9
    variable.assign_add([1, 1])
    variable -= 0.5
    assert isinstance(variable, sf.Variable)
    assert_array_equal(variable * 2, np.array([3, 5], "float32"), strict=True)
    for other in (
        copy.copy(variable),
        copy.deepcopy(variable),
        pickle.loads(pickle.dumps(variable)),
    ):
        assert other.assign([0, 0]).numpy().sum() == 0
    assert variable.sum() == 4
    with pytest.raises(InvalidArgumentError, match="shape"):
        variable.assign([1, 2, 3])
    with pytest.raises(InvalidArgumentError, match="must be int64"):
        sf.Variable(1).assign(0.5)


def test_replacing_a_variable_in_traced_code_is_refused(saved):
    class Forgetful(Scorer):
        @sf.function(input_signature=[])
        def step(self):
            self.w += 1
            self.w = self.w * 2

    model = Forgetful()
    with pytest.raises(TracingError, match=r"self\.w\.assign"):
        saved(model)
    assert model.w.numpy().sum() == 3


def test_a_snapshot_is_not_reached_by_later_changes(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    model = module(v=sf.Variable([1.0]), file=sf.Asset(tmp_path / "a.txt"))
    taken = snapshot(model, TraceOptions())
    model.v.assign_add([1.0])
    (tmp_path / "a.txt").write_text("new")
    assert taken.tensors["v/.ATTRIBUTES/VARIABLE_VALUE"].read(0, 1) == [1.0]
    assert taken.files["assets/a.txt"].read() == b"old"


def test_the_same_model_gives_the_same_bytes(saved):
    def build():
        table = sf.LookupTable({"a": 1})
        return module(scorer=Scorer(), table=table, f=traced(lambda x: table[x], TEXT))

    model = build()
    first, *others = (Path(saved(each)) for each in (model, model, build()))
    for name in ["saved_model.pb", *(f"variables/{p.name}" for p in first.glob("variables/*"))]:
        assert {(other / name).read_bytes() for other in others} == {(first / name).read_bytes()}


def test_captured_state_that_the_root_does_not_hold_is_saved(reloaded):
    stray, table = sf.Variable(np.float32(2)), sf.LookupTable({"a": 3})
    large = np.arange(5000, dtype="float32")
    model = module(f=traced(lambda x: np.asarray(large, like=x)[table[x]] * stray, TEXT))
    before = dict(vars(model))
    loaded = reloaded(model)
    assert loaded.f(["a"]) == [6]
    assert [variable.numpy() for variable in loaded.trainable_variables] == [2]
    assert vars(model) == before


def test_traces_are_chosen_by_shape_dtype_and_python_values(reloaded):
    @sf.function
    def f(x, *, training=False):
        return x["a"] + (100 if training else x["a"].ndim)

    f({"a": X}), f({"a": X}, training=True), f({"a": np.arange(3)}), f({"a": X[0]})
    loaded = reloaded(module(f=f)).f
    assert_array_equal(loaded({"a": X}), X + 2, strict=True)
    assert_array_equal(loaded(x={"a": X}, training=True), X + 100, strict=True)
    assert loaded({"a": [1, 2, 3]}).dtype == np.int64
    assert loaded({"a": [1.0, 2, 3]}).dtype == np.float32
    with pytest.raises(InvalidArgumentError) as caught:
        loaded({"a": X}, training="yes")
    assert "number 1: Argument training must be False, but is 'yes'" in str(caught.value)
    assert "3. f(x={'a': int64 [3]}, training=False)" in str(caught.value)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {"y": X}, r"takes x \(float32 \[None, 3\]\), but got the unknown 'y' and 'x' is miss"),
        ((X, X), {}, "got 2 by position"),
        ((X,), {"x": X}, "both by position and by keyword"),
        ((X.T,), {}, r"'x' of 'serving_default' must be float32 \[None, 3\], but has shape \[3, 2"),
        (([["a"] * 3],), {}, "must be float32"),
    ],
)
def test_a_signature_refuses_what_it_does_not_take(reloaded, args, kwargs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        reloaded(Scorer()).signatures["serving_default"](*args, **kwargs)


def test_signatures_are_a_function_or_a_dict(reloaded):
    add = traced(
        lambda b, a: (a - b, None, a), sf.TensorSpec([], "int32"), sf.TensorSpec([], "int32")
    )
    signatures = reloaded(Scorer(), signatures={"add": add, "score": Scorer()}).signatures
    assert signatures["add"](a=5, b=1) == {"output_0": 4, "output_2": 5}
    assert list(signatures["score"](X)) == ["score"]
    assert list(reloaded(Scorer(), signatures=add).signatures["serving_default"].inputs) == [
        "a",
        "b",
    ]
    assert not reloaded(Scorer(), signatures={}).signatures
    with pytest.raises(InvalidArgumentError, match="must be int32"):
        signatures["add"](a=5.5, b=1)
    with pytest.raises(KeyError, match="It has: add, score"):
        signatures["other"]


def test_the_default_signature_is_the_trace_with_default_arguments(reloaded, saved, caplog):
    f = sf.function(lambda x, training=False: x * (0 if training else 1))
    f(X, training=True), f(X)
    assert_array_equal(reloaded(f).signatures["serving_default"](X)["output_0"], X)
    assert not caplog.records
    f(X[0])
    saved(f)
    assert "serves the first" in caplog.text
    with pytest.raises(TracingError, match="needs one trace"):
        saved(module(), signatures=f)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (module(inner=module(f=sf.function(lambda x: x))), {}, r"root\.inner\.f has no traces"),
        (module(d={1: sf.Variable(1)}), {}, r"root\.d holds a Variable under the key 1"),
        (module(signatures=sf.Variable(1)), {}, "Rename it"),
        (module(), {"signatures": len}, "savedflow.function"),
        (module(a=sf.Asset("no such file")), {}, "no such file does not exist"),
    ],
)
def test_what_cannot_be_saved_is_named(saved, tmp_path, model, options, message):
    with pytest.raises((TracingError, InvalidArgumentError, NotFoundError), match=message):
        saved(model, **options)
    assert not list(tmp_path.iterdir())


def test_assets_come_from_any_location_and_outlive_their_source(saved, tmp_path):
    memory = fsspec.filesystem("memory")
    memory.pipe(f"/{tmp_path.name}/my é.txt", b"remote")
    (tmp_path / "folder/sub").mkdir(parents=True)
    (tmp_path / "folder/sub/my é.txt").write_text("local")
    remote = sf.Asset(f"memory://{tmp_path.name}/my é.txt")
    assert Path(remote.asset_path).read_text() == "remote"
    local = sf.Asset(tmp_path / "folder/sub/my é.txt")
    read = traced(lambda: sf.strings.read_file(local))
    path = saved(module(a=remote, b=local, c=sf.Asset(tmp_path / "folder"), read=read))
    memory.rm(f"/{tmp_path.name}", recursive=True)
    (tmp_path / "folder/sub/my é.txt").unlink()
    loaded = sf.load(path)
    assert [Path(x.asset_path).read_text() for x in (loaded.a, loaded.b)] == ["remote", "local"]
    assert Path(loaded.c.asset_path, "sub/my é.txt").read_text() == "local"
    read = loaded.read
    del loaded
    gc.collect()
    assert read() == b"local"


@pytest.mark.parametrize(
    "text",
    [
        b"a\nb \n\xc3\xa9\n",
        b"\xef\xbb\xbfa\r\nb \r\n\xc3\xa9",
        b"a\nb \n\xc3\xa9\n\n",
        "a\r\nb \r\né".encode("utf-16"),
        b"a\rb \r\xc3\xa9\r",
        b"a\rb \r\xc3\xa9\n",
        b"a\r\r\nb \r\r\n\xc3\xa9\r\r\n",
    ],
)
def test_a_vocabulary_is_read_as_people_save_it(reloaded, tmp_path, text):
    (tmp_path / "vocab.txt").write_bytes(text)
    table = sf.LookupTable(sf.Asset(tmp_path / "vocab.txt"), oov_buckets=4)
    words = ["é", "a", "b ", "other", "b"]
    want = table[words]
    assert want[:3].tolist() == [2, 0, 1]
    assert all(3 <= bucket < 7 for bucket in want[3:])
    loaded = reloaded(module(table=table))
    assert isinstance(loaded.table, sf.LookupTable)
    assert_array_equal(loaded.table.lookup(words), want, strict=True)
    assert loaded.table.lookup(words, default=-5).tolist() == [2, 0, 1, -5, -5]


def test_a_vocabulary_with_mixed_line_ends_is_refused(tmp_path):
    (tmp_path / "vocab.txt").write_bytes(b"a\nb\rc\n")
    with pytest.raises(sf.SavedflowError, match=r"Line 2 of .*vocab\.txt holds a carriage return"):
        sf.LookupTable(sf.Asset(tmp_path / "vocab.txt"))


def test_a_vocabulary_that_changed_since_is_saved_as_the_table_holds_it(reloaded, tmp_path):
    (tmp_path / "vocab.txt").write_text("a\nb\n")
    model = module(table=sf.LookupTable(sf.Asset(tmp_path / "vocab.txt")))
    (tmp_path / "vocab.txt").write_text("b\na\n")
    assert reloaded(model).table[["a", "c"]].tolist() == [0, -1]


@pytest.mark.parametrize(
    ("entries", "options", "message"),
    [
        ("vocab.txt", {}, r"pass Asset\(path\)"),
        ({}, {}, "no entries"),
        ({1.5: 1}, {}, "no table from float64"),
        ({"a": 1, 2: 2}, {}, "must hold strings"),
        ({"a": 1}, {"default": 0.5}, "default must be int64"),
        ({"a": "b"}, {"oov_buckets": 2}, "must be int64"),
        ({"a": 1}, {"oov_buckets": -2}, "must be a count"),
    ],
)
def test_a_table_refuses_what_it_cannot_hold(entries, options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        sf.LookupTable(entries, **options)


class Scaler:
    def __init__(self, unit, factor):
        self.unit, self.factor = unit, factor


def register_scaler(metadata=lambda scaler: {"unit": scaler.unit}):
    described = []

    @sf.register_saver(Scaler)
    def describe(scaler, context):
        described.append(scaler)
        scale = traced(lambda x: described.append("trace") or x * scaler.factor, ROWS)
        return sf.Description("test.Scaler", metadata(scaler), functions={"__call__": scale})

    return described


def test_without_its_reviver_an_object_keeps_its_traces_and_metadata(reloaded):
    described, scaler = register_scaler(), Scaler("m", sf.Variable(np.float32(2)))
    model = module(a=scaler, b=[scaler])
    for count, loaded in enumerate([reloaded(model), reloaded(model)], 1):
        assert described.count(scaler) == described.count("trace") == 2
        assert (loaded.a.saved_identifier, loaded.a.saved_metadata) == (
            "test.Scaler",
            {"unit": "m"},
        )
        assert loaded.a is loaded.b[0]
        assert_array_equal(loaded.a(X * count), X * 2 * count)
    assert reloaded(module(inner=loaded)).inner.a.saved_metadata == {"unit": "m"}


def test_a_reviver_brings_back_the_class_also_in_a_cycle(reloaded):
    register_scaler()

    @sf.register_reviver("test.Scaler")
    def revive(metadata, children):
        scaler = Scaler(metadata["unit"], children["factor"])
        scaler.other = children["other"]
        return scaler

    root, inner = Scaler("m", sf.Variable(np.float32(2))), Scaler("s", sf.Variable(np.float32(3)))
    root.other, inner.other = (inner,), root
    for loaded in (first := reloaded(root), reloaded(first)):
        assert (type(loaded), loaded.unit, loaded.other[0].unit) == (Scaler, "m", "s")
        assert loaded.other[0].other is loaded
        assert_array_equal(loaded.signatures["serving_default"](X)["output_0"], X * 2)


def test_metadata_that_is_not_json_names_the_path(saved):
    register_scaler(lambda scaler: {"unit": X})
    with pytest.raises(TracingError, match=r"metadata of root\.parts\['a'\]\[1\] is not JSON"):
        saved(module(parts={"a": [None, Scaler("m", 1)]}))


def test_saving_again_keeps_the_graph_and_takes_the_current_values(saved):
    first = Path(saved(Scorer()))
    loaded = sf.load(first)
    loaded.w.assign(np.zeros((3, 1)))
    second = Path(saved(loaded))
    assert (first / "saved_model.pb").read_bytes() == (second / "saved_model.pb").read_bytes()
    assert not sf.load(second)(X)["score"].any()
    loaded.extra = sf.Variable(3)
    changed = sf.load(saved(loaded))
    assert changed.extra.numpy() == 3
    assert not changed.signatures["serving_default"](X)["score"].any()


def test_a_variable_that_was_not_restored_cannot_be_read_or_saved(saved):
    loaded = sf.load(saved(Scorer()), restore_variables=False)
    with pytest.raises(ExecutionError, match="'w' has no value"):
        loaded(X)
    with pytest.raises(InvalidArgumentError, match=r"root\.w has no value"):
        saved(loaded)


def test_a_checkpoint_of_another_shape_is_damage(saved):
    other = Scorer()
    other.w = sf.Variable(np.ones((3, 2), "float32"))
    path = Path(saved(Scorer()))
    (path / "assets.extra/savedflow_manifest.pb").unlink()
    Path(saved(other), "saved_model.pb").replace(path / "saved_model.pb")
    with pytest.raises(CorruptModelError, match=r"as float32 \(3, 1\), but its graph needs"):
        sf.load(path)


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy])
def test_a_loaded_model_says_that_it_must_be_loaded_again(reloaded, duplicate):
    bare = sf.Module()
    bare.w = sf.Variable(1.0)
    model = reloaded(training.Scaler(2))
    for part in [model, model.__call__, model.signatures["serving_default"], reloaded(bare)]:
        with pytest.raises(TypeError, match=r"call savedflow\.load again"):
            duplicate(part)
    assert copy.copy(model.__call__)(np.ones((1, 3), "float32"))["y"][0, 0] == 2
    assert copy.deepcopy(model.w).numpy()[0] == 2
