"""Trains a two-tower recommender for three days, and publishes each day with no new export.

Run it in an empty folder. Only the training needs TensorFlow.
"""

import keras
import numpy as np
import tensorflow as tf

import savedflow as sf
from savedflow.deployments import UploadCheckpoint

DAYS = [  # the users and the items that are active
    (range(25), range(40)),
    (range(30), range(48)),
    (range(10, 36), range(4, 48)),
]


def build_model(users, items):
    inputs, towers = {}, []
    for name, tokens in {"user": users, "item": items}.items():
        inputs[name] = keras.Input((), dtype="string", name=name)
        lookup = keras.layers.StringLookup(vocabulary=tokens, name=f"{name}_ids")
        vectors = keras.layers.Embedding(lookup.vocabulary_size(), 8, name=f"{name}_vectors")
        towers.append(vectors(lookup(inputs[name])))
    model = keras.Model(inputs, keras.layers.Dot(axes=-1)(towers))
    model.compile(keras.optimizers.Adam(0.05), "mse")
    return model


def carry_over(yesterday, today):
    """Each token keeps its vector. A new one starts from the vector for unknown tokens."""
    for name in ("user", "item"):
        rows = yesterday.get_layer(f"{name}_ids")(today.get_layer(f"{name}_ids").get_vocabulary())
        [vectors] = yesterday.get_layer(f"{name}_vectors").get_weights()
        today.get_layer(f"{name}_vectors").set_weights([vectors[rows]])


def main():
    random, yesterday = np.random.default_rng(0), None
    for day, (users, items) in enumerate(DAYS, 1):
        model = build_model([f"u{n}" for n in users], [f"i{n}" for n in items])
        if yesterday is None:
            sf.save(model, "template", include_optimizer=False)  # the only export
        else:
            carry_over(yesterday, model)

        user, item = random.choice(users, 512), random.choice(items, 512)
        x = {
            "user": tf.constant([f"u{n}" for n in user]),
            "item": tf.constant([f"i{n}" for n in item]),
        }
        liked = np.float32(user % 3 == item % 3)
        callback = UploadCheckpoint(f"run/day-{day}", examples={k: v[:16] for k, v in x.items()})
        model.fit(x, liked, verbose=0, callbacks=[callback])

        report = sf.publish(
            f"run/day-{day}/epoch-1.weights.h5",
            "serving",
            template="template",
            matching=sf.Matching(vocabularies="checkpoint"),
        )
        print(f"Day {day} is version {report.version}, and its answers {report.answers}.")
        for change in sorted(map(str, (*report.match.vocabularies, *report.match.resized))):
            print(f"  {change}")
        yesterday = model


if __name__ == "__main__":
    main()
