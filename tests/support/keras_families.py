"""One model for each family of built-in layers, in Keras 3 or tf-keras.

A family takes the Keras module and gives its example inputs and a function from the symbolic
inputs to a list of outputs.
"""

import numpy as np
import tensorflow as tf

WORDS = ["tea ", "tea", "thé", "茶", " ", "line\nbreak"]


def floats(*shape):
    return np.random.default_rng(len(shape)).normal(size=(3, *shape)).astype("float32")


def padded_ids():
    return np.array([[1, 2, 3, 4, 5], [6, 7, 0, 0, 0], [8, 0, 0, 0, 0]], "int32")


def is_keras3(keras):
    return keras.__name__ == "keras"


def core(keras, x, ids):
    nn = keras.layers
    outputs = [
        nn.Dense(3, "relu", kernel_regularizer="l2", bias_constraint="non_neg")(x),
        nn.Dense(3, use_bias=False, activity_regularizer="l1", dtype="float64")(x),
        nn.EinsumDense("abc,cd->abd", (5, 2), bias_axes="d")(x),
        nn.Embedding(9, 3)(ids),
        nn.GlobalAveragePooling1D()(nn.Embedding(9, 3, mask_zero=True)(ids)),
        nn.GlobalAveragePooling1D()(nn.Masking(0.5)(x)),
        nn.Identity()(x),
        nn.Dropout(0.5)(x),
        nn.SpatialDropout1D(0.5)(x),
        nn.GaussianDropout(0.5)(x),
        nn.GaussianNoise(0.5)(x),
        nn.AlphaDropout(0.5)(x),
        nn.ActivityRegularization(l1=0.1)(x),
    ]
    other = nn.Dense(4)(x)
    merges = (nn.Add, nn.Subtract, nn.Multiply, nn.Average, nn.Maximum, nn.Minimum, nn.Concatenate)
    outputs += [merge()([x, other]) for merge in merges]
    return [*outputs, nn.Dot((1, 1), normalize=True)([x, other])]


def activations(keras, x):
    nn = keras.layers
    names = """elu exponential gelu hard_sigmoid linear mish relu selu sigmoid softmax softplus
        softsign swish tanh"""
    outputs = [nn.Activation(name)(x) for name in names.split()]
    outputs.append(nn.Dense(2, "hard_sigmoid")(x))
    layers = [nn.ReLU(1.0, 0.1, 0.2), nn.LeakyReLU(0.1), nn.PReLU(shared_axes=[1]), nn.ELU(0.5)]
    layers.append(nn.Softmax(axis=1))
    if not is_keras3(keras):
        layers += [nn.ThresholdedReLU(0.3), nn.Activation(tf.nn.leaky_relu)]
        layers += [nn.Activation(tf.nn.relu6), nn.Activation(tf.nn.log_softmax)]
        layers += [nn.Dense(2, nn.LeakyReLU(0.4))]
    return outputs + [layer(x) for layer in layers]


def convolutions(keras, line, image, volume):
    nn = keras.layers
    return [
        nn.Conv1D(2, 2, padding="causal", dilation_rate=2)(line),
        nn.Conv2D(4, 3, strides=2, padding="same", activation="relu")(image),
        nn.Conv3D(2, 2)(volume),
        nn.Conv1DTranspose(2, 3, strides=2)(line),
        nn.Conv2DTranspose(2, 3, strides=2, padding="same")(image),
        nn.Conv3DTranspose(2, 2)(volume),
        nn.DepthwiseConv1D(2, depth_multiplier=2)(line),
        nn.DepthwiseConv2D(3, padding="same")(image),
        nn.SeparableConv1D(2, 2)(line),
        nn.SeparableConv2D(2, 3, depth_multiplier=2)(image),
    ]


def pooling_and_reshaping(keras, line, image, volume):
    nn, outputs = keras.layers, []
    for rank, x in enumerate([line, image, volume], 1):
        for name in ("MaxPooling", "AveragePooling"):
            outputs.append(getattr(nn, f"{name}{rank}D")(2, padding="same")(x))
            outputs.append(getattr(nn, f"Global{name}{rank}D")(keepdims=rank == 2)(x))
        for name, size in (("Cropping", 1), ("ZeroPadding", 1), ("UpSampling", 2)):
            outputs.append(getattr(nn, f"{name}{rank}D")(size)(x))
        outputs.append(getattr(nn, f"SpatialDropout{rank}D")(0.5)(x))
    return [
        *outputs,
        nn.UpSampling2D(interpolation="bilinear")(image),
        nn.RepeatVector(2)(nn.Flatten()(line)),
        nn.Reshape((-1, 2))(line),
        nn.Permute((2, 1))(line),
    ]


def normalization(keras, x):
    nn = keras.layers
    adapted = nn.Normalization()
    adapted.adapt(floats(5, 4) * 3 + 1)
    layers = [
        adapted,
        nn.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1], invert=True),
        nn.BatchNormalization(),
        nn.BatchNormalization(axis=1, center=False, trainable=False),
        nn.LayerNormalization(),
        nn.LayerNormalization(axis=[1, 2], scale=False),
        nn.GroupNormalization(2),
        nn.UnitNormalization(),
    ]
    if is_keras3(keras):
        layers += [nn.RMSNormalization(), nn.SpectralNormalization(nn.Dense(2))]
    return [layer(x) for layer in layers]


def recurrent(keras, ids, frames):
    nn = keras.layers
    x = nn.Embedding(9, 3, mask_zero=True)(ids)
    sequence, *state = nn.SimpleRNN(2, return_sequences=True, return_state=True)(x)
    return [
        nn.LSTM(2, recurrent_activation="hard_sigmoid")(sequence, initial_state=state * 2),
        nn.GRU(2, reset_after=False, go_backwards=True)(x),
        nn.GlobalAveragePooling1D()(nn.Dropout(0.5)(sequence)),
        nn.Bidirectional(nn.SimpleRNN(2, return_sequences=True), merge_mode="sum")(x),
        nn.RNN([nn.LSTMCell(2), nn.GRUCell(2), nn.SimpleRNNCell(2)])(x),
        nn.TimeDistributed(nn.Dense(2))(x),
        nn.ConvLSTM1D(2, 2)(frames),
    ]


def attention(keras, ids, memory):
    nn = keras.layers
    x = nn.Embedding(9, 4, mask_zero=True)(ids)
    outputs = [
        nn.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True),
        *nn.MultiHeadAttention(2, 3, 2, output_shape=3)(
            query=x, value=memory, key=memory, return_attention_scores=True
        ),
        nn.Attention(use_scale=True)([x, memory]),
        nn.Attention(score_mode="concat")([memory, x, x]),
        nn.AdditiveAttention()([x, memory]),
    ]
    return outputs + ([nn.GroupQueryAttention(2, 4, 2)(x, memory)] if is_keras3(keras) else [])


def categories(keras, words, text, ids, x):
    nn = keras.layers
    weighted = nn.TextVectorization(output_mode="tf_idf", ngrams=2)
    counted, numbers = nn.TextVectorization(output_sequence_length=4), nn.IntegerLookup()
    for layer in (weighted, counted):
        layer.adapt(["green tea", "black tea", "thé vert, green"])
    numbers.adapt(padded_ids())
    bins = nn.Discretization(num_bins=3)
    bins.adapt(floats(4))
    return [
        nn.StringLookup(vocabulary=WORDS, num_oov_indices=2, mask_token="")(words),
        nn.StringLookup(vocabulary=WORDS, output_mode="multi_hot")(words),
        nn.StringLookup(vocabulary=WORDS, invert=True)(ids),
        nn.IntegerLookup(vocabulary=[7, 3, 5], output_mode="count")(ids),
        numbers(ids),
        weighted(text),
        counted(text),
        bins(x),
        nn.Discretization([-0.5, 0.5])(x),
        nn.CategoryEncoding(9, output_mode="multi_hot")(ids),
        nn.Hashing(7)(words),
        nn.Hashing(7, salt=3)(ids),
        nn.HashedCrossing(7)((text, text)),
    ]


def images(keras, image):
    nn = keras.layers
    layers = [
        nn.Rescaling(0.5, 1.0),
        nn.Resizing(4, 9),
        nn.CenterCrop(4, 4),
        nn.RandomCrop(6, 6),
        nn.RandomFlip(),
        nn.RandomRotation(0.2),
        nn.RandomTranslation(0.2, 0.2),
        nn.RandomZoom(0.2),
        nn.RandomContrast(0.2),
        nn.RandomBrightness(0.2),
    ]
    return [layer(image) for layer in layers]


def nesting(keras, x):
    nn = keras.layers
    shared, inner = nn.Dense(4, "tanh"), keras.Input((4,))
    block = keras.Model(inner, [shared(inner), nn.Dense(4)(inner)])
    stack = keras.Sequential([nn.Dense(4), nn.BatchNormalization()])
    fixed = keras.Sequential([keras.Input((4,)), nn.Dense(4), shared])
    first, second = block(x)
    steps = nn.TimeDistributed(keras.Sequential([keras.Input((4,)), nn.Dense(2)]))
    return [
        *block(first),
        shared(stack(stack(second))),
        fixed(fixed(x)),
        steps(nn.RepeatVector(2)(x)),
    ]


def operations(keras, x):
    y = keras.layers.Dense(4)(x)
    outputs = [2 * y - x / 3, 1 - y**2, y[:, 1:, ::2], y[..., 0], y[:, None], -abs(y)]
    if is_keras3(keras):
        ops = keras.ops
        return [*outputs, ops.mean(y, 1), ops.concatenate([x, y], 1), *ops.split(y, 2, 2)]
    return [
        *outputs,
        tf.reduce_mean(y, 1, True),
        tf.concat([x, y], 1),
        *tf.split(y, [1, 3], 2),
        tf.reshape(y, [tf.shape(y)[0], 20]),
        tf.matmul(x, y, transpose_b=True),
        tf.transpose(y, [0, 2, 1]),
        tf.cast(y > 0, tf.float32) * tf.constant([1.0, 2.0, 3.0, 4.0]),
        tf.nn.softmax(y, axis=1),
        tf.argmax(y, -1),
        tf.clip_by_value(y, -0.1, 0.1),
        tf.expand_dims(y, -1),
    ]


_GRIDS = {"line": floats(5, 4), "image": floats(6, 6, 3), "volume": floats(4, 4, 4, 2)}
FAMILIES = {
    core: {"x": floats(5, 4), "ids": padded_ids()},
    activations: {"x": floats(5, 4) * 2},
    convolutions: _GRIDS,
    pooling_and_reshaping: _GRIDS,
    normalization: {"x": floats(5, 4)},
    recurrent: {"ids": padded_ids(), "frames": floats(3, 4, 2)},
    attention: {"ids": padded_ids(), "memory": floats(6, 4)},
    categories: {
        "words": np.array([w.encode() for w in [*WORDS, "", "te", "x"]], object).reshape(3, 3),
        "text": np.array([[b"Green tea!"], ["thé noir".encode()], [b"black tea"]], object),
        "ids": padded_ids().astype("int64"),
        "x": floats(4),
    },
    images: {"image": floats(6, 6, 3)},
    nesting: {"x": floats(4)},
    operations: {"x": floats(5, 4)},
}


def build(keras, family):
    """Its inputs and outputs are dicts, and no weight keeps a value that a config would give."""
    inputs = {
        name: keras.Input(x.shape[1:], dtype=tf.as_dtype(x.dtype).name, name=name)
        for name, x in FAMILIES[family].items()
    }
    outputs = family(keras, **inputs)
    model = keras.Model(inputs, {f"y{index:02}": y for index, y in enumerate(outputs)})
    random = np.random.default_rng(0)
    for layer in model.layers:
        if type(layer).__name__ not in ("Normalization", "Discretization", "TextVectorization"):
            for weight in layer.weights:
                if hasattr(weight, "assign") and tf.as_dtype(weight.dtype).is_floating:
                    weight.assign_add(random.uniform(0, 0.3, weight.shape))
    return model
