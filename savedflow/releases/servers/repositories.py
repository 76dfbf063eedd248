"""A model's folder in a Triton repository, which must be fit to start from at every instant."""

import contextlib
import os

from savedflow.releases.servers.files import ServerFiles, files_beside, stored_files
from savedflow.serializer.errors import CorruptModelError, InvalidArgumentError, StorageError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.serving.triton_config import Config
from savedflow.serializer.storage.files import hash_bytes
from savedflow.serializer.storage.location import Location

_PROBE = ".savedflow-probe"


def beside_repository(folder: Location) -> Location:
    """Where sync prepares what goes into this model's folder."""
    repository = folder.parent.resolved()
    mark = hash_bytes(os.fsencode(str(repository / folder.name)))[:8].hex()
    return repository.parent / f".savedflow-sync-{mark}"


def way_in(folder: Location) -> Location:
    """That place, once a rename has been seen to lead from it into the repository.

    Triton takes every folder in a repository for a model, but ignores files.
    """
    repository, place = folder.parent.resolved(), beside_repository(folder)
    if place.parent == repository:
        raise no_way_in(folder)
    probe, landed = place / _PROBE, repository / place.name
    try:
        probe.write(b"")
        landed.write(b"")  # makes the repository
        fits = probe.rename_to(landed)
    except StorageError as error:
        raise no_way_in(folder, f" {error}") from error
    landed.remove()
    probe.remove()
    place.remove_if_empty()
    if not fits:
        raise no_way_in(folder)
    return place


def no_way_in(folder: Location, cause: str = "") -> InvalidArgumentError:
    return InvalidArgumentError(
        f"Triton would not start while {folder} is unfinished, and no folder can be renamed there "
        f"from {folder.parent.parent}.{cause} Make the repository a subfolder of a writable disk. "
        f"Or create {folder} yourself while Triton is stopped; sync then fills it in place."
    )


def refuse_repository(folder: Location, model: str) -> None:
    """Triton would take each version in it for a model."""
    if _models_in(folder):
        raise InvalidArgumentError(
            f"{folder} is a Triton repository, which has a folder for each model. "
            f"Give this model's, as in {folder / model}."
        )


def refuse_stranger(base: Location, folder: Location, marks: str) -> None:
    """Before a mirror with no configuration is made beside those that sync fills for Triton."""
    with contextlib.suppress(StorageError):  # the folder above may be anyone's
        if any((model / marks).stat() for model in _models_in(folder.parent)):
            raise InvalidArgumentError(
                f"{base} is no base for Triton, which would not start with it in the repository "
                f"{folder.parent}. Sync it elsewhere, or publish it to a new base with "
                f"--server triton. If Triton loads only named models, create {folder} yourself."
            )


def _models_in(folder: Location) -> list[Location]:
    listed = (name for name, stat in folder.list().items() if stat.is_dir)
    others = (folder / name for name in listed if names.version_number(name) is None)
    return [other for other in others if (other / names.TRITON_CONFIG).stat()]


def pin_before_change(folder: Location, served: int, number: int, version: Location) -> None:
    """Before ``version`` comes or goes under that number, so that ``served`` loads throughout.

    A higher version with other settings may not load with these. An earlier pin may name this one.
    """
    if not (files := stored_files(folder / str(served))):
        return
    installed = ServerFiles(folder)
    with contextlib.suppress(CorruptModelError):
        if not installed.is_pinned() and (number < served or stored_files(version) == files):
            return
    installed.pin(served, files)


def configure(folder: Location, served: int, base: Location) -> list[str]:
    """Install that version's files, or for someone else's the base's. Gives warnings."""
    installed = ServerFiles(folder)
    if not installed.are_of(served):
        installed.install(served, stored_files(folder / str(served)) or _current(base))
    return [
        f"{file} was edited by hand. A rollback, or a version with other settings, will replace "
        f"it. To keep the edit, make it in {base} and publish."
        for file in ServerFiles(folder).edited()
    ]


def _current(base: Location) -> dict[str, bytes]:
    config = Config.read((place := base / names.TRITON_CONFIG).read(), str(place))
    config.check()
    return files_beside(base, config.with_backend())
