import json

import pytest

from savedflow.serializer.errors import CorruptModelError, UnsupportedError
from savedflow.serializer.formats.savedmodel.keras_keys import (
    BakedValue,
    KeyTable,
    VariableKeys,
    read_key_table,
    write_key_table,
)
from savedflow.serializer.formats.savedmodel.keras_metadata import (
    KerasNode,
    read_keras_metadata,
    write_keras_metadata,
)
from savedflow.serializer.storage.files import MemoryFile


def test_key_table_round_trips():
    table = KeyTable(
        (
            VariableKeys("variables/0", "weight", "größe/kernel", "größe", ("a/vars/0",), ("a",)),
            VariableKeys("variables/1", "seed", "state"),
        ),
        (BakedValue("words", "layers/words", "00", member="assets/vocabulary.txt"),),
    )
    read = read_key_table(MemoryFile("keys.json", write_key_table(table)))
    assert read == table
    assert read.keys("seed") == {"variables/1"}


@pytest.mark.parametrize(
    "data",
    [b"", b"\xff", b"[]", b'{"version": 1}', b'{"version": 1, "variables": [{"key": 1}]}'],
)
def test_damaged_key_table_is_named(data):
    with pytest.raises(CorruptModelError, match=r"keys\.json"):
        read_key_table(MemoryFile("keys.json", data))


def test_newer_key_table_asks_for_an_upgrade():
    with pytest.raises(UnsupportedError, match="Upgrade"):
        read_key_table(MemoryFile("keys.json", json.dumps({"version": 2}).encode()))


def test_metadata_round_trips():
    nodes = [KerasNode(3, "root.layer-0", "_keras_3_layer", {"name": "größe", "config": None})]
    assert read_keras_metadata(MemoryFile("meta.pb", write_keras_metadata(nodes))) == nodes


@pytest.mark.parametrize(
    "data", [b"\xff\xff", write_keras_metadata([KerasNode(0, "root", "model", [])])]
)
def test_damaged_metadata_is_named(data):
    with pytest.raises(CorruptModelError, match=r"meta\.pb"):
        read_keras_metadata(MemoryFile("meta.pb", data))
