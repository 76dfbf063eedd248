import io
import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest

import savedflow as sf
from support import models
from support.command import savedflow
from support.pages import ROOT

SENTIMENT = ROOT / "examples/sentiment"


class Mixer(sf.Module):
    @sf.function(input_signature=[sf.TensorSpec([None, 2]), sf.TensorSpec([None], "int32")])
    def __call__(self, x, n):
        return {"total": x.sum(axis=1), "next": n + 1}

    @sf.function(input_signature=[sf.TensorSpec([None], "string")])
    def echo(self, text):
        return {"text": text}


@pytest.fixture(scope="module")
def mixer(tmp_path_factory):
    model, place = Mixer(), tmp_path_factory.mktemp("run") / "mixer"
    sf.save(model, place, signatures={"serving_default": model.__call__, "echo": model.echo})
    return place


def test_show_answers_what_saved_model_cli_does():
    out = " ".join(savedflow("show", SENTIMENT).out.split())
    for expected in [
        *("Kind TF2 SavedModel", "savedflow.load(", "Tag set ['serve']"),
        *("Signature serving_default: runs here", "input text string [None]"),
        *("output positive float32 [None]", "LookupTableFindV2", "assets/words.txt"),
        "embedding/.ATTRIBUTES/VARIABLE_VALUE float32 [14, 8] 448 bytes weights",
    ]:
        assert expected in out
    assert savedflow("show", SENTIMENT, "--json").json == sf.inspect(SENTIMENT).to_dict()


def test_show_lists_weights_first(tmp_path):
    others = ["a/kernel/Adam", "global_step", "metrics/mean/vars/0", "optimizer/vars/0"]
    np.savez(tmp_path / "c.npz", **dict.fromkeys([*others, "z/kernel"], np.float32(1)))
    rows = savedflow("show", tmp_path / "c.npz").out.partition("Variables (5)\n")[2].splitlines()
    assert [row.split()[-1] for row in rows] == ["weights", *["optimizer"] * 2, *["other"] * 2]


def test_names_from_a_model_stay_text(tmp_path):
    name = "[red]\x1b[2J:smile:\nx"
    models.store_model(tmp_path / "a", {name: np.zeros(1)})
    models.store_model(tmp_path / "b", {name: np.ones(1)})
    for arguments in [("show", tmp_path / "a"), ("diff", tmp_path / "a", tmp_path / "b")]:
        assert r"[red]\x1b[2J:smile:\nx" in savedflow(*arguments).out


def test_verify_names_the_damage_in_one_message(tmp_path):
    sf.convert(SENTIMENT, tmp_path / "m")
    assert "is whole" in savedflow("verify", tmp_path / "m").out
    models.flip(asset := next(tmp_path.glob("m/*/assets/words.txt")))
    failed = savedflow("verify", tmp_path / "m", "--json", status=1)
    assert failed.err.startswith(f"savedflow: {asset} is damaged")
    assert (failed.err.count("\n"), failed.json["type"]) == (1, "CorruptModelError")


def test_diff_gives_a_status_only_when_asked(tmp_path):
    models.store_model(tmp_path / "a", {"w": np.array([1.0, 2.0])})
    models.store_model(tmp_path / "b", {"w": np.array([1.0, 2.5])})
    assert "1 of 2 values  by up to 0.5" in savedflow("diff", tmp_path / "a", tmp_path / "b").out
    savedflow("diff", tmp_path / "a", tmp_path / "b", "--exit-code", status=3)
    assert "No difference" in savedflow("diff", tmp_path / "a", tmp_path / "a", "--exit-code").out


@pytest.mark.parametrize(
    ("request_", "answer"),
    [
        (
            {"instances": [{"x": [1, 2], "n": 1}, {"x": [3, 4.5], "n": 2}]},
            {"predictions": [{"next": 2, "total": 3.0}, {"next": 3, "total": 7.5}]},
        ),
        ({"inputs": {"x": [[1, 2]], "n": [1]}}, {"outputs": {"next": [2], "total": [3.0]}}),
        (
            {"signature_name": "echo", "instances": ["é", {"b64": "/w=="}]},
            {"predictions": ["é", {"b64": "/w=="}]},
        ),
        ({"signature_name": "echo", "inputs": ["a"]}, {"outputs": ["a"]}),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_run_takes_and_gives_tf_servings_forms(mixer, tmp_path, request_, answer, encoding):
    text = json.dumps(request_, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "my request.json").write_bytes(text.encode(encoding))
    assert savedflow("run", mixer, tmp_path / "my request.json").json == answer


def test_run_takes_json_inline_and_on_standard_input(mixer, monkeypatch):
    request = '{"inputs": ["a"]}'
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(request.encode())))
    for inputs in (request, "-"):
        assert savedflow("run", mixer, inputs, "--signature", "echo").json == {"outputs": ["a"]}


def test_run_reads_and_writes_numpy_files(mixer, tmp_path):
    np.savez(tmp_path / "in.npz", x=np.ones((1, 2)), n=[4])
    np.save(tmp_path / "in.npy", ["héllo"])
    out = ("--output", tmp_path / "out.npz")
    savedflow("run", mixer, tmp_path / "in.npz", *out)
    assert {k: v.tolist() for k, v in np.load(out[1]).items()} == {"next": [5], "total": [2.0]}
    echo = ("run", mixer, tmp_path / "in.npy", "--signature", "echo", *out)
    assert "--overwrite" in savedflow(*echo, status=1).err
    savedflow(*echo, "--overwrite")
    assert np.load(out[1])["text"].tolist() == ["héllo".encode()]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"instances": [1,]}', "is not valid JSON"),
        ("{instances: [1]}", "is not valid JSON"),
        ('{"inputs": {"n": [1], "n": [2]}}', "the key 'n' twice"),
        ("[[1, 2]]", 'needs either "instances" or "inputs"'),
        ('{"x": [[1, 2]]}', 'needs either "instances" or "inputs"'),
        ('{"inputs": [1], "signature": "echo"}', "unknown key 'signature'"),
        ('{"instances": [[1, 2]]}', "the signature takes n, x"),
        ('{"instances": [{"x": [1, 2], "n": 1}, {"x": [1, 2]}]}', "Instance 2"),
        ('{"inputs": {"x": [[1, 2]], "n": [1.5]}}', "must be int32"),
        ('{"inputs": {"x": [[1, 2, 3]], "n": [1]}}', "must be float32 [None, 2]"),
        ('{"inputs": [1], "signature_name": "ecko"}', "It has: echo, serving_default"),
    ],
)
def test_run_explains_bad_inputs(mixer, text, message):
    assert message in savedflow("run", mixer, text, status=1).err


def test_run_never_unpickles(mixer, tmp_path):
    np.save(tmp_path / "in.npy", np.array([{}], object))
    assert "pickled" in savedflow("run", mixer, tmp_path / "in.npy", status=1).err


def test_reading_and_direct_commands_never_import_prefect_or_tensorflow(tmp_path):
    script = """
import sys
import savedflow
assert not {"prefect", "zarr", "numpy"} & sys.modules.keys()
from savedflow.cli import main
model, copy = sys.argv[1:]
main(["convert", model, copy, "--direct"])
for arguments in (["show"], ["verify"], ["diff", model]):
    main([*arguments, copy])
main(["run", copy, '{"inputs": ["good"]}'])
assert not {"prefect", "tensorflow", "keras"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, SENTIMENT, tmp_path / "copy"], check=True)


def test_a_terminal_shows_progress_in_bytes(tmp_path):
    models.store_model(tmp_path / "m", {"w": np.zeros(3_000_000, "uint8")}, layout="savedmodel")
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "savedflow", "verify", tmp_path / "m", "--json"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    done = subprocess.run(command, stderr=terminal, stdout=subprocess.PIPE, env=environment)
    assert b"3.0/3.0 MB" in os.read(screen, 1 << 16)
    assert json.loads(done.stdout)["tensors"] == 1
    os.close(screen)
    os.close(terminal)


def test_a_reader_that_has_left_gets_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "savedflow", "show", SENTIMENT]
    finished = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (141, b"")


def test_run_refuses_text_that_is_cut_inside_a_character():
    request = r'{"instances": ["\ud83d"]}'
    assert "UTF-16" in savedflow("run", SENTIMENT, request, status=1).err


def test_run_names_a_numpy_file_whose_header_is_damaged(mixer, tmp_path):
    np.save(path := tmp_path / "in.npy", np.ones(2))
    path.write_bytes(path.read_bytes().replace(b"}", b"("))
    assert "in.npy is damaged" in savedflow("run", mixer, path, status=1).err


@pytest.mark.parametrize("words", [[], ["m", "--nope"], ["m", '{"key":', '"hunter22"}']])
def test_a_mistyped_command_fails_as_any_other_and_repeats_no_secret(words):
    failed = savedflow("show", *words, "--json", status=1)
    assert failed.json["type"] == "InvalidArgumentError"
    assert "hunter22" not in failed.out + failed.err
