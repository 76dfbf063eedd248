"""The real Triton, whose Python backend runs each version in onnxruntime."""

import functools
import itertools
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import savedflow as sf
from support.faults import stopped_at_each_change
from support.models import tree
from support.onnx_models import X, answer, dense, helper, model, store, value
from support.triton import parsed, triton

TYPED = """\
# Ours
name: 'ranker'
platform: "onnxruntime_onnx"
max_batch_size: 16
dynamic_batching: { preferred_batch_size: [ 4, 8 ] }
instance_group [ { count: 1, kind: KIND_CPU } ]
output { name: "y" label_filename: "labels.txt" }
parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
optimization { graph { level: 1 } }
model_warmup { name: "zeros" batch_size: 2
  inputs { key: "x" value: { data_type: TYPE_FP32 dims: [8] zero_data: true } } }
"""
KILLED = """
import os, signal, sys
import savedflow as sf
sf.sync(*sys.argv[1:], progress=lambda *_: os.kill(os.getpid(), signal.SIGKILL))
"""


def publish(base, seed, width=40, **options):
    file = store(dense(seed, width), base.parent.parent / f"{seed}.onnx")
    return sf.publish(file, base, server="triton", durable=False, **options)


def write_labels(base, word):
    (base / "labels.txt").write_text("".join(f"{word}-{n}\n" for n in range(40)))


@pytest.fixture
def base(tmp_path):
    (base := tmp_path / "bases/ranker").mkdir(parents=True)
    return base


def test_the_configuration_parses_with_tritonclients_message(base):
    publish(base, 1)
    plain = (base / "config.pbtxt").read_text()
    (base / "config.pbtxt").write_text(TYPED)
    write_labels(base, "a")
    publish(base, 2)
    types = ["bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]
    types += ["float16", "float32", "float64", "object"]
    nodes = [helper.make_node("Identity", [name], [f'{name} "é"']) for name in types]
    ends = [[value(f"{name}{end}", [None], name) for name in types] for end in ("", ' "é"')]
    sf.publish(
        store(model(nodes, *ends), base.parent / "m.onnx"), base.parent / "m", server="triton"
    )
    texts = [(folder / "config.pbtxt").read_text() for folder in (base, base.parent / "m")]

    first, second, third = parsed(plain, *texts)
    x, y = ({"name": name, "data_type": "TYPE_FP32"} for name in "xy")
    assert first == {
        "backend": "onnxruntime",
        "input": [x | {"dims": ["-1", "8"]}],
        "output": [y | {"dims": ["-1", "2", "20"]}],
    }
    assert second == parsed(TYPED)[0] | {
        "backend": "onnxruntime",
        "input": [x | {"dims": ["8"]}],
        "output": [y | {"dims": ["2", "20"], "label_filename": "labels.txt"}],
    }
    assert {entry["name"] for entry in third["output"]} == {f'{name} "é"' for name in types}
    assert len({entry["data_type"] for entry in third["input"]}) == len(types)


@pytest.mark.parametrize("through", ["the base itself", "sync"])
def test_triton_follows_a_publish_and_a_rollback_with_no_failed_request(tmp_path, base, through):
    repository = tmp_path / "models" if through == "sync" else base.parent
    expected, seen, stop = {n: answer(dense(n)) for n in (1, 2)}, [], threading.Event()

    def ask(server):
        while not stop.wait(0.01):
            version, found = server.infer("ranker")
            np.testing.assert_allclose(found, expected[version], rtol=1e-5, atol=1e-6)
            seen.append(version)

    def await_version(number):
        if through == "sync":
            assert sf.sync(base.parent, repository, server=server.url).bases[0].loaded
        count, deadline = len(seen), time.monotonic() + 120
        while seen[count:][-20:] != [number] * 20 and not asking.done():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    publish(base, 1)
    if through == "sync":
        sf.sync(base.parent, repository)
    with triton(repository, tmp_path) as server, ThreadPoolExecutor(1) as pool:
        assert server.infer("ranker", np.tile(X, (9, 1)))[1].shape == (27, 2, 20)
        asking = pool.submit(ask, server)
        try:
            await_version(1)
            with (base / "config.pbtxt").open("a") as file:
                file.write("max_batch_size: 8\ndynamic_batching {}\n")
            publish(base, 2)
            await_version(2)
            sf.rollback(base)
            await_version(1)
        finally:
            stop.set()
        asking.result()
    assert [version for version, _ in itertools.groupby(seen)] == [1, 2, 1]


def test_triton_starts_whenever_sync_was_killed(tmp_path, base):
    """Each state that a stop leaves becomes a model of one repository, for a single start."""
    (base / "config.pbtxt").write_text(TYPED.replace("name: 'ranker'", ""))
    site, together, states = tmp_path / "site", tmp_path / "together", {}
    folder = site / "models/ranker"

    def sync_stopped_everywhere():
        sync = functools.partial(sf.sync, base, folder, label="prod")
        for _ in stopped_at_each_change(site, sync, unless=r"sync-\w+/.*(assets|model\.onnx)"):
            assert {path for path in folder.parent.glob("*") if path.is_dir()} <= {folder}
            if folder.exists():
                state = frozenset(item for item in tree(folder).items() if item[0][0] != ".")
                if state not in states:
                    states[state] = shutil.copytree(folder, together / f"m{len(states)}").name
            sync()
            assert (folder / "config.pbtxt").read_text().startswith("# Ours")
            assert [path.name for path in site.iterdir()] == ["models"]

    site.mkdir()
    for seed, width in [(1, 40), (2, 20)]:
        write_labels(base, f"v{seed}")
        publish(base, seed, width, label="prod", gates=sf.Gates(waive=["compatibility"]))
        sync_stopped_everywhere()
    sf.rollback(base, label="prod")
    sync_stopped_everywhere()
    killed = subprocess.run([sys.executable, "-c", KILLED, base, together / "new"])
    assert killed.returncode == -9

    with triton(together, tmp_path, mode="none") as server:
        answers = [server.infer(name, classification=1) for name in states.values()]
    assert [version for version, _ in itertools.groupby(v for v, _ in answers)] == [1, 2, 1]
    assert all(f":v{version}-" in label for version, labels in answers for label in labels.flat)
