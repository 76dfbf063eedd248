"""``savedflow status``."""

import functools
import sys

from savedflow.cli.options import COMMON, Common, prepare_prefect
from savedflow.cli.terminal import emit, say, table
from savedflow.jobs.surveying import age_limit
from savedflow.releases.prometheus import prometheus_text
from savedflow.releases.status import HEADING, Look, Status, look_at_place, notes_of, row_of, survey
from savedflow.serializer.errors import InvalidArgumentError


def status(
    *places: str, max_age: str | None = None, prometheus: bool = False, common: Common = COMMON
) -> None:
    """Show each model's labels, age and last refusal.

    For a pipeline file, it also shows how far each model is behind its newest checkpoint. It ends
    with status 1 if a model is stale or cannot be read.

    Args:
        places: Bases, folders of bases, or pipeline files (.toml).
        max_age: A model is stale with no new version for this long, as in 6h or 1d. By default,
            a pipeline's stale_after.
        prometheus: Print metrics in Prometheus' text format.
    """
    if not places:
        raise InvalidArgumentError("Give a base, a folder of bases, or a pipeline file.")
    if prometheus and common.json:
        raise InvalidArgumentError("Give either --prometheus or --json.")
    seconds = age_limit(max_age, "--max-age")
    found = survey([look for place in places for look in _looks(place, seconds, common)])
    if prometheus:
        sys.stdout.write(prometheus_text(found))
    else:
        emit(found, common.json, _describe)
    if not found.ok:
        sys.stdout.flush()
        sys.exit(1)


def _looks(text: str, max_age: float | None, common: Common) -> list[Look]:
    place = common.location(text)
    if not place.name.lower().endswith(".toml"):
        return [functools.partial(look_at_place, place, max_age)]
    prepare_prefect(verbose=False)
    from savedflow.deployments.overview import looks_of

    return looks_of(text, max_age)


def _describe(found: Status) -> None:
    table([[heading.upper() for heading in HEADING], *map(row_of, found.models)])
    for note in notes_of(found):
        say(note)
