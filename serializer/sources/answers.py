"""Finding a source's answers, and keeping them with the model that is made from it."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from savedflow.serializer import limits
from savedflow.serializer.errors import SavedflowError, StorageError, TransientStorageError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.answers import MAX_BYTES, MISNAMED_SUFFIX, SUFFIX, answers_place
from savedflow.serializer.formats.checkpoints.readers import stem
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.files import MemoryFile
from savedflow.serializer.storage.location import Location


def with_answers(source: Snapshot, given: Location | None = None) -> Snapshot:
    """Answers beside the source replace those that it holds. ``given`` is how the user named it."""
    try:
        stats = ((place, place.stat()) for place in _candidates(source, given))
        found = next(((place, stat) for place, stat in stats if stat and not stat.is_dir), None)
        is_bare = not found and names.ANSWERS not in source.files
        warning = misnamed(source.place) if is_bare and source.place else ""
    except TransientStorageError:
        raise
    except StorageError as error:  # a signed URL, or credentials for the model alone
        found, warning = None, f"No answers could be read. {error}"
    if not found:
        is_news = warning and warning not in source.warnings
        return source.warned(warning) if is_news else source
    place, stat = found
    limits.check_limit(stat.size, MAX_BYTES, place, "bytes")
    file = MemoryFile(str(place), place.read())
    return replace(source, files={**source.files, names.ANSWERS: file})


def misnamed(checkpoint: Location) -> str:
    """What to say of a file that looks meant as the checkpoint's answers, if there is one."""
    if checkpoint.parent == checkpoint:
        return ""
    right = answers_place(checkpoint).name
    name = right.removesuffix(SUFFIX)
    unsharded = name.replace(".weights.json", ".weights.h5")
    causes = {
        name + MISNAMED_SUFFIX: "give np.savez an open file, since it adds .npz to a path",
        stem(name, pytorch=True) + SUFFIX: "record answers under the checkpoint's whole name",
        unsharded + SUFFIX: "record them for the .json file, which Keras writes for shards",
    }
    for wrong, cause in causes.items():
        if wrong != right and (checkpoint.parent / wrong).stat():
            return (
                f"There is {wrong} instead of {right}, and it is not read. Rename it, and {cause}."
            )
    return ""


def _candidates(source: Snapshot, given: Location | None) -> Iterator[Location]:
    """A checkpoint also goes by the name of a link's target, and of a folder that means it."""
    if (own := source.place) is None:
        return
    known = dict.fromkeys([own, own.resolved(), given or own])
    yield from (answers_place(place) for place in known if place.parent != place)
    folder, is_meant = own.resolved().parent, False
    if folder not in known and folder.parent != folder:
        with contextlib.suppress(SavedflowError):
            is_meant = (
                bool(answers_place(folder).stat()) and open_source(folder).place == own.resolved()
            )
    if is_meant:
        yield answers_place(folder)


def made_from(source: Snapshot, made: Snapshot) -> Snapshot:
    """``made`` gets its source's answers. Any that came with a template are of other weights."""
    files = {name: file for name, file in made.files.items() if name != names.ANSWERS}
    if file := source.files.get(names.ANSWERS):
        files[names.ANSWERS] = file
    warnings = (*source.warnings, *(made.match.warnings if made.match else ()))
    return made.changed(origin=source.origin, files=files, warnings=warnings)
