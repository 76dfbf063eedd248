import itertools

import numpy as np
import tensorflow as tf

from support.oracle import check_all, parametrize_by_op, row
from support.tensors import sample


def _rows():
    samples = sample(900, 2) / 4
    wav = tf.audio.encode_wav(samples, 16000).numpy()
    for channels, length in ((-1, -1), (1, 100), (3, 1000)):
        yield row("DecodeWav", contents=wav, desired_channels=channels, desired_samples=length)
    for damaged in (b"not audio", wav[:-10]):
        yield row("DecodeWav", contents=damaged).failing()
    for window, squared in itertools.product((64, 100, 1000), (False, True)):
        yield row(
            "AudioSpectrogram",
            input=samples,
            window_size=window,
            stride=70,
            magnitude_squared=squared,
        )
    inputs = {"spectrogram": sample(2, 3, 257) ** 2, "sample_rate": np.int32(16000)}
    yield row("Mfcc", **inputs)
    yield row(
        "Mfcc",
        **inputs,
        lower_frequency_limit=125.0,
        upper_frequency_limit=7500.0,
        filterbank_channel_count=20,
        dct_coefficient_count=20,
    )


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
