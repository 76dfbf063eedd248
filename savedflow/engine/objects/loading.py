"""A fetched model as objects that run on the NumPy runtime."""

import dataclasses
from typing import Any

from savedflow.engine.objects.graph_model import GraphModel
from savedflow.engine.objects.module import LoadedObject
from savedflow.engine.objects.restoring import restore_state
from savedflow.engine.objects.reviving import Revival
from savedflow.engine.objects.signatures import Signatures
from savedflow.engine.runtime.executor import Executor
from savedflow.serializer.formats import names
from savedflow.serializer.formats.savedmodel import graph_file
from savedflow.serializer.formats.savedmodel.meta_graphs import select_meta_graph
from savedflow.serializer.garbage import collecting_afterwards
from savedflow.serializer.options import RestoreOptions
from savedflow.serializer.snapshot import FetchedModel
from savedflow.serializer.storage.files import MemoryFile


@collecting_afterwards()
def restore(model: FetchedModel, options: RestoreOptions) -> Any:
    """The model's root object, with its variables restored and its initializers run."""
    graphs = graph_file.meta_graphs(MemoryFile(model.origin, model.graph), names.GRAPH_NAMES[0])
    meta = select_meta_graph(graphs, options.tags)
    # Loads share decoded functions, but tracing tells their tables apart by their libraries.
    meta.library = dataclasses.replace(meta.library)
    assets = [model.folder.path / name for name in model.files if name.startswith("assets/")]
    graph = meta.object_graph
    if graph is None:
        return GraphModel(model, meta, assets, restore_variables=options.restore_variables)
    revival = Revival(model, meta, graph, Executor(meta.library, files=assets))
    stored = restore_state(model, graph, revival.objects, variables=options.restore_variables)
    if revival.apply_revivers():
        stored.readers = None  # the revived classes' savers decide what is saved
    root = revival.root()
    if isinstance(root, LoadedObject):
        vars(root).setdefault("signatures", Signatures({}))
        vars(root).setdefault("tensorflow_version", meta.tensorflow_version)
        vars(root).setdefault("tensorflow_git_version", meta.tensorflow_git_version)
        root.revived.stored = stored
        stored.remember(root)
    return root
