"""The user's choices, checked and turned into keys."""

import re
from collections.abc import Iterable, Iterator

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.options import Matching
from savedflow.transforms.matching.sides import Values


class Choices:
    """Attributes: ``mapped`` pairs keys; ``kept`` are the template's, ``ignored`` the source's."""

    def __init__(self, matching: Matching, source: Values, template: Values) -> None:
        self._keep, self._origin = patterns(matching.keep), template.snapshot.origin
        self._idle = set(self._keep)
        self.kept = {
            key for key in template.tensors if self._keep and self.keeps(*template.aliases(key))
        }
        ignore = patterns(matching.ignore).values()
        self.ignored = {
            key
            for key in source.tensors
            if any(pattern.fullmatch(name) for pattern in ignore for name in source.aliases(key))
        }
        self.mapped: dict[str, str] = {}
        for ours, theirs in matching.mapping.items():
            keys, values = _named(template, ours), _named(source, theirs)
            if len(keys) != len(values) or self.kept & set(keys) or self.mapped.keys() & keys:
                raise InvalidArgumentError(
                    f"{ours!r} cannot be mapped to {theirs!r}: it is also kept or mapped, or only "
                    "one of the two is a table. Give each variable one value."
                )
            self.mapped |= zip(keys, values, strict=True)

    def keeps(self, *names: str) -> bool:
        used = {text for text, pattern in self._keep.items() if any(map(pattern.fullmatch, names))}
        self._idle -= used
        return bool(used)

    def idle(self) -> Iterator[str]:
        """A warning for each pattern of ``keep`` that has named nothing so far."""
        for text in sorted(self._idle):
            yield f"Nothing in {self._origin} is called {text!r}, so nothing was kept for it."


def patterns(texts: Iterable[str]) -> dict[str, re.Pattern[str]]:
    """Only ``*`` is special, since names hold brackets and dots."""
    listed = [texts] if isinstance(texts, str) else texts
    return {text: re.compile(".*".join(map(re.escape, text.split("*")))) for text in listed}


def _named(side: Values, name: str) -> list[str]:
    """The key of a variable, or the two of a table."""
    keys = [key for key, own in side.names.items() if name in (key, own)]
    keys = keys or sorted(key for key in side.tensors if name in side.aliases(key))
    if len(keys) == 1 or (len(keys) == 2 and keys[0].removesuffix("keys") + "values" == keys[1]):
        return keys
    raise InvalidArgumentError(
        f"The mapping names {name!r}, but {side.snapshot.origin} has {len(keys) or 'no'} values "
        "of that name. Use the names that --dry-run lists."
    )
