"""A Keras callback that hands each epoch's weights to a pipeline."""

import logging
import secrets
import tempfile
from collections.abc import Mapping
from typing import Any

from savedflow.deployments.events import checkpoint_written
from savedflow.serializer.arguments import check_count
from savedflow.serializer.errors import StorageError
from savedflow.serializer.extras import missing_extra
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions

try:
    import keras
except ImportError as error:
    raise missing_extra("tensorflow", "The Keras callback") from error

_logger = logging.getLogger("savedflow")


class UploadCheckpoint(keras.callbacks.Callback):  # type: ignore[misc]
    """Writes ``epoch-N.weights.h5`` to ``folder``, and sends ``savedflow.checkpoint.written``.

    It does so after every ``every`` epochs, and after the last. An upload or event that fails is
    logged, and training goes on.
    """

    def __init__(
        self,
        folder: LocationLike,
        *,
        every: int = 1,
        pipeline: str | None = None,
        storage_options: StorageOptions | None = None,
    ) -> None:
        super().__init__()
        check_count(every, "`every`", 1)
        self._folder = Location.of(folder, storage_options)
        self._every, self._pipeline = every, pipeline
        self._unsent: int | None = None

    def on_epoch_end(self, epoch: int, logs: Mapping[str, Any] | None = None) -> None:
        self._unsent = epoch + 1
        if self._unsent % self._every == 0:
            self._send()

    def on_train_end(self, logs: Mapping[str, Any] | None = None) -> None:
        if self._unsent is not None:
            self._send()

    def _send(self) -> None:
        place = self._folder / f"epoch-{self._unsent}.weights.h5"
        try:
            with tempfile.TemporaryDirectory(prefix="savedflow-") as scratch:
                saved = Location(scratch) / place.name
                self.model.save_weights(saved.url)
                _upload(saved, place)
        except (StorageError, OSError) as error:
            _logger.warning("%s was not written, and training goes on. %s", place, error)
            return
        self._unsent = None
        checkpoint_written(place, pipeline=self._pipeline)


def _upload(saved: Location, place: Location) -> None:
    """The file appears whole: an object does by itself, and on a disk it is renamed."""
    if place.is_local:
        draft = place.parent / f".savedflow-{secrets.token_hex(12)}"
        try:
            draft.copy_from(saved, durable=True)
            if draft.rename_to(place):
                return
        finally:
            draft.remove()
    place.copy_from(saved)
