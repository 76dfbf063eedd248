"""The one question that every publish asks of a key table, answered without importing pydantic."""

import json

from savedflow.serializer.storage.files import File


def read_seed_keys(key_table: File) -> frozenset[str]:
    try:
        variables = json.loads(key_table.read())["variables"]
        return frozenset(variable["key"] for variable in variables if variable["role"] == "seed")
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise key_table.damaged("it is not a table of Keras keys") from error
