import itertools

import numpy as np

from savedflow.serializer.dtypes import DType
from support.oracle import (
    check_all,
    parametrize_by_op,
    row,
)
from support.tensors import i32, i64

TEXTS = np.array(["", "a\tb", "héllo 日本 😀", b"a\xffb", b"\xe6\x97", b"\xed\xa0\x80z"], object)


def _rows():
    yield row("UnicodeScript", input=np.arange(-2, 0x110006, 7, "int32")[None])
    yield row("UnicodeScript", input=np.int32(0x4E00))
    for errors, controls in itertools.product(("replace", "ignore"), (False, True)):
        attrs = {
            "input": TEXTS,
            "input_encoding": "UTF-8",
            "errors": errors,
            "replace_control_characters": controls,
        }
        yield row("UnicodeDecode", **attrs, replacement_char=63, Tsplits=DType.int32)
        yield row("UnicodeDecodeWithOffsets", **attrs)
        yield row("UnicodeTranscode", **attrs, output_encoding="UTF-16-BE")
    for encoding in ("UTF-16-BE", "UTF-16", "UTF-32-BE", "ISO-8859-1"):
        yield row("UnicodeDecode", input=["héllo".encode(encoding)], input_encoding=encoding)
    yield row("UnicodeDecode", input=TEXTS, input_encoding="UTF-8", errors="strict").failing()
    yield row("UnicodeDecode", input=TEXTS, input_encoding="nonsense").failing()
    points = {
        "input_values": i32(104, 233, 0x1F600, -1, 0xD800, 0x110000, 0, 0xFFFE, 0xFDD0),
        "input_splits": i64(0, 3, 3, 9),
    }
    for encoding, errors in itertools.product(
        ("UTF-8", "UTF-16-BE", "UTF-32-BE"), ("replace", "ignore")
    ):
        yield row("UnicodeEncode", **points, output_encoding=encoding, errors=errors)
    yield row("UnicodeEncode", **points, output_encoding="UTF-8", errors="strict").failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
