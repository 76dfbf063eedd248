"""``savedflow export`` and ``savedflow convert``."""

import sys
from collections import Counter
from typing import Literal

from savedflow.cli.matching import show_match, summarize_match
from savedflow.cli.options import (
    ANSWERING,
    CLUSTERED,
    TEMPLATING,
    WRITING,
    Answering,
    Clustered,
    Templating,
    Writing,
    split_tags,
)
from savedflow.cli.publishing import describe_translation
from savedflow.cli.terminal import emit, progress_bar, say, size, table, warn
from savedflow.jobs import writing
from savedflow.jobs.recursive import TreeReport, convert_tree
from savedflow.releases.options import Gates
from savedflow.releases.outcomes import ANSWERS_IN_WORDS
from savedflow.serializer.snapshot import Layout
from savedflow.serializer.write.commits import SaveReport


def export(
    factory: str,
    destination: str,
    /,
    *,
    layout: Layout = "zarr",
    overwrite: bool = False,
    compression: Literal["zstd"] | None = None,
    drop_optimizer: bool = False,
    no_traces: bool = False,
    no_sync: bool = False,
    common: Writing = WRITING,
) -> None:
    """Build a model with your own function, and save it.

    Args:
        factory: module:function or file.py:function. It returns the model, or the model and its
            signatures, or a PyTorch module and a batch of its inputs.
        destination: A path or URL.
        layout: zarr, the default, is savedflow's archive; savedmodel is for TensorFlow; onnx is a
            folder with a model.onnx, to which a TensorFlow model is translated.
        overwrite: Replace a model at the destination.
        compression: Compress an archive's chunks.
        drop_optimizer: Leave out a Keras model's optimizer state and compile settings.
        no_traces: Store only a Keras model's configs and signatures, not each layer's trace.
        no_sync: Do not wait for the disk. A power cut may then lose the model.
    """
    with progress_bar("Exporting") as progress:
        request = writing.ExportRequest(
            factory,
            common.location(destination),
            layout=layout,
            overwrite=overwrite,
            compression=compression,
            include_optimizer=not drop_optimizer,
            save_traces=not no_traces,
            durable=not no_sync,
            progress=progress,
        )
        report = common.runner().start(writing.export_model, request)
    emit(report, common.json, _describe)


def convert(
    source: str,
    destination: str,
    /,
    *,
    layout: Layout = "zarr",
    overwrite: bool = False,
    compression: Literal["zstd"] | None = None,
    signature: str | None = None,
    tags: str | None = None,
    examples: tuple[str, ...] = (),
    made_from: str | None = None,
    recursive: bool = False,
    dry_run: bool = False,
    no_sync: bool = False,
    templating: Templating = TEMPLATING,
    answering: Answering = ANSWERING,
    common: Clustered = CLUSTERED,
) -> None:
    """Copy a model between layouts and storages, or turn a checkpoint into a model.

    Args:
        source: A model, a serving base path, a Keras file, or with --template a checkpoint.
        destination: A path or URL. A name that ends in .keras gives a Keras 3 file.
        layout: zarr, the default, is savedflow's archive; savedmodel is for TensorFlow; onnx is a
            folder with a model.onnx, to which a TensorFlow model is translated.
        overwrite: Replace a model at the destination.
        compression: Compress an archive's chunks.
        signature: The one to translate to ONNX, if not the only one or serving_default.
        tags: Those of the meta graph to translate, separated by commas.
        examples: A .json, .npz or TFRecord file of requests on which a translation is checked.
        made_from: The checkpoint that the source, an ONNX model, was exported from. The result is
            a template for others like it.
        recursive: Convert every stored model under the source, to the same paths under
            the destination. Those that are already there are skipped.
        dry_run: With --template or --made-from, print the match, and write nothing.
        no_sync: Do not wait for the disk. A power cut may then lose the model.
    """
    places = common.source(source), common.location(destination)
    checkpoint = None if made_from is None else common.source(made_from)
    if dry_run:
        show_match(places[0], templating, common, checkpoint)
        return
    with progress_bar("Converting") as progress:
        request = writing.ConvertRequest(
            *places,
            layout=layout,
            overwrite=overwrite,
            compression=compression,
            durable=not no_sync,
            progress=progress,
            gates=Gates(examples=[*map(common.location, examples)] or None, **answering.chosen()),
            signature=signature,
            tags=split_tags(tags),
            made_from=checkpoint,
            **templating.arguments(common),
        )
        runner = common.runner()
        report = (
            convert_tree(runner, places[0], request)
            if recursive
            else runner.start(writing.convert_model, request)
        )
    if not isinstance(report, TreeReport):
        emit(report, common.json, _describe)
        return
    emit(report, common.json, _describe_tree)
    if any(outcome.error for outcome in report.models):
        sys.exit(1)


def _describe(report: SaveReport) -> None:
    if report.match:
        summarize_match(report.match)
    warn(report.warnings)
    if report.match or report.answers != "unchecked":
        say(ANSWERS_IN_WORDS[report.answers])
    describe_translation(report.translation)
    say(
        f"Wrote {report.destination} ({report.layout}): {report.tensors} tensors, "
        f"{size(report.bytes)}, in {report.seconds:.1f} s."
    )
    if report.destination.endswith(".onnx") and report.layout != "onnx":
        say("Despite its name, onnxruntime cannot open this. For that, give --layout onnx.")


def _describe_tree(report: TreeReport) -> None:
    table([("MODEL", "RESULT", ""), *((o.model, o.result, o.error) for o in report.models)])
    warn(f"{o.model}: {warning}" for o in report.models for warning in o.warnings)
    counts = Counter(outcome.result for outcome in report.models)
    say(", ".join(f"{count} {result}" for result, count in counts.items()) + ".")
