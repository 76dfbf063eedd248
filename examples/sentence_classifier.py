"""Tells praise from complaint in raw sentences. The saved model does its own tokenizing.

python examples/sentence_classifier.py DESTINATION
"""

import sys
from pathlib import Path

import numpy as np

import savedflow as sf

LABELS = [b"negative", b"positive"]
BUCKETS = 4
REVIEWS = {
    "The film was great!": 1,
    "Loved it, and the acting is good.": 1,
    "A wonderful, fun story": 1,
    "The film was awful.": 0,
    "Hated it, and the acting is bad": 0,
    "A boring, DULL story": 0,
}


class SentenceClassifier(sf.Module):
    """A linear model of the share that each word has in a sentence."""

    def __init__(self, vocabulary: sf.Asset) -> None:
        self.words = sf.LookupTable(vocabulary, oov_buckets=BUCKETS)
        self.weights = sf.Variable(np.zeros((self.words.size() + BUCKETS, 2), "float32"))

    def features(self, sentences):
        cleaned = sf.strings.replace(sf.strings.lower(sentences), r"[^\pL\pN]+", " ")
        tokens = sf.strings.split(cleaned)  # padded with b"" to the longest sentence
        present = (tokens != b"").astype("float32")
        shares = present / np.maximum(present.sum(axis=1, keepdims=True), 1)
        return self.words.lookup(tokens), shares

    @sf.function(input_signature=[sf.TensorSpec([None], "string")])
    def __call__(self, sentences):
        ids, shares = self.features(sentences)
        logits = np.einsum("bt,btc->bc", shares, self.weights[ids])
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return {
            "label": np.asarray(LABELS, object, like=logits)[logits.argmax(axis=1)],
            "probabilities": odds / odds.sum(axis=1, keepdims=True),
        }


def build() -> SentenceClassifier:
    model = SentenceClassifier(sf.Asset(Path(__file__).with_name("vocabulary.txt")))
    sentences, targets = list(REVIEWS), np.eye(2)[list(REVIEWS.values())]
    ids, shares = model.features(sentences)
    for _ in range(100):
        errors = targets - model(sentences)["probabilities"]
        step = np.zeros(model.weights.shape)
        np.add.at(step, ids, shares[..., None] * errors[:, None])
        model.weights.assign_add(step)
    return model


if __name__ == "__main__":
    sf.save(build(), sys.argv[1], layout="savedmodel")
    print(sf.load(sys.argv[1])(["What a WONDERFUL film!", "Dull and bad."]))
