"""Keras checkpoints with LoRA or quantization give Keras' answers, or are refused by name."""

import functools

import keras
import numpy as np
import pytest
from keras import layers
from keras.quantizers import Int4QuantizationConfig, Int8QuantizationConfig

import savedflow as sf
from savedflow.deployments import UploadCheckpoint
from support.keras_adapting import IDS, build, quantize, shake, store

pytestmark = pytest.mark.filterwarnings("ignore:.*do not support quantization")

MODELS = {
    "plain": {},
    "lora": {"rank": 2, "alpha": 6},
    "wider": {"rank": 3},
    "attention": {"mode": "int8", "rank": 2, "attends": True},
    "int8": {"mode": "int8"},
    "int4": {"mode": "int4"},
    "channels": {"config": Int4QuantizationConfig(block_size=-1)},
    "float8": {"mode": "float8"},
    "int8-lora": {"mode": "int8", "rank": 2, "alpha": 6},
    "int8-wider": {"mode": "int8", "rank": 3},
}


class Shelf:
    """Makes each trained model, checkpoint and template once."""

    def __init__(self, folder):
        self._folder = folder
        self.model = functools.cache(lambda name: build(**MODELS[name]))
        self.checkpoint = functools.cache(lambda n, kind: store(self.model(n), kind, folder / n))
        self.template = functools.cache(self._template)

    @functools.cached_property
    def dense(self):
        return store(small(layers.Dense(4)), "ours", self._folder)

    def _template(self, name, kind):
        return store(build(**MODELS[name]), kind, self._folder / f"template-{name}")


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    return Shelf(tmp_path_factory.mktemp("adapting"))


@pytest.fixture(autouse=True)
def no_events(monkeypatch):
    monkeypatch.setattr("savedflow.deployments.callback.checkpoint_written", lambda *_, **__: None)


def assert_serves(desk, source, template, model, inputs=IDS, loader=True, **choices):
    """In our runtime, and in TF Serving's ``loader``."""
    folder, match = desk.publish(source, template, **choices)
    serve = sf.load(folder).signatures["serving_default"]
    [ours] = serve(**dict.fromkeys(serve.inputs, inputs)).values()
    expected = model(inputs)
    for got in [ours, desk.answer(folder, inputs)] if loader else [ours]:
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)
    return match


def small(*stack, mode=None, config=None):
    model = keras.Sequential([keras.Input((3,), name="x"), *stack])
    if mode or config:
        quantize(model, mode, config)
    return model


@pytest.mark.parametrize(
    ("trained", "kinds", "template", "export"),
    [
        ("lora", "weights.h5 keras ckpt npz h5 ours", "lora", "ours"),
        ("lora", "weights.h5 keras ckpt h5 ours", "lora", "export"),
        ("lora", "weights.h5 keras ours", "plain", "ours"),
        ("wider", "weights.h5 keras ours", "lora", "ours"),
        ("plain", "weights.h5 keras ckpt npz h5", "lora", "ours"),
        ("plain", "weights.h5 ckpt", "lora", "export"),
        ("int8", "weights.h5 keras ckpt h5", "int8", "export"),
        ("int4", "weights.h5 keras ckpt", "int4", "export"),
        ("channels", "weights.h5 keras", "channels", "export"),
        ("float8", "weights.h5 keras ckpt", "float8", "export"),
        ("int8", "keras ckpt", "int8-wider", "ours"),
        ("attention", "ckpt npz h5", "attention", "export"),
        ("int8-lora", "ours", "int8-wider", "ours"),
    ],
)
def test_a_checkpoint_gives_the_trained_answers(trained, kinds, template, export, shelf, desk):
    template, model = shelf.template(template, export), shelf.model(trained)
    for kind in kinds.split():  # the versions have one graph, which the loader need run only once
        source = shelf.checkpoint(trained, kind)
        assert_serves(desk, source, template, model, loader=kind == kinds.split()[-1])


@pytest.mark.parametrize(
    ("trained", "template", "export", "theirs", "ours"),
    [
        ("int8", "plain", "ours", "int8", "no quantization"),
        ("plain", "int8", "export", "no quantization", "int8"),
        ("int8", "channels", "export", "int8", "int4"),
        ("channels", "int8", "export", "int4", "int8"),
        ("channels", "int4", "export", "int4", "int4 in blocks"),
        ("int4", "float8", "export", "int4 in blocks", "float8"),
        ("float8", "lora", "ours", "float8", "no quantization"),
    ],
)
def test_another_mode_is_refused_by_name(trained, template, export, theirs, ours, shelf, desk):
    reason = rf"mix.quantization.*: the checkpoint has {theirs}, the template {ours}\."
    for kind in ("weights.h5", "keras", "ckpt"):
        desk.refuses(shelf.checkpoint(trained, kind), shelf.template(template, export), reason)


def test_modes_with_equal_shapes_are_told_apart(desk):
    configs = {
        "int8": Int8QuantizationConfig(),
        "int4": Int4QuantizationConfig(block_size=-1),
        "weights": Int8QuantizationConfig(activation_quantizer=None),
    }
    models = {n: small(layers.Dense(1, name="score"), config=c) for n, c in configs.items()}
    template = store(models["int8"], "ours", desk.folder)
    source = store(models["int4"], "weights.h5", desk.folder)
    desk.refuses(source, template, "score.quantization: the checkpoint has int4, the template int8")
    source = store(models["weights"], "keras", desk.folder)
    desk.refuses(source, template, "score.activation_quantizer: the checkpoint has none")
    by_policy = small(layers.Dense(1, dtype="int8_from_float32"))
    shake(by_policy.weights[:1], 20, 100)
    x = IDS.astype("float32")
    assert_serves(desk, store(by_policy, "keras", desk.folder), template, by_policy, x)


@pytest.mark.parametrize("mode", ["gptq/4/2", "awq/4/2", "ternary"])
def test_an_unsupported_mode_is_refused_by_name(mode, shelf, desk):
    model = small(layers.Dense(4, dtype=f"{mode}_from_float32"))
    template = shelf.dense
    for kind in ("weights.h5", "ckpt"):
        reason = f"the checkpoint has {mode.partition('/')[0]}, the template no quantization"
        desk.refuses(store(model, kind, desk.folder), template, reason)


def test_an_unsupported_mode_is_refused_by_its_own_template_too(desk):
    model = small(layers.Dense(4, dtype="gptq/4/2_from_float32"))
    source, template = (store(model, kind, desk.folder) for kind in ("weights.h5", "ours"))
    desk.refuses(source, template, "no template takes gptq weights")


def test_an_unrecorded_lora_alpha_needs_answers(shelf, desk):
    template = shelf.template("plain", "ours")
    for name, fits in (("wider", True), ("lora", False)):
        model = shelf.model(name)
        source = store(model, "ckpt", desk.folder / name)
        desk.refuses(source, template, r"(?s)not record its lora_alpha.*model\.save_weights")
        sf.record_answers(source, inputs=IDS, outputs=model(IDS))
        if fits:
            assert len(assert_serves(desk, source, template, model).guessed) == 4
        else:
            with pytest.raises(sf.RefusedError, match="answers"):
                desk.publish(source, template)


def test_an_adapter_of_a_quantized_kernel_is_not_lost_in_silence(shelf, desk):
    source = shelf.checkpoint("int8-lora", "ckpt")
    desk.refuses(source, shelf.template("int8", "export"), "cannot be merged into it exactly")
    source, reloaded = shelf.checkpoint("int8-lora", "weights.h5"), build("int8")
    reloaded.load_weights(source)
    match = assert_serves(desk, source, shelf.template("int8-wider", "ours"), reloaded)
    assert "rounds the weights anew" in " ".join(match.warnings)


def test_rounded_adapters_are_announced_whatever_the_template(desk, caplog):
    x = IDS.astype("float32")
    model = small(layers.Dense(4, name="score"), mode="int8")
    template = store(model, "ours", desk.folder)
    model.layers[0].enable_lora(2)
    shake(model.trainable_weights, -0.01, 0.01)
    callback = UploadCheckpoint(desk.folder / "run", examples=x)
    model.compile("sgd", "mse")
    callback.set_model(model)
    callback.on_train_begin()
    callback.on_epoch_end(0)
    notice = "The quantized layers score have LoRA adapters"
    assert notice in caplog.text
    source, exact = desk.folder / "run" / "epoch-1.weights.h5", sf.Gates(answers_tolerance=1e-6)
    with pytest.raises(sf.RefusedError, match=notice):
        sf.publish(source, desk.folder / "base", template=template, gates=exact)
    source.with_suffix(".h5.answers").unlink()
    for file in (source, store(model, "keras", desk.folder)):
        assert notice in " ".join(desk.publish(file, template)[1].warnings)


def test_the_templates_lora_alpha_is_announced_or_confirmed(shelf, desk):
    model, template = shelf.model("lora"), shelf.template("lora", "ours")
    source = store(model, "npz", desk.folder)
    assert "the template's lora_alpha" in " ".join(desk.publish(source, template)[1].warnings)
    sf.record_answers(source, inputs=IDS, outputs=model(IDS))
    assert "lora_alpha" not in " ".join(desk.publish(source, template)[1].warnings)


def test_quantized_attention_layers_of_one_shape_are_refused_or_confirmed(desk):
    x = keras.Input((3,), name="x")
    hidden = layers.Reshape((1, 3))(x)
    for _ in range(2):
        hidden = layers.MultiHeadAttention(1, 2, use_bias=False)(hidden, hidden)
    model, x = keras.Model(x, hidden), IDS.astype("float32")
    quantize(model, "int8")
    template = store(model, "export", desk.folder)
    shake([weight for weight in model.weights if weight.dtype == "int8"], -127, 127)
    source = store(model, "ckpt", desk.folder)
    desk.refuses(source, template, "several of the template's variables have one name")
    sf.record_answers(source, inputs=x, outputs=model(x))
    assert assert_serves(desk, source, template, model, x).guessed


def test_an_ignored_adapter_leaves_the_base_model(shelf, desk):
    base = build()
    base.set_weights([x for x in shelf.model("lora").weights if "lora" not in x.name])
    source, template = shelf.checkpoint("lora", "ckpt"), shelf.template("lora", "ours")
    assert_serves(desk, source, template, base, ignore=["*lora_*"])


def test_the_callback_and_moving_averages_serve_an_adapter(desk):
    x = IDS.astype("float32") / 9
    model, template = (small(layers.Dense(2, lora_rank=2, lora_alpha=8)) for _ in range(2))
    model.compile(keras.optimizers.SGD(0.05, use_ema=True, ema_momentum=0.5), "mse")
    callback = UploadCheckpoint(desk.folder / "run", examples=x)
    model.fit(x, x[:, :2], batch_size=4, verbose=0, callbacks=[callback])
    template = store(template, "ours", desk.folder)
    source = desk.folder / "run" / "epoch-1.weights.h5"
    assert sf.convert(source, desk.folder / "out", template=template).answers == "passed"
    model.train_on_batch(x, x[:, :2])
    source = store(model, "ckpt", desk.folder)
    model.optimizer.finalize_variable_values(model.trainable_variables)
    assert_serves(desk, source, template, model, x, moving_averages=True)
