"""Compare the NumPy runtime with TensorFlow on one member of each keras.applications family.

Usage: python scripts/sweep_applications.py [NAME ...]

Each model is also translated to ONNX, and compared in onnxruntime.
Weights are random, so nothing is downloaded. Exits 1 if any model differs.
"""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import savedflow as sf

FAMILIES = (
    "ConvNeXtTiny",
    "DenseNet121",
    "EfficientNetB0",
    "EfficientNetV2B0",
    "InceptionResNetV2",
    "InceptionV3",
    "MobileNet",
    "MobileNetV2",
    "MobileNetV3Small",
    "NASNetMobile",
    "ResNet50",
    "ResNet50V2",
    "VGG16",
    "Xception",
)
TOLERANCE = 1e-3  # of how much the logits differ between images


def random_model(name: str, images: np.ndarray, **options: object):
    """Fresh weights make the signal die out, and any runtime would then match.

    So batch normalization takes its statistics from ``images``, and no weight stays constant.
    """
    import keras

    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(
        weights=None,
        input_shape=images.shape[1:],
        classes=10,
        classifier_activation=None,
        **options,
    )
    rng = np.random.default_rng(0)
    for variable in model.trainable_variables:
        if len(variable.shape) == 1:
            variable.assign_add(rng.normal(0, 0.05, variable.shape).astype("float32"))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)
    return model


def relative_error(name: str, size: int = 96, *, onnx: bool = False, **options: object) -> float:
    """With ``onnx``, the worse of the runtime's and the translation's."""
    images = np.random.default_rng(1).uniform(0, 255, (8, size, size, 3)).astype("float32")
    model = random_model(name, images, **options)
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/export"]
        model.export(paths[0], verbose=False)
        if onnx:
            paths.append(sf.convert(paths[0], f"{folder}/onnx", layout="onnx").destination)
        calls = [sf.load(path).signatures["serving_default"] for path in paths]
        got = [y for call in calls for y in call(**dict.fromkeys(call.inputs, images[:3])).values()]
    want = np.asarray(model(images[:3], training=False))
    return float(np.abs(np.array(got) - want).max() / np.ptp(want, axis=0).max())


def main() -> int:
    failed = False
    fresh = multiprocessing.get_context("spawn")  # TensorFlow keeps each model's memory
    with ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
        for name in sys.argv[1:] or FAMILIES:
            try:
                error = pool.submit(relative_error, name, onnx=True).result()
            except sf.SavedflowError as problem:
                print(f"{name:20} FAILED: {problem}", flush=True)
                failed = True
                continue
            matches = error < TOLERANCE
            print(f"{name:20} {error:.1e} {'ok' if matches else 'DIFFERS'}", flush=True)
            failed |= not matches
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
