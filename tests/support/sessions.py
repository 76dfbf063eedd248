"""Runs one graph in a TensorFlow session and in the executor, step by step, and compares."""

from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pytest
import tensorflow as tf

from savedflow.engine.runtime.executor import Executor
from savedflow.engine.runtime.pruning import function_ops, prune
from savedflow.protos.graph_pb2 import GraphDef
from savedflow.serializer.errors import SavedflowError
from savedflow.serializer.formats.savedmodel.graph_protos import decode_library, decode_nodes
from savedflow.serializer.graph.ir import Output
from savedflow.serializer.graph.tensors import to_array
from support.oracle import assert_same

v1 = tf.compat.v1


def decode(graph):
    proto = GraphDef.FromString(graph.as_graph_def().SerializeToString())
    return decode_library(proto), decode_nodes(proto)


def read_checkpoint(prefix):
    reader = tf.train.load_checkpoint(prefix)
    return {key: to_array(reader.get_tensor(key)) for key in reader.get_variable_to_shape_map()}


@dataclass
class Twins:
    """Each side keeps its variables and tables from step to step. The graph may grow between."""

    session: object
    nodes: dict = field(default_factory=dict)
    functions: dict = field(default_factory=dict)
    ops: set = field(default_factory=set)

    def __post_init__(self):
        library, _ = decode(self.session.graph)
        self.executor = Executor(type(library)(self.functions), checkpoints=read_checkpoint)
        self._version = None

    def ours(self, fetches, feeds=None):
        if self._version != self.session.graph.version:
            self._version = self.session.graph.version
            library, self.nodes = decode(self.session.graph)
            self.functions.update(library.functions)
        feeds, flat = feeds or {}, tf.nest.flatten(fetches)
        function = prune(
            self.executor.library,
            self.nodes,
            [Output.parse(tensor.name) for tensor in feeds],
            [Output.parse(item.name) for item in flat if not isinstance(item, tf.Operation)],
            [item.name for item in flat if isinstance(item, tf.Operation)],
        )
        self.ops |= function_ops(self.executor.library, function)
        pairs = zip(function.inputs, feeds.values(), strict=True)
        return self.run(function, [to_array(value, a.dtype) for a, value in pairs])

    def run(self, function, arrays):
        return self.executor.call(function, arrays)

    def theirs(self, fetches, feeds=None):
        results = self.session.run(tf.nest.flatten(fetches), feeds)
        return [to_array(result) for result in results if result is not None]

    def same(self, fetches, feeds=None):
        theirs, ours = self.theirs(fetches, feeds), self.ours(fetches, feeds)
        for got, want in zip(ours, theirs, strict=True):
            assert_same(got, want)
        return ours

    def both_fail(self, fetches, feeds=None, *, match=None):
        with pytest.raises(tf.errors.OpError):
            self.theirs(fetches, feeds)
        with pytest.raises(SavedflowError, match=match):
            self.ours(fetches, feeds)


def unknown(value, dtype=None):
    """A constant whose shape TensorFlow cannot check while it builds the graph."""
    return v1.placeholder_with_default(tf.constant(np.asarray(value), dtype), None)


@contextmanager
def open_twins():
    config = v1.ConfigProto(inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        yield Twins(session)


def covering(compared):
    """A decorator that names the ops which a test compares, and adds them to ``compared``."""

    def covers(names):
        def mark(test):
            test.ops = set(names.split())
            compared.update(test.ops)
            return test

        return mark

    return covers
