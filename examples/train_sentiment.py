"""Makes examples/sentiment: a small text classifier that TensorFlow trains and exports by itself.

Usage: python examples/train_sentiment.py DESTINATION
"""

import contextlib
import itertools
import sys
import tempfile
from pathlib import Path

import tensorflow as tf

GOOD = ["good", "great", "lovely", "superb"]
BAD = ["bad", "awful", "dull", "poor"]
THINGS = ["film", "book", "meal", "song"]


class Sentiment(tf.Module):
    def __init__(self, vocabulary):
        words = tf.lookup.TextFileInitializer(
            vocabulary,
            tf.string,
            tf.lookup.TextFileIndex.WHOLE_LINE,
            tf.int64,
            tf.lookup.TextFileIndex.LINE_NUMBER,
        )
        self.table = tf.lookup.StaticVocabularyTable(words, num_oov_buckets=1)
        self.embedding = tf.Variable(tf.random.normal([int(self.table.size()), 8], stddev=0.1))
        self.readout = tf.Variable(tf.random.normal([8]))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def __call__(self, text):
        ids = self.table.lookup(tf.strings.split(tf.strings.lower(text)))
        features = tf.reduce_sum(tf.gather(self.embedding, ids), axis=1)
        return {"positive": tf.sigmoid(tf.linalg.matvec(features, self.readout))}


def train(model):
    pairs = list(itertools.product(GOOD + BAD, THINGS))
    texts = tf.constant([f"a {word} {thing}" for word, thing in pairs])
    labels = tf.constant([float(word in GOOD) for word, _ in pairs])
    for _ in range(200):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(texts)["positive"] - labels) ** 2)
        variables = model.trainable_variables
        for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
            variable.assign_sub(tf.convert_to_tensor(gradient))


if __name__ == "__main__":
    tf.random.set_seed(0)
    destination = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("words.txt").write_text("\n".join(["a", *GOOD, *BAD, *THINGS]) + "\n")
        model = Sentiment("words.txt")
        train(model)
        tf.saved_model.save(model, str(destination), signatures=model.__call__)
