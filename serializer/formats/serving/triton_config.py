"""Triton's ``config.pbtxt``: what a user may write in it, and the files that it names."""

import re
from collections.abc import Iterator

from savedflow.serializer.arguments import did_you_mean
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.serving import text_protos
from savedflow.serializer.formats.serving.text_protos import Field, Message, quoted
from savedflow.serializer.storage.backend import is_safe_path

_BACKEND = "onnxruntime"
_PLATFORM = "onnxruntime_onnx"
_OTHER_BACKENDS = ("tensorflow", "pytorch", "tensorrt")
_PINNED = "# savedflow is changing this model's version, and will write this file again.\n"

# By message, the settings that people type. Those with a * may be repeated.
_TENSOR = "name data_type dims* reshape is_shape_tensor is_non_linear_format_io"
_SETTINGS = {
    "": "name platform backend runtime version_policy max_batch_size input* output* batch_input* "
    "batch_output* optimization dynamic_batching sequence_batching ensemble_scheduling "
    "instance_group* default_model_filename cc_model_filenames* metric_tags* parameters* "
    "model_warmup* model_operations model_transaction_policy model_repository_agents "
    "response_cache model_metrics",
    "input": f"{_TENSOR} format allow_ragged_batch optional",
    "output": f"{_TENSOR} label_filename",
    "version_policy": "latest all specific",
    "latest": "num_versions",
    "dynamic_batching": "preferred_batch_size* max_queue_delay_microseconds preserve_ordering "
    "priority_levels default_priority_level default_queue_policy priority_queue_policy*",
    "instance_group": "name kind count rate_limiter gpus* secondary_devices* profile* passive "
    "host_policy",
    "optimization": "graph priority cuda execution_accelerators input_pinned_memory "
    "output_pinned_memory gather_kernel_buffer_threshold eager_batching",
    "model_warmup": "name batch_size inputs* count",
    "inputs": "key value",
    "parameters": "key value",
    "value": "string_value data_type dims* zero_data random_data input_data_file",
}
_TEXT = r"""(?s)["'].*"""
_VALUES = {
    name: (re.compile(pattern), words)
    for settings, pattern, words in [
        ("name platform backend label_filename key string_value", _TEXT, "text in quotes"),
        ("max_batch_size batch_size count", r"0|[1-9][0-9]{0,8}", "a whole number"),
        ("max_queue_delay_microseconds", r"0|[1-9][0-9]{0,17}", "a whole number"),
        ("num_versions", r"[1-9][0-9]{0,8}", "1 or more"),
        ("kind", r"KIND_(AUTO|CPU|GPU|MODEL)|[0-3]", "KIND_AUTO, KIND_CPU, KIND_GPU or KIND_MODEL"),
    ]
    for name in settings.split()
}


class Config:
    """A file's text and its fields. An edit gives a new one."""

    def __init__(self, text: str, origin: str) -> None:
        self.text, self.origin, self.top = text, origin, text_protos.parse(text, origin)

    @classmethod
    def read(cls, data: bytes, origin: str) -> "Config":
        return cls(text_protos.decode(data), origin)

    def encode(self) -> bytes:
        return text_protos.encode(self.text)

    def replaced(self, name: str, new: str) -> "Config":
        """With ``new`` in the place of all top-level fields of this name, or else at the end."""
        if fields := self.top.named(name):
            edits = [(field, "" if at else new) for at, field in enumerate(fields)]
            return Config(text_protos.edited(self.text, edits), self.origin)
        return Config("".join(f"{x}\n" for x in (self.text.rstrip("\n"), new) if x), self.origin)

    def with_backend(self) -> "Config":
        """Otherwise Triton guesses it from the first folder, and stops if that is no version."""
        is_named = self.top.word("backend")
        return self if is_named else self.replaced("backend", f"backend: {quoted(_BACKEND)}")

    def for_folder(self, name: str) -> "Config":
        """Triton does not start if a model's name is not its folder's."""
        is_right = self.top.word("name") in ("", name)
        return self if is_right else self.replaced("name", f"name: {quoted(name)}")

    def pinned(self, version: int) -> "Config":
        """For that version alone, with its own label files, whatever else the folder holds."""
        own = f"{version}/{names.SERVER_FILES}"
        edits = [
            (field, f"label_filename: {quoted(own + output.word(field.name))}")
            for output in self.top.below("output")
            for field in output.named("label_filename")
            if output.word(field.name)
        ]
        config = Config(_PINNED + text_protos.edited(self.text, edits), self.origin)
        policy = f"version_policy {{ specific {{ versions: [{version}] }} }}"
        return config.replaced("version_policy", policy)

    @property
    def max_batch_size(self) -> int:
        return int(self.top.word("max_batch_size") or 0)

    @property
    def loaded_versions(self) -> int | None:
        """How many of the highest Triton loads. ``None`` for all."""
        latest = self.top.below("version_policy", "latest")
        count = int(latest[0].word("num_versions") or 0) if latest else 1
        return None if self.top.below("version_policy", "all") else count

    def files(self) -> list[str]:
        """The paths in the model's folder without which Triton does not start."""
        places = [
            ("", ("output",), "label_filename"),
            ("warmup/", ("model_warmup", "inputs", "value"), "input_data_file"),
            ("initial_state/", ("sequence_batching", "state", "initial_state"), "data_file"),
        ]
        found = {
            folder + message.word(key)
            for folder, path, key in places
            for message in self.top.below(*path)
            if message.word(key)
        }
        paths = sorted({path.removeprefix("./") for path in found})
        for path in paths:
            top = path.partition("/")[0]
            is_taken = top == names.TRITON_CONFIG or top.startswith((".", "_"))
            if not is_safe_path(path) or is_taken or ("/" in path and top[:1].isdigit()):
                raise self.fault(f"it names the file {path!r}", "Keep that file beside this one.")
        return paths

    def check(self) -> list[str]:
        """Raises if Triton would not start, or not follow a rollback. Gives warnings."""
        warnings, top = [*self._check_fields(self.top, "")], self.top
        if top.below("version_policy", "specific") or self.loaded_versions == 0:
            raise self.fault(
                "its version_policy would make Triton ignore every publish and rollback",
                "Remove it. To choose a version, use a label (sync --label).",
                top.named("version_policy")[0],
            )
        wrong = {
            "platform": top.word("platform") not in ("", _PLATFORM),
            "backend": top.word("backend") in _OTHER_BACKENDS,
            "default_model_filename": top.word("backend") in ("", _BACKEND)
            and top.word("default_model_filename") not in ("", names.ONNX_GRAPH),
        }
        for name in filter(wrong.get, wrong):
            cause = f"its {name} is {top.word(name)!r}, but each version is a {names.ONNX_GRAPH}"
            raise self.fault(cause, "Remove that setting.", top.named(name)[0])
        if top.named("dynamic_batching") and not self.max_batch_size:
            warnings.append(f"dynamic_batching in {self.origin} needs a max_batch_size above 0.")
        return warnings

    def _check_fields(self, message: Message, kind: str) -> Iterator[str]:
        """A name that is no slip of the hand may be a later Triton's."""
        known = {name.rstrip("*"): name[-1] == "*" for name in _SETTINGS[kind].split()}
        for field in message.fields:
            name = field.name
            if name not in known:
                if close := did_you_mean(name, known):
                    raise self.fault(f"Triton has no setting {name!r}", close.strip(), field)
                yield f"{self.origin} has the setting {name!r}, which not every Triton knows."
                continue
            if not known[name] and (len(message.named(name)) > 1 or len(field.values) != 1):
                raise self.fault(f"{name} must have one value", "Keep one.", field)
            if name in _VALUES and not _VALUES[name][0].fullmatch(self._typed(field)):
                raise self.fault(f"{name} must be {_VALUES[name][1]}", "Correct it.", field)
            for value in field.values if name in _SETTINGS else ():
                if not isinstance(value, Message):
                    raise self.fault(f"{name} must be a group in braces", "Correct it.", field)
                yield from self._check_fields(value, name)

    def _typed(self, field: Field) -> str:
        """Its first value, as it was typed."""
        return [token for token in text_protos.tokens(self.source(field)) if token[0] != "#"][2]

    def source(self, field: Field) -> str:
        return self.text[field.start : field.end]

    def fault(self, cause: str, remedy: str, field: Field | None = None) -> InvalidArgumentError:
        line = f", line {text_protos.line_of(self.text, field.start)}" if field else ""
        return InvalidArgumentError(f"{self.origin}{line}: {cause}. {remedy}")


def is_pinned(data: bytes) -> bool:
    return data.startswith(_PINNED.encode())
