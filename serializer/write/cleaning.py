"""Removing what stopped saves have left in and beside a destination."""

import time

from savedflow.serializer.storage.location import Location
from savedflow.serializer.write.targets import archive, removal
from savedflow.serializer.write.targets.survey import survey

DAY = 24 * 60 * 60.0


def clean_model(root: Location, idle_seconds: float = DAY) -> list[Location]:
    """Remove the folders that no model needs and no save is writing, and return them."""
    found = survey(root)
    spent = [name for name in found.generations if name != found.record.generation]
    spent = [n for n in spent if n in found.record.discarded or is_idle(root / n, idle_seconds)]
    spent = [name for name in spent if not found.may_be_current(name)]
    gone = [root / name for name in archive.discard(root, spent)] if spent else []
    for folder in found.stagings:
        if is_idle(folder, idle_seconds) and not found.needs(folder):
            removal.remove_staging(folder)
            gone.append(folder)
    return gone


def is_idle(folder: Location, seconds: float) -> bool:
    """A storage that keeps no times never shows that a folder is idle."""
    stats = [*folder.walk().values(), *filter(None, [folder.stat()])]
    times = [stat.modified for stat in stats if stat.modified is not None]
    return bool(times) and max(times) <= time.time() - seconds
