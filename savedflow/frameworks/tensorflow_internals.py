"""Every private name of TensorFlow that savedflow uses. A lint rule keeps them out of the rest."""

from typing import Any

import tensorflow as tf

from savedflow.frameworks.private_names import PrivateNames

_names = PrivateNames("tensorflow", tested="2.16 to 2.22")
_tracking = tf.__internal__.tracking

Trackable, AutoTrackable, tracked = _tracking.Trackable, _tracking.AutoTrackable, _tracking.wrap

saved_model_message = _names.function("core.protobuf.saved_model_pb2:SavedModel.FromString")
dtype_number = _names.function("core.framework.types_pb2:DataType.Value")
op_definition = _names.function("python.framework.op_def_registry:get")
save_context = _names.function("python.saved_model.save_context:save_context")
distributed_variable = _names.function("python.distribute.distribute_utils:value_container")

uses_autograph = _names.getter("_autograph")
jit_compile = _names.getter("_jit_compile")
call_flat = _names.method("_call_flat")
set_trainable = _names.setter("_trainable")
vocabulary_asset = _names.getter("_filename")


def attribute_values(owner: Any) -> list[Any]:
    """Those of its attributes, without the ones that tracking adds."""
    return [value for name, value in vars(owner).items() if not name.startswith("_self_")]


def table_initializer(table: Any) -> Any:
    """``None`` for a table that is filled by insertion."""
    is_static = isinstance(table, tf.lookup.StaticHashTable)
    return _names.getter("_initializer")(table) if is_static else None


class StandIn(AutoTrackable):  # type: ignore[misc,valid-type]
    """Takes the place of one described object, which TensorFlow therefore never touches."""

    def __init__(self, identifier: str) -> None:
        self.__dict__.update(identifier=identifier, children={})  # untracked

    @property
    def _object_identifier(self) -> str:
        return str(self.identifier)

    def _trackable_children(self, *_: Any, **__: Any) -> dict[str, Any]:
        return dict(self.children)
