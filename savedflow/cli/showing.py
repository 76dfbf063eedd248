"""``savedflow show``."""

import functools
import sys
import textwrap

from savedflow.cli.history import describe_history
from savedflow.cli.options import COMMON, Common
from savedflow.cli.terminal import WIDTH, emit, say, size, table
from savedflow.releases.history import read_history
from savedflow.releases.labels import locate
from savedflow.releases.log import is_base
from savedflow.reports.inspection import GraphSummary, Inspection, inspect

_MOST_ROWS = 25
_ROLES = ("weights", "optimizer", "other", "graph")


def show(
    source: str, /, *, label: str | None = None, all: bool = False, common: Common = COMMON
) -> None:
    """Describe a model, a checkpoint, or the versions under a base path.

    Args:
        source: A path or URL.
        label: In a base path, describe this label's version.
        all: List every layer, variable, file and version, and a base path's whole timeline.
    """
    place = locate(common.location(source), label)
    if is_base(place):
        history = read_history(place, sys.maxsize if all else _MOST_ROWS)
        emit(history, common.json, functools.partial(describe_history, timeline=all))
    else:
        emit(inspect(place), common.json, lambda found: _describe(found, all))


def _describe(found: Inspection, everything: bool) -> None:
    facts = [("Source", found.source), ("Kind", found.kind)]
    if found.graphs:
        facts.append(("Layout", found.layout))
    if found.kind.endswith("SavedModel"):
        facts.append(("TensorFlow", found.tensorflow_version or "unknown"))
    if made := found.lineage:
        facts.append(("Written", f"{made['created']} by {made['writer']} from {made['source']}"))
    facts += [("Digest", found.digest)] if found.digest else []
    facts.append(("Size", ", ".join(f"{role} {size(n)}" for role, n in found.bytes.items() if n)))
    facts += [("" if n else "Load with", call) for n, call in enumerate(found.how_to_load)]
    table(facts)
    for graph in found.graphs:
        _describe_graph(graph)
    variables = sorted(found.variables, key=lambda variable: _ROLES.index(variable.role))
    sections: dict[str, list[tuple[str, ...]]] = {
        "Layers": [(layer.name, layer.class_name, layer.path) for layer in found.layers],
        "Variables": [(v.key, f"{v.dtype} {v.shape}", size(v.bytes), v.role) for v in variables],
        "Files": [(name, size(count)) for name, count in found.files.items()],
    }
    for title, rows in sections.items():
        if rows:
            say()
            say(f"{title} ({len(rows)})")
            table(rows if everything else rows[:_MOST_ROWS], indent=2)
            if len(rows) > _MOST_ROWS and not everything:
                say(f"  ... and {len(rows) - _MOST_ROWS} more; --all lists them")


def _describe_graph(graph: GraphSummary) -> None:
    say()
    say(f"Tag set {graph.tags}" + ("" if graph.signatures else ", with no signatures"))
    for signature in graph.signatures:
        needs = f"needs TensorFlow for {', '.join(signature.missing_ops)}"
        say(f"  Signature {signature.name}: {'runs here' if signature.runs_here else needs}")
        rows = [("input", *item) for item in signature.inputs.items()]
        table(rows + [("output", *item) for item in signature.outputs.items()], indent=4)
    ops = f"Ops ({len(graph.ops)}): {' '.join(graph.ops)}"
    for line in textwrap.wrap(ops, WIDTH, initial_indent="  ", subsequent_indent="    "):
        say(line)
