import json

import tensorflow as tf

import savedflow as sf
from support.corpus import check_corpus, checker


def test_every_archive_gives_the_answers_in_tensorflow(shared):
    done = check_corpus(shared, "tf-calls", tensorflow=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_what_we_write_gives_the_answers_in_both_of_tensorflows_loaders(
    shared, corpus, serving, tmp_path
):
    tools, compared = checker(shared), 0
    for file in sorted(corpus.glob("*/expected.json")):
        case, expected = file.parent, json.loads(file.read_text())
        if not tools["runs_in_tensorflow"](expected):
            continue
        archive, back = tmp_path / f"{case.name}.zarr", tmp_path / case.name
        sf.convert(case / "model", archive, durable=False)
        pinned = case.name.endswith("-gpu")  # the C++ loader refuses the original too, on a CPU
        sf.convert(archive, back, layout="savedmodel", durable=False, clear_devices=pinned)
        call = tools["whole_calls"](expected)[0]
        inputs, model = tools["feeds"](call, case), tf.saved_model.load(str(back), call["tags"])
        results = [model.signatures[call["signature"]](**inputs)]
        if inputs.keys() == call["inputs"].keys():  # the C++ driver takes no sparse inputs
            results.append(serving.run(back, call["signature"], inputs, call["tags"]))
        for outputs in results:
            for name, want in call["outputs"].items():
                tools["compare"](f"{case.name}: {name}", outputs[name], tools["decode"](want, case))
            compared += 1
    assert compared > 50
