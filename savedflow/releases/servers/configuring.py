"""A new version's own ``config.pbtxt``: the user's settings, fitted to its signature."""

import contextlib
from dataclasses import replace

from savedflow.releases.log import View
from savedflow.releases.servers.files import files_beside, stored_files
from savedflow.releases.servers.repositories import refuse_repository
from savedflow.serializer.errors import CorruptModelError, NotAModelError, UnsupportedError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.serving.triton_config import Config
from savedflow.serializer.formats.serving.triton_tensors import declared
from savedflow.serializer.graph.signatures import Signature
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.files import MemoryFile

_PREFIX = names.SERVER_FILES


def configured(snapshot: Snapshot, view: View) -> Snapshot:
    """The settings are the base's or, if it has none, those that the source was served with."""
    from savedflow.frameworks.onnx_signatures import loaded_signature

    if not view.versions:
        refuse_repository(view.base, "NAME")
    place, own = view.base / names.TRITON_CONFIG, server_files(snapshot)
    is_set = place.stat() is not None  # it may have been restored since the view was taken
    config = Config.read(place.read() if is_set else own.get(place.name, b""), str(place))
    signature, doubts = loaded_signature(snapshot)
    before = None if view.live is None else _signature(view, view.live)
    config, warnings = declared(config, signature, before, snapshot.origin)
    _check_loaded_beside(config, signature, view)
    brought = {path: own[path] for path in config.files() if path in own}
    files = files_beside(view.base, config) if is_set else brought
    files[place.name] = config.for_folder(view.base.name).encode()
    kept = {path: file for path, file in snapshot.files.items() if not path.startswith(_PREFIX)}
    kept |= {_PREFIX + path: MemoryFile(path, data) for path, data in files.items()}
    return replace(snapshot, files=kept).warned(*doubts, *warnings)


def server_files(snapshot: Snapshot) -> dict[str, bytes]:
    """By their paths beside the versions."""
    found = snapshot.files.items()
    return {path[len(_PREFIX) :]: file.read() for path, file in found if path.startswith(_PREFIX)}


def _signature(view: View, number: int) -> Signature | None:
    from savedflow.frameworks.onnx_signatures import loaded_signature

    # A broken version must not stop the one that replaces it.
    with contextlib.suppress(CorruptModelError, NotAModelError, UnsupportedError):
        return loaded_signature(open_source(view.versions[number]))[0]
    return None


def _check_loaded_beside(config: Config, signature: Signature, view: View) -> None:
    """One configuration serves all the versions that Triton loads.

    Retention and labels can make any earlier version the next below this one.
    """
    if config.loaded_versions == 1:
        return
    for number, version in reversed(view.versions.items()):
        if (found := _signature(view, number)) not in (signature, None):
            raise config.fault(
                f"with its version_policy Triton could also load version {number}, which has other "
                "inputs or outputs, and would then not start",
                "Remove the policy, or publish this model to another base.",
                config.top.named("version_policy")[0],
            )
        with contextlib.suppress(CorruptModelError):
            stored = stored_files(version).get(names.TRITON_CONFIG, b"")
            if found and Config.read(stored, str(version)).loaded_versions != 1:
                return  # it was compared with the earlier ones
