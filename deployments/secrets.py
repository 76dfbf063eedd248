"""``${NAME}`` and ``${block:name}``: values that a pipeline file does not hold itself."""

import os
import re
from typing import Any

from prefect.blocks.system import Secret

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.storage.secrets import redact

_REFERENCE = re.compile(r"\$\{(block:)?([^{}]*)\}")


def expand(value: Any, *, blocks: bool) -> Any:
    """Without ``blocks`` those references stay as they are, and no server is asked."""
    if isinstance(value, dict):
        return {key: expand(item, blocks=blocks) for key, item in value.items()}
    if isinstance(value, list):
        return [expand(item, blocks=blocks) for item in value]
    if not isinstance(value, str):
        return value

    def look_up(reference: re.Match[str]) -> Any:
        if reference[1]:
            return _block(reference[2]) if blocks else reference[0]
        if not os.environ.get(reference[2]):
            raise InvalidArgumentError(
                f"The environment variable {reference[2]} is not set. Set it where pipelines run."
            )
        return os.environ[reference[2]]

    def fill(reference: re.Match[str]) -> str:
        found = str(look_up(reference))
        before, after = value[: reference.start()], value[reference.end() :]
        is_password = re.search("://[^/]*:$", before) and after.startswith("@")
        if is_password and redact(f"x://user:{found}@host") != "x://***@host":
            raise InvalidArgumentError(
                f"{reference[0]} has characters that a URL cannot hold as a password. "
                "Give it in the storage options instead."
            )
        return found

    whole = _REFERENCE.fullmatch(value)  # a block may hold a table, such as a service account
    return look_up(whole) if whole else _REFERENCE.sub(fill, value)


def _block(name: str) -> Any:
    try:
        block: Secret[Any] = Secret.load(name, _sync=True)  # type: ignore[call-arg,assignment]
    except ValueError:
        raise InvalidArgumentError(
            f"The Prefect server has no Secret block named {name!r}. Create it under Blocks."
        ) from None
    return block.get()
