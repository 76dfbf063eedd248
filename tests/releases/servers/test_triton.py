"""A base for Triton: its configuration through publishes and rollbacks, and its mirrors."""

import codecs
import errno
import functools
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import savedflow as sf
from savedflow.serializer import errors
from savedflow.serializer.formats.serving import text_protos
from savedflow.serializer.formats.serving.triton_config import Config
from support import jobs
from support.command import savedflow
from support.faults import stopped_at_each_change
from support.models import flip, tree
from support.onnx_models import answer, dense, from_array, helper, model, onnxruntime, store, value

BATCHING = "max_batch_size: 16\ndynamic_batching { max_queue_delay_microseconds: 100 }\n"
INSTANCES = "instance_group [ { count: 2, kind: KIND_CPU } ]  # tuned in Köln\n"
LABELS = 'output [ { name: "y" label_filename: "labels.txt" } ]\n'
WARMUP = 'model_warmup { name: "w" inputs { key: "x" value { data_type: TYPE_FP32 dims: 8 } } }'
WAIVED = sf.Gates(waive=["compatibility"])


@pytest.fixture
def base(tmp_path):
    return tmp_path / "bases/ranker"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "site/models/ranker"


@pytest.fixture
def publish(tmp_path, base):
    def publish(seed, settings=None, to=base, **options):
        if settings is not None:
            base.mkdir(parents=True, exist_ok=True)
            data = settings.encode() if isinstance(settings, str) else settings
            (base / "config.pbtxt").write_bytes(data)
        file = store(dense(seed) if isinstance(seed, int) else seed, tmp_path / "model.onnx")
        return sf.publish(file, to, **{"server": "triton", "durable": False} | options)

    return publish


def config(folder):
    return (folder / "config.pbtxt").read_text()


def dims(folder, side):
    return [entry.words("dims") for entry in Config(config(folder), "").top.below(side)]


def append(folder, text):
    (folder / "config.pbtxt").write_text(config(folder) + text)


def identity(*shape, dtype="float32"):
    ends = ([value(name, shape, dtype)] for name in "xy")
    return model([helper.make_node("Identity", ["x"], ["y"])], *ends)


def lone(op, given, returned, dtype="float32", domain=""):
    node = helper.make_node(op, ["x"], ["y"], domain=domain)
    proto = model([node], [value("x", given, dtype)], [value("y", returned, dtype)])
    proto.opset_import.extend([helper.make_opsetid(domain, 1)] if domain else [])
    return proto


def test_a_base_remembers_its_server_and_each_version_its_settings(base, publish, caplog):
    publish(1)
    first = config(base)
    assert 'backend: "onnxruntime"' in first
    append(base, BATCHING + INSTANCES)
    assert publish(2, server=None, link=True).version == 2
    second = config(base)
    assert (dims(base, "input"), dims(base, "output")) == ([["8"]], [["2", "20"]])
    assert all(second.count(line) == 1 for line in (BATCHING + INSTANCES).splitlines())
    assert not caplog.text
    assert (publish(3).version, config(base), publish(3).outcome) == (3, second, "unchanged")

    append(base, "version_policy { specific { versions: 3 } }")
    edited = config(base)
    assert (sf.rollback(base).live, config(base)) == (2, second)
    assert (base / "config.pbtxt.edited").read_text() == edited
    assert "config.pbtxt.edited" in caplog.text
    assert (sf.rollback(base).live, config(base)) == (1, first)
    assert (sf.verify(base).unchecked, sf.history(base).live) == ([], 1)
    assert "ranker" in savedflow("status", base).out


def test_a_deleted_configuration_comes_back_with_its_settings(base, publish):
    publish(1, BATCHING)
    before = config(base)
    (base / "config.pbtxt").unlink()
    assert (publish(2).version, config(base)) == (2, before)


def test_other_settings_make_a_version_but_bring_back_no_withdrawn_model(base, publish):
    publish(1)
    append(base, INSTANCES)
    assert [publish(1).outcome for _ in "ab"] == ["published", "unchanged"]
    sf.rollback(base)
    append(base, INSTANCES.replace("2", "3"))
    assert (sf.publish(base, base).version, "count: 3" in config(base)) == (3, True)
    publish(2)
    sf.rollback(base)
    append(base, BATCHING)
    with pytest.raises(sf.RefusedError, match="withdrew"):
        publish(2)
    assert BATCHING in config(base)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.rstrip().encode("latin-1"),
        lambda text: f"# Ours\n{text}".replace("\n", "\r").encode(),
    ],
    ids=["notepad", "powershell", "latin-1", "returns"],
)
def test_a_configuration_is_read_as_editors_save_it(base, publish, saved):
    publish(1, saved('name: "other"\n' + BATCHING + INSTANCES))
    found = (base / "config.pbtxt").read_bytes()
    assert found.removeprefix(b"# Ours\n").startswith(
        f'name: "ranker"\n{BATCHING}instance_group'.encode()
    )
    assert b"dims: [8]" in found


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("\nversion_policy: { specific: { versions: [1] } }", "line 2: its version_policy"),
        ("version_policy { latest { num_versions: 0 } }", "1 or more"),
        ("version_policy { latest {} }", "ignore every publish and rollback"),
        ("max_batchsize: 8", "Did you mean 'max_batch_size'"),
        ("instance_group { cont: 2 }", "Did you mean 'count'"),
        ("instance_group { kind: GPU }", "KIND_GPU"),
        ("max_batch_size: 8\nmax_batch_size: 4", "one value"),
        ('max_batch_size: "8"', "a whole number"),
        ("max_batch_size = 8", "line 1: expected ':'"),
        ("// batching", "a # comment"),
        ("dynamic_batching {", "the end of the file"),
        ("dynamic_batching: true", "braces"),
        ('name: "ranker', "expected a value"),
        ('platform: "tensorflow_savedmodel"', "each version is a model.onnx"),
        ('default_model_filename: "best.onnx"', "each version is a model.onnx"),
        (LABELS, "labels.txt, which is missing"),
        (LABELS.replace("labels.txt", "../labels.txt"), "beside this one"),
        ("max_batch_size: 3000000000", "a whole number"),
        ('parameters { key: "threads" value: "1" }', "braces"),
        ("optimization { grph { level: 1 } }", "Did you mean 'graph'"),
        ("dynamic_batching { preferred_batch_size: [4] }", "between 1 and its max_batch_size, 0"),
        (BATCHING + "sequence_batching {}", "both dynamic_batching and"),
        ("version_policy { all {} latest { num_versions: 1 } }", "more than one rule"),
        ("instance_group { kind: KIND_CPU gpus: [0] }", "names gpus"),
        ('input { name: "x" optional: true }', "the model needs it"),
        ('input { name: "x" is_shape_tensor: true }', "only for TensorRT"),
        ('input { name: "x" format: FORMAT_NCHW }', "needs three"),
        ('input { name: "x" allow_ragged_batch: true }', "ragged"),
        (
            'input { name: "x" data_type: TYPE_FP32 dims: [-1, 2, 3] reshape { shape: [-1, 8] } }',
            "cannot be reshaped",
        ),
        (WARMUP, "does not fit the input 'x'"),
        (BATCHING + WARMUP.replace("FP32", "INT32"), "does not fit the input 'x'"),
        (BATCHING + WARMUP.replace('"x"', '"z"'), "lacks the input 'x'"),
        (BATCHING + WARMUP.replace("inputs", "batch_size: 17 inputs"), "batch_size above"),
    ],
)
def test_what_would_stop_triton_or_a_rollback_is_refused(base, publish, settings, words):
    with pytest.raises(errors.InvalidArgumentError, match=f"config.pbtxt.*{words}"):
        publish(1, settings)
    assert tree(base) == {"config.pbtxt": settings.encode()}


def test_a_doubtful_setting_is_kept_with_a_warning(base, publish):
    settings = 'quantum_mode: 3\ndynamic_batching {}\ninput { name: "z" }'
    warnings = publish(1, settings).warnings
    assert all(map(str.__contains__, warnings, ["quantum_mode", "max_batch_size", "'z'"]))
    assert (len(warnings), config(base)[:15]) == (3, "quantum_mode: 3")


@pytest.mark.parametrize(
    ("proto", "settings", "error", "words"),
    [
        (identity(1, 8), BATCHING, errors.InvalidArgumentError, "first size is free"),
        (identity(None, dtype="complex64"), "", errors.UnsupportedError, "complex64"),
        (model([], [value("x")], [value("x")]), "", errors.UnsupportedError, "known rank"),
        (lone("Absent", [1], [1]), "", errors.UnsupportedError, "Triton would not start"),
    ],
)
def test_a_signature_that_triton_cannot_serve_is_refused(publish, proto, settings, error, words):
    with pytest.raises(error, match=words):
        publish(proto, settings)


def wide_product():
    weight = from_array(np.ones((8, 4000), "float32"), "w")
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    inputs = [value("x", ["n", 8]), value("w", [8, 4000])]
    return model([node], inputs, [value("y", ["n", "m"])], [weight])


@pytest.mark.parametrize(
    ("proto", "expected"),
    [
        (wide_product(), ["-1", "4000"]),
        (lone("Gelu", [None, 4], [None, "m"], domain="com.microsoft"), ["-1", "4"]),
        (lone("Relu", [None, 4], [1, 5]), ["-1", "-1"]),
        (lone("Relu", [None, 4], None), ["-1", "4"]),
        (lone("Relu", [], []), ["1"]),
    ],
    ids=["free", "contributed", "misstated", "unstated", "scalar"],
)
def test_an_output_has_the_sizes_that_onnxruntime_gives_it(base, publish, proto, expected):
    publish(proto)
    assert (len(dims(base, "input")), dims(base, "output")) == (1, [expected])
    (found,) = onnxruntime.InferenceSession(base / "1/model.onnx").get_outputs()
    assert expected == [str(n if isinstance(n, int) else -1) for n in found.shape or [1]]


@pytest.mark.parametrize("proto", [lone("Own", [2], [2], domain="my"), lone("Tan", [2], [2], "f8")])
def test_a_model_for_a_gpu_or_a_library_is_declared_as_stated(base, publish, proto):
    assert "cannot run" in publish(proto).warnings[0]
    assert dims(base, "output") == [["2"]]


def test_a_users_narrower_input_stays_and_ours_widens_with_the_model(base, publish):
    publish(identity(None, 8))
    publish(identity(None, None), gates=WAIVED)
    assert dims(base, "input") == [["-1", "-1"]]
    publish(identity(None, None), 'input { name: "x" data_type: TYPE_FP32 dims: [-1, 5] }')
    assert (dims(base, "input"), dims(base, "output")) == ([["-1", "5"]], [["-1", "-1"]])


def test_versions_that_are_loaded_together_share_a_signature(publish):
    publish(1, "version_policy { all {} }")
    publish(2)
    with pytest.raises(errors.InvalidArgumentError, match="also load version 2"):
        publish(dense(3, 20), gates=WAIVED)


def test_a_policy_of_several_counts_a_version_that_only_a_label_brings_near(base, publish):
    publish(1, label="prod")
    publish(dense(2, 20), gates=WAIVED)
    append(base, "version_policy { latest { num_versions: 2 } }")
    with pytest.raises(errors.InvalidArgumentError, match="also load version 1"):
        publish(dense(3, 20), gates=WAIVED, label="prod")


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [("triton", "tf-serving", "for Triton"), (None, "triton", "without a server")],
)
def test_a_base_keeps_one_server(base, publish, first, second, words):
    publish(1, server=first)
    before = tree(base)
    with pytest.raises(errors.InvalidArgumentError, match=f"{words}, and a base keeps one server"):
        publish(2, server=second)
    assert tree(base) == before


def test_tf_serving_gets_no_onnx(base, publish):
    with pytest.raises(errors.InvalidArgumentError, match="TF Serving cannot load"):
        publish(1, server="tf-serving")
    jobs.publish(base, 1)
    with pytest.raises(errors.InvalidArgumentError, match="base for TF Serving"):
        publish(1)


def test_a_version_takes_its_settings_to_a_new_base(base, publish):
    base.mkdir(parents=True)
    (base / "labels.txt").write_text("cat")
    publish(1, 'name: "ranker"\n' + BATCHING + LABELS)
    sf.publish(base, other := base.parent / "other", server="triton")
    assert config(other) == config(base).replace("ranker", "other")
    assert (other / "labels.txt").read_text() == "cat"


def test_someone_elses_model_folder_is_mirrored_and_taken_over(base, folder, publish):
    store(dense(1), base / "1/model.onnx")
    (base / "config.pbtxt").write_text(BATCHING)
    assert sf.sync(base, folder).live == 1
    assert config(folder) == BATCHING + 'backend: "onnxruntime"\n'
    assert publish(2, server=None).version == sf.sync(base, folder).live == 2
    assert config(folder) == config(base)


def test_a_damaged_configuration_is_reported_and_stops_no_publish(base, folder, publish):
    publish(1)
    flip(base / "1/assets.extra/triton/config.pbtxt")
    with pytest.raises(errors.SavedflowError, match=r"1/assets\.extra/triton/config\.pbtxt"):
        sf.sync(base, folder)
    assert not folder.exists()
    assert publish(2).version == 2


@pytest.mark.parametrize("change", ["publish", "rollback"])
def test_a_stopped_run_leaves_a_whole_configuration_and_the_next_completes(base, publish, change):
    publish(1)
    plain = config(base)
    append(base, BATCHING)
    if change == "rollback":
        publish(2)
    run = {"publish": lambda: publish(2), "rollback": lambda: sf.rollback(base, to=1)}[change]
    before, left, completed = config(base), set(), set()
    for _ in stopped_at_each_change(base, run, unless=".staging-"):
        left.add(config(base))
        run()
        completed.add(config(base))
    assert (left, completed) == ({before, config(base)}, {config(base)})
    assert (config(base) == plain) == (change == "rollback")


def test_sync_restores_a_labels_settings_and_an_idle_poll_writes_nothing(tmp_path, base, publish):
    folder, seen = tmp_path / "models/renamed", {}
    base.mkdir(parents=True)
    for seed, settings in [(1, 'name: "ranker"\n'), (2, BATCHING)]:
        (base / "labels.txt").write_text(f"labels {seed}")
        publish(seed, settings + LABELS, label="prod", keep=2)
        assert sf.sync(base, folder, label="prod", link=True).live == seed
        seen[seed] = config(folder)
        assert seen[seed] == config(base).replace("ranker", "renamed")
    sf.rollback(base, label="prod")
    assert sf.sync(base, folder, label="prod").removed == (2,)
    assert (config(folder), (folder / "labels.txt").read_text()) == (seen[1], "labels 1")
    assert config(base) == seen[2]
    np.testing.assert_array_equal(answer(folder / "1/model.onnx"), answer(dense(1)))

    times = {path: path.stat().st_mtime_ns for path in [tmp_path, *tmp_path.rglob("*")]}
    assert sf.sync(base, folder, label="prod").warnings == ()
    assert {path: path.stat().st_mtime_ns for path in [tmp_path, *tmp_path.rglob("*")]} == times
    assert not [*tmp_path.glob(".*")]


def test_a_stopped_sync_never_pins_a_version_that_it_has_removed(base, folder, publish):
    publish(1)
    sf.sync(base, folder)
    publish(dense(2, 20), keep=1, gates=WAIVED)
    sync, seen = functools.partial(sf.sync, base, folder), set()
    for _ in stopped_at_each_change(folder.parents[1], sync, unless=r"sync[-/]\w+/"):
        present = sorted(path.parent.name for path in folder.glob("[0-9]/model.onnx"))
        pins = Config(config(folder), "").top.below("version_policy", "specific")
        served = pins[0].word("versions") if pins else present[-1]
        seen.add((served, served in present, dims(folder, "output")[0][-1]))
    assert seen == {("1", True, "20"), ("2", True, "10")}


def test_an_edit_in_the_repository_lasts_until_the_settings_change(base, folder, publish):
    publish(1)
    sf.sync(base, folder)
    append(folder, INSTANCES)
    publish(2)
    assert "edited by hand" in sf.sync(base, folder).warnings[0]
    assert INSTANCES in config(folder)
    publish(3, BATCHING)
    assert (sf.sync(base, folder).warnings, config(folder)) == ((), config(base))
    assert INSTANCES in (folder / "config.pbtxt.edited").read_text()
    (folder / "config.pbtxt").unlink()
    sf.sync(base, folder)
    assert config(folder) == config(base)


def test_a_repository_is_no_models_folder(base, folder, publish):
    publish(1)
    assert sf.sync(base.parent, folder.parent).bases[0].live == 1
    with pytest.raises(errors.SavedflowError, match="is a Triton repository"):
        sf.sync(base, folder.parent)
    with pytest.raises(errors.InvalidArgumentError, match="is a Triton repository"):
        publish(2, to=base.parent)
    assert [path.name for path in base.parent.iterdir()] == ["ranker"]


def test_a_repository_gets_no_model_without_a_configuration(tmp_path, base, folder, publish):
    publish(1)
    sf.sync(base, folder)
    publish(2, to=(plain := tmp_path / "plain"), server=None)
    with pytest.raises(errors.InvalidArgumentError, match="is no base for Triton"):
        sf.sync(plain, stranger := folder.with_name("plain"))
    stranger.mkdir()
    assert sf.sync(plain, stranger).live == sf.sync(plain, base.with_name("beside")).live == 1


def test_a_repository_with_no_way_in_is_filled_only_on_request(base, folder, publish, monkeypatch):
    publish(1)
    folder.parent.mkdir(parents=True)
    rename = os.replace

    def across_a_mount(source, target):
        if len({folder.parent in Path(path).parents for path in (source, target)}) > 1:
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        rename(source, target)

    monkeypatch.setattr(os, "replace", across_a_mount)
    with pytest.raises(errors.InvalidArgumentError, match="yourself while Triton is stopped"):
        sf.sync(base, folder)
    assert tree(folder.parent) == {}
    folder.mkdir()
    assert (sf.sync(base, folder).live, config(folder)) == (1, config(base))


def test_the_commands_take_a_server(tmp_path, base):
    jobs.save(tmp_path / "run/step-4", 4, "onnx")
    options = ["--server", "triton", "--direct"]
    savedflow("watch", tmp_path / "run", base, "--once", "--settle=0", *options)
    savedflow("publish", tmp_path / "run/step-4", base.parent / "other", *options)
    assert config(base) == config(base.parent / "other")


def test_a_watch_says_why_it_passes_over_or_refuses_an_onnx_model(tmp_path, base):
    file, run = store(lone("Absent", [1], [1]), tmp_path / "run/model.onnx"), tmp_path / "run"
    command = ["watch", run, base, "--once", "--settle=0", "--server=triton", "--direct"]
    assert "model.onnx is passed over" in savedflow(*command).err
    sf.convert(file, run / "step-1", layout="onnx")
    assert "step-1: refused" in savedflow(*command, status=1).out


_GAPS = st.sampled_from([" ", "\n", "\t", " # a } comment ' \n"])


@given(st.lists(st.text("a é字\"'\\#}\n\0"), max_size=3), _GAPS, st.sampled_from(",; "))
def test_text_is_read_back_however_it_is_laid_out(words, gap, end):
    fields = [gap.join(["a", "<", "b", ":", text_protos.quoted(w), "''", ">", end]) for w in words]
    found = Config(gap.join([*fields, "c", ":", "[1, -2]"]), "file")
    assert [inner.word("b") for inner in found.top.below("a")] == words
    assert [field.name for field in found.replaced("a", "").top.fields] == ["c"]


@given(st.lists(st.sampled_from([*'{}<>[]:,"\\#\n1', "input", "name", "count", "version_policy"])))
def test_any_text_is_read_or_refused(parts):
    try:
        found = Config(" ".join(parts), "file")
        found.check()
    except errors.InvalidArgumentError as error:
        assert str(error).startswith("file, line ")  # noqa: PT017
    else:
        assert found.pinned(7).top.below("version_policy", "specific")[0].words("versions") == ["7"]
