"""A SavedModel as an ONNX model, which onnxruntime has been seen to run as the runtime does."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from savedflow.releases.gates import closeness
from savedflow.releases.gates.answers import discreetly
from savedflow.releases.gates.examples import bind
from savedflow.releases.gates.expectations import Expectation, fitted
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import (
    InvalidArgumentError,
    MismatchError,
    UnsupportedError,
    some_quoted,
)
from savedflow.serializer.extras import require
from savedflow.serializer.formats import names
from savedflow.serializer.formats.answers import (
    Answers,
    coarsest,
    encode_answers,
    read_answers,
)
from savedflow.serializer.formats.savedmodel.meta_graphs import read_meta_graphs, select_meta_graph
from savedflow.serializer.formats.serving.examples import Example
from savedflow.serializer.graph.signatures import DEFAULT_SIGNATURE, Signature, default_key
from savedflow.serializer.options import RestoreOptions, Tags, tag_set
from savedflow.serializer.snapshot import Snapshot, Translated
from savedflow.serializer.storage.files import MemoryFile
from savedflow.steps import loading

if TYPE_CHECKING:
    from savedflow.transforms.translation.trials import Trial


def translate_model(
    snapshot: Snapshot,
    *,
    signature: str | None = None,
    tags: Tags = None,
    examples: Sequence[Example] = (),
    tolerance: float | None = None,
) -> Snapshot:
    """Translate one signature to ONNX, and check the result in onnxruntime.

    It is checked on the answers and ``examples`` that call that signature, or else on generated
    inputs. The result keeps those answers, and its weights are still read from the source.
    """
    for module in ("onnx", "onnxruntime"):
        require(module, "onnx", "Translating to ONNX")
    options = RestoreOptions("numpy", tag_set(tags))
    made, trials, precision = _translate(snapshot, options, signature, examples)
    gc.collect()  # the loaded model has cycles, and onnxruntime needs its memory
    for fault in _faults(made, trials, precision, tolerance):
        raise MismatchError(
            f"The ONNX translation of {snapshot.origin} does not agree with the model, and nothing "
            f"was written: {fault}. The manual lists where the two standards differ. Give inputs "
            "like those that it will serve (--examples), or serve it as a SavedModel."
        )
    return made


def _translate(
    snapshot: Snapshot, options: RestoreOptions, wanted: str | None, examples: Sequence[Example]
) -> "tuple[Snapshot, list[Trial], str]":
    """The unchecked model, what it must answer, and the coarsest float that it computes in."""
    from savedflow.transforms.translation.signatures import translate
    from savedflow.transforms.translation.trials import Trial, generated_trials

    read = loading.fetch(snapshot, options)
    described = select_meta_graph(
        read_meta_graphs(read.graph, read.origin), options.tags
    ).signatures
    signatures = loading.revive(read, options).signatures
    key = _chosen(snapshot.origin, signatures, wanted)
    translation, call = translate(signatures, key, read, snapshot), signatures[key]
    answers, made = _answers(snapshot, described, key), translation.snapshot
    given = [replace(example, signature=example.signature or key) for example in examples]
    given = [example for example in given if example.signature == key]
    sources = {"answers": [answers.example] if answers else [], "examples": given}
    trials = []
    for example in (each for source in sources.values() for each in source):
        inputs = bind(example, described)[1]
        with discreetly(example.origin):
            trials.append(Trial(example.origin, inputs, call(**inputs)))
    trials = trials or generated_trials(call, call.inputs, translation.keys)
    if not trials:
        raise UnsupportedError(
            f"The ONNX translation of {snapshot.origin} cannot be checked, and nothing was "
            f"written: {key!r} gives no numbers for any generated input. Give it some (--examples)."
        )
    if answers:
        kept = Answers(answers.inputs, answers.outputs, None, answers.precision, answers.averaged)
        made = made.changed(files={names.ANSWERS: MemoryFile(answers.origin, encode_answers(kept))})
    checked_on = " and ".join(name for name, source in sources.items() if source)
    made = replace(
        made,
        answers=made.answers if answers else "unchecked",
        translation=Translated(key, checked_on or "generated inputs"),
    )
    return made, trials, coarsest({dtype.name for dtype in translation.dtypes})


def _chosen(origin: str, signatures: Mapping[str, Any], wanted: str | None) -> str:
    key = wanted or default_key(signatures)
    if not signatures:
        raise InvalidArgumentError(f"{origin} has no signature to translate. Save it with one.")
    if key not in signatures:
        raise InvalidArgumentError(
            f"{origin} has no signature {key!r}. Choose the one to translate (--signature): "
            f"{some_quoted(signatures)}."
        )
    return key


def _answers(
    snapshot: Snapshot, described: Mapping[str, Signature], key: str
) -> Expectation | None:
    """Those that are of this signature. Whether they are right is for the answers gate to say."""
    if names.ANSWERS not in snapshot.files or snapshot.answers == "waived":
        return None
    file = snapshot.files[names.ANSWERS]
    found = fitted(file.name, read_answers(file), described)
    return found if found.key == key else None


def _faults(
    made: Snapshot, trials: "Sequence[Trial]", precision: str, tolerance: float | None
) -> Iterator[str]:
    """No fault quotes a value or onnxruntime's message, since inputs may be private."""
    from savedflow.transforms.translation.trials import with_weights_fed

    (model, weights), options = with_weights_fed(made), RestoreOptions("numpy")
    call = loading.load_snapshot(model, options).signatures[DEFAULT_SIGNATURE]
    for origin, inputs, expected in trials:
        try:
            found: Mapping[str, Array] = call(**inputs, **weights)
        except InvalidArgumentError:
            yield f"onnxruntime fails on {origin}"
            continue
        for name, value in expected.items():
            if how := closeness.disagreement(found[name], value, precision, tolerance):
                yield f"for {origin}, the output {name!r} differs: {how}"
