"""Saved Keras models, of either generation, as live Keras 3 models.

Importing this package imports neither Keras nor TensorFlow.
"""

from collections.abc import Mapping
from typing import Any

from savedflow.frameworks.keras_loading.catalog import read_catalog
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.extras import require
from savedflow.serializer.formats.checkpoints.contents import WeightFile
from savedflow.serializer.options import RestoreOptions
from savedflow.serializer.snapshot import FetchedModel
from savedflow.serializer.storage.files import File

_OLDEST_KERAS = (3, 11)


def restore(model: FetchedModel, options: RestoreOptions) -> Any:
    """A Keras 3 model that agrees with the saved one. A warning names any traced layers."""
    catalog = read_catalog(model, options)
    _require_keras('Loading with runtime="keras"')
    from savedflow.frameworks.keras_loading.reviving import revive

    revival = revive(model, catalog, options)
    revival.warn()
    return revival.model


def keras_file(model: FetchedModel, options: RestoreOptions) -> bytes:
    """A ``.keras`` file that Keras 3 loads without savedflow."""
    catalog = read_catalog(model, options)
    _require_keras("Writing a .keras file")
    from savedflow.frameworks.keras_loading.file_writing import write_keras_file
    from savedflow.frameworks.keras_loading.reviving import revive

    return write_keras_file(revive(model, catalog, options, for_file=True), options.custom_objects)


def open_keras_file(
    file: File, contents: WeightFile | None, custom_objects: Mapping[str, Any] | None = None
) -> Any:
    """The model in a ``.keras`` or whole-model ``.h5`` file, without running code from it."""
    _require_keras("Opening a Keras file by itself (converted with --template, it needs no Keras)")
    from savedflow.frameworks.keras_loading.file_reading import read_keras_file

    return read_keras_file(file, contents, custom_objects)


def _require_keras(purpose: str) -> None:
    require("tensorflow", "tensorflow", purpose)
    backend = require("keras", "tensorflow", purpose).config.backend()
    if backend != "tensorflow":
        raise UnsupportedError(
            f"{purpose} needs Keras on its TensorFlow backend, not on {backend!r}. "
            "Set KERAS_BACKEND=tensorflow before importing Keras."
        )
    from savedflow.frameworks.keras_internals import require_version

    require_version(purpose, _OLDEST_KERAS)
