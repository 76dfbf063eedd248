import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

from savedflow import flows


@pytest.mark.parametrize("layout", ["zarr", "savedmodel"])
def test_a_trained_text_model_gives_the_same_answers_after_both_flows(tmp_path, tag, layout):
    (tmp_path / "words.txt").write_text("good\nbad\nfilm\ncafé\n", encoding="utf-8")
    texts = tf.constant(["good film", "bad film", "Good café!", "never seen"])
    vectorize = keras.layers.TextVectorization(vocabulary=str(tmp_path / "words.txt"))
    layers = [keras.layers.Embedding(6, 4), keras.layers.GlobalAveragePooling1D()]
    text = keras.Input((), dtype="string", name="text")
    model = keras.Sequential([text, vectorize, *layers, keras.layers.Dense(1)])
    model.compile("adam", "mse")
    model.fit(texts, np.array([1.0, 0, 1, 0]), epochs=2, verbose=0)
    flows.save_model(model, tmp_path / "saved", layout=layout)
    (tmp_path / "words.txt").unlink()
    moved = shutil.move(tmp_path / "saved", tmp_path / "moved")
    for runtime, batch in [("tensorflow", texts), ("numpy", texts.numpy())]:
        outputs = flows.load_model(moved, runtime=runtime).signatures["serving_default"](text=batch)
        np.testing.assert_allclose(outputs["output_0"], model(texts), rtol=1e-5, atol=1e-7)
