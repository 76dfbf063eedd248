import gzip
import itertools
import zlib

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from savedflow.serializer.dtypes import DType
from support.oracle import (
    check_all,
    check_either_way,
    parametrize_by_op,
    row,
)
from support.tensors import extremes, i32, of


def _rows():
    for dtype in ("float16", "float32", "float64", "int8", "int64", "uint8", "bool", "complex64"):
        yield row("AsString", input=extremes(dtype))
    for attrs in (
        {"precision": 2},
        {"scientific": True},
        {"shortest": True},
        {"width": 12, "fill": "0"},
        {"width": 9, "fill": "-", "precision": 0},
    ):
        yield row("AsString", input=extremes("float32"), **attrs)
    yield row("AsString", input=i32(-3, 40), width=4, fill="0")
    yield row("AsString", input=i32(1), precision=2).failing()
    for dtype in (DType.float32, DType.float64):
        yield row(
            "StringToNumber",
            string_tensor=["1", " -2.5 ", "1e3", "inf", "nan", ".5", "+3", "0x10", "1e99"],
            out_type=dtype,
        )
    for dtype in (DType.int32, DType.int64):
        yield row("StringToNumber", string_tensor=["1", " -25 ", "007"], out_type=dtype)
    for text in ("", "1_0", "1.5", "abc", "99999999999"):
        yield row("StringToNumber", string_tensor=text, out_type=DType.int32).failing()
    for pad in (True, False):
        yield row("EncodeBase64", input=[b"", b"a", b"\xff\xfe", b"abc"], pad=pad)
    yield row("DecodeBase64", input=["", "YQ", "YQ==", "__4", "YWJj"])
    for text in ("a", "//4=", "Y Q=="):
        yield row("DecodeBase64", input=text).failing()
    for kind, data in (
        ("", b"abc"),
        ("ZLIB", zlib.compress(b"abc")),
        ("GZIP", gzip.compress(b"abc")),
    ):
        yield row("DecodeCompressed", bytes=[data], compression_type=kind)
    for dtype, little in itertools.product(
        ("uint8", "int16", "bfloat16", "float32", "int64"), (True, False)
    ):
        attrs = {"out_type": DType[dtype], "little_endian": little}
        yield row("DecodeRaw", bytes=["12345678", "abcdefgh"], **attrs)
        yield row(
            "DecodePaddedRaw",
            input_bytes=["12345678", "", "0123456789abcdefXYZ"],
            fixed_length=np.int32(16),
            **attrs,
        )
    yield row("DecodeRaw", bytes=["", ""], out_type=DType.int32)
    yield row("DecodeRaw", bytes=["a", "bc"], out_type=DType.uint8).failing()
    yield row("DecodeRaw", bytes="abc", out_type=DType.int16).failing()
    defaults = [i32(7), of([]), ["x"]]
    yield row("DecodeCSV", records=["1,2.5,a", ',3,"b,""c"""', " 4 ,5,"], record_defaults=defaults)
    yield row(
        "DecodeCSV",
        records='NA;1;"a"',
        record_defaults=defaults,
        field_delim=";",
        na_value="NA",
        use_quote_delim=False,
    )
    yield row("DecodeCSV", records=[["1,z,2,c,d"]], record_defaults=defaults, select_cols=[0, 2, 4])
    for record in ("1,,a", "1,2", "1,2,a,b", "x,2,a", '1,2,a"b', '1,2,"a'):
        yield row("DecodeCSV", records=record, record_defaults=defaults).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.text('a," \n', max_size=6))
def test_csv_is_read_and_refused_as_in_tensorflow(record):
    check_either_way(row("DecodeCSV", records=record, record_defaults=[["x"], ["y"]]))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*"10-+.e x", "inf", "nan", "9" * 11]), max_size=4))
def test_numbers_are_read_and_refused_as_in_tensorflow(pieces):
    for dtype in (DType.float32, DType.int32, DType.int64):
        check_either_way(row("StringToNumber", string_tensor="".join(pieces), out_type=dtype))
