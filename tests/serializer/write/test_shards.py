import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from savedflow.serializer.snapshot import ArrayTensor
from savedflow.serializer.write.shards import plan_shards

KIB, MIB = 1 << 10, 1 << 20


def cut(sizes):
    tensors = {key: ArrayTensor(np.broadcast_to(np.uint8(0), size)) for key, size in sizes.items()}
    return [tuple(part.key for part in shard.tensors) for shard in plan_shards(tensors)]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([0, 4, 200 * KIB, MIB, 3 * MIB]), min_size=1, max_size=80),
    st.integers(0, 80),
    st.sampled_from([4, 160 * KIB, 2 * MIB]),
)
def test_a_new_tensor_leaves_all_but_the_nearest_shards_as_they_were(sizes, place, size):
    old = {f"layer{n:03}": size for n, size in enumerate(sizes)}
    new = {**old, f"layer{place:03}/head": size}
    assert sorted(key for shard in cut(new) for key in shard) == sorted(new)
    rewritten = set(cut(new)) - set(cut(old))
    assert sum(new[key] for shard in rewritten for key in shard) <= 16 * MIB


def test_a_small_head_shares_its_shard_with_little_and_a_loader_opens_few_files():
    for size in (256 * KIB, MIB, 4 * MIB, 512 * MIB):
        sizes = {f"layer{n}": size for n in range(512 * MIB // size)} | {"layer1/head": 160 * KIB}
        assert cut(sizes)[0] == ("layer1/head",)
        assert len(cut(sizes)) < 200
    assert len(cut({f"layer{n}": 8 * MIB for n in range(10_000)})) < 200
