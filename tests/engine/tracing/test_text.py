"""On plain arrays. The rows in support/lowerings.py hold the traced forms to these answers."""

import pickle

import numpy as np
import pytest

import savedflow as sf
from savedflow import strings
from savedflow.serializer.errors import SavedflowError


@pytest.mark.parametrize(
    ("call", "want"),
    [
        (lambda: strings.lower(["ÉCOLE"]), ["école".encode()]),
        (lambda: strings.upper("é"), "É".encode()),
        (lambda: strings.strip([" a\r\n"]), [b"a"]),
        (lambda: strings.length(["é!", ""]), [2, 0]),
        (lambda: strings.replace(["a1b22"], r"(\d+)", r"<\1>"), [b"a<1>b<22>"]),
        (lambda: strings.matches(["ab", "abc"], "a."), [True, False]),
        (lambda: strings.split([" a  b", ""]), [[b"a", b"b"], [b"", b""]]),
        (lambda: strings.split("a,,b,c", ",", width=3), [b"a", b"", b"b"]),
        (lambda: strings.join([["a", "b"]], "-"), [b"a-b"]),
        (lambda: strings.to_number(["-3"], "int32"), [-3]),
    ],
)
def test_answers(call, want):
    assert call().tolist() == want


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: strings.lower([1]), "must hold strings"),
        (lambda: strings.replace("a", "(?=a)", ""), "RE2"),
        (lambda: strings.split("a", ""), "separator"),
        (lambda: strings.hash_bucket("a", 0), "bucket"),
        (lambda: strings.to_number("one"), "one"),
        (lambda: strings.read_file("words.txt"), "sf.Asset"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(SavedflowError, match=message):
        call()


def test_traced_code_reads_the_saved_copy_of_an_asset(tmp_path):
    source = tmp_path / "my wörds.txt"
    source.write_bytes(b"Good\r\nbad\r\n")
    model = sf.Module()
    model.words = sf.Asset(source)
    model.read = sf.function(lambda: strings.split(strings.read_file(model.words)))
    assert model.read().tolist() == [b"Good", b"bad"]
    sf.save(model, tmp_path / "model")
    source.unlink()
    assert sf.load(tmp_path / "model").read().tolist() == [b"Good", b"bad"]
    with pytest.raises(SavedflowError, match="no longer exists"):
        model.read()


def test_text_meets_a_str_alike_before_and_after_saving(tmp_path):
    model = sf.Module()
    model.names = sf.LookupTable({"é": "acute"})
    model.unit = sf.Variable(["cm"])

    def compare(words):
        found = words == "é", words[0] != "é", np.isin(words, ["B", "x"]), model.unit == "cm"
        derived = "<" + strings.lower(words) + ">" == "<b>", model.names[words] == "acute"
        return np.hstack([*found, *derived, strings.split(words)[:, 0] == "B"]).astype(int)

    model.compare = sf.function(compare, input_signature=[sf.TensorSpec([None], "string")])
    sf.save(model, tmp_path / "model")
    want = [1, 0, 0, 0, 1, 1, 0, 1, 1, 0, 0, 1]
    assert model.compare(["é", "B"]).tolist() == want
    assert sf.load(tmp_path / "model").compare(["é", "B"]).tolist() == want


def test_results_behave_as_bytes():
    texts = [b"12", b"a\0", b"\xff", b""]
    words = strings.strip(texts).tolist()
    assert (words, repr(words), set(words)) == (texts, repr(texts), set(texts))
    assert [word[1:] + b"!" for word in words] == [text[1:] + b"!" for text in texts]
    assert np.array(words[:1]).tolist() == [b"12"]
    assert strings.length(words).tolist() == [2, 2, 1, 0]
    assert [(type(word), word) for word in pickle.loads(pickle.dumps(words))] == [
        (bytes, text) for text in texts
    ]
