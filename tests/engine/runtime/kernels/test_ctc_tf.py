import itertools

from support.oracle import check_all, parametrize_by_op, row
from support.tensors import i32, sample


def _rows():
    for seed, merge in itertools.product(range(3), (False, True)):
        inputs = {
            "inputs": sample(12, 3, 5, seed=seed) * 2,
            "sequence_length": i32(12, 7, 3),
            "merge_repeated": merge,
        }
        for blank in (-1, 0):
            yield row("CTCGreedyDecoder", **inputs, blank_index=blank)
        for width, paths in ((1, 1), (4, 3), (30, 2)):
            yield row("CTCBeamSearchDecoder", **inputs, beam_width=width, top_paths=paths).within(
                1e-5
            )
    yield row("CTCGreedyDecoder", inputs=sample(2, 1, 3), sequence_length=i32(0))
    yield row("CTCGreedyDecoder", inputs=sample(2, 1, 3), sequence_length=i32(3)).failing()
    yield row(
        "CTCBeamSearchDecoder",
        inputs=sample(2, 1, 3),
        sequence_length=i32(2),
        beam_width=1,
        top_paths=2,
    ).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
