"""What the caller chose for a save or a load, as it travels to whoever does the work."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from savedflow.serializer.arguments import check_fields, checked
from savedflow.serializer.storage.location import LocationLike

Compression: TypeAlias = Literal["zstd"] | None
Runtime: TypeAlias = Literal["numpy", "tensorflow", "keras"]
ProgressCallback: TypeAlias = Callable[[int, int], object]
Tags: TypeAlias = str | Iterable[str] | None


def tag_set(tags: Tags) -> frozenset[str] | None:
    return None if tags is None else frozenset([tags] if isinstance(tags, str) else tags)


@dataclass(frozen=True, repr=False)
class TraceOptions:
    """``options`` is TensorFlow's ``SaveOptions``. ``examples`` are a PyTorch module's inputs."""

    signatures: Any = None
    include_optimizer: bool = True
    save_traces: bool = True
    options: Any = None
    examples: Any = None


@dataclass(frozen=True, repr=False)
class RestoreOptions:
    """``tags`` is ``None`` if left out. ``options`` is TensorFlow's ``LoadOptions``."""

    runtime: Runtime = "numpy"
    tags: frozenset[str] | None = None
    restore_variables: bool = True
    custom_objects: Mapping[str, Any] | None = None
    options: Any = None


@dataclass(frozen=True, kw_only=True)
class Matching:
    """How a checkpoint's values are found for a template. Names are those that the match lists.

    Attributes:
        root: Where the model is in the checkpoint, such as ``"nets/generator"``; ``""`` is its top.
        mapping: The checkpoint's name for each of these template variables.
        moving_averages: Serve the moving averages of the weights in place of the weights.
        keep: Template variables that keep the template's values. ``*`` stands for any text.
        ignore: The checkpoint's values that may go unused. ``*`` stands for any text.
        vocabularies: With ``"checkpoint"``, serve the checkpoint's tokens, idf weights and bin
            boundaries, and let the variables that they index change size. It needs answers.
        adapter: The folder of a LoRA adapter from PEFT, to merge into the checkpoint. A watch
            merges each adapter that appears in it.
    """

    root: str | None = None
    mapping: Mapping[str, str] = field(default_factory=dict)
    moving_averages: bool = False
    keep: Sequence[str] = ()
    ignore: Sequence[str] = ()
    vocabularies: Literal["template", "checkpoint"] = "template"
    adapter: str | Any | None = None  # Prefect can make no schema of a Location

    def __post_init__(self) -> None:
        check_fields(self)
        checked("adapter", self.adapter, LocationLike | None)
