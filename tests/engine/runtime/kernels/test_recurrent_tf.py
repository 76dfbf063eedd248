import itertools

from support.oracle import check_all, parametrize_by_op, row
from support.tensors import sample


def _rows():
    hidden = sample(2, 4, seed=1)
    weights = {name: sample(4, seed=seed) for seed, name in enumerate(("wci", "wcf", "wco"))}
    weights |= {"cs_prev": sample(2, 4), "h_prev": hidden, "w": sample(7, 16), "b": sample(16)}
    for peephole, clip in itertools.product((False, True), (-1.0, 0.5)):
        attrs = {"use_peephole": peephole, "cell_clip": clip, **weights}
        yield row("LSTMBlockCell", x=sample(2, 3), forget_bias=0.5, **attrs)
        for op in ("BlockLSTM", "BlockLSTMV2"):
            yield row(op, seq_len_max=5, x=sample(5, 2, 3), **attrs)
    yield row(
        "GRUBlockCell",
        x=sample(2, 3),
        h_prev=hidden,
        w_ru=sample(7, 8),
        w_c=sample(7, 4),
        b_ru=sample(8),
        b_c=sample(4),
    )


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
