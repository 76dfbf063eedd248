"""A new version's warmup file. One request that fails would stop a server from loading it."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from savedflow.releases.contents import Contents
from savedflow.releases.gates import examples
from savedflow.releases.options import Gates
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import TransientStorageError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.serving.examples import Example
from savedflow.serializer.formats.serving.warmup import decode_warmup
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.storage.files import MemoryFile
from savedflow.serializer.storage.location import Location


def with_warmup(
    contents: Contents,
    given: Sequence[Example],
    recorded: Sequence[Example],
    live: Location | None,
    gates: Gates,
) -> Snapshot:
    """From the first there is of: the examples, its own file, the answers, the live version's.

    The ``examples`` gate runs the first and third, unless it is waived.
    """
    snapshot, signatures = contents.snapshot, contents.signatures
    model = functools.cache(lambda: contents.load(gates.runtime))

    def call(key: str, inputs: Mapping[str, Array]) -> examples.Outputs:
        return examples.call(model(), gates.runtime, key, inputs)

    requests = given or (() if names.WARMUP in snapshot.files else recorded)
    data = b"" if "examples" in gates.waive else examples.warmup_file(requests, signatures, call)
    if not data and names.WARMUP not in snapshot.files and live and (live / names.WARMUP).stat():
        try:
            requests = decode_warmup((live / names.WARMUP).read(), str(live / names.WARMUP))
            for request in requests:
                call(*examples.bind(request, signatures))
            data = examples.warmup_file(requests, signatures, call)
        except TransientStorageError:
            raise
        except Exception:  # its message may quote recorded inputs
            data = b""
        if not data:
            dropped = (
                f"This version has no warmup, though version {live.name} has: those requests could "
                "not be shown to run on it. Give `examples` (--examples)."
            )
            return snapshot.warned(dropped)
    files = {names.WARMUP: MemoryFile(names.WARMUP, data)} if data else {}
    return replace(snapshot, files={**snapshot.files, **files})
