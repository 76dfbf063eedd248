"""Which kinds of checkpoint a watch takes, which depends on what they go into."""

import contextlib
import posixpath
from collections.abc import Mapping

from savedflow.serializer.errors import NotAModelError, NotFoundError
from savedflow.serializer.formats.checkpoints import trainers
from savedflow.serializer.formats.checkpoints.readers import reader_of
from savedflow.serializer.formats.model_formats import is_onnx
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.backend import Stat
from savedflow.serializer.storage.location import Location

Files = Mapping[str, Stat]


class Selection:
    """With ``adapters``, only LoRA adapters are taken.

    Attributes:
        pytorch: Whether PyTorch's files are taken, as far as the last listing showed.
        left_out: Why a file of the last listing, which a user may have meant, is not taken.
    """

    def __init__(self, template: Location | None = None, adapters: bool = False) -> None:
        self._template, self._adapters = template, adapters
        self.pytorch = adapters
        self.left_out = ""

    def notice(self, files: Files) -> None:
        """The template is opened only if it matters, and until it has been written."""
        theirs = (p for p in files if _is_pytorchs(p))
        found = None if self.pytorch else next(theirs, None)
        if found and self._template:
            with contextlib.suppress(NotFoundError, NotAModelError):
                self.pytorch = is_onnx(open_source(self._template))
                self._template = None
        self.left_out = ""
        if found and not self.pytorch:
            why = "PyTorch's files need an ONNX template (--template)"
            self.left_out = f"{found} is passed over: {why}."
        elif found := next((path for path in files if path.endswith(".onnx")), None):
            why = "a watch takes only the ONNX models that savedflow wrote. Use `publish` for it"
            self.left_out = f"{found} is passed over: {why}."

    def narrow(self, groups: Mapping[str, Files], files: Files) -> dict[str, Files]:
        """The wanted ones of ``groups``, each with the files that its trainer ends with."""
        if not self.pytorch:
            return dict(groups)
        wanted: dict[str, Files] = {}
        unwanted = trainers.passed_over(groups, files)
        for name, own in groups.items():
            folder, last = posixpath.split(name)
            state, config = (
                posixpath.join(folder, file)
                for file in (trainers.TRAINER_STATE, trainers.ADAPTER_CONFIG)
            )
            is_adapter = last in trainers.ADAPTER_WEIGHTS and config in files
            if name not in unwanted and (is_adapter or not self._adapters):
                ends = (state, config) if last in trainers.HUGGING_FACE_WEIGHTS else ()
                wanted[name] = {**own, **{path: files[path] for path in ends if path in files}}
        return wanted


def _is_pytorchs(path: str) -> bool:
    reader = reader_of(path)
    return reader.pytorch if reader else posixpath.basename(path) == trainers.TRAINER_STATE
