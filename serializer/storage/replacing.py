"""Writing one file so that a reader sees the old one or the new one, and never a part."""

import secrets
from collections.abc import Callable
from pathlib import PurePosixPath

from savedflow.serializer.errors import StorageError
from savedflow.serializer.storage.location import Location


def replace_file(place: Location, write: Callable[[Location], object]) -> None:
    """An object appears whole by itself. On a disk, ``write`` fills a draft that is renamed."""
    if not place.is_local:
        write(place)
        return
    draft = place.parent / f".savedflow-{secrets.token_hex(12)}{PurePosixPath(place.name).suffix}"
    try:
        write(draft)
        if draft.rename_to(place):
            return
    except BaseException:
        draft.remove()
        raise
    try:
        write(place)  # a mounted bucket, which cannot rename
    except StorageError as error:
        raise type(error)(f"{error} The new file is whole in {draft}.") from error
    draft.remove()
