"""The model in a ``.keras`` or ``.h5`` file. These have no traces, so every class is needed."""

import json
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import keras

from savedflow.frameworks.keras_loading.building import (
    Lessons,
    ModelBuilder,
    StartOverError,
    reason_of,
)
from savedflow.frameworks.keras_loading.file_vocabularies import (
    check_token_counts,
    escaped_asset,
    unescape_tokens,
)
from savedflow.frameworks.keras_loading.file_weights import load_keras2_weights
from savedflow.frameworks.keras_loading.names import Names, is_object, with_current_names
from savedflow.frameworks.keras_loading.operations import OPERATION_CLASSES
from savedflow.frameworks.keras_loading.optimizer_state import restore_from_file
from savedflow.frameworks.keras_loading.saved import Json, RevivalError, SavedLayer, decode, name_of
from savedflow.frameworks.keras_loading.training import compile_keras2, is_legacy, step_differences
from savedflow.frameworks.keras_loading.translation import translate
from savedflow.frameworks.keras_rows import sum_repeated_rows
from savedflow.serializer.errors import NotAModelError, SavedflowError, UnsupportedError
from savedflow.serializer.formats.checkpoints.contents import WeightFile
from savedflow.serializer.formats.tensors.reading import read_tensor
from savedflow.serializer.storage.files import File, LocalFolder

_SIGNS_OF_MASKS = ("'mask_zero': True", "'Masking'", "'attention_mask'")
_REMEDY = (
    "Pass what is missing in `custom_objects`, or give the model's SavedModel as `template`, or "
    "load the file with Keras where its code is, and save that model with savedflow.save."
)


def read_keras_file(
    file: File, contents: WeightFile | None, custom_objects: Mapping[str, Any] | None
) -> Any:
    """``contents`` show that the file has no links to other files, and is no zip bomb."""
    if not contents or not is_object(contents.config):
        raise NotAModelError(
            f"{file.name} holds weights but no architecture. Give the model that they belong to "
            "as `template`."
        )
    entry, names = decode(with_current_names(contents.config)), Names(custom_objects)
    keras2 = not str(contents.metadata.get("keras_version", "2")).startswith("3")
    if lines := list(_unusable(entry, names, keras2)):
        listing = "".join(f"\n  {line}" for line in lines)
        raise UnsupportedError(f"These layers of {file.name} cannot be built:{listing}\n{_REMEDY}")
    check_token_counts(contents, file)
    weights = None
    try:
        if keras2:
            model, weights = _read_keras2(entry, names, contents)
        else:
            compiles = bool(contents.members) and _knows_all(_compile_configs(entry), names, file)
            model = _read_keras3(file, contents, names, compiles)
        unescape_tokens(model)
    except (SavedflowError, MemoryError):
        raise
    except Exception as error:  # the layers' own code ran
        raise UnsupportedError(
            f"Keras {keras.__version__} could not build the model in {file.name}: "
            f"{reason_of(error)}. {_REMEDY}"
        ) from error
    if not model.compiled and (keras2 or not contents.members):
        options = _compile_legacy(model, entry, contents, names, file)
        for note in _train_on(model, options, contents, weights) if model.compiled else ():
            warnings.warn(f"{file.name}: {note}", stacklevel=1)
    return model


def _unusable(entry: Json, names: Names, keras2: bool) -> Iterator[str]:
    """Every layer that names something unknown or unsafe, so that one error can list them all."""
    saved = SavedLayer(entry, keras2)
    if keras2 and saved.class_name in {*OPERATION_CLASSES, "AddLoss", "AddMetric", "InputLayer"}:
        return
    inner = saved.config.get("layers")
    if isinstance(inner, list) and all(map(is_object, inner)):
        for layer in inner:
            yield from _unusable(layer, names, keras2)
        entry = entry | {"config": saved.config | {"layers": []}}
        if keras2:
            return
    try:
        names.vet(translate(entry, names) if keras2 else entry)
    except RevivalError as error:
        yield f"{name_of(entry)!r} ({saved.class_name!r}): {error}"


def _read_keras3(file: File, contents: WeightFile, names: Names, compiles: bool) -> Any:
    """Keras gets a copy, with the names and the vocabularies in a form that it reads rightly."""
    folder = LocalFolder()
    path = folder.path / ("model.keras" if contents.members else "model.h5")
    config = json.dumps(with_current_names(contents.config))
    if contents.members:
        _write_archive(contents, config, path)
    else:
        with path.open("wb") as copy:
            copy.writelines(file.blocks())
        with h5py.File(path, "r+") as stored:
            stored.attrs["model_config"] = config
    return keras.saving.load_model(path, names.custom_objects, compiles, safe_mode=True)


def _write_archive(contents: WeightFile, config: str, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, member in contents.members.items():
            if name == "config.json":
                archive.writestr(name, config)
            elif name.startswith("assets/"):
                archive.writestr(name, escaped_asset(name, member))
            else:
                with archive.open(name, "w", force_zip64=True) as stored:
                    stored.writelines(member.blocks())


def _read_keras2(entry: Json, names: Names, contents: WeightFile) -> tuple[Any, dict[str, Any]]:
    """Keras 3 reads many of these itself, but with other masks and activations, silently."""
    version, backend = (str(contents.metadata.get(key)) for key in ("keras_version", "backend"))
    if version.startswith("1.") or (backend == "theano" and "Conv" in repr(entry)):
        raise RevivalError(f"Keras {version} on {backend} laid out its weights in another way")
    root = SavedLayer(entry, keras2=True, is_model=True)
    choices = Lessons(keras2_masks=any(sign in repr(entry) for sign in _SIGNS_OF_MASKS))
    while True:
        builder = ModelBuilder(root, names, choices)
        try:
            model = builder.build(example=None)
        except StartOverError:
            continue
        return model, load_keras2_weights(root, builder, contents)


def _compile_configs(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [value.get("compile_config"), *_compile_configs(list(value.values()))]
    return [c for item in value for c in _compile_configs(item)] if isinstance(value, list) else []


def _knows_all(settings: list[Any], names: Names, file: File) -> bool:
    try:
        names.vet(settings)
    except RevivalError as error:
        _warn_uncompiled(file, error)
        return False
    return True


def _compile_legacy(
    model: Any, entry: Json, contents: WeightFile, names: Names, file: File
) -> Json:
    stored = contents.attributes.get("", {}).get("training_config")
    try:
        settings = decode(json.loads(str(stored))) if stored else entry.get("compile_config")
        return compile_keras2(model, settings, names) if settings else {}
    except Exception as error:  # the classes of losses and optimizers ran
        _warn_uncompiled(file, error)
        return {}


def _train_on(
    model: Any, options: Json, contents: WeightFile, weights: Mapping[str, Any] | None
) -> Iterator[str]:
    """Restores the optimizer, and yields what is lost. Only a Keras 2 file has ``weights``."""
    yield from step_differences(model, options)
    try:
        if weights is not None:
            sum_repeated_rows(model.optimizer)
            restore_from_file(model, contents, weights, is_legacy=is_legacy(options))
        elif _has_trained(contents):
            raise RevivalError("Keras 3 restores it only from a .keras file")
    except (RevivalError, KeyError) as error:
        yield f"The optimizer's state is left out, because {reason_of(error)}."


def _has_trained(contents: WeightFile) -> bool:
    """Whether the optimizer's step count is above zero."""
    return any(
        read_tensor(key, tensor)
        for key, tensor in contents.tensors.items()
        if key.startswith("optimizer")
        and not tensor.shape
        and ("iter" in key or tensor.dtype.numpy.kind == "i")
    )


def _warn_uncompiled(file: File, error: Exception) -> None:
    warnings.warn(
        f"{file.name}: The compile settings are left out, because {reason_of(error)}.", stacklevel=1
    )
