"""Every private name of Keras 3 that savedflow uses. A lint rule keeps them out of the rest."""

from typing import Any

import keras

from savedflow.frameworks.private_names import FrameworkVersionError, PrivateNames

_names = PrivateNames("keras", tested="3.11 to 3.16")

SOURCE = "keras.src."  # starts the module of everything that Keras defines
TRAINABLE_LIST = "_trainable_variables"  # a layer's own, or those that an optimizer updates

exported = _names.function("src.api_export:get_symbol_from_name")
snake_case = _names.function("src.utils.naming:to_snake_case")
sharing_scope = _names.function("src.saving.serialization_lib:ObjectSharingScope")
share = _names.function("src.saving.serialization_lib:record_object_after_deserialization")
get_global = _names.function("src.backend.common.global_state:get_global_attribute")
set_global = _names.function("src.backend.common.global_state:set_global_attribute")
global_seed_generator = _names.function("src.random.seed_generator:global_seed_generator")

# Of layers
held_layers = _names.getter("_layers")
held_metrics = _names.getter("_metrics")
seed_generators = _names.getter("_seed_generators")
own_trainable = _names.getter(TRAINABLE_LIST)
own_non_trainable = _names.getter("_non_trainable_variables")
added_losses = _names.getter("_losses")
tracker = _names.getter("_tracker")
takes_training = _names.getter("_call_has_training_arg")
takes_mask = _names.getter("_call_has_mask_arg")
build_shapes = _names.getter("_build_shapes_dict")
flatten_layers = _names.method("_flatten_layers")
own_losses = _names.method("_get_own_losses")
track_variable = _names.method("_track_variable")
set_own_trainable = _names.setter("_trainable")

# Of one kind of layer each
sequential_graph = _names.getter("_functional")
statistics_shape = _names.getter("_broadcast_shape")
inner_lookup = _names.getter("_lookup_layer")
first_token_index = _names.method("_token_start_index")

# Of variables and optimizers
stored_value = _names.getter("_value")
set_stored_value = _names.setter("_value")
autocasts = _names.getter("_autocast")
step_count = _names.getter("_iterations")
momentum_product = _names.getter("_u_product")


def require_version(purpose: str, oldest: tuple[int, int]) -> None:
    if tuple(map(int, keras.__version__.split(".")[:2])) < oldest:
        raise FrameworkVersionError(
            f"{purpose} needs Keras {oldest[0]}.{oldest[1]} or newer, and this is "
            f"{keras.__version__}. Upgrade Keras."
        )


def is_builtin(item: Any) -> bool:
    """Whether Keras defines this class or function."""
    return str(getattr(item, "__module__", "")).startswith(SOURCE)


def is_variable(item: Any) -> bool:
    """In older releases, weights belong only to the class that ``keras.Variable`` extends."""
    return isinstance(item, keras.Variable.__bases__[0])


def is_lookup(layer: Any) -> bool:
    return isinstance(layer, _names.find("src.layers.preprocessing.index_lookup:IndexLookup"))


def is_keras2_hard_sigmoid(item: Any) -> bool:
    return item is _names.find("src.legacy.backend:hard_sigmoid")


def is_bookkeeping(attribute: str) -> bool:
    """Whether a layer's attribute only lists again the layers that its others hold."""
    return attribute.startswith(("_layers", "_self"))


def mask_of(tensor: Any) -> Any:
    return getattr(tensor, "_keras_mask", None)


def set_mask(tensor: Any, mask: Any) -> None:
    tensor._keras_mask = mask


def given_input_shape(layer: Any) -> Any:
    return getattr(layer, "_input_shape_arg", None)


def compiled_metrics(layer: Any) -> list[Any]:
    return [getattr(layer, name, None) for name in ("_loss_tracker", "_compile_metrics")]


def weights_file_groups(model: Any) -> tuple[dict[str, dict[str, Any]], dict[int, str]]:
    """The variables in each group of a ``.weights.h5`` file, and each object's group by ``id``."""
    groups: dict[str, dict[str, Any]] = {}

    class GroupRecorder(_names.find("src.saving.saving_lib:H5IOStore")):  # type: ignore[misc]
        def __init__(self) -> None:
            """Opens nothing."""

        def __bool__(self) -> bool:
            return True

        def make(self, path: str, metadata: object = None) -> dict[str, Any]:
            return groups.setdefault(path, {})

    class Visits(dict[int, str]):
        """Stands in for Keras' set of saved objects. Each is added just after its group is made."""

        def add(self, identity: int) -> None:
            self[identity] = next(reversed(groups))

    visits = Visits()
    _names.function("src.saving.saving_lib:_save_state")(model, GroupRecorder(), None, "", visits)
    return groups, visits
