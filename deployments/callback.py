"""A Keras callback that hands each epoch's weights to a pipeline."""

import functools
import logging
import tempfile
from collections.abc import Mapping
from typing import Any

from savedflow.deployments.events import checkpoint_written
from savedflow.jobs.recording import answers_by_position, write_answers
from savedflow.serializer.arguments import check_count
from savedflow.serializer.errors import AccessDeniedError, StorageError, some
from savedflow.serializer.extras import missing_extra
from savedflow.serializer.formats.answers import Answers, answers_place
from savedflow.serializer.formats.checkpoints.contents import ROUNDED
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions
from savedflow.serializer.storage.replacing import replace_file

try:
    import keras
except ImportError as error:
    raise missing_extra("tensorflow", "The Keras callback") from error

_logger = logging.getLogger("savedflow")


class UploadCheckpoint(keras.callbacks.Callback):  # type: ignore[misc]
    """Writes ``epoch-N.weights.h5`` to ``folder``, and sends ``savedflow.checkpoint.written``.

    It does so after every ``every`` epochs, and after the last. An upload or event that fails is
    logged, and training goes on. The file also holds the model's vocabularies.

    ``examples`` are a few rows of inputs, as the model takes them. The model's answers to them are
    written just before each checkpoint, and a version must give the same to be published. Rows
    are added for the last tokens of each vocabulary, and for a few others.
    """

    def __init__(
        self,
        folder: LocationLike,
        *,
        every: int = 1,
        examples: Any = None,
        pipeline: str | None = None,
        storage_options: StorageOptions | None = None,
    ) -> None:
        super().__init__()
        check_count(every, "`every`", 1)
        self._folder = Location.of(folder, storage_options)
        self._every, self._pipeline = every, pipeline
        self._unsent: int | None = None
        self._examples = examples
        self._examiner: _Examiner | None = None
        self.async_safe = examples is None  # whether Keras may report steps from another thread

    def on_train_begin(self, logs: Mapping[str, Any] | None = None) -> None:
        from savedflow.frameworks.keras_answering.checkpoints import rounded_layers  # slow

        if rounded := rounded_layers(self.model):
            _logger.warning(
                "The quantized layers %s have LoRA adapters. %s", some(rounded), ROUNDED
            )
        if self._examples is not None:
            self._examiner = _Examiner(self.model, self._examples)

    def on_train_batch_end(self, batch: int, logs: Mapping[str, Any] | None = None) -> None:
        if self._examiner:
            self._examiner.note_step()

    def on_epoch_end(self, epoch: int, logs: Mapping[str, Any] | None = None) -> None:
        self._unsent = epoch + 1
        if self._unsent % self._every == 0:
            self._send()

    def on_train_end(self, logs: Mapping[str, Any] | None = None) -> None:
        if self._unsent is not None:
            self._send()

    def _implements_train_batch_hooks(self) -> bool:
        """tf-keras asks this of each callback, and the next two."""
        return self._examples is not None

    def _implements_test_batch_hooks(self) -> bool:
        return False

    _implements_predict_batch_hooks = _implements_test_batch_hooks

    def _send(self) -> None:
        from savedflow.frameworks.keras_answering.checkpoints import write_checkpoint  # slow

        place = self._folder / f"epoch-{self._unsent}.weights.h5"
        answers = self._examiner.answers() if self._examiner else None
        try:
            with tempfile.TemporaryDirectory(prefix="savedflow-") as scratch:
                saved = Location(scratch) / place.name
                write_checkpoint(self.model, saved.url)
                # What an earlier run left under these names must not pair up with the new files.
                _remove(place if answers else answers_place(place))
                if answers:
                    write_answers(place, answers)
                replace_file(place, lambda file: file.copy_from(saved, durable=True))
        except (StorageError, OSError) as error:
            _logger.warning("%s was not written, and training goes on. %s", place, error)
            return
        self._unsent = None
        checkpoint_written(place, pipeline=self._pipeline)


class _Examiner:
    """Follows one call of ``fit``. A model that is not built yet is left alone until it is."""

    def __init__(self, model: Any, examples: Any) -> None:
        from savedflow.frameworks.keras_answering import asking  # imports TensorFlow

        self._question = functools.cache(lambda: asking.Question(model, examples))
        self._averages = asking.Averages(model)
        if asking.is_built(model):
            self._question()

    def note_step(self) -> None:
        self._question()
        self._averages.note_step()

    def answers(self) -> Answers:
        question = self._question()
        return answers_by_position(
            question.inputs,
            question.ask(),
            self._averages.answers(question),
            input_names=question.input_names,
            output_names=question.output_names,
            dtypes=question.dtypes,
        )


def _remove(file: Location) -> None:
    try:
        found = file.stat()
    except AccessDeniedError:  # a trainer may be allowed only to write
        return
    if found:
        file.remove()
