"""Labels: movable names for versions. What they may be called, and which version each is on."""

import re
from dataclasses import replace

from savedflow.releases.log import View, look
from savedflow.serializer.arguments import did_you_mean
from savedflow.serializer.errors import InvalidArgumentError, NotFoundError
from savedflow.serializer.formats.records.bases import LoggedChange, State
from savedflow.serializer.storage.location import Location

_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
_TRAIL = 16  # versions that a label remembers, so that it can be rolled back several times


def check_label(name: str) -> None:
    if not _WORD.fullmatch(name):
        raise InvalidArgumentError(
            f"{name!r} cannot be a label. A label is a plain word such as 'canary' or 'prod-eu': "
            "a letter, and then up to 63 letters, digits, '-' or '_'."
        )


def check_spelling(view: View, name: str) -> None:
    """'Prod' beside 'prod' would be a new label, which no server follows."""
    for label in view.state.labels:
        if label.name != name and label.name.lower() == name.lower():
            raise InvalidArgumentError(
                f"{view.base} has the label {label.name!r}, and {name!r} differs from it only in "
                f"case. Write {label.name!r}, or choose another word."
            )


def version_of(view: View, name: str) -> int:
    labelled = view.state.labelled
    if name not in labelled and (last := view.state.label(name).highest):
        raise InvalidArgumentError(
            f"The label {name!r} of {view.base} was taken off version {last}, and is on none. Its "
            "servers keep what they have until you move it with `savedflow promote`. The other "
            f"labels are: {view.state.describe_labels() or 'none'}."
        )
    if name not in labelled:
        raise InvalidArgumentError(
            f"{view.base} has no label {name!r}.{did_you_mean(name, labelled)} "
            f"Its labels are: {view.state.describe_labels() or 'none'}."
        )
    return labelled[name]


def look_at(base: Location, name: str | None, known: State | None = None) -> View:
    """The base as a server should see it: with a label, as if it had only that label's version."""
    while True:
        view = look(base, known)
        view.require_versions()
        if name is None:
            return view
        if view.is_whole(number := version_of(view, name)):
            return replace(view, versions={number: view.versions[number]}, live=number)
        if view.is_current():
            raise NotFoundError(
                f"The label {name!r} is on {base / str(number)}, which is missing or has no "
                "graph. Restore it from a copy, or move the label with `savedflow promote`."
            )


def locate(base: Location, name: str | None) -> Location:
    """The folder of the label's version. Without a label, ``base`` itself."""
    if name is None:
        return base
    check_label(name)
    (folder,) = look_at(base, name).versions.values()
    return folder


def moved(state: State, name: str, trail: tuple[int, ...]) -> State:
    """The state in which the label is on the last version of ``trail``, or on none."""
    old = state.label(name)
    new = replace(old, trail=trail[-_TRAIL:], highest=max([old.highest, *trail]))
    labels = {label.name: label for label in state.labels} | {name: new}
    change = LoggedChange(new.version, name, old.version)
    return replace(state, labels=tuple(labels.values()), change=change)
