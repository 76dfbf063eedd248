import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from support.oracle import check_all, check_either_way, parametrize_by_op, row
from support.tensors import i32, i64, sample

TEXTS = ["", " ", "a b", "  a,,b  c ", "Héllo,\tWÖRLD ß ΟΔΟΣ\n", ",", "a\0"]


def _rows():
    for delimiter, skip in itertools.product(("", " ", ", ", "^]"), (True, False)):
        yield row("StringSplit", input=TEXTS, delimiter=delimiter, skip_empty=skip)
    for sep, most in itertools.product(("", " ", ",", ",,"), (-1, 1, 2)):
        yield row("StringSplitV2", input=TEXTS, sep=sep, maxsplit=most)
    yield row("StringSplitV2", input=sample(0, dtype="string"), sep="")
    yield row("StringSplitV2", input=[TEXTS], sep="").failing()
    yield row("StringJoin", inputs=[TEXTS, "x", TEXTS], separator="/")
    yield row("StringJoin", inputs=["a", "b"])
    yield row("StringJoin", inputs=[TEXTS, ["a"]]).failing()
    cube = sample(2, 3, 4, dtype="string")
    for axes, keep in itertools.product(
        (i32(), i32(0), i32(-1), i32(0, 2), i32(2, 1, 0)), (True, False)
    ):
        yield row("ReduceJoin", inputs=cube, reduction_indices=axes, keep_dims=keep, separator="-")
    yield row("ReduceJoin", inputs=cube[:, :0], reduction_indices=i32(1))
    for ids in (i32(2, 0), i32(1, 1), i32(0, 2, 0, 1, 0, 2).reshape(2, 3)):
        yield row(
            "UnsortedSegmentJoin", inputs=cube, segment_ids=ids, num_segments=3, separator="-"
        )
    yield row("UnsortedSegmentJoin", inputs=cube, segment_ids=i32(0, 3), num_segments=3).failing()
    for unit in ("BYTE", "UTF8_CHAR"):
        yield row("StringLength", input=TEXTS, unit=unit)
        for pos, size in ((0, 2), (1, 9), (-2, 1), (2, 0), (1, -1), (i32(0, 1), i32(2, 1))):
            yield row(
                "Substr", input=[["héllo", "ab"], ["日本語", "xyz"]], pos=pos, len=size, unit=unit
            )
        yield row("Substr", input="ab", pos=4, len=1, unit=unit).failing()
    for op, encoding in itertools.product(("StringLower", "StringUpper"), ("", "utf-8")):
        yield row(op, input=TEXTS[:-1], encoding=encoding)
    yield row("StringStrip", input=TEXTS)
    for widths, (pad, preserve) in itertools.product(
        ([1], [2, 3], [5]), ((0, False), (0, True), (1, True), (-1, False))
    ):
        yield row(
            "StringNGrams",
            data=list("abcdef"),
            data_splits=i64(0, 4, 4, 5, 6),
            separator=" ",
            ngram_widths=widths,
            left_pad="<",
            right_pad=">",
            pad_width=pad,
            preserve_short_sequences=preserve,
        )


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(
        st.sampled_from(
            [b"a", b" ", b",", b"\t", b"\0", b"\xff", b"\xe6", *map(str.encode, "ÉİΣ")]
        ),
        max_size=6,
    ),
    st.integers(-1, 2),
)
def test_any_bytes_are_split_and_recased_as_in_tensorflow(pieces, most):
    text = np.array([b"".join(pieces)], object)
    for sep in ("", " ,"):
        check_either_way(row("StringSplitV2", input=text, sep=sep, maxsplit=most))
    for op in ("StringLower", "StringUpper"):
        check_either_way(row(op, input=text, encoding="utf-8"))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.text("aÉ日", max_size=4), st.integers(-5, 5), st.integers(-1, 4))
def test_substrings_match_tensorflow(text, pos, size):
    for unit in ("BYTE", "UTF8_CHAR"):
        check_either_way(row("Substr", input=text, pos=pos, len=size, unit=unit))
