"""``savedflow run``."""

import json
import os
import sys
from typing import Annotated

from cyclopts import Parameter

from savedflow.cli.options import COMMON, Common, split_tags
from savedflow.cli.terminal import say
from savedflow.jobs.reading import load_on_demand
from savedflow.serializer.errors import DestinationExistsError, InvalidArgumentError
from savedflow.serializer.formats.serving import examples
from savedflow.serializer.formats.serving.example_files import read_requests
from savedflow.serializer.graph.signatures import default_key


def run(
    model: str,
    inputs: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    *,
    label: str | None = None,
    signature: str | None = None,
    tags: str | None = None,
    output: str | None = None,
    overwrite: bool = False,
    common: Common = COMMON,
) -> None:
    """Call a signature without TensorFlow, and print what TF Serving would answer.

    Args:
        model: A path or URL, in any layout.
        inputs: A .json, .npy, .npz or TFRecord file, JSON itself, or - for JSON on standard input.
            JSON is {"instances": [...]}, {"inputs": {...}} or {"examples": [...]}. Leave it out if
            the signature takes nothing.
        label: In a base path, run this label's version instead of the highest.
        signature: By default the request's signature_name, the only one, or serving_default.
        tags: The meta graph's tags, separated by commas, where there are several graphs.
        output: Write the outputs to this .npz file instead.
        overwrite: Replace the output file if it exists.
    """
    target = None if output is None else common.location(output)
    if target and not target.name.endswith(".npz"):
        raise InvalidArgumentError(f"--output must end in .npz, not {target.name!r}.")
    if target and target.stat() and not overwrite:
        raise DestinationExistsError(f"{target} exists. Choose another name, or add --overwrite.")
    asked = _requests(inputs, common)
    if target and len(asked) > 1:
        raise InvalidArgumentError(
            f"--output holds the answer to one request, but the inputs are {len(asked)}. "
            "Leave it out to print each answer on a line."
        )
    signatures = load_on_demand(common.location(model), label, split_tags(tags)).signatures
    for request in asked:
        call = signatures[signature or request.signature or default_key(signatures)]
        outputs = call(**request.feeds(call.inputs, call.defaults))
        if target is None:
            print(examples.encode_response(outputs, request))
    if target is None:
        return
    target.write(examples.encode_npz(outputs))
    if common.json:
        print(json.dumps({"output": str(target), "names": list(outputs)}))
    else:
        say(f"Wrote {', '.join(outputs)} to {target}.")


def _requests(inputs: str | None, common: Common) -> list[examples.Example]:
    if inputs is None:
        return [examples.Example("the command line", {})]
    if inputs == "-":
        return [examples.parse_request(sys.stdin.buffer.read(), "standard input")]
    if inputs.lstrip().startswith(("{", "[")) and not os.path.exists(inputs):
        return [examples.parse_request(os.fsencode(inputs), "the JSON on the command line")]
    return read_requests(common.location(inputs))
