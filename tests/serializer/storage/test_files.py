import pytest
from hypothesis import given
from hypothesis import strategies as st

from savedflow.serializer.errors import CorruptModelError
from savedflow.serializer.storage.files import BLOCK_SIZE, BlockHasher, MemoryFile, StoredFile
from savedflow.serializer.storage.location import Location
from support.contract import noise

DATA = noise(2 * BLOCK_SIZE + 1000)
edges = st.builds(lambda n, near: n * BLOCK_SIZE + near, st.integers(0, 2), st.integers(-2, 1000))


def hashed(location, data):
    hasher = BlockHasher()
    for start in range(0, len(DATA), 700_001):
        hasher.update(DATA[start : start + 700_001])
    location.write(data)
    return StoredFile(location, location.stat(), hasher.hashes())


@given(edges, edges)
def test_any_range_of_a_hashed_file_is_read(tmp_path, a, b):
    start, stop = sorted((max(a, 0), max(b, 0)))
    same = hashed(Location(tmp_path / "file"), DATA).read(start, stop - start) == DATA[start:stop]
    assert same


@pytest.mark.parametrize("span", [(0, len(DATA)), (BLOCK_SIZE, 1), (BLOCK_SIZE - 1, 2)])
def test_damage_fails_every_read_of_its_block(tmp_path, span):
    damaged = bytearray(DATA)
    damaged[BLOCK_SIZE + 500] ^= 1
    file = hashed(Location(tmp_path / "shard"), damaged)
    assert file.read(5, 5) == DATA[5:10]
    with pytest.raises(CorruptModelError, match="shard is damaged"):
        file.read(*span)


@pytest.mark.parametrize("span", [(-1, 1), (2, 2), (0, 2**60)])
def test_a_range_outside_the_file_is_refused_before_allocating(span):
    with pytest.raises(CorruptModelError, match="outside"):
        MemoryFile("file", b"abc").read(*span)
