"""An error of ours says what is wrong and what to do, so Prefect logs it without a traceback."""

import logging

from savedflow.serializer.errors import ExecutionError, SavedflowError, TracingError


def is_expected(error: object) -> bool:
    """An error in a model's code is found by its traceback."""
    in_models_code = isinstance(error, TracingError | ExecutionError)
    return isinstance(error, SavedflowError) and not in_models_code


def _drop_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and is_expected(record.exc_info[1]):
        record.exc_info = None
    return True


for _name in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
    logging.getLogger(_name).addFilter(_drop_traceback)
