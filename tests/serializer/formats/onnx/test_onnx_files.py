import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import savedflow as sf
from savedflow.serializer import errors
from savedflow.serializer.snapshot import ArrayTensor
from savedflow.serializer.storage.files import MemoryFile
from support import jobs, models
from support.onnx_models import (
    X,
    answer,
    dense,
    from_array,
    helper,
    kernel,
    model,
    onnx,
    store,
    value,
)

# isort: split
from savedflow.frameworks.onnx_running import OnnxSignature
from savedflow.serializer.formats.onnx.models import model_of, read_model, snapshot_of

TYPES = [number for number in range(1, 27) if number != onnx.TensorProto.FLOAT8E8M0]


def call(source, **inputs):
    return sf.load(source).signatures["serving_default"](**(inputs or {"x": X}))["y"]


def round_trip(source, folder):
    """Through both layouts, with one digest. Gives the last file."""
    digests = set()
    for name, layout in [("first", "onnx"), ("archive", "zarr"), ("last", "onnx")]:
        digests.add(
            sf.convert(source, source := folder / name, layout=layout, durable=False).digest
        )
        assert sf.verify(source).unchecked == []
    assert digests == {sf.inspect(source).digest}
    return source / "model.onnx"


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("name", ["model.onnx", "größe [1].ONNX"])
def test_a_file_or_its_folder_converts_and_plain_onnxruntime_agrees(tmp_path, name, external):
    file = store(dense(), tmp_path / "export" / name, external)
    last = round_trip(file, tmp_path)
    onnx.checker.check_model(last, full_check=True)
    for found in (answer(last), call(file), call(file.parent), call(tmp_path / "archive")):
        np.testing.assert_array_equal(found, answer(dense()))
    assert sf.diff(file, last).same
    np.testing.assert_array_equal(sf.read_variables(file)["w"][2:5], kernel(1)[2:5])
    assert set(sf.verify(file).unchecked) == set(map(str, file.parent.iterdir()))
    stored = onnx.load(last, load_external_data=False).graph.initializer
    assert [proto.name for proto in stored if proto.external_data] == ["w"]


@pytest.mark.parametrize("form", ["raw", "typed", "external"])
def test_every_element_type_survives(tmp_path, form):
    arrays, protos = {}, []
    for number in TYPES:
        dtype = helper.tensor_dtype_to_np_dtype(number)
        for shape in [(), (0, 2), (3,), (7, 41)]:
            key = f"{number} {shape}"
            numbers = (np.arange(np.prod(shape, dtype=int)).reshape(shape) * 7 - 2) % 5 - 2
            text = np.array([f"é{n}".encode() for n in numbers.flat], object).reshape(shape)
            arrays[key] = array = text if dtype.hasobject else np.asarray(numbers).astype(dtype)
            if form == "typed" or dtype.hasobject:
                protos.append(helper.make_tensor(key, number, shape, array.ravel()))
            else:
                protos.append(from_array(array, key))
    source = store(model([], [], [], protos), tmp_path / "m.onnx", form == "external")
    theirs = {proto.name: onnx.numpy_helper.to_array(proto) for proto in protos}
    last = onnx.load(round_trip(source, tmp_path)).graph.initializer
    ours = sf.read_variables(source)
    assert [proto.name for proto in last] == list(arrays)
    for proto in last:
        wanted, read = theirs[proto.name], np.asarray(ours[proto.name])
        found = onnx.numpy_helper.to_array(proto)
        assert (found.dtype, found.shape, found.tolist()) == (
            wanted.dtype,
            wanted.shape,
            wanted.tolist(),
        )
        assert read.tolist() == (arrays[proto.name] if read.dtype.hasobject else wanted).tolist()


def nested():
    """Weights in a branch, in a constant, and in a sparse initializer."""

    def branch(seed):
        node = helper.make_node("MatMul", ["x", "inner"], ["out"])
        return helper.make_graph(
            [node], "b", [], [value("out")], [from_array(kernel(seed), "inner")]
        )

    sparse = helper.make_sparse_tensor(
        from_array(np.float32([5, 6]), "sparse"), from_array(np.array([1, 30])), [40]
    )
    nodes = [
        helper.make_node("If", ["flag"], ["a"], then_branch=branch(1), else_branch=branch(2)),
        helper.make_node("Constant", [], ["c"], value=from_array(kernel(3)[0], "c")),
        helper.make_node("Sum", ["a", "c", "sparse"], ["y"]),
    ]
    flag = from_array(np.array(False), "flag")
    inputs = [value("x", [None, 8]), value("flag", [], bool)]
    return model(nodes, inputs, [value("y")], [flag], sparse_initializer=[sparse])


def test_external_data_in_branches_and_attributes_is_brought_along(tmp_path):
    file = store(nested(), tmp_path / "export/model.onnx", external=True)
    assert file.stat().st_size < kernel(1).nbytes
    last = round_trip(file, tmp_path)
    for found in (answer(last), call(file)):
        np.testing.assert_array_equal(found, answer(nested()))
    assert sf.diff(last, store(nested(), tmp_path / "inline.onnx")).same


def test_a_small_constant_counts_in_the_digest(tmp_path):
    files = [store(dense(b=np.float32(b)), tmp_path / f"{b}.onnx") for b in (1, 2)]
    first, second = (sf.convert(f, f.with_suffix(""), layout="onnx").digest for f in files)
    assert first != second
    assert [change.name for change in sf.diff(*files).tensors] == ["b"]


def test_inline_weights_are_not_held(tmp_path):
    file = store(dense(width=2**19), tmp_path / "model.onnx")
    tracemalloc.start()
    assert sf.inspect(file).bytes["weights"] > 2**24
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


def pointing(folder, **fields):
    file = store(dense(), folder / "model.onnx", external=True)
    proto = onnx.load(file, load_external_data=False)
    for entry in proto.graph.initializer[0].external_data:
        entry.value = fields.get(entry.key, entry.value)
    file.write_bytes(proto.SerializeToString())
    return file


@pytest.mark.parametrize("way", ["parent", "absolute", "link", "linked folder"])
def test_external_data_outside_the_folder_is_refused(tmp_path, way):
    outside = store(dense(2), tmp_path / "other/model.onnx", True).with_name("model.onnx.data")
    paths = {"parent": "../other/model.onnx.data", "absolute": str(outside), "link": "link"}
    file = pointing(tmp_path / "m", location=paths.get(way, "folder/model.onnx.data"))
    (tmp_path / "m/link").symlink_to(outside)
    (tmp_path / "m/folder").symlink_to(outside.parent)
    for source in (file, file.parent):
        with pytest.raises(errors.CorruptModelError, match=r"leads out of|outside"):
            sf.convert(source, tmp_path / "out", layout="onnx")
    assert not (tmp_path / "out").exists()


def test_a_link_that_is_named_is_followed_to_its_own_data(tmp_path):
    (tmp_path / "links").mkdir()
    (tmp_path / "links/latest.onnx").symlink_to(
        pointing(tmp_path / "m", location="./model.onnx.data")
    )
    np.testing.assert_array_equal(call(tmp_path / "links/latest.onnx"), answer(dense()))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"offset": "-1"}, "does not say where"),
        ({"offset": "9999"}, r"model\.onnx\.data is damaged.*ends at"),
        ({"length": "8"}, r"'w' has 8 bytes, but float32 \[8, 40\] takes 1280"),
        ({"location": "gone"}, "gone is missing"),
    ],
)
def test_external_data_that_does_not_fit_is_refused(tmp_path, fields, message):
    with pytest.raises(errors.CorruptModelError, match=message):
        sf.load(pointing(tmp_path, **fields))


def test_a_file_that_is_cut_anywhere_is_refused():
    data = dense(width=2).SerializeToString()
    for size in range(len(data)):
        with pytest.raises(errors.CorruptModelError, match="cut short"):
            read_model(MemoryFile("m", data[:size]), None)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(0), st.integers(0, 255))
def test_what_is_read_from_a_changed_file_is_what_protobuf_reads(position, byte):
    data = bytearray(dense(width=2).SerializeToString())
    data[position % len(data)] = byte
    try:
        tensors = read_model(MemoryFile("m", bytes(data)), None)[1]
    except errors.SavedflowError:
        return
    theirs = onnx.ModelProto.FromString(bytes(data)).graph.initializer
    assert {key: t.read(0, t.rows).tobytes() for key, t in tensors.items()} == {
        proto.name: onnx.numpy_helper.to_array(proto).tobytes() for proto in theirs
    }


def test_a_type_without_a_numpy_form_is_refused(tmp_path):
    proto = dense()
    proto.graph.initializer[0].data_type = 24
    with pytest.raises(errors.UnsupportedError, match=r"'w' in .* element type 24"):
        sf.inspect(store(proto, tmp_path / "m.onnx"))


def test_a_snapshot_holds_only_what_its_graph_declares_and_a_session_its_own_copy():
    weights, proto = kernel(5), dense()
    snapshot = snapshot_of(proto, "test", {"w": ArrayTensor(weights)})
    assert proto == dense()
    assert not any(item.raw_data for item in model_of(snapshot).graph.initializer)
    signature = OnnxSignature(snapshot)
    weights[:] = 0
    np.testing.assert_array_equal(signature(x=X)["y"], answer(dense(w=kernel(5))))
    with pytest.raises(errors.InvalidArgumentError, match=r"\[8, 40\] for 'w'.*\[40, 8\]"):
        snapshot_of(proto, "test", {"w": ArrayTensor(weights.T)})


def test_text_goes_in_and_out_as_for_a_savedmodel_and_bad_calls_are_refused(tmp_path):
    nodes = [helper.make_node("StringConcat", ["x", "end"], ["y"])]
    ends = [value(name, [None], object) for name in "xy"]
    proto = model(nodes, ends[:1], ends[1:], [from_array(np.array(["!"], object), "end")])
    file = store(proto, tmp_path / "m.onnx")
    assert call(file, x=["ü", b"a"]).tolist() == ["ü!".encode(), b"a!"]
    for inputs, message in [({"z": 1}, r"takes \['x'\]"), ({"x": [1]}, "must hold strings")]:
        with pytest.raises(errors.InvalidArgumentError, match=message):
            call(file, **inputs)
    with pytest.raises(errors.InvalidArgumentError, match="Leave out runtime='keras'"):
        sf.load(file, runtime="keras")
    with pytest.raises(errors.InvalidArgumentError, match="layout 'savedmodel' cannot hold"):
        sf.convert(file, tmp_path / "out", layout="savedmodel")
    with pytest.raises(errors.InvalidArgumentError, match="needs a SavedModel"):
        sf.convert(file, tmp_path / "out", clear_devices=True)
    with pytest.raises(errors.InvalidArgumentError, match="needs a SavedModel"):
        sf.convert(file, tmp_path / "out.keras")


@pytest.mark.parametrize("layout", ["zarr", "savedmodel"])
def test_an_export_beside_another_model_is_neither_opened_nor_removed(tmp_path, layout):
    jobs.save(tmp_path, 1, layout)
    data = store(dense(), tmp_path / "model.onnx").read_bytes()
    assert sf.inspect(tmp_path).layout == layout
    np.testing.assert_array_equal(call(tmp_path / "model.onnx"), answer(dense()))
    jobs.save(tmp_path, 2, layout, overwrite=True)
    with pytest.raises(errors.DestinationExistsError, match=r"model\.onnx is no part of the model"):
        jobs.save(tmp_path, 3, "onnx", overwrite=True)
    assert (sf.inspect(tmp_path).layout, (tmp_path / "model.onnx").read_bytes()) == (layout, data)


def test_replacing_another_tools_model_leaves_its_neighbours(tmp_path):
    root = store(dense(), tmp_path / "m/model.onnx", external=True).parent
    theirs = ["config.json", "model_fp16.onnx", "assets/logo.png", "variables/variables.index"]
    for path in theirs:
        sf.Location(root / path).write(b"theirs")
    with pytest.raises(errors.DestinationExistsError, match="already holds a model"):
        sf.convert(root, root, layout="onnx")
    for _ in range(2):
        sf.convert(root, root, layout="onnx", overwrite=True)
    np.testing.assert_array_equal(answer(root / "model.onnx"), answer(dense()))
    assert not (root / "model.onnx.data").exists()
    assert [path for path, data in models.tree(root).items() if data == b"theirs"] == sorted(theirs)


def test_a_checkpoint_beside_an_export_is_still_what_its_folder_means(tmp_path):
    store(dense(), tmp_path / "model.onnx")
    np.savez(tmp_path / "inputs.npz", x=X)
    assert sf.inspect(tmp_path).kind == "ONNX model"
    (tmp_path / "inputs.npz").unlink()
    (tmp_path / "model.safetensors").write_bytes((2).to_bytes(8, "little") + b"{}")
    assert sf.inspect(tmp_path).kind == "weights file"


WITHOUT = """
import sys, savedflow as sf
model, file = sys.argv[1:]
sf.publish(model, "base", gates=sf.Gates(examples={"serving_default": {"x": [1.0]}}))
sf.convert(model, "archive"), sf.inspect("base"), sf.diff(model, "archive")
sf.sync("base", "mirror")
assert not {"onnx", "onnxruntime"} & sys.modules.keys()
for absent in ("onnx", "onnxruntime"):
    sys.modules[absent] = None
    try:
        sf.load(file)
    except sf.SavedflowError as error:
        print(error)
    del sys.modules[absent]
"""


def test_a_savedmodel_imports_none_of_it_and_a_missing_extra_is_named(tmp_path):
    jobs.save(tmp_path / "model", 1, "savedmodel")
    command = [sys.executable, "-c", WITHOUT, "model", store(dense(), tmp_path / "m.onnx")]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert ["needs savedflow's 'onnx' extra" in line for line in lines] == [True, True]


LIGHT = """
import sys, savedflow as sf
sf.publish(sys.argv[1], "base")
assert not {"onnx", "ml_dtypes"} & sys.modules.keys()
import onnx
from savedflow.serializer.formats.onnx import messages
assert all(getattr(messages, name) is getattr(onnx, name) for name in messages.__all__)
"""


def test_publishing_takes_only_its_messages_from_the_onnx_package(tmp_path):
    file = store(dense(), tmp_path / "m.onnx")
    subprocess.run([sys.executable, "-c", LIGHT, file], cwd=tmp_path, check=True)
