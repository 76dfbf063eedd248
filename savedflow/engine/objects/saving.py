"""A model of our objects as a snapshot, which later changes to the model do not reach."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from savedflow.engine.objects.exports import chosen_functions
from savedflow.engine.objects.gathering import SIGNATURES, Gathering, is_optimizer
from savedflow.engine.objects.graph_model import GraphModel
from savedflow.engine.objects.module import FUNCTIONS, LoadedObject, Module, is_tracked, links
from savedflow.engine.objects.protocol import SaveContext, saver_for
from savedflow.engine.objects.stored import StoredModel
from savedflow.engine.objects.writing import ModelWriter
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.names import ASSETS, GRAPH_NAMES, WARMUP
from savedflow.serializer.formats.savedmodel import keras_metadata
from savedflow.serializer.garbage import collecting_afterwards
from savedflow.serializer.graph.signatures import DEFAULT_SIGNATURE
from savedflow.serializer.options import TraceOptions
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.storage.files import File, MemoryFile


def is_savable(obj: object) -> bool:
    """A model is a module, a function, or anything else that has a saver."""
    return isinstance(obj, (Module, *FUNCTIONS)) or saver_for(type(obj)) is not None


@collecting_afterwards()
def snapshot(model: Any, options: TraceOptions) -> Snapshot:
    """A loaded model that has only changed its values keeps its graph, byte for byte."""
    if options.options is not None:
        raise InvalidArgumentError("`options` is for TensorFlow's own models. Leave it out.")
    stored: StoredModel | None = model.revived.stored if isinstance(model, LoadedObject) else None
    if stored and _is_unchanged(model, stored, options):
        return stored.snapshot()
    root = _holding(model) if isinstance(model, FUNCTIONS) else model
    gathering = Gathering(root, SaveContext(options))
    given = options.signatures if options.signatures is not None else _own_signatures(root, stored)
    functions = _implied(gathering) if given is None else chosen_functions(given)
    written = ModelWriter(gathering, functions, implied=given is None)
    files: dict[str, File] = {name: MemoryFile(name, data) for name, data in written.assets.items()}
    if stored:
        files |= _other_files(stored, gathering)
    if options.signatures is not None:
        files.pop(WARMUP, None)  # its requests are for the old signatures
    return Snapshot(
        f"the {type(model).__name__} being saved",
        "live",
        dict(sorted(written.tensors.items())),
        MemoryFile(GRAPH_NAMES[0], written.graph),
        files=files,
    )


def _is_unchanged(model: LoadedObject, stored: StoredModel, options: TraceOptions) -> bool:
    if not options.include_optimizer:
        if isinstance(model, GraphModel):
            raise InvalidArgumentError(
                "A TF1 model is saved again with all its variables. Leave out "
                "include_optimizer=False, and drop the optimizer with `savedflow convert`."
            )
        if any(is_optimizer(name, child) for _, name, child in links(model)):
            return False
    own = options.signatures is None or options.signatures is vars(model).get(SIGNATURES)
    return own and stored.describes(model)


def _holding(function: Any) -> Module:
    root = Module()
    vars(root)["__call__"] = function
    return root


def _own_signatures(root: Any, stored: StoredModel | None) -> Any:
    own = getattr(root, SIGNATURES, None)
    if isinstance(own, Mapping) and (own or stored):
        return own
    if not isinstance(own, Mapping) and is_tracked(own):
        raise InvalidArgumentError(
            "The attribute root.signatures is where a model's signatures are saved. Rename it."
        )
    return None


def _implied(gathering: Gathering) -> dict[str, Any]:
    """``__call__`` may also come from the root's saver. A loaded one may have no trace."""
    children = gathering.entries[0].children
    call = gathering.entries[children["__call__"]].obj if "__call__" in children else None
    usable = isinstance(call, FUNCTIONS) and getattr(call, "traces", True)
    return {DEFAULT_SIGNATURE: call} if usable else {}


def _other_files(stored: StoredModel, gathering: Gathering) -> dict[str, File]:
    """Keras' metadata refers to nodes by number, and those have changed."""
    files = {name: file for name, file in stored.files().items() if not name.startswith(ASSETS)}
    if keras_metadata.METADATA_FILE in files:
        numbers = dict(enumerate(map(gathering.number, stored.objects)))
        nodes = [
            dataclasses.replace(node, node_id=number)
            for node in keras_metadata.read_keras_metadata(files[keras_metadata.METADATA_FILE])
            if (number := numbers.get(node.node_id)) is not None
        ]
        name = keras_metadata.METADATA_FILE
        files[name] = MemoryFile(name, keras_metadata.write_keras_metadata(nodes))
    return files
