"""The order of work: configs, traces, savers, TensorFlow's own save, and then our two files."""

import functools
from typing import Any

import tensorflow as tf

from savedflow.frameworks import tensorflow_internals
from savedflow.frameworks.keras_saving import anatomy, configs
from savedflow.frameworks.keras_saving.keys import key_table
from savedflow.frameworks.keras_saving.savers import KerasContext
from savedflow.frameworks.keras_saving.signatures import trace_serving
from savedflow.frameworks.keras_saving.traces import trace_layers
from savedflow.frameworks.keras_saving.watching import CallWatcher, global_seed_generator
from savedflow.frameworks.tensorflow_export import capture, save_options
from savedflow.frameworks.trackables import build_trackables
from savedflow.serializer.formats.savedmodel.checkpoint_graph import (
    VARIABLE_VALUE,
    read_checkpoint_graph,
)
from savedflow.serializer.formats.savedmodel.keras_keys import KEY_TABLE_FILE, write_key_table
from savedflow.serializer.formats.savedmodel.keras_metadata import (
    METADATA_FILE,
    KerasNode,
    write_keras_metadata,
)
from savedflow.serializer.options import TraceOptions
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.storage.files import MemoryFile


@global_seed_generator()
def export(model: Any, options: TraceOptions) -> Snapshot:
    layers = anatomy.all_layers(model)
    classes = configs.describe_classes(layers)
    if not options.save_traces:
        configs.require_configs(layers, classes)
    watcher = CallWatcher(layers)
    # TensorFlow would make again any trace that was not made in the context of a save.
    with watcher.watching(), tensorflow_internals.save_context(save_options(options)):
        serving = trace_serving(model, options.signatures)
        traces = trace_layers(layers, watcher) if options.save_traces else {}
    context = KerasContext(options, model, classes, serving, traces)
    described = build_trackables(model, context)

    def write(folder: str) -> None:
        with watcher.watching():  # in case TensorFlow traces a function again
            tf.saved_model.save(described[0].stand_in, folder, serving.signatures, options.options)

    snapshot = capture(model, options, write)
    nodes = read_checkpoint_graph(snapshot.tensors)  # numbered as the object graph is

    def node_id(*names: str | int) -> int:
        return functools.reduce(lambda node, name: nodes[node].children[str(name)], names, 0)

    lists: dict[tuple[str, ...], list[Any]] = {("all_variables",): context.variables()}
    for name, optimizer in context.optimizers().items():
        lists[name, "variables"] = anatomy.stored(optimizer.variables)
    stored_keys = {
        nodes[node_id(*names, place)].attributes[VARIABLE_VALUE].key: variable
        for names, variables in lists.items()
        for place, variable in enumerate(variables)
    }
    metadata = [
        KerasNode(
            node_id(*item.names), item.path, item.description.identifier, item.description.metadata
        )
        for item in described
        if id(item.source) in classes
    ]
    added = {
        METADATA_FILE: write_keras_metadata(metadata),
        KEY_TABLE_FILE: write_key_table(key_table(model, stored_keys, serving.served)),
    }
    files = {name: MemoryFile(f"{name} of {snapshot.origin}", data) for name, data in added.items()}
    return snapshot.changed(files={**snapshot.files, **files})
