"""Saving, exporting and converting."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any

from savedflow.frameworks.saving import is_torch
from savedflow.jobs.calls import call_of
from savedflow.jobs.runner import THREADS, Runner
from savedflow.releases.converting import open_checked
from savedflow.releases.gates.examples import read_examples
from savedflow.releases.request import ChosenGates
from savedflow.releases.translating import translate_model
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.model_formats import is_onnx
from savedflow.serializer.graph.signatures import DEFAULT_SIGNATURE
from savedflow.serializer.options import Compression, Tags
from savedflow.serializer.snapshot import Layout, Snapshot
from savedflow.serializer.storage.location import Location, LocationLike
from savedflow.serializer.write import commits, plans
from savedflow.serializer.write.commits import SaveReport
from savedflow.serializer.write.plans import WritePlan
from savedflow.steps import converting
from savedflow.steps.factories import Factory, build_model
from savedflow.steps.request import Changing, Opening, OptionalPlace, Place, Reporting
from savedflow.steps.tracing import trace_functions


@dataclass(frozen=True, kw_only=True, repr=False)
class Storing(Changing, Reporting):
    """
    Args:
        layout: ``"zarr"`` is the archive; ``"savedmodel"`` is what TensorFlow and TF Serving load,
            and ``"onnx"`` what onnxruntime loads.
        overwrite: Replace a model at the destination. No other folder is ever replaced.
        compression: ``"zstd"`` compresses an archive's chunks.
    """

    layout: Layout = "zarr"
    overwrite: bool = False
    compression: Compression = None

    def __post_init__(self) -> None:
        super().__post_init__()
        plans.check_compression(self.layout, self.compression)


@dataclass(frozen=True, kw_only=True, repr=False)
class Tracing(Storing):
    """
    Args:
        include_optimizer: Keep a Keras model's optimizer state and compile settings.
        save_traces: Keep each Keras layer's traced call beside its config.
    """

    include_optimizer: bool = True
    save_traces: bool = True


@dataclass(frozen=True, repr=False)
class SaveRequest(Tracing):
    """
    Args:
        model: The live model. Saving leaves it as it was.
        destination: A path or URL.
        signatures: A traced function, or a dict of them by name.
        options: TensorFlow's ``SaveOptions``.
        examples: For a PyTorch module, a batch of inputs: a tensor, a tuple of arguments or a dict
            of them. In a list of several tuples or dicts, the axes that differ may have any size.
    """

    model: Any
    destination: Place
    _: KW_ONLY
    signatures: Any = None
    options: Any = None
    examples: Any = None


@dataclass(frozen=True, repr=False)
class ExportRequest(Tracing):
    """
    Args:
        factory: A function, ``package.module:function`` or ``file.py:function``. It returns the
            model, or the model and its signatures, or a PyTorch module and its examples.
        destination: A path or URL.
    """

    factory: Factory
    destination: Place


@dataclass(frozen=True, repr=False)
class ConvertRequest(Opening, Storing):
    """
    Args:
        source: A model, a serving base path, a Keras file, or with ``template`` a checkpoint.
        destination: A path or URL. A name that ends in ``.keras`` gives a Keras 3 file.
        gates: Requires or waives the source's recorded answers, which are checked first.
            Its ``examples`` check a translation to ONNX.
        signature: The one to translate to ONNX, if not the only one or ``serving_default``.
        tags: Those of the meta graph to translate, if the model has several.
        made_from: The checkpoint that the source, an ONNX model, was exported from. The result is
            a template for others like it.
    """

    source: Annotated[Location | Any | Snapshot, LocationLike | Snapshot]
    destination: Place
    _: KW_ONLY
    gates: ChosenGates = None
    signature: str | None = None
    tags: Tags = None
    made_from: OptionalPlace = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layout != "onnx" and (self.signature or self.tags is not None):
            raise InvalidArgumentError(
                '`signature` and `tags` choose what is translated. Add layout="onnx" '
                "(--layout onnx), or leave them out to copy the whole model."
            )


def save_model(runner: Runner, request: SaveRequest) -> SaveReport:
    """Save a ``savedflow.Module``, a ``tf.Module``, a Keras model or a PyTorch module."""
    return store(runner, capture(runner, request), request.destination, request)


def export_model(runner: Runner, request: ExportRequest) -> SaveReport:
    """Build a model with your own function, and save it."""
    snapshot = build(runner, request.factory, **request.passed_to(trace_functions))
    return store(runner, snapshot, request.destination, request)


def convert_model(runner: Runner, request: ConvertRequest) -> SaveReport:
    """Copy a stored model into another layout, or turn a checkpoint into a model."""
    snapshot = converted(runner, request)
    if converting.is_keras_file(request.destination):
        options = request.passed_to(converting.write_keras_file)
        return runner.run(converting.write_keras_file, snapshot, request.destination, **options)
    return store(runner, snapshot, request.destination, request)


def converted(runner: Runner, request: ConvertRequest) -> Snapshot:
    """What a conversion writes."""
    options, gates = request.passed_to(open_checked), request.gates
    if request.layout != "onnx":
        return runner.run(open_checked, request.source, **options)
    examples = read_examples(gates.examples, request.storage_options)
    options["gates"] = replace(gates, examples=None)
    snapshot = runner.run(open_checked, request.source, **options)
    if is_onnx(snapshot):
        if examples or request.signature not in (None, DEFAULT_SIGNATURE) or request.tags:
            raise InvalidArgumentError(
                f"{snapshot.origin} is ONNX already, so it is only copied. Leave out the "
                "signature, tags and examples."
            )
        return snapshot
    options = request.passed_to(translate_model) | {"examples": examples}
    return runner.run(translate_model, snapshot, **options, tolerance=gates.answers_tolerance)


def capture(runner: Runner, request: SaveRequest) -> Snapshot:
    return runner.run(trace_functions, request.model, **request.passed_to(trace_functions))


def build(runner: Runner, factory: Factory, **options: Any) -> Snapshot:
    model, calls = runner.run(build_model, factory)
    options["examples" if is_torch(model) else "signatures"] = calls
    snapshot = runner.run(trace_functions, model, **options)
    name = factory if isinstance(factory, str) else getattr(factory, "__name__", None)
    return replace(snapshot, origin=name or snapshot.origin)


def store(runner: Runner, snapshot: Snapshot, place: Location, request: Storing) -> SaveReport:
    if request.layout == "onnx" and not is_onnx(snapshot):
        snapshot = runner.run(translate_model, snapshot)
    if request.layout != "onnx" and place.name.endswith(".onnx"):
        told = f'{place} is no ONNX model. For one, add layout="onnx" (--layout onnx).'
        snapshot = snapshot.warned(told)
    plan = runner.run(plans.plan, snapshot, place, **request.passed_to(plans.plan))
    return write(plan, runner)


def write(plan: WritePlan, runner: Runner = THREADS) -> SaveReport:
    with commits.abandoning_on_failure(plan):
        return runner.run(commits.commit, plan, runner.write(plan))


save = call_of(SaveRequest, save_model, "save")
convert = call_of(ConvertRequest, convert_model, "convert")
