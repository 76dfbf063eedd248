"""The front end of speech models: WAV files, spectrograms and mel cepstra."""

import io
import wave
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_rank, scalar
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_LEAST_ENERGY = 1e-12  # keeps the logarithm of silence finite


@kernel("DecodeWav")
def _decode_wav(
    contents: Array, *, desired_channels: int, desired_samples: int
) -> tuple[Array, Array]:
    try:
        with wave.open(io.BytesIO(scalar(contents, "contents"))) as file:
            header, data = file.getparams(), file.readframes(file.getnframes())
    except (wave.Error, EOFError, RuntimeError) as error:
        raise ValueError(f"the contents are not a PCM WAV file: {error!r}") from error
    if header.sampwidth != 2:
        raise ValueError(f"only 16-bit WAV files can be read, not {8 * header.sampwidth}-bit")
    if len(data) < 2 * header.nchannels * header.nframes:
        raise ValueError("the WAV file is shorter than its header says")
    samples = np.frombuffer(data, np.int16).reshape(-1, header.nchannels)
    length = len(samples) if desired_samples == -1 else desired_samples
    channels = header.nchannels if desired_channels == -1 else desired_channels
    # Missing channels repeat the last one, and missing samples are silent.
    audio = np.zeros((length, channels), np.float32)
    audio[: len(samples)] = samples[:length].take(range(channels), 1, mode="clip") / 2**15
    return audio, np.array(header.framerate, np.int32)


@kernel("AudioSpectrogram")
def _spectrogram(audio: Array, *, window_size: int, stride: int, magnitude_squared: bool) -> Any:
    require_rank(audio, 2, "input")
    if window_size < 2 or stride < 1:
        raise ValueError(f"cannot take windows of {window_size} samples at a stride of {stride}")
    starts = np.arange(0, len(audio) - window_size + 1, stride)
    frames = audio.T[:, starts[:, None] + np.arange(window_size)]
    length = 1 << (window_size - 1).bit_length()
    magnitudes = np.abs(np.fft.rfft(frames * np.hanning(window_size + 1)[:-1], length))
    return (magnitudes**2 if magnitude_squared else magnitudes).astype(np.float32)


def _mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


def _mel_filters(bins: int, sample_rate: int, low: float, high: float, channels: int) -> Any:
    """Triangles that are evenly spaced in mels, with a row for each frequency bin."""
    if bins < 2 or sample_rate <= 0 or channels < 1 or not 0 <= low < high:
        raise ValueError(
            f"cannot fit {channels} filters from {low} to {high} Hz over {bins} bins "
            f"at a sample rate of {sample_rate}"
        )
    width, numbers = 0.5 * sample_rate / (bins - 1), np.arange(bins)[:, None]
    first, last = int(1.5 + low / width), int(high / width)
    if last >= bins:
        raise ValueError(f"{high} Hz is above half the sample rate of {sample_rate}")
    corners, spacing = np.linspace(_mel(low), _mel(high), channels + 2, retstep=True)
    heights = 1 - np.abs(_mel(numbers * width) - corners[1:-1]) / spacing
    return np.maximum(heights, 0) * ((first <= numbers) & (numbers <= last))


@kernel("Mfcc")
def _mfcc(
    spectrogram: Array,
    sample_rate: Array,
    *,
    lower_frequency_limit: float,
    upper_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Any:
    require_rank(spectrogram, 3, "spectrogram")
    channels, rate = filterbank_channel_count, scalar(sample_rate, "sample_rate")
    if not 0 < dct_coefficient_count <= channels:
        raise ValueError(f"{channels} filters do not give {dct_coefficient_count} coefficients")
    filters = _mel_filters(
        spectrogram.shape[2], rate, lower_frequency_limit, upper_frequency_limit, channels
    )
    logs = np.log(np.maximum(np.sqrt(spectrogram, dtype=np.float64) @ filters, _LEAST_ENERGY))
    angles = (
        np.outer(np.arange(channels) + 0.5, np.arange(dct_coefficient_count)) * np.pi / channels
    )
    return (logs @ np.cos(angles) * np.sqrt(2 / channels)).astype(np.float32)
