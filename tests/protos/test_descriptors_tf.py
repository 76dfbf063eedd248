"""Our messages against the installed TensorFlow's, in one process."""

import pytest
from tensorflow.core.example import example_pb2 as tf_example
from tensorflow.core.framework import tensor_pb2 as tf_tensor
from tensorflow.core.framework import variable_pb2 as tf_variable
from tensorflow.core.protobuf import control_flow_pb2 as tf_control_flow
from tensorflow.core.protobuf import saved_model_pb2 as tf_saved_model
from tensorflow.core.protobuf import tensor_bundle_pb2 as tf_bundle
from tensorflow.core.protobuf import trackable_object_graph_pb2 as tf_trackable
from tensorflow.python.training import checkpoint_state_pb2 as tf_state
from tf_keras.protobuf import saved_metadata_pb2 as tf_metadata

from savedflow.protos import (
    bundle_pb2,
    example_pb2,
    keras_metadata_pb2,
    object_graph_pb2,
    saved_model_pb2,
    tensor_pb2,
)

ROOTS = {
    "SavedModel": (saved_model_pb2, tf_saved_model),
    "VariableDef": (saved_model_pb2, tf_variable),
    "ControlFlowContextDef": (saved_model_pb2, tf_control_flow),
    "VariantTensorDataProto": (tensor_pb2, tf_tensor),
    "TrackableObjectGraph": (object_graph_pb2, tf_trackable),
    "BundleHeaderProto": (bundle_pb2, tf_bundle),
    "BundleEntryProto": (bundle_pb2, tf_bundle),
    "CheckpointState": (bundle_pb2, tf_state),
    "Example": (example_pb2, tf_example),
    "SequenceExample": (example_pb2, tf_example),
    "SavedMetadata": (keras_metadata_pb2, tf_metadata),
}


def oneof(field):
    """proto3 makes up a oneof for each optional field, which proto2 does not."""
    group = field.containing_oneof
    return group.name if group and group.name != f"_{field.name}" else None


def describe(message, found):
    """Every field that ``message`` reaches, by its name without the package."""
    name = message.full_name.removeprefix(message.file.package)
    if name not in found:
        found[name] = fields = {}
        for field in message.fields:
            fields[field.name] = (
                field.number,
                field.type,
                field.is_repeated,
                field.is_packed,
                field.has_presence or message.GetOptions().map_entry,
                oneof(field),
                field.message_type and field.message_type.name,
                field.enum_type and {value.name: value.number for value in field.enum_type.values},
            )
            if field.message_type:
                describe(field.message_type, found)
    return found


@pytest.mark.parametrize("root", ROOTS)
def test_every_reachable_field_matches_tensorflow(root):
    ours, theirs = (getattr(module, root).DESCRIPTOR for module in ROOTS[root])
    assert describe(ours, {}) == describe(theirs, {})
