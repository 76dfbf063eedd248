"""The table of checkpoint readers. Opening, watching and error messages all go by it."""

import importlib
import posixpath
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import ClassVar, cast

from savedflow.serializer.formats.checkpoints.contents import Sibling, WeightFile, own_name
from savedflow.serializer.snapshot import SourceKind
from savedflow.serializer.storage.files import File


@dataclass(frozen=True)
class Reader:
    """A kind of checkpoint that goes by the name of its main file.

    Attributes:
        suffixes: Those of the main file, in lower case.
        function: ``module:name`` of a function from the main file and a ``Sibling`` to a
            ``WeightFile``. It is imported when the first such checkpoint is opened.
        shards: Matches how the names of further files end. The first suffix, put in place of the
            match, names their main file.
        lone_shards: Without a main file, such a name may be a whole checkpoint of another kind.
        pytorch: Much else goes by such names, so a search takes these only where nothing else fits.
    """

    suffixes: tuple[str, ...]
    function: str
    shards: str = ""
    lone_shards: bool = False
    pytorch: bool = False
    kind: ClassVar[SourceKind] = "weights"

    def name_of(self, path: str) -> str:
        """What the checkpoint is called, given a name that means it."""
        return path

    def main_file(self, path: str) -> str | None:
        """The file to open, if ``path`` is a file that means a checkpoint of this kind."""
        return path if path.lower().endswith(self.suffixes) else None

    def is_finished(self, name: str, written: Mapping[str, float | None]) -> bool:
        """Whether its files' times prove it. Otherwise they must be left alone for a while."""
        return False


class PrefixReader(Reader):
    """TensorFlow names a checkpoint by its files' prefix, and ends with an index of checksums."""

    kind = "checkpoint"

    def name_of(self, path: str) -> str:
        return re.sub(rf"\.(index|meta)$|{self.shards}", "", path)

    def main_file(self, path: str) -> str | None:
        return f"{prefix}.index" if (prefix := self.name_of(path)) != path else None

    def is_finished(self, name: str, written: Mapping[str, float | None]) -> bool:
        return is_last(f"{name}.index", written)


class FolderReader(Reader):
    """The checkpoint is a whole folder. Its main file has a fixed name, and is written last."""

    def name_of(self, path: str) -> str:
        return posixpath.dirname(path)

    def main_file(self, path: str) -> str | None:
        main = re.sub(self.shards, self.suffixes[0], path)
        return main if posixpath.basename(main) == self.suffixes[0] else None

    def is_finished(self, name: str, written: Mapping[str, float | None]) -> bool:
        return is_last(posixpath.join(name, self.suffixes[0]), written)


def is_last(path: str, written: Mapping[str, float | None]) -> bool:
    """Whether the file is there, and none was written after it."""
    return path in written and written[path] == max(filter(None, written.values()), default=None)


READERS = [
    PrefixReader((".index",), ".tf_checkpoints:open_bundle", r"\.data-[0-9]{5}-of-[0-9]{5}$"),
    Reader((".keras", ".h5", ".hdf5"), ".keras_files:open_keras"),
    Reader((".weights.json",), ".keras_files:open_shards", r"_[0-9]{5}\.weights\.h5$", True),
    Reader((".safetensors",), ".safetensors:open_safetensors"),
    Reader(
        (".safetensors.index.json",),
        ".safetensors:open_shards",
        r"-[0-9]{5}-of-[0-9]{5}\.safetensors$",
    ),
    Reader((".npz",), ".npz:open_npz"),
    Reader(
        (".pt", ".pth", ".bin", ".ckpt", ".pt.tar", ".pth.tar"),
        ".pytorch.saved:open_saved",
        pytorch=True,
    ),
    Reader(
        (".bin.index.json",),
        ".pytorch.saved:open_shards",
        r"-[0-9]{5}-of-[0-9]{5}\.bin$",
        pytorch=True,
    ),
    FolderReader(
        (".metadata",), ".pytorch.distributed:open_distributed", r"[^/]*\.distcp$", pytorch=True
    ),
]


def reader_of(path: str) -> Reader | None:
    """That of the checkpoint which the file means."""
    return next((reader for reader in READERS if reader.main_file(path)), None)


def readers(pytorch: bool) -> list[Reader]:
    """With PyTorch's, or without."""
    return [reader for reader in READERS if pytorch or not reader.pytorch]


def is_main_file(path: str, pytorch: bool = False) -> bool:
    return any(reader.main_file(path) == path for reader in readers(pytorch))


def checkpoint_name(path: str) -> str:
    return reader.name_of(path) if (reader := reader_of(path)) else path


def stem(name: str, pytorch: bool = False) -> str:
    """A checkpoint's name without its suffix. A TensorFlow prefix keeps its ``.ckpt``."""
    ends = [
        end for reader in readers(pytorch) if reader.kind == "weights" for end in reader.suffixes
    ]
    return re.sub(rf"(?i)(\.weights)?({'|'.join(map(re.escape, ends))})$", "", name)


def checkpoint_of(path: str, listing: Container[str], pytorch: bool = False) -> str | None:
    """The name of the checkpoint that a listed file is part of, once its main file is there."""
    for reader in readers(pytorch):
        if reader.shards and (main := re.sub(reader.shards, reader.suffixes[0], path)) != path:
            if main in listing:
                return reader.name_of(main)
            if not reader.lone_shards:
                return None
    return checkpoint_name(path) if is_main_file(path, pytorch) else None


def open_weights(file: File, sibling: Sibling) -> WeightFile:
    """``file`` is a main file of one of the readers."""
    file.refuse_lfs_pointer()
    reader = next(reader for reader in READERS if reader.main_file(own_name(file)))
    module, _, function = reader.function.partition(":")
    read = getattr(importlib.import_module(module, __package__), function)
    return cast(WeightFile, read(file, sibling))
