from savedflow.serializer.dtypes import DType
from support.oracle import check_all, parametrize_by_op, row
from support.tensors import i32, sample


def _rows():
    for suffix, rank in (("", 1), ("2D", 2), ("3D", 3)):
        for real, complex_ in (("float32", "complex64"), ("float64", "complex128")):
            for shape in ((2, 4, 5, 6), (0, 4, 5, 6)):
                z = sample(*shape, dtype=complex_)
                yield from (row(f"{op}{suffix}", input=z) for op in ("FFT", "IFFT"))
                for lengths in ((4, 5, 6), (3, 4, 5), (1, 1, 1)):
                    length = i32(*lengths[-rank:])
                    yield row(
                        f"RFFT{suffix}", input=z.real, fft_length=length, Tcomplex=DType[complex_]
                    )
                    yield row(f"IRFFT{suffix}", input=z, fft_length=length, Treal=DType[real])
        yield row(f"RFFT{suffix}", input=sample(2, 2, 2), fft_length=i32(*[4] * rank)).failing()
        yield row(
            f"IRFFT{suffix}", input=sample(2, 2, 2, dtype="complex64"), fft_length=i32(*[4] * rank)
        ).failing()
    yield row("FFT2D", input=sample(3, dtype="complex64")).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
