"""What a weight file holds, whatever its format."""

import functools
import json
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from savedflow.serializer import limits
from savedflow.serializer.snapshot import Snapshot, Tensor
from savedflow.serializer.storage.files import File, StoredFile

Sibling = Callable[[str], File]  # opens a name in the same folder, or raises NotFoundError

VOCABULARY_FILE = "vocabulary.txt"

# The attribute in which the Keras callback names the quantized layers with adapters, one a line.
ROUNDED_LAYERS = "savedflow_rounded_layers"
ROUNDED = (
    "For .weights.h5 and .keras files, Keras merges these and rounds the weights anew, which "
    "changes the answers. A tf.train.Checkpoint or savedflow.save keeps them exactly."
)


@dataclass(frozen=True, repr=False)
class WeightFile:
    """Everything but the list of tensors is read when it is first asked for.

    Attributes:
        members: The files in a ``.keras`` archive, by path, or an adapter's configuration.
        hdf5: The HDF5 files that hold the tensors.
        step: The training step, if the file states it apart from its tensors.
        has_checksums: Reading the tensors would notice a flipped bit. ``verify`` warns otherwise.
        vocabularies: What the Keras callback has added, for ``read_vocabularies``.
    """

    tensors: dict[str, Tensor]
    members: Mapping[str, File] = field(default_factory=dict)
    hdf5: tuple[File, ...] = ()
    step: int | None = None
    has_checksums: bool = False
    vocabularies: Mapping[str, Tensor] = field(default_factory=dict)

    @functools.cached_property
    def attributes(self) -> dict[str, dict[str, Any]]:
        """The attributes of every HDF5 group, by path; the root is ``""``. Text is ``str``."""
        found: dict[str, dict[str, Any]] = {}
        for file in self.hdf5:
            from savedflow.serializer.formats.checkpoints import hdf5_groups

            for path, attributes in hdf5_groups.read_attributes(file).items():
                found.setdefault(path, {}).update(attributes)
        return found

    @functools.cached_property
    def config(self) -> dict[str, Any] | None:
        """How Keras would rebuild the model; ``None`` if the file holds only weights."""
        if "config.json" in self.members:
            return read_json(self.members["config.json"])
        text = self.attributes.get("", {}).get("model_config")
        return None if text is None else parse_json(str(text), self.hdf5[0])

    @functools.cached_property
    def metadata(self) -> dict[str, Any]:
        """Holds ``keras_version``, if the file says."""
        if "metadata.json" in self.members:
            return read_json(self.members["metadata.json"])
        root = self.attributes.get("", {})
        return {key: root[key] for key in ("keras_version", "backend") if key in root}

    @property
    def assets(self) -> dict[str, File]:
        """Vocabularies and the like, by their paths below the archive's ``assets/``."""
        return {
            name.removeprefix("assets/"): file
            for name, file in self.members.items()
            if name.startswith("assets/")
        }


@dataclass(frozen=True, repr=False, kw_only=True)
class CheckpointSnapshot(Snapshot):
    """Carries all that its reader found, so that nothing opens the source again."""

    contents: WeightFile


def weight_file(snapshot: Snapshot) -> WeightFile | None:
    """``None`` for a model, and for TensorFlow's checkpoints, which say all in their tensors."""
    is_weights = snapshot.kind == "weights"
    return snapshot.contents if isinstance(snapshot, CheckpointSnapshot) and is_weights else None


def own_name(file: File) -> str:
    """A stored file's full name can end in a query, or in the zip file that holds it."""
    return file.location.name if isinstance(file, StoredFile) else file.name


def vocabulary_lines(data: bytes) -> list[bytes]:
    """Keras joins the tokens as they are, with the line end of the system that it runs on."""
    is_from_windows = data.count(b"\n") == data.count(b"\r\n")
    return (data.replace(b"\r\n", b"\n") if is_from_windows else data).split(b"\n")


def read_json(file: File) -> dict[str, Any]:
    limits.check_limit(file.size, limits.MAX_JSON_BYTES, file.name, "bytes")
    return parse_json(file.read(), file)


def parse_json(text: str | bytes, file: File) -> dict[str, Any]:
    try:
        value = json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise file.damaged(f"its JSON cannot be read ({error})") from error
    if not isinstance(value, dict):
        raise file.damaged("its JSON is not an object")
    return value


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key!r:.100} twice")
    return value
