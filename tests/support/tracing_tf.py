"""Runs a traced graph in TensorFlow, which is far quicker than saving and loading each one."""

import numpy as np
import tensorflow as tf

from savedflow.engine.tracing.session import Session
from savedflow.serializer.formats.savedmodel.graph_protos import encode_graph
from savedflow.serializer.graph.ir import Node
from savedflow.serializer.graph.library import Library

_RENAMED = Session()  # TensorFlow refuses two functions of one name in a process


def imported(library, graph):
    """A TensorFlow graph of the function's nodes, with its inputs and outputs."""
    before = len(_RENAMED.functions)
    function = _RENAMED.functions[_RENAMED.adopt(library, graph.function.name)]
    shapes = function.attrs.get("_input_shapes", ())
    placeholders = [
        Node(argument.name, "Placeholder", attrs={"dtype": argument.dtype, "shape": shape})
        for argument, shape in zip(function.inputs, shapes, strict=True)
    ]
    callees = dict(list(_RENAMED.functions.items())[before:-1])
    message = encode_graph([*placeholders, *function.nodes], Library(callees))
    with tf.Graph().as_default() as theirs:
        definition = tf.compat.v1.GraphDef.FromString(message.SerializeToString())
        tf.graph_util.import_graph_def(definition, name="")
    inputs = [theirs.get_tensor_by_name(f"{argument.name}:0") for argument in function.inputs]
    return theirs, inputs, [theirs.get_tensor_by_name(str(output)) for output in function.returns]


def run_theirs(library, graph, inputs):
    theirs, feeds, fetches = imported(library, graph)
    with tf.compat.v1.Session(graph=theirs) as session:
        results = session.run(fetches, dict(zip(feeds, inputs, strict=True)))
    return [np.array(r, object) if isinstance(r, bytes) else r for r in results]
