"""Small ONNX models, made and run by the onnx packages alone."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
helper, from_array = onnx.helper, onnx.numpy_helper.from_array

X = np.linspace(-1, 1, 24, dtype="float32").reshape(3, 8)


def value(name, shape=None, dtype="float32"):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def model(nodes, inputs, outputs, initializers=(), **more):
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers, **more)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def kernel(seed, width=40):
    return np.random.default_rng(seed).standard_normal((8, width), "float32")


def dense(seed=1, width=40, **replaced):
    """It has a weight for a shard, a small one, and a shape that onnxruntime must see."""
    weights = {
        "w": kernel(seed, width),
        "b": np.float32(seed),
        "shape": np.array([-1, 2, width // 2]),
    }
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Add", ["product", "b"], ["sum"]),
        helper.make_node("Reshape", ["sum", "shape"], ["y"]),
    ]
    protos = [from_array(np.asarray(array), key) for key, array in (weights | replaced).items()]
    return model(nodes, [value("x", ["batch", 8])], [value("y", ["batch", 2, width // 2])], protos)


def store(proto, file, external=False):
    """With ``external``, every tensor that can goes to a second file."""
    file.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(
        onnx.ModelProto.FromString(proto.SerializeToString()),
        file,
        save_as_external_data=external,
        location=f"{file.name}.data",
        size_threshold=0,
        convert_attribute=True,
    )
    return file


def answer(source, **inputs):
    """The first output that plain onnxruntime gives for a message or a file."""
    source = source.SerializeToString() if isinstance(source, onnx.ModelProto) else str(source)
    return onnxruntime.InferenceSession(source).run(None, inputs or {"x": X})[0]
