import numpy as np

from savedflow.serializer.dtypes import DType
from support.oracle import (
    check_all,
    parametrize_by_op,
    row,
)
from support.tensors import extremes, of, sample


def _rows():
    x = np.concatenate([sample(20, 3) * 3, of(np.arange(-130, 130).repeat(3).reshape(-1, 3) / 20)])
    lows, highs = of([-6, -4, 0]), of([6, 0.5, 2])
    for narrow in (False, True):
        for bits in (2, 8):
            attrs = {"num_bits": bits, "narrow_range": narrow}
            for low, high in ((-6.0, 6.0), (-0.1, 3.0), (0.5, 2.0), (-3.0, -1.0)):
                yield row("FakeQuantWithMinMaxArgs", inputs=x, min=low, max=high, **attrs)
                yield row("FakeQuantWithMinMaxVars", inputs=x, min=of(low), max=of(high), **attrs)
            yield row("FakeQuantWithMinMaxVarsPerChannel", inputs=x, min=lows, max=highs, **attrs)
        for axis, low, high in ((-1, of(-2), of(3)), (1, lows, highs)):
            common = {"input": x, "narrow_range": narrow, "axis": axis}
            for given_range in (False, True):
                for signed in (False, True):
                    attrs = {
                        "input_min": low,
                        "input_max": high,
                        "range_given": given_range,
                        "signed_input": signed,
                        **common,
                    }
                    yield row("QuantizeAndDequantizeV3", **attrs, num_bits=np.int32(4))
                    if given_range and axis != -1:
                        continue  # of these ops, TensorFlow takes a range by channel only in V3
                    if axis != -1:
                        attrs |= {"input_min": of(0), "input_max": of(0)}
                    yield row("QuantizeAndDequantizeV2", **attrs, round_mode="HALF_UP")
                    yield row("QuantizeAndDequantizeV4", **attrs, num_bits=6)
            for mode in ("MIN_COMBINED", "SCALED", *(["MIN_FIRST"] if axis == -1 else [])):
                for dtype in (DType.qint8, DType.quint8, DType.qint16, DType.quint16):
                    attrs = {
                        "min_range": low,
                        "max_range": high,
                        "mode": mode,
                        "T": dtype,
                        **common,
                    }
                    yield row("QuantizeV2", **attrs)
                    levels = np.tile(extremes(dtype.name[1:])[:, None], 3)
                    yield row("Dequantize", **attrs | {"input": levels})
    yield row("FakeQuantWithMinMaxVars", inputs=x, min=of(0), max=of(0))
    yield row("FakeQuantWithMinMaxArgs", inputs=x, min=1.0, max=0.0).failing()
    yield row("QuantizeAndDequantizeV2", input=x * 0, input_min=of(0), input_max=of(0))
    yield row(
        "QuantizeAndDequantizeV2", input=x, input_min=of(1), input_max=of(0), range_given=True
    ).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
